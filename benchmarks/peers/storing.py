"""Logging and loading rows of four floats.

A logging turn is timed from making the file to closing it. The rows are then read back.
"""

import tempfile
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

import numpy as np
from harness import Peer, Row, Stopwatch, Turn

COLUMNS = "time", "voltage", "current", "charge"
SINGLE_ROWS, MANY_ROWS, BLOCK = 100_000, 1_000_000, 1000

Table = np.ndarray  # columns × rows


def table_of(rows: int) -> Table:
    return np.random.default_rng(1).random((len(COLUMNS), rows))


def in_blocks(table: Table) -> list[Table]:
    return np.hsplit(table, table.shape[1] // BLOCK)


class Labctl:
    def __init__(self) -> None:
        import labctl

        self._labctl, self._bench = labctl, labctl.open_bench("sim:b1500:resistor")

    def _session(self, path: Path):
        streams = {"rows": dict.fromkeys(COLUMNS, "")}
        return self._labctl.session(self._bench, "log", streams, out=path)

    def log_rows(self, path: Path, rows: list[list[float]]) -> None:
        with self._session(path) as session:
            for t, v, i, q in rows:
                session.record_row("rows", time=t, voltage=v, current=i, charge=q)

    def log_blocks(self, path: Path, blocks: list[Table]) -> None:
        with self._session(path) as session:
            for t, v, i, q in blocks:
                session.record("rows", time=t, voltage=v, current=i, charge=q)

    def load(self, path: Path) -> list[np.ndarray]:
        stream = self._labctl.load(path).streams["rows"]
        return [stream[name] for name in COLUMNS]


class Pymeasure:
    def __init__(self) -> None:
        from pymeasure import experiment

        self._experiment = experiment

    def _run(self, path: Path, execute: Callable) -> None:
        members = {"DATA_COLUMNS": list(COLUMNS), "execute": execute}
        procedure = type("Log", (self._experiment.Procedure,), members)()
        worker = self._experiment.Worker(self._experiment.Results(procedure, str(path)))
        worker.start()
        while worker.monitor_queue.get() is not None:  # its `join` would abort the run
            pass

    def log_rows(self, path: Path, rows: list[list[float]]) -> None:
        def execute(procedure) -> None:
            for t, v, i, q in rows:
                procedure.emit("results", {"time": t, "voltage": v, "current": i, "charge": q})

        self._run(path, execute)

    def log_blocks(self, path: Path, blocks: list[Table]) -> None:
        def execute(procedure) -> None:
            for block in blocks:
                procedure.emit("batch results", dict(zip(COLUMNS, block.tolist(), strict=True)))

        self._run(path, execute)

    def load(self, path: Path) -> list[np.ndarray]:
        data = self._experiment.Results.load(str(path), self._experiment.Procedure).data
        return [data[name].to_numpy() for name in COLUMNS]


class Qcodes:
    """Blocks are stored as `array` parameters, its quickest kind to write and to load. Its cache
    of the rows in memory is turned off, and so is its write-ahead log."""

    block_kind = "array"

    def __init__(self) -> None:
        from qcodes import dataset

        self._dataset = dataset

    def _log(self, path: Path, kind: str, entries: list) -> None:
        connection = self._dataset.connect(path)
        experiment = self._dataset.new_experiment("log", "none", conn=connection)
        measurement = self._dataset.Measurement(experiment)
        for name in COLUMNS:  # with one dependent parameter, an entry is one row of its table
            setpoints = COLUMNS[:-1] if name == COLUMNS[-1] else None
            measurement.register_custom_parameter(name, setpoints=setpoints, paramtype=kind)
        with measurement.run(in_memory_cache=False) as saver:
            for t, v, i, q in entries:
                saver.add_result(("time", t), ("voltage", v), ("current", i), ("charge", q))
        connection.close()

    def log_rows(self, path: Path, rows: list[list[float]]) -> None:
        self._log(path, "numeric", rows)

    def log_blocks(self, path: Path, blocks: list[Table]) -> None:
        self._log(path, self.block_kind, blocks)

    def load(self, path: Path) -> list[np.ndarray]:
        connection = self._dataset.connect(path)
        data = self._dataset.load_by_id(1, connection).get_parameter_data()[COLUMNS[-1]]
        connection.close()
        return [data[name].ravel() for name in COLUMNS]


class QcodesByRow(Qcodes):
    """Its default kind of parameter, which gives each row of a block a row of the database."""

    block_kind = "numeric"


@cache
def opened(library: type):
    return library()


def checked(watch: Stopwatch, loaded: list[np.ndarray], table: Table) -> Turn:
    np.testing.assert_allclose(loaded, table, rtol=0, atol=1e-15)  # text loses the last digit
    return Turn(watch.seconds, f"{table.shape[1]:,} rows read back")


def log(library: type, folder: Path, blocks: bool) -> Turn:
    store, table = opened(library), table_of(MANY_ROWS if blocks else SINGLE_ROWS)
    entries = in_blocks(table) if blocks else table.T.tolist()
    with tempfile.TemporaryDirectory(dir=folder) as own:
        with Stopwatch() as watch:
            (store.log_blocks if blocks else store.log_rows)(Path(own, "rows"), entries)
        return checked(watch, store.load(Path(own, "rows")), table)


def load(library: type, folder: Path) -> Turn:
    store, table, path = opened(library), table_of(MANY_ROWS), folder / library.__name__
    if not path.exists():
        store.log_blocks(path, in_blocks(table))
    with Stopwatch() as watch:
        loaded = store.load(path)
    return checked(watch, loaded, table)


def row(title: str, work: Callable, rows: int, target: float, peers: dict[str, type]) -> Row:
    return Row(
        title,
        partial(work, Labctl),
        {name: Peer(partial(work, library), target) for name, library in peers.items()},
        amount=(rows, "rows"),
    )


BY_ROW = {"pymeasure": Pymeasure, "QCoDeS": Qcodes}
BY_BLOCK = {"pymeasure": Pymeasure, "QCoDeS, numeric": QcodesByRow, "QCoDeS, array": Qcodes}
ROWS = {
    "rows": row("Logging single rows", partial(log, blocks=False), SINGLE_ROWS, 5, BY_ROW),
    "blocks": row(
        "Logging blocks of 1,000 rows", partial(log, blocks=True), MANY_ROWS, 5, BY_BLOCK
    ),
    "loading": row("Loading a million rows", load, MANY_ROWS, 10, BY_BLOCK),
}
