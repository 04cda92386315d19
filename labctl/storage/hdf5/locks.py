"""The lock beside a run file, which its writer holds while it lives, and HDF5's own lock."""

import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from copy import copy
from pathlib import Path

import h5py
from filelock import FileLock, Timeout

from labctl.storage.drafts import FileTaken
from labctl.storage.hdf5.places import leads_to
from labctl.storage.layout import lock_path

_PATIENCE, _READERS_TURN = 5.0, 0.1  # seconds


class WriterLock:
    """Shows that a run's writer lives, in a file that stays beside the run."""

    _identity: os.stat_result

    def __init__(self, run: Path) -> None:
        self._take(run, wait=0)

    def follow(self, run: Path) -> None:
        """A lock that moved with its folder is still good. Otherwise a new one is taken first."""
        if leads_to(lock_path(run), self._identity):
            self._path = lock_path(run)
        else:
            earlier = copy(self)
            self._take(run, wait=_READERS_TURN)
            earlier.release()

    def release(self) -> None:
        is_ours = leads_to(self._path, self._identity)
        self._lock.release()
        if is_ours:
            with suppress(OSError):  # on Windows a reader may have it open
                self._path.unlink()

    def _take(self, run: Path, wait: float) -> None:
        lock = FileLock(lock_path(run), timeout=wait, thread_local=False)
        try:
            lock.acquire()
        except Timeout:
            raise FileTaken.at(run) from None
        self._lock, self._path, self._identity = lock, lock_path(run), lock_path(run).stat()


def has_writer(path: Path) -> bool:
    try:
        lock = lock_path(path.resolve())
        if sys.platform == "win32":
            if lock.exists():  # the wait outlasts another reader that is asking the same
                with FileLock(lock, timeout=0.05, poll_interval=0.01):
                    pass
        else:
            import fcntl

            with lock.open("rb") as file:  # unlike FileLock, it needs no leave to write
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except (OSError, ValueError) as error:
        return isinstance(error, Timeout | BlockingIOError)
    return False


def once_unlocked(open_file: Callable[[], h5py.File]) -> h5py.File:
    """HDF5 locks a file while it opens it, so another program's reader can turn us away."""
    deadline = time.monotonic() + _PATIENCE
    while True:
        try:
            return open_file()
        except OSError as error:
            if "unable to lock" not in str(error) or time.monotonic() > deadline:
                raise
        time.sleep(0.01)
