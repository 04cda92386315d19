"""What the runs on one bench have read from the cells of each array."""

import re
from collections import deque
from pathlib import Path
from typing import NamedTuple
from uuid import UUID

import numpy as np

from instruments.core.roles import Flags, Floats, Indices
from labctl.services.process import Call, WindowLink
from labctl.storage.reader import load

_MOST_READINGS = 4_000_000  # older runs are forgotten here, but stay in their files
_MOST_RUNS = 1000
_MOST_ARRAYS = 4


class LabelledArray(NamedTuple):
    """Another sample or device label means another array, though the bench is the same."""

    connection: UUID
    shape: tuple[int, int, int]
    sample: str
    device: str


class CellReadings(NamedTuple):
    started: str
    procedure: str
    cells: Indices
    conductance: Floats
    status: Flags


class Event(NamedTuple):
    started: str
    procedure: str
    conductance: float
    status: int


def _readings_in(path: Path, columns: int) -> list[CellReadings]:
    run = load(path)
    if cell := run.parameters.get("cell"):
        # A measurement may have changed the cell, so its last read no longer holds.
        *row, column = map(int, re.findall(r"\d+", cell))
        place = np.array([sum(row) * columns + column])
        unknown = np.full(1, np.nan), np.zeros(1, np.uint8)
        return [CellReadings(run.start_time[11:19], run.procedure, place, *unknown)]
    return [
        CellReadings(
            run.start_time[11:19],
            run.procedure,
            stream["cell"].astype(np.intp),
            stream["conductance"],
            stream["status"] if "status" in stream else np.zeros(stream.rows, np.uint8),
        )
        for stream in run.streams.values()
        if "cell" in stream and "conductance" in stream and stream.rows
    ]


class CellLog:
    def __init__(self, shape: tuple[int, int, int]) -> None:
        self.latest = np.full(shape, np.nan)  # NaN if not read, or flagged
        self._runs: deque[CellReadings] = deque(maxlen=_MOST_RUNS)

    def add(self, readings: CellReadings) -> None:
        good = np.where(readings.status == 0, readings.conductance, np.nan)
        self.latest.ravel()[readings.cells] = good
        self._runs.append(readings)
        while len(self._runs) > 1 and sum(len(r.cells) for r in self._runs) > _MOST_READINGS:
            self._runs.popleft()

    def history(self, cell: int) -> list[Event]:
        return [
            Event(run.started, run.procedure, run.conductance[row], int(run.status[row]))
            for run in self._runs
            for row in np.flatnonzero(run.cells == cell)[-_MOST_RUNS:]
        ]


class _CellLogs:
    def __init__(self, window: WindowLink) -> None:
        self._logs: dict[LabelledArray, CellLog] = {}  # the one that was used last comes last

    def of(self, array: LabelledArray, add: bool = False) -> CellLog:
        if not add:
            return self._logs.get(array) or CellLog(array.shape)
        log = self._logs.pop(array, None) or CellLog(array.shape)
        kept = [each for each in self._logs.items() if each[0].connection == array.connection]
        self._logs = dict([*kept, (array, log)][-_MOST_ARRAYS:])
        return log

    def close(self) -> None:
        self._logs = {}


def note_run(array: LabelledArray, path: Path, call: Call) -> None:
    log = call.keeper(_CellLogs).of(array, add=True)
    for readings in _readings_in(path, array.shape[2]):
        log.add(readings)


def latest_reads(array: LabelledArray, layer: int, call: Call) -> Floats:
    return np.asarray(call.keeper(_CellLogs).of(array).latest[layer])


def history_of(array: LabelledArray, cell: int, call: Call) -> list[Event]:
    return call.keeper(_CellLogs).of(array).history(cell)
