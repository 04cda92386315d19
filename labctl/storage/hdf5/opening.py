"""Opens a run file for reading so that damage is an error at once, never a wait or a zero.

HDF5's own SWMR reader takes bytes past the end of a file for zeros, and answers a bad checksum by
trying again without end. So HDF5 is shown every file as a closed one, and retries are made here.
"""

import io
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import h5py

from instruments.core.errors import Refused
from labctl.storage.hdf5 import superblock
from labctl.storage.hdf5.locks import has_writer
from labctl.storage.hdf5.superblock import Superblock

T = TypeVar("T")

UNREADABLE = OSError, LookupError, RuntimeError, TypeError, ValueError  # h5py raises them all

_ENDLESS = 2**50  # bytes; a live file grows while it is read
_PAUSES = 0.001, 0.003, 0.01, 0.03, 0.1, 0.3  # seconds between tries at a file that is changing


class Damaged(Refused):
    """A file that is not whole, or never was a run."""


class FileView:
    """A file's bytes as HDF5 is to see them. Reading past the last, or past `end`, is an error."""

    def __init__(self, file: io.FileIO) -> None:
        self.superblock = block = Superblock.parse(file.read(superblock.SIZE))
        self.size = os.fstat(file.fileno()).st_size
        self.end = _ENDLESS
        self._file, self._place = file, 0
        self._head = block._replace(flags=0, end=_ENDLESS).packed() if block else b""

    @property
    def missing(self) -> int:
        """Bytes that were cut from the file's end."""
        return max(self.superblock.end - self.size, 0) if self.superblock else 0

    def hdf5(self) -> h5py.File:
        # With no chunk cache, only the rows asked for are read, and not the rest of their chunk.
        return h5py.File(self, "r", rdcc_nbytes=0)

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> None:
        length = _ENDLESS if self.superblock else self.size
        self._place = length if whence == os.SEEK_END else offset

    def tell(self) -> int:
        return self._place

    def read(self, size: int) -> bytes:
        self.readinto(buffer := bytearray(size))
        return bytes(buffer)

    def readinto(self, buffer: Any) -> int:
        into, start = memoryview(buffer).cast("B"), self._place
        self._file.seek(start)
        found = self._file.readinto(into[: max(self.end - start, 0)]) or 0
        if found < len(into):
            # HDF5 guesses the length of an object's header, which has a checksum of its own.
            if found < 4 or bytes(into[:4]) != b"OHDR":
                raise OSError("part of it is missing")
            into[found:] = bytes(len(into) - found)
        if start < len(self._head):
            head = self._head[start : start + len(into)]
            into[: len(head)] = head
        self._place += len(into)
        return len(into)


def read_from(path: Path, take: Callable[[h5py.File], T]) -> T:
    """What `take` finds in a file. It is called again if it met a write that was under way."""
    for pause in _PAUSES:
        stamp = _stamp(path)
        try:
            return _read_once(path, take)
        except Damaged:
            if not has_writer(path) and stamp == _stamp(path):
                raise
        time.sleep(pause)
    return _read_once(path, take)


def _stamp(path: Path) -> int:
    try:
        return path.stat().st_mtime_ns
    except (OSError, ValueError):
        return 0


def _read_once(path: Path, take: Callable[[h5py.File], T]) -> T:
    view = None
    try:
        if not path.is_file():
            raise Refused(f"There is no file {path}.")
        with io.FileIO(path) as raw:
            view = FileView(raw)
            if view.superblock and view.superblock.flags == superblock.WRITING:
                raise Refused(f"Another program has {path} open for writing. Close it there.")
            if view.missing:
                raise OSError(f"its last {view.missing:,} bytes are missing")
            with view.hdf5() as file:
                return take(file)
    except Refused:
        raise
    except UNREADABLE as error:
        if isinstance(error, PermissionError) and not has_writer(path):
            raise Refused(
                f"You have no permission to read {path}. Ask its owner for it, or close it in "
                "the program that has it open."
            ) from None
        if view and view.superblock:
            raise Damaged(
                f"{path} is damaged: {error}. Copy it again from the original, or save the rows "
                "that are left with `labctl recover`."
            ) from None
        raise Damaged(f"{path} is not a run file, or is damaged: {error}") from None
