"""Tells stored zeros from the zeros that a power cut or a broken copy leaves at a file's end.

HDF5 has checksums for its own records, but not for rows. So each column notes in an attribute
where its last byte that is not zero lies. Zeros that reach any of its rows must reach that byte.
"""

import math
import zlib
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

MARK = "nonzero_bytes"  # of a column, up to and including the last that is not zero
BURSTS_CHECKSUM = "crc32"

_SEARCHED_CHUNKS = 64  # longer stretches of zeros reach the column's index, which has a checksum
_FEWEST_ZEROS = 8
_COUNTING_UP = "time", "cycle", "epoch"  # columns that never go back to zero and stay there
_TINY = 1e-300  # a double whose upper bytes were zeroed is smaller, and no reading is


class Marker:
    """Keeps the attribute of a growing dataset, which is flushed together with its length."""

    def __init__(self, dataset: h5py.Dataset, name: str) -> None:
        self._attribute = dataset.attrs.get_id(name)

    def set(self, value: int) -> None:
        self._attribute.write(np.array(value, np.int64))


def nonzero_bytes(rows: NDArray[Any]) -> int:
    """The length of these rows in bytes, less the zeros at their end."""
    if last := len(rows[-1:].tobytes().rstrip(b"\0")):
        return rows[:-1].nbytes + last
    return len(rows.tobytes().rstrip(b"\0"))


def row_bytes(column: h5py.Dataset) -> int:
    return int(column.dtype.itemsize * math.prod(column.shape[1:]))


def marked_row(column: h5py.Dataset) -> int | None:
    """The last row that is not all zeros, or -1. None if the column has no mark."""
    return (int(column.attrs[MARK]) - 1) // row_bytes(column) if MARK in column.attrs else None


def require_true_rows(column: h5py.Dataset) -> None:
    if not column.chunks or not len(column):
        return  # an import's, which its summary follows in the file
    if MARK in column.attrs:
        row, byte = divmod(int(column.attrs[MARK]) - 1, row_bytes(column))
        is_zeroed = 0 <= row < len(column) and not column[row : row + 1].tobytes()[byte]
    else:
        is_zeroed = _looks_zeroed(column)
    if is_zeroed:
        raise OSError(f"zeros have replaced the last rows of {column.name}")


def _looks_zeroed(column: h5py.Dataset) -> bool:
    """The signs that a column without a mark can show, as labctl 0.2.0 wrote them."""
    if column.dtype.kind not in "if" or any(column[-1:].tobytes()[-1:]):
        return False
    chunk = column.chunks[0]
    start = max(len(column) // chunk - _SEARCHED_CHUNKS, 0) * chunk
    values = column[start:]
    last = np.abs(values[values != 0][-2:]).astype(float)
    if last.size and last[-1] < _TINY and not (last[:-1] < math.sqrt(_TINY)).any():
        return True
    if column.file["status"][()] != b"running":
        return False  # its summary lies after its rows, and vouches for them
    filled = math.ceil(nonzero_bytes(values) / row_bytes(column))
    zeros = len(values) - filled
    if column.name.rpartition("/")[2] in _COUNTING_UP:
        return filled > 0 and zeros > 1
    # Measured currents are not exactly zero from the very row at which a chunk begins.
    return bool(column.attrs["units"] == "A" and zeros >= _FEWEST_ZEROS and filled % chunk == 0)


def bursts_checksum(bursts: NDArray[np.int64], before: int = 0) -> int:
    return zlib.crc32(bursts.tobytes(), before)
