"""The lock beside a run file, which its writer holds while it lives, and HDF5's own lock."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import h5py
from filelock import FileLock, Timeout

from labctl.storage.drafts import FileTaken
from labctl.storage.layout import lock_path

_PATIENCE = 5.0  # seconds


@contextmanager
def held_for_writing(path: Path) -> Iterator[None]:
    lock = FileLock(lock_path(path), timeout=0, thread_local=False)
    try:
        lock.acquire()
    except Timeout:
        raise FileTaken.at(path) from None
    try:
        yield
    finally:
        lock.release()
        with suppress(OSError):  # on Windows a reader may have it open
            lock_path(path).unlink()


def has_writer(path: Path) -> bool:
    lock = lock_path(path.resolve())
    try:
        if sys.platform == "win32":
            if lock.exists():  # the wait outlasts another reader that is asking the same
                with FileLock(lock, timeout=0.05, poll_interval=0.01):
                    pass
        else:
            import fcntl

            with lock.open("rb") as file:  # unlike FileLock, it needs no leave to write
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, Timeout | BlockingIOError)
    return False


def once_unlocked(open_file: Callable[[], h5py.File]) -> h5py.File:
    """HDF5 locks a file while it opens it, so a reader and the writer can turn each other away."""
    deadline = time.monotonic() + _PATIENCE
    while True:
        try:
            return open_file()
        except OSError as error:
            if "unable to lock" not in str(error) or time.monotonic() > deadline:
                raise
        time.sleep(0.01)
