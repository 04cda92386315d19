"""Makes a run file with every dataset in place, because SWMR allows none to be added later."""

import importlib.metadata
import io
import math
import platform
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from instruments.core.errors import Refused
from labctl.storage.hdf5.marks import BURSTS_CHECKSUM, MARK
from labctl.storage.labels import TEXT_LABELS, Labels
from labctl.storage.layout import FORMAT, TEXT_PIECE, TEXTS, to_json
from procedures.framework.streams import Column, Plot, Streams

CHUNK_BYTES = 65536  # smaller chunks are slower, and larger ones swell a short run's file
_CHUNK_ROWS, _CHUNK_PIECES, _CHUNK_BURSTS = 8192, 4, 256
LIBRARY_VERSIONS = ("v110", "v110")  # the oldest with SWMR, so that old HDF5 builds can read


@dataclass(frozen=True)
class Header:
    """Everything that is known before the first row."""

    procedure: str
    streams: Streams
    simulated: bool
    seed: int = 0
    parameters: Mapping[str, Any] = field(default_factory=dict)
    plots: tuple[Plot, ...] = ()
    labels: Labels = field(default_factory=Labels)
    parent: str = ""  # the run that this one continues
    bench: str = ""
    bench_file: str = ""
    profile: Mapping[str, Any] = field(default_factory=dict)
    instruments: Mapping[str, str] = field(default_factory=dict)


def create(path: Path, header: Header) -> None:
    _check_names(header)
    image = io.BytesIO()  # HDF5 does not recover from a write that fails
    with h5py.File(image, "w", libver=LIBRARY_VERSIONS, track_order=True) as file:
        file.attrs.update(
            labctl_format=FORMAT,
            procedure=header.procedure,
            simulated=header.simulated,
            seed=header.seed,
            start_time=datetime.now().astimezone().isoformat(timespec="milliseconds"),
            versions=_versions(),
            parent=_storable(header.parent),
            default="streams",
            **label_attributes(header.labels),
            corrections="[]",
        )
        file["parameters"] = to_json(dict(header.parameters))
        file["plots"] = to_json([plot._asdict() for plot in header.plots])
        file["bench/name"] = _storable(header.bench)
        file["bench/file"] = header.bench_file
        file["bench/profile"] = to_json(dict(header.profile))
        file["bench/instruments"] = to_json(dict(header.instruments))
        file.create_dataset("status", data=b"running", dtype="S16")
        for name in TEXTS:
            _create_column(file, name, Column(dtype=f"S{TEXT_PIECE}"), _CHUNK_PIECES)
        create_bursts(file)
        _create_streams(file.create_group("streams", track_order=True), header)
    path.write_bytes(image.getbuffer())


def label_attributes(labels: Labels) -> dict[str, str]:
    texts = {name: _storable(getattr(labels, name)) for name in TEXT_LABELS}
    return texts | {"fields": to_json({k: _storable(v) for k, v in labels.fields.items()})}


def create_bursts(file: h5py.File) -> h5py.Dataset:
    bursts = _create_column(file, "bursts", Column(dtype="i8", shape=(2,)), _CHUNK_BURSTS)
    bursts.attrs[BURSTS_CHECKSUM] = np.int64(0)
    return bursts


def _check_names(header: Header) -> None:
    """HDF5 would take `dI/dV` for a path, and the finished file could not be loaded."""
    for stream, columns in header.streams.items():
        for name in (stream, *columns):
            if name in ("", ".") or "/" in name:
                raise Refused(f"'{name}' cannot name a stream or column. Use a word with no '/'.")


@cache
def _versions() -> str:
    packages = ("labctl", "numpy", "h5py", "pymeasure", "pyvisa")
    versions = {name: importlib.metadata.version(name) for name in packages}
    return to_json(versions | {"python": platform.python_version()})


def _storable(text: str) -> str:
    """HDF5 strings cannot hold NUL, nor the stand-ins for undecodable bytes in a command line."""
    return text.replace("\0", "\ufffd").encode(errors="replace").decode()


def _create_streams(parent: h5py.Group, header: Header) -> None:
    parent.attrs["NX_class"] = "NXentry"
    for name, columns in header.streams.items():
        group = parent.create_group(name, track_order=True)
        for column_name, column in columns.items():
            dataset = _create_column(group, column_name, column, _CHUNK_ROWS)
            dataset.attrs.update({MARK: np.int64(0), "units": column.units})
        plot = next((plot for plot in header.plots if plot.stream == name), None)
        if plot and plot.kind in ("line", "points") and not columns[plot.y[0]].shape:
            group.attrs.update(NX_class="NXdata", signal=plot.y[0], axes=plot.x)
            parent.attrs.setdefault("default", name)


def _create_column(group: h5py.Group, name: str, column: Column, most: int) -> h5py.Dataset:
    row_bytes = np.dtype(column.dtype).itemsize * math.prod(column.shape)
    return group.create_dataset(
        name,
        shape=(0, *column.shape),
        maxshape=(None, *column.shape),
        chunks=(min(max(1, CHUNK_BYTES // row_bytes), most), *column.shape),
        fill_time="never",
        dtype=column.dtype,
    )
