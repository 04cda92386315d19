"""Reads a run's attributes and short texts several times faster than h5py's objects do.

That tells in a folder of thousands of runs.
"""

from functools import lru_cache
from typing import Any

import h5py
import numpy as np
from h5py import h5a, h5d, h5s, h5t
from numpy.typing import NDArray

from labctl.storage.layout import TEXT_PIECE

_TEXT, _PIECE, _NUMBER = h5py.string_dtype(), np.dtype(f"S{TEXT_PIECE}"), np.dtype(np.int64)
_IN_MEMORY = {kind: h5t.py_create(kind) for kind in (_TEXT, _PIECE, _NUMBER)}


def has_attribute(file: h5py.File, name: str) -> bool:
    return bool(h5a.exists(file.id, name.encode()))


def text_attribute(file: h5py.File, name: str) -> str:
    return str(_attribute(file, name, _TEXT).decode(errors="replace"))


def number_attribute(file: h5py.File, name: str) -> int:
    return int(_attribute(file, name, _NUMBER))


def single_text(file: h5py.File, name: str, *, is_fixed: bool = False) -> str:
    """A dataset that holds one string."""
    dataset = h5d.open(file.id, name.encode())
    return str(_whole(dataset, (), _PIECE if is_fixed else _TEXT).item().decode())


def text_lines(file: h5py.File, name: str, *, only_check: bool = False) -> str:
    """A dataset that holds whole lines, in pieces."""
    dataset = h5d.open(file.id, name.encode())
    if not (count := dataset.shape[0]):
        return ""
    pieces = file[name][-1:] if only_check else _whole(dataset, (count,), _PIECE)
    if not pieces[-1].endswith(b"\n"):
        raise OSError(f"zeros have replaced the end of /{name}")
    return b"".join(pieces).decode(errors="replace")


def _attribute(file: h5py.File, name: str, kind: np.dtype[Any]) -> Any:
    attribute, value = h5a.open(file.id, name.encode()), np.empty((), kind)
    # HDF5 would write past the end of `value` if another program had stored a list here.
    if attribute.get_space().get_simple_extent_npoints() != 1:
        raise OSError(f"its {name} is not one value")
    attribute.read(value, _IN_MEMORY[kind])
    return value[()]


@lru_cache
def _space(shape: tuple[int, ...]) -> h5s.SpaceID:
    return h5s.create_simple(shape)


def _whole(dataset: h5d.DatasetID, shape: tuple[int, ...], kind: np.dtype[Any]) -> NDArray[Any]:
    values = np.empty(shape, kind)
    dataset.read(_space(shape), h5s.ALL, values, _IN_MEMORY[kind])
    return values
