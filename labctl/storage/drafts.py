"""Files that get their name only when they are complete, and what to say when that fails."""

import io
import os
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from instruments.core.errors import Refused

T = TypeVar("T")

_PATIENCE, _PAUSE = 5.0, 0.02  # seconds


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


def patiently(use_file: Callable[[], T]) -> T:
    """Ride out a passing denial, as while a virus scanner on Windows looks at a new file."""
    deadline = time.monotonic() + _PATIENCE
    while time.monotonic() < deadline:
        with suppress(PermissionError):
            return use_file()
        time.sleep(_PAUSE)
    return use_file()


def require_free_name(path: Path) -> None:
    if os.path.lexists(path):
        raise FileTaken.at(path)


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
def draft_of(path: Path, *, replace: bool = False) -> Iterator[Path]:
    """Where to write a file, which takes the name `path` once it is complete.

    With `replace`, it takes the place of any file of that name in one step.
    """
    if not replace:
        require_free_name(path)
        path.parent.mkdir(parents=True, exist_ok=True)
    # A file that is replaced again and again keeps one draft name, so that kills leave no heap.
    draft = path.with_name(f".{path.name if replace else uuid.uuid4().hex}.new")
    try:
        yield draft
        if not replace:
            require_free_name(path)
        patiently(lambda: draft.replace(path))
    finally:
        with suppress(OSError):  # what is left of a failed draft may be what fills the disk
            draft.unlink()


@contextmanager
def drafted(path: Path, *, replace: bool = False) -> Iterator[Path]:
    """The same for a new file that a user asked for: trouble with the disk is a refusal."""
    try:
        with draft_of(path, replace=replace) as draft:
            yield draft
    except (OSError, RuntimeError) as error:  # h5py raises both
        raise unwritable(path, error) from None


def write_text(path: Path, text: str) -> Path:
    """Write a new UTF-8 file, whole or not at all."""
    with drafted(path) as draft:
        draft.write_text(text, encoding="utf-8", errors="replace")
    return path
