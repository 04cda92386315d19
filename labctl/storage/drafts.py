"""Files that get their name only when they are complete, and what to say when that fails."""

import io
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from instruments.core.errors import Refused


class FileTaken(Refused):
    """The path already holds a file, and labctl never overwrites one."""

    @classmethod
    def at(cls, path: Path) -> "FileTaken":
        return cls(f"{path} already exists. Choose another name.")


def cause_of(error: Exception) -> str:
    """The system's words for it, without the many that HDF5 adds."""
    number = getattr(error, "errno", None)
    return os.strerror(number) if number else str(error)


def unwritable(path: Path, error: Exception) -> Refused:
    return Refused(f"{path} cannot be written: {cause_of(error)}. Choose another folder.")


def require_free_name(path: Path) -> None:
    if os.path.lexists(path):
        raise FileTaken.at(path)


@contextmanager
def removed_afterwards(draft: Path) -> Iterator[Path]:
    """What is left of a draft that failed may be what fills the disk."""
    try:
        yield draft
    finally:
        with suppress(OSError):
            draft.unlink()


class FailsOnClosing(io.FileIO):
    """A file for HDF5 to write to. A write that fails inside HDF5 can crash the process later."""

    _failure: OSError | None = None

    def write(self, data: Any, /) -> int:
        rest = whole = memoryview(data).cast("B")
        try:
            while rest and not self._failure:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self._failure = error
        return len(whole)

    def truncate(self, size: int | None = None, /) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self._failure = self._failure or error
            return 0

    def close(self) -> None:
        super().close()
        failure, self._failure = self._failure, None
        if failure:
            raise failure


@contextmanager
def drafted(path: Path) -> Iterator[Path]:
    """Where to write a file, which then takes the name `path`."""
    require_free_name(path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with removed_afterwards(path.with_name(f".{uuid.uuid4().hex}.new")) as draft:
            yield draft
            path.touch(exist_ok=False)
            draft.replace(path)
    except (OSError, RuntimeError) as error:  # h5py raises both
        require_free_name(path)
        raise unwritable(path, error) from None
