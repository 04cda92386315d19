"""Long or uneven records as pieces of evenly spaced samples, read a chunk at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from instruments.core.errors import Refused
from instruments.core.roles import Floats, Status
from labctl.analysis.tables.table import Table

_CHUNK = 2**20
_LONGEST_HOLE = 16  # intervals; a longer gap ends a piece
_OFF_GRID, _MOST_OFF_GRID = 0.35, 0.2  # of an interval, and of the samples


@dataclass(frozen=True)
class SampleGrid:
    """Some records of a table. Without a `time` column they are `stated_interval` apart."""

    table: Table
    records: Sequence[range]
    stated_interval: float = 1.0

    @property
    def count(self) -> int:
        return sum(map(len, self.records))

    @cached_property
    def interval(self) -> float:
        """The mean spacing of the grid. Raises Refused if the samples lie on none."""
        if "time" not in self.table or self.count == 1:
            return self.stated_interval
        steps = np.diff(self.table.read("time", next(self._chunks())))
        repeated, steps = np.count_nonzero(steps == 0), steps[steps > 0]
        if len(steps) == 0:
            raise Refused("The samples have no times that advance, so they have no spectrum.")
        if repeated > _MOST_OFF_GRID * len(steps):
            raise Refused("Many samples share one time. Save the times with more digits.")
        usual = np.median(steps)
        slots = np.maximum(np.rint(steps / usual), 1)
        if np.mean(np.abs(steps / usual - slots) > _OFF_GRID) > _MOST_OFF_GRID:
            raise Refused("The samples are too uneven for a spectrum. Sample at a fixed interval.")
        near = slots <= _LONGEST_HOLE
        return float(steps[near].sum() / slots[near].sum())

    @property
    def restarts(self) -> int:
        """How often the time runs backwards within a record."""
        times = (self.table.read("time", rows) for rows in self._chunks() if "time" in self.table)
        return sum(int(np.count_nonzero(np.diff(each) < 0)) for each in times)

    def pieces(self) -> Iterator[Floats]:
        """Currents one interval apart, with NaN for a sample that is missing or flagged."""
        for rows in self._chunks():
            current = self.table.read("current", rows).astype(float)
            # The flag GAP is about the samples before it, and the times already show those.
            current[(self.table.read("status", rows) | Status.GAP.value) != Status.GAP] = np.nan
            if "time" in self.table:
                yield from _on_grid(self.table.read("time", rows), current, self.interval)
            else:
                yield current

    def _chunks(self) -> Iterator[slice]:
        for record in self.records:
            edges = np.linspace(record.start, record.stop, -(-len(record) // _CHUNK) + 1, dtype=int)
            yield from map(slice, edges[:-1], edges[1:])


def _on_grid(time: Floats, current: Floats, interval: float) -> Iterator[Floats]:
    """Samples keep their values. Interpolating them would filter the noise."""
    good = np.isfinite(current) & np.isfinite(time)
    time, current = time[good], current[good]
    if len(time) == 0:
        return
    steps = np.diff(time, prepend=time[0]) / interval
    breaks = np.flatnonzero((steps > _LONGEST_HOLE) | (steps < 0))
    slots = np.cumsum(np.rint(steps).clip(1, _LONGEST_HOLE).astype(int))
    for at, values in zip(np.split(slots, breaks), np.split(current, breaks), strict=True):
        piece = np.full(at[-1] - at[0] + 1, np.nan)
        piece[at - at[0]] = values
        yield piece
