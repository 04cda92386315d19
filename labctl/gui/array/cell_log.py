"""What the runs on one bench have read from its cells."""

import re
from collections import deque
from pathlib import Path
from typing import NamedTuple

import numpy as np

from instruments.core.roles import Flags, Floats, Indices
from labctl.storage.reader import load

_MOST_READINGS = 4_000_000  # older runs are forgotten here, but stay in their files
_MOST_RUNS = 1000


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


def readings_in(path: Path, columns: int) -> list[CellReadings]:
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
            for run in tuple(self._runs)  # another thread may be adding one
            for row in np.flatnonzero(run.cells == cell)[-_MOST_RUNS:]
        ]
