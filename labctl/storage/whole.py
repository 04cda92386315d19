"""Writes a run whose rows are all known, as an import's are."""

import json
import os
import uuid
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import h5py
from numpy.typing import NDArray

from instruments.errors import Refused
from labctl.storage.create import Header, create
from labctl.storage.layout import text_pieces, to_json
from labctl.storage.sources import Source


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
    draft = path.with_name(f".{uuid.uuid4().hex}.new")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        create(draft, header)
        with h5py.File(draft, "r+") as file:
            for stream in streams:
                _write_stream(file["streams"], stream)
            for name, lines in (("summary", [to_json(dict(summary))]), ("log", log)):
                pieces = text_pieces("".join(f"{line}\n" for line in lines))
                file[name].resize(pieces.shape)
                file[name][:] = pieces
            file["status"][()] = b"finished"
        path.touch(exist_ok=False)
        draft.replace(path)
    except OSError as error:
        if os.path.lexists(path):
            raise Refused(f"{path} already exists. Choose another name.") from None
        cause = os.strerror(error.errno) if error.errno else error
        raise Refused(f"{path} cannot be written: {cause}. Choose another folder.") from None
    finally:
        with suppress(OSError):
            draft.unlink()


def _write_stream(parent: h5py.Group, stream: WholeStream) -> None:
    group = parent.create_group(stream.name, track_order=True)
    for name, values in stream.columns.items():
        dtype = h5py.string_dtype() if values.dtype == object else values.dtype
        dataset = group.create_dataset(name, data=values, dtype=dtype)
        dataset.attrs["units"] = stream.units.get(name, "")
    if stream.source:
        group.attrs["source"] = json.dumps(vars(stream.source))
    if stream.flags is not None:
        parent.parent[f"flags/{stream.name}"] = stream.flags
    if stream.axes:
        group.attrs.update(NX_class="NXdata", axes=stream.axes[0], signal=stream.axes[1])
        parent.attrs.setdefault("default", stream.name)
