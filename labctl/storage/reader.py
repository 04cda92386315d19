"""Opens a run, whether it is finished, still being written or was cut off."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import h5py
import numpy as np
from numpy.typing import NDArray

from instruments.core.errors import Refused, unknown
from labctl.storage.checkpoints import checkpoint_path, load_checkpoint
from labctl.storage.hdf5 import marks
from labctl.storage.hdf5.attributes import (
    has_attribute,
    number_attribute,
    single_text,
    text_attribute,
    text_lines,
)
from labctl.storage.hdf5.locks import has_writer
from labctl.storage.hdf5.opening import UNREADABLE, read_from
from labctl.storage.hdf5.superblock import SIZE, Superblock
from labctl.storage.labels import TEXT_LABELS, Labels, amount_of
from labctl.storage.layout import FLAGS, FORMAT
from labctl.storage.sources import Source
from procedures.framework.streams import Plot

if TYPE_CHECKING:
    import pandas

_TEXT_ATTRIBUTES = ("procedure", "start_time", "parent", *TEXT_LABELS)
_LOADED_AT_ONCE = 128 * 2**20  # bytes; a larger stream stays on disk until it is asked for
_UNLOCKED = h5py.h5p.create(h5py.h5p.FILE_ACCESS)
_UNLOCKED.set_file_locking(False, True)


class Stream(Mapping[str, NDArray[Any]]):
    """One table of a run's readings: columns of equal length, by name."""

    def __init__(self, path: Path, group: h5py.Group, flags: h5py.Dataset | None) -> None:
        self._path, self._name = path, group.name
        datasets = _checked_columns(group)
        # A kill can fall between two columns of one block.
        self.rows: int = min(map(len, datasets.values()), default=0)
        self.units: dict[str, str] = {name: data.attrs["units"] for name, data in datasets.items()}
        source = group.attrs.get("source")
        self.source = Source(**json.loads(source)) if source else None  # of an imported record
        self.flags: NDArray[Any] | None = None if flags is None else flags[:]  # row, curve
        self._loaded: dict[str, NDArray[Any]] = {}
        if sum(data.nbytes for data in datasets.values()) <= _LOADED_AT_ONCE:
            self._loaded = {name: _rows(data, slice(self.rows)) for name, data in datasets.items()}

    def read(self, column: str, rows: slice) -> NDArray[Any]:
        """Part of a column, for records too long to hold in memory."""
        if column not in self.units:
            raise KeyError(str(unknown("column", column, self.units)))
        if self._loaded:
            return self._loaded[column][rows]

        def take(file: h5py.File) -> NDArray[Any]:
            dataset = file[self._name][column]
            marks.require_true_rows(dataset)
            if len(dataset) < self.rows:
                raise OSError("it has lost rows since it was opened")
            return _rows(dataset, slice(*rows.indices(self.rows)))

        return read_from(self._path, take)

    def flat(self, rows: slice) -> Iterator[tuple[str, str, NDArray[Any]]]:
        """Names, units and values, with a column of arrays spread over `name[0]`, `name[1]`..."""
        for name, units in self.units.items():
            values = self.read(name, rows)
            for index in np.ndindex(values.shape[1:]):
                yield name + "".join(f"[{i}]" for i in index), units, values[:, *index]
        for curve, status in enumerate(() if self.flags is None else self.flags[rows].T, 1):
            is_one_of_many = self.source and (self.source.curves or self.source.beside)
            yield FLAGS + (f"({curve})" if is_one_of_many else ""), "", status

    def to_pandas(self) -> "pandas.DataFrame":
        """The units are in the table's `attrs["units"]`."""
        import pandas

        columns = list(self.flat(slice(None)))
        table = pandas.DataFrame({name: values for name, _, values in columns})
        table.attrs["units"] = {name: units for name, units, _ in columns}
        return table

    def __getitem__(self, column: str) -> NDArray[Any]:
        return self.read(column, slice(None))

    def __contains__(self, column: object) -> bool:
        return column in self.units

    def __iter__(self) -> Iterator[str]:
        return iter(self.units)

    def __len__(self) -> int:
        return len(self.units)

    def __repr__(self) -> str:
        return f"<Stream of {self.rows} rows: {', '.join(self)}>"


@dataclass(frozen=True)
class Run:
    """A stored run, as `run` and `load` give it.

    `streams["iv"]["current"]` is a column of readings, and `summary` holds the results. `status` is
    running, finished, aborted, failed or interrupted. `cost` has the time, pulses and energy spent.
    `fields` has the labels beyond sample, device, operator and notes, such as the area, and
    `corrections` what the labels were before each time that they were changed.
    """

    path: Path
    procedure: str
    status: str  # running, finished, aborted, failed or interrupted
    simulated: bool
    seed: int
    start_time: str
    sample: str
    device: str
    operator: str
    notes: str
    parent: str
    bench: str
    parameters: dict[str, Any]
    summary: dict[str, Any]
    cost: dict[str, Any]
    streams: dict[str, Stream]
    plots: tuple[Plot, ...] = field(repr=False)
    log: str = field(repr=False)
    bench_file: str = field(repr=False)
    profile: dict[str, Any] = field(repr=False)
    instruments: dict[str, str] = field(repr=False)
    versions: dict[str, str] = field(repr=False)
    fields: dict[str, str] = field(default_factory=dict)
    corrections: list[dict[str, Any]] = field(default_factory=list, repr=False)

    @property
    def labels(self) -> Labels:
        return Labels(self.sample, self.device, self.operator, self.notes, **self.fields)

    def checkpoint(self) -> dict[str, NDArray[Any]]:
        """What was last given to `checkpoint`. A procedure that has finished keeps none."""
        if not (path := checkpoint_path(self.path)).exists():
            raise Refused(f"There is no {path}, so this run has no checkpoint.")
        return dict(load_checkpoint(self.path)["procedure"])


def load(path: str | Path, *, streams: bool = True) -> Run:
    """Read a run file. With `streams=False`, skip the readings."""
    path = Path(path)
    # Asked first: a writer that ends in between has then already stored its status.
    is_live = has_writer(path)
    return read_from(path, lambda file: _run_in(file, path, is_live, streams))


def load_transcript(path: str | Path) -> list[str]:
    return read_from(Path(path), lambda file: text_lines(file, "transcript")).splitlines()


def load_summary(path: Path) -> dict[str, Any]:
    """As it is stored, with the thermometer's reading even where a label takes its place."""
    return _last_record(read_from(path, lambda file: text_lines(file, "summary")))


def load_bursts(path: Path) -> NDArray[np.int64]:
    """The cell and the number of pulses of each burst that a run set out to send."""

    def take(file: h5py.File) -> NDArray[np.int64]:
        if "bursts" not in list(file):  # labctl 0.2.0 noted none
            return np.empty((0, 2), np.int64)
        dataset = file["bursts"]
        bursts: NDArray[np.int64] = dataset[:]
        if marks.bursts_checksum(bursts) != dataset.attrs[marks.BURSTS_CHECKSUM]:
            raise OSError("its list of the pulses that were sent is not whole")
        return bursts

    return read_from(path, take)


def load_outline(path: Path) -> Run:
    """What a listing needs, in half the time that `load` takes.

    It leaves out the readings, plots, seed, versions, corrections, bench file and instruments.
    """
    # HDF5's own reading is safe for a file that was closed in good order. `load` explains trouble.
    with suppress(*UNREADABLE):
        with path.open("rb", buffering=0) as raw:
            block = Superblock.parse(raw.read(SIZE))
        if block and not block.flags:
            opened = h5py.h5f.open(os.fsencode(path), h5py.h5f.ACC_RDONLY, _UNLOCKED)
            with closing(opened):
                outline = _outline_in(h5py.File(opened), path)
            if outline.status != "running":
                return outline
    return load(path, streams=False)


def _outline_in(file: h5py.File, path: Path) -> Run:
    # h5py's `get` and `items` are avoided here: they take a damaged entry for an absent one.
    if not has_attribute(file, "labctl_format"):
        raise Refused(f"{path} is an HDF5 file, but not a labctl run.")
    if number_attribute(file, "labctl_format") > FORMAT:
        raise Refused(f"{path} was written by a newer labctl. Upgrade labctl to open it.")
    status = single_text(file, "status", is_fixed=True)
    # A run that has ended has these after all its rows, so zeros at its end reach them first.
    summary, cost, log = (text_lines(file, name) for name in ("summary", "cost", "log"))
    text_lines(file, "transcript", only_check=True)
    fields = _added_attribute(file, "fields", {})
    texts: dict[str, Any] = {name: text_attribute(file, name) for name in _TEXT_ATTRIBUTES}
    return Run(
        path=path,
        status=status,
        simulated=bool(number_attribute(file, "simulated")),
        seed=0,
        bench=single_text(file, "bench/name"),
        parameters=json.loads(single_text(file, "parameters")),
        summary=with_stated_temperature(_last_record(summary), fields),
        cost=_last_record(cost),
        streams={},
        plots=(),
        log=log,
        bench_file="",
        profile=json.loads(single_text(file, "bench/profile")),
        instruments={},
        versions={},
        fields=fields,
        **texts,
    )


def _run_in(file: h5py.File, path: Path, is_live: bool, with_streams: bool) -> Run:
    run, streams = _outline_in(file, path), {}
    corrections = _added_attribute(file, "corrections", [])
    if with_streams:
        resolved, flags = path.resolve(), dict(file["flags"]) if "flags" in list(file) else {}
        groups = dict(file["streams"])
        streams = {name: Stream(resolved, groups[name], flags.get(name)) for name in groups}
        if any("device" in each["later"] for each in corrections):
            _rename_device(streams, run.device)
    elif not is_live and not len(file["summary"]):
        for group in dict(file["streams"]).values():
            _checked_columns(group)
    plots = json.loads(single_text(file, "plots"))
    return replace(
        run,
        status="interrupted" if run.status == "running" and not is_live else run.status,
        seed=number_attribute(file, "seed"),
        streams=streams,
        plots=tuple(Plot(**plot | {"y": tuple(plot["y"])}) for plot in plots),
        bench_file=single_text(file, "bench/file"),
        instruments=json.loads(single_text(file, "bench/instruments")),
        versions=json.loads(text_attribute(file, "versions")),
        corrections=corrections,
    )


def _added_attribute(file: h5py.File, name: str, empty: Any) -> Any:
    """One that files of labctl 0.2.0 lack."""
    return json.loads(text_attribute(file, name)) if has_attribute(file, name) else empty


def _rename_device(streams: Mapping[str, Stream], device: str) -> None:
    """A corrected label goes before the name in an imported file, if that holds one device."""
    sources = [stream.source for stream in streams.values() if stream.source]
    if len({source.device for source in sources} - {""}) == 1:
        for source in sources:
            source.device = device


def with_stated_temperature(summary: dict[str, Any], fields: Mapping[str, str]) -> dict[str, Any]:
    """A label takes the place of what the thermometer read, which stays in the file."""
    if stated := amount_of("temperature", fields.get("temperature", "")):
        summary = summary | {"temperature_degC": stated.number}
        summary.pop("final_temperature_degC", None)
    return summary


def _checked_columns(group: h5py.Group) -> dict[str, h5py.Dataset]:
    columns = dict(group)
    for column in columns.values():
        marks.require_true_rows(column)
    return columns


def _rows(dataset: h5py.Dataset, rows: slice) -> NDArray[Any]:
    values: NDArray[Any] = (dataset.asstr() if dataset.dtype == object else dataset)[rows]
    return values


def _last_record(text: str) -> dict[str, Any]:
    record: dict[str, Any] = json.loads((text.splitlines() or ["{}"])[-1])
    return record
