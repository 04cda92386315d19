"""A run file that is open for appending."""

import errno
import os
import shutil
import sys
import threading
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from instruments.core.errors import Refused
from labctl.storage.drafts import draft_of, patiently, require_free_name
from labctl.storage.hdf5 import marks, superblock
from labctl.storage.hdf5.create import CHUNK_BYTES
from labctl.storage.hdf5.locks import WriterLock, fenced
from labctl.storage.hdf5.moved_files import present_place
from labctl.storage.hdf5.row_buffer import Block
from labctl.storage.hdf5.superblock import Superblock
from labctl.storage.layout import text_pieces

_SPARE = 8 * 2**20  # a run stops while there is still room for its last rows and its summary
_INDEX_BYTES = 2**16  # the most that a short append adds to a dataset's index


class GrowingFile:
    """In SWMR mode, and locked to show that its writer lives. Trouble with the disk is an OSError.

    A write of HDF5's that fails leaves zeros among the rows, or a file that no longer opens. So
    the space for each append is taken first, and HDF5 writes only into that.
    """

    def __init__(self, path: Path, write_first: Callable[[Path], None]) -> None:
        """`write_first` makes the file as it is to begin, under the name that it is given."""
        self.path = path.absolute()
        self._syncing = threading.Lock()
        with ExitStack() as opened:
            self._open(path, write_first, opened)
            self._opened = opened.pop_all()
        self.identity = os.fstat(self._handle.fileno())
        self._columns = {
            stream: {name: (each, marks.Marker(each, marks.MARK)) for name, each in group.items()}
            for stream, group in self._file["streams"].items()
        }
        self._bursts = bursts = self._file["bursts"]
        self._checksum = int(bursts.attrs[marks.BURSTS_CHECKSUM])
        self._checksum_marker = marks.Marker(bursts, marks.BURSTS_CHECKSUM)

    def append_rows(self, blocks: Mapping[str, Block]) -> None:
        """All of them, or none."""
        additions = [
            (*self._columns[s][name], blocks[s][name]) for s in blocks for name in blocks[s]
        ]
        self._make_room([rows for _, _, rows in additions])
        for dataset, marker, rows in additions:
            before = _extend(dataset, rows)
            if filled := marks.nonzero_bytes(rows):
                marker.set(before * rows[:1].nbytes + filled)
        self._file.flush()

    def append_text(self, name: str, text: str) -> None:
        pieces = text_pieces(text)
        self._make_room([pieces])
        _extend(self._file[name], pieces)
        self._file.flush()

    def append_burst(self, cell: int, pulses: int) -> None:
        burst = np.array([[cell, pulses]], np.int64)
        self._make_room([burst])
        _extend(self._bursts, burst)
        self._checksum = marks.bursts_checksum(burst, self._checksum)
        self._checksum_marker.set(self._checksum)
        self._file.flush()

    def follow(self) -> bool:
        """Bring `path` and the lock to where the file is now. False if it has been deleted."""
        place = present_place(self._handle.fileno(), self.path)
        if place:
            self.path = place
            with suppress(OSError, Refused):  # the rows matter more; the next call tries again
                self._lock.follow(place)
        return place is not None

    def copy_to(self, path: Path) -> None:
        """Write the file as it stands, even a deleted one, as if it had been closed."""
        self._handle.seek(0)
        head = Superblock.parse(self._handle.read(superblock.SIZE))
        if head is None:
            raise OSError("it has been overwritten")
        with path.open("wb") as copy:
            copy.write(head._replace(flags=0).packed())
            shutil.copyfileobj(self._handle, copy)

    def set_status(self, status: str) -> None:
        """The status is overwritten in place, so it can be stored on a full disk."""
        self._file["status"][()] = status.encode()
        self._file.flush()

    def require_room(self, size: int = _SPARE) -> None:
        try:
            disk = shutil.disk_usage(self.path.parent)
        except OSError:
            return  # the folder has just been moved, which the open file survives
        if disk.free < size and disk.total:  # some network drives give no sizes
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def sync(self) -> None:
        """May be called from another thread, even as the file is closed."""
        with self._syncing:
            if not self._handle.closed:
                os.fsync(self._handle.fileno())

    def close(self) -> None:
        with self._syncing, self._opened:
            patiently(self._trim)
            os.fsync(self._handle.fileno())

    def _open(self, path: Path, write_first: Callable[[Path], None], opened: ExitStack) -> None:
        require_free_name(path)
        path.parent.mkdir(parents=True, exist_ok=True)
        self.require_room()
        self._lock = WriterLock(self.path)
        opened.callback(self._lock.release)
        with draft_of(self.path) as draft:  # so whatever has the run's name opens
            write_first(draft)
        opened.enter_context(fenced(self.path))
        self._file = opened.enter_context(patiently(lambda: _open_for_swmr(self.path)))
        self._handle = opened.enter_context(patiently(lambda: self.path.open("r+b", buffering=0)))

    def _make_room(self, additions: list[NDArray[Any]]) -> None:
        size = sum(int(1.01 * rows.nbytes) + CHUNK_BYTES + _INDEX_BYTES for rows in additions)
        self.require_room(size)
        patiently(lambda: self._reserve(size))

    def _reserve(self, size: int) -> None:
        """This also meets quotas, and limits on the size of a file."""
        used = self._file.id.get_filesize()
        try:
            if sys.platform == "linux":
                os.posix_fallocate(self._handle.fileno(), used, size)
            else:
                self._handle.truncate(used + size)
        except OSError:
            self._trim()
            raise

    def _trim(self) -> None:
        self._handle.truncate(self._file.id.get_filesize())


def _open_for_swmr(path: Path) -> h5py.File:
    """Opening and entering SWMR mode in one step leaves no moment at which a kill would make
    the file unreadable."""
    access = h5py.h5p.create(h5py.h5p.FILE_ACCESS)
    access.set_libver_bounds(h5py.h5f.LIBVER_V110, h5py.h5f.LIBVER_V110)
    access.set_fclose_degree(h5py.h5f.CLOSE_WEAK)
    access.set_file_locking(False, False)  # as h5py's locking=False; `WriterLock` takes its place
    access.set_cache(0, 0, 0, 0)  # rows go straight to the file, with no copy
    flags = h5py.h5f.ACC_RDWR | h5py.h5f.ACC_SWMR_WRITE
    return h5py.File(h5py.h5f.open(os.fsencode(path), flags, access))


def _extend(dataset: h5py.Dataset, rows: NDArray[Any]) -> int:
    """Returns the earlier length. These low-level calls are quicker than `resize` and a slice."""
    length, *row_shape = dataset.id.shape
    dataset.id.set_extent((length + len(rows), *row_shape))
    place = dataset.id.get_space()
    place.select_hyperslab((length, *(0 for _ in row_shape)), rows.shape)
    dataset.id.write(h5py.h5s.create_simple(rows.shape), place, np.ascontiguousarray(rows))
    return int(length)
