"""A run file that is open for appending."""

import errno
import os
import shutil
import sys
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from labctl.storage.create import CHUNK_BYTES, Header, create
from labctl.storage.drafts import removed_afterwards, require_free_name, unwritable
from labctl.storage.layout import text_pieces
from labctl.storage.locks import held_for_writing, once_unlocked
from labctl.storage.waiting import Block

_SPARE = 8 * 2**20  # a run stops while there is still room for its last rows and its summary
_INDEX_BYTES = 2**16  # the most that a short append adds to a dataset's index


class GrowingFile:
    """In SWMR mode, and locked to show that its writer lives. Trouble with the disk is an OSError.

    A write of HDF5's that fails leaves zeros among the rows, or a file that no longer opens. So
    the space for each append is taken first, and HDF5 writes only into that.
    """

    def __init__(self, path: Path, header: Header) -> None:
        self._folder = path.absolute().parent
        with ExitStack() as opened:
            try:
                self._open(path, header, opened)
            except OSError as error:
                raise unwritable(path, error) from None
            self._opened = opened.pop_all()
        self._datasets = {name: dict(group) for name, group in self._file["streams"].items()}

    def append_rows(self, blocks: Mapping[str, Block]) -> None:
        """All of them, or none."""
        self._append(
            [(self._datasets[s][name], rows) for s in blocks for name, rows in blocks[s].items()]
        )

    def append_text(self, name: str, text: str) -> None:
        self._append([(self._file[name], text_pieces(text))])

    def append_burst(self, cell: int, pulses: int) -> None:
        self._append([(self._file["bursts"], np.array([[cell, pulses]], np.int64))])

    def set_status(self, status: str) -> None:
        """It needs no new space."""
        self._file["status"][()] = status.encode()
        self._file.flush()

    def require_room(self, size: int = _SPARE) -> None:
        try:
            disk = shutil.disk_usage(self._folder)
        except OSError:
            return  # the folder has been renamed, which the open file survives
        if disk.free < size and disk.total:  # some network drives give no sizes
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def sync(self) -> None:
        os.fsync(self._handle.fileno())

    def close(self) -> None:
        with self._opened:
            self._trim()
            self.sync()

    def _open(self, path: Path, header: Header, opened: ExitStack) -> None:
        require_free_name(path)
        path.parent.mkdir(parents=True, exist_ok=True)
        self.require_room()
        opened.enter_context(held_for_writing(path))
        # The file gets its name only when it is complete, so whatever has that name opens.
        with removed_afterwards(path.parent / f".{path.name}.new") as draft:
            create(draft, header)
            require_free_name(path)
            draft.rename(path)
        self._file = opened.enter_context(once_unlocked(lambda: _open_for_swmr(path)))
        self._handle = opened.enter_context(path.open("r+b", buffering=0))

    def _append(self, additions: list[tuple[h5py.Dataset, NDArray[Any]]]) -> None:
        size = sum(int(1.01 * rows.nbytes) + CHUNK_BYTES + _INDEX_BYTES for _, rows in additions)
        self.require_room(size)
        self._reserve(size)
        for dataset, rows in additions:
            _extend(dataset, rows)
        self._file.flush()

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
    access.set_cache(0, 0, 0, 0)  # rows go straight to the file, with no copy
    flags = h5py.h5f.ACC_RDWR | h5py.h5f.ACC_SWMR_WRITE
    return h5py.File(h5py.h5f.open(os.fsencode(path), flags, access))


def _extend(dataset: h5py.Dataset, rows: NDArray[Any]) -> None:
    """h5py's low-level calls are quicker than `resize` and a slice."""
    length, *row_shape = dataset.id.shape
    dataset.id.set_extent((length + len(rows), *row_shape))
    place = dataset.id.get_space()
    place.select_hyperslab((length, *(0 for _ in row_shape)), rows.shape)
    dataset.id.write(h5py.h5s.create_simple(rows.shape), place, np.ascontiguousarray(rows))
