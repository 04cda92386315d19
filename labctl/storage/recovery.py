"""Copies a run that was cut off into a file that any HDF5 program opens."""

from pathlib import Path

import h5py

from instruments.errors import Refused
from labctl.storage.drafts import drafted
from labctl.storage.reader import load


def recover(path: Path, out: Path) -> None:
    run = load(path)
    if run.status == "running":
        raise Refused(f"{path} is still being written. Wait until its run has ended.")
    with (
        drafted(out) as draft,
        h5py.File(path, swmr=True) as source,
        h5py.File(draft, "x", track_order=True) as copy,
    ):
        copy.attrs.update(source.attrs)
        for name in source:
            source.copy(name, copy)
        for name, stream in run.streams.items():
            for column in copy["streams"][name].values():
                if len(column) > stream.rows:
                    column.resize(stream.rows, axis=0)
