"""The lock beside a run file, which its writer holds while it lives, and those of readers."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from copy import copy
from pathlib import Path

from filelock import FileLock, Timeout

from labctl.storage.drafts import FileTaken, patiently
from labctl.storage.hdf5.moved_files import leads_to
from labctl.storage.layout import lock_path

_READERS_TURN = 0.1  # seconds
_PAST_ANY_END = 2**40  # bytes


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


@contextmanager
def fenced(run: Path) -> Iterator[None]:
    """Keep other programs from locking a run while it is written.

    Any HDF5 reader locks the whole file unless it is told not to, and Windows would then deny the
    writer. Holding one byte, far past the end, turns such a reader away and hinders no other.
    """
    if sys.platform == "win32":
        import msvcrt

        with patiently(lambda: run.open("rb", buffering=0)) as file:
            with suppress(OSError):  # a drive that has no locks needs no fence
                file.seek(_PAST_ANY_END)
                patiently(lambda: msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1))
            yield
    else:
        yield
