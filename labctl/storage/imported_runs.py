"""Writes a run whose rows are all known, as an import's are."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from labctl.storage.drafts import FailsOnClosing, drafted
from labctl.storage.hdf5.create import Header, create
from labctl.storage.layout import text_pieces, to_json
from labctl.storage.sources import Source

_TEXT = h5py.string_dtype()
_TEXT_TYPE = h5py.h5t.py_create(_TEXT, logical=True)
_SCALAR = h5py.h5s.create(h5py.h5s.SCALAR)


@dataclass
class WholeStream:
    """Text columns have the type `object`."""

    name: str = "data"
    columns: dict[str, NDArray[Any]] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)
    source: Source | None = None
    flags: NDArray[Any] | None = None
    axes: tuple[str, ...] = ()  # the columns that an HDF5 viewer plots, x first


def write_whole(
    path: Path,
    header: Header,
    streams: Sequence[WholeStream],
    summary: Mapping[str, Any],
    log: Sequence[str],
) -> None:
    """The file gets its name only when it is complete, and never replaces another."""
    with drafted(path) as draft:
        create(draft, header)
        with FailsOnClosing(draft, "r+") as target, h5py.File(target, "r+") as file:
            parent = file["streams"]
            for stream in streams:
                _write_stream(parent, stream)
            if shown := [stream.name for stream in streams if stream.axes]:
                parent.attrs["default"] = shown[0]
            for name, lines in (("summary", [to_json(dict(summary))]), ("log", log)):
                pieces = text_pieces("".join(f"{line}\n" for line in lines))
                file[name].resize(pieces.shape)
                file[name][:] = pieces
            file["status"][()] = b"finished"


def _write_stream(parent: h5py.Group, stream: WholeStream) -> None:
    group = parent.create_group(stream.name, track_order=True)
    for name, values in stream.columns.items():
        dtype = _TEXT if values.dtype == object else values.dtype
        _label(group.create_dataset(name, data=values, dtype=dtype), units=stream.units[name])
    if stream.source:
        _label(group, source=json.dumps(vars(stream.source)))
    if stream.flags is not None:
        parent.parent[f"flags/{stream.name}"] = stream.flags
    if stream.axes:
        _label(group, NX_class="NXdata", axes=stream.axes[0], signal=stream.axes[1])


def _label(item: h5py.HLObject, **texts: str) -> None:
    """Several times faster than `item.attrs`, which tells in a file of thousands of records."""
    for name, text in texts.items():
        attribute = h5py.h5a.create(item.id, name.encode(), _TEXT_TYPE, _SCALAR)
        attribute.write(np.array(text, _TEXT))
