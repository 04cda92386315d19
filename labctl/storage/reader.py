"""Opens a run, whether it is finished, still being written or was cut off."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import h5py
import numpy as np
from numpy.typing import NDArray

from instruments.errors import Refused, unknown
from labctl.storage.layout import FLAGS, FORMAT
from labctl.storage.locks import has_writer, once_unlocked
from labctl.storage.sources import Source
from procedures.streams import Plot

if TYPE_CHECKING:
    import pandas

_LOADED_AT_ONCE = 128 * 2**20  # bytes; a larger stream stays on disk until it is asked for


class Stream(Mapping[str, NDArray[Any]]):
    """Columns of equal length, by name."""

    def __init__(self, path: Path, group: h5py.Group, flags: h5py.Dataset | None) -> None:
        self._path, self._name = path, group.name
        datasets = dict(group)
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
        with _opened(self._path) as file:
            return _rows(file[self._name][column], slice(*rows.indices(self.rows)))

    def flat(self, rows: slice) -> Iterator[tuple[str, str, NDArray[Any]]]:
        """Names, units and values, with a column of arrays spread over `name[0]`, `name[1]`..."""
        for name, units in self.units.items():
            values = self.read(name, rows)
            for index in np.ndindex(values.shape[1:]):
                yield name + "".join(f"[{i}]" for i in index), units, values[:, *index]
        for curve, status in enumerate(() if self.flags is None else self.flags[rows].T, 1):
            yield FLAGS + (f"({curve})" if self.source and self.source.curves else ""), "", status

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


def load(path: str | Path, *, streams: bool = True) -> Run:
    """With `streams=False`, only what is known about the run, which is quicker."""
    path = Path(path)
    # Asked first: a writer that ends in between has then already stored its status.
    is_live = has_writer(path)
    with _opened(path) as file:
        attributes = file.attrs
        if "labctl_format" not in attributes:
            raise Refused(f"{path} is an HDF5 file, but not a labctl run.")
        if attributes["labctl_format"] > FORMAT:
            raise Refused(f"{path} was written by a newer labctl. Upgrade labctl to open it.")
        status = file["status"][()].decode()
        plots = json.loads(file["plots"][()])
        resolved, flags = path.resolve(), dict(file.get("flags", {}))
        return Run(
            path=path,
            procedure=attributes["procedure"],
            status="interrupted" if status == "running" and not is_live else status,
            simulated=bool(attributes["simulated"]),
            seed=int(attributes["seed"]),
            start_time=attributes["start_time"],
            sample=attributes["sample"],
            device=attributes["device"],
            operator=attributes["operator"],
            notes=attributes["notes"],
            parent=attributes["parent"],
            bench=file["bench/name"][()].decode(),
            parameters=json.loads(file["parameters"][()]),
            summary=_last_record(file["summary"]),
            cost=_last_record(file["cost"]),
            streams={
                name: Stream(resolved, group, flags.get(name))
                for name, group in (file["streams"].items() if streams else ())
            },
            plots=tuple(Plot(**plot | {"y": tuple(plot["y"])}) for plot in plots),
            log=_text(file["log"]),
            bench_file=file["bench/file"][()].decode(),
            profile=json.loads(file["bench/profile"][()]),
            instruments=json.loads(file["bench/instruments"][()]),
            versions=json.loads(attributes["versions"]),
        )


def load_transcript(path: str | Path) -> list[str]:
    with _opened(Path(path)) as file:
        return _text(file["transcript"]).splitlines()


def load_bursts(path: Path) -> NDArray[np.int64]:
    """The cell and the number of pulses of each burst that a run set out to send."""
    with _opened(path) as file:
        return file["bursts"][:] if "bursts" in file else np.empty((0, 2), np.int64)


@contextmanager
def _opened(path: Path) -> Iterator[h5py.File]:
    if not path.is_file():
        raise Refused(f"There is no file {path}.")
    try:
        with once_unlocked(lambda: h5py.File(path, "r", swmr=True, rdcc_nbytes=0)) as file:
            yield file
    except BlockingIOError:
        raise Refused(f"Another program has {path} open for writing. Close it there.") from None
    except PermissionError:
        raise Refused(f"You have no permission to read {path}. Ask its owner for it.") from None
    except (OSError, KeyError) as error:
        raise Refused(f"{path} is not a run file, or is damaged: {error}") from None


def _rows(dataset: h5py.Dataset, rows: slice) -> NDArray[Any]:
    values: NDArray[Any] = (dataset.asstr() if dataset.dtype == object else dataset)[rows]
    return values


def _text(dataset: h5py.Dataset) -> str:
    return b"".join(dataset[:]).decode(errors="replace")


def _last_record(dataset: h5py.Dataset) -> dict[str, Any]:
    record: dict[str, Any] = json.loads((_text(dataset).splitlines() or ["{}"])[-1])
    return record
