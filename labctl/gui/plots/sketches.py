"""What a declared plot shows, gathered block by block in bounded memory."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from instruments.core.errors import Refused, unknown
from instruments.core.roles import Floats, Status
from labctl.analysis.core.plot_tables import plot_table
from labctl.analysis.core.table import Table
from labctl.gui.words import spoken
from labctl.plotting.thinning import ThinnedCurve
from labctl.storage.reader import Run
from procedures.framework.streams import Plot

_MOST_IMAGES = 8
_MOST_GUESSED = 4
_BYTES_READ_AT_ONCE = 4 * 2**20

Block = Mapping[str, NDArray[Any]]
Units = Mapping[str, str]
Span = tuple[float, float]


class Detail(NamedTuple):
    bins: int  # of a single curve
    bins_in_a_group: int
    groups: int


LIVE = Detail(400, 400, 24)
STORED = Detail(4000, 800, 100)


class Sketch:
    def __init__(self, plot: Plot, units: Units) -> None:
        for name in filter(None, (plot.x, *plot.y, plot.split)):
            if name not in units:
                raise unknown(f"column for the plot '{plot.title}' named", name, units)
        self.plot = plot
        self.units = units
        self.rows = 0
        self.whole_x = False

    @property
    def is_blank(self) -> bool:
        return not self.rows

    def columns(self) -> set[str]:
        wanted = (self.plot.x, *self.plot.y, self.plot.split, "status")
        return {name for name in self.units if name in wanted}

    def add(self, block: Block) -> None:
        if rows := len(block[self.plot.x]):
            self._add(block)
            self.rows += rows
            self.whole_x = block[self.plot.x].dtype.kind in "iu"

    def _add(self, block: Block) -> None:
        raise NotImplementedError


class Curves(Sketch):
    """Of many groups, such as cycles, it keeps evenly spaced ones and the latest."""

    def __init__(self, plot: Plot, units: Units, detail: Detail) -> None:
        super().__init__(plot, units)
        self.groups: dict[float, dict[str, ThinnedCurve]] = {}
        self.groups_seen = 0
        self.marks: dict[str, ThinnedCurve] = {}  # flagged points, by why
        self._bins = detail.bins_in_a_group if plot.split else detail.bins
        self._most_groups = detail.groups
        self._ranks: dict[float, int] = {}
        self._stride = 1

    @property
    def thinned(self) -> bool:
        return any(trace.thinned for group in self.groups.values() for trace in group.values())

    @property
    def is_blank(self) -> bool:
        traces = (trace for group in self.groups.values() for trace in group.values())
        return all(np.isnan(trace.y).all() for trace in traces)

    def _add(self, block: Block) -> None:
        if "status" in block:
            self._mark(block)
        if self.plot.split is None:
            self._admit([0.0])
            self._extend(0.0, block, slice(None))
            return
        split = block[self.plot.split]
        changes = split[np.r_[True, split[1:] != split[:-1]]]
        keys = list(dict.fromkeys(changes[np.isfinite(changes)].tolist()))
        self._admit(keys)
        for key in self.groups.keys() & keys:
            self._extend(key, block, split == key)

    def _admit(self, keys: list[float]) -> None:
        for key in keys:
            if key not in self._ranks:
                self._ranks[key] = self.groups_seen
                self.groups_seen += 1
        while self.groups_seen > self._most_groups * self._stride:
            self._stride *= 2
        self._ranks = {
            key: rank
            for key, rank in self._ranks.items()
            if rank % self._stride == 0 or rank == self.groups_seen - 1
        }
        self.groups = {key: self.groups.get(key, {}) for key in self._ranks}

    def _extend(self, key: float, block: Block, rows: slice | NDArray[np.bool_]) -> None:
        x = block[self.plot.x][rows]
        for name, y in self._series(block, rows):
            self._trace(self.groups[key], name, self.plot.kind == "points").extend(x, y)

    def _mark(self, block: Block) -> None:
        """Flagged points are shown even where their curve is not."""
        flagged = np.flatnonzero(block["status"])
        limited = block["status"][flagged] & Status.COMPLIANCE > 0
        for why, rows in ("compliance", flagged[limited]), ("flagged", flagged[~limited]):
            if rows.size:
                for _, y in self._series(block, rows):
                    self._trace(self.marks, why, True).extend(block[self.plot.x][rows], y)

    def _series(self, block: Block, rows: slice | NDArray[Any]) -> Iterator[tuple[str, Floats]]:
        for name in self.plot.y:
            values = block[name][rows]
            columns = values.reshape(len(values), -1).T
            for number, y in enumerate(columns, 1):
                yield spoken(name) + (f" {number}" if len(columns) > 1 else ""), y

    def _trace(self, traces: dict[str, ThinnedCurve], name: str, cloud: bool) -> ThinnedCurve:
        if name not in traces:
            traces[name] = ThinnedCurve(self._bins, log=self.plot.log_x and not cloud, cloud=cloud)
        return traces[name]


class Grid(Sketch):
    """A map of one column over two others, or how often each x met each y."""

    def __init__(self, plot: Plot, units: Units) -> None:
        super().__init__(plot, units)
        self.values: Floats = np.empty((0, 0))
        self._room = self.values  # grows by halves, as a copy for each block would be quadratic

    def _add(self, block: Block) -> None:
        plot, counting = self.plot, self.plot.kind == "counts"
        rows = block[plot.y[0] if counting else str(plot.split)].astype(np.intp)
        columns = block[plot.x].astype(np.intp)
        shape = np.array([rows.max(), columns.max()]) + 1
        shape = np.maximum(shape.max() if counting else shape, self.values.shape)
        if (outgrown := shape > self._room.shape).any():
            room = np.maximum(shape, np.where(outgrown, 1.5, 1) * self._room.shape).astype(np.intp)
            self._room = np.full(room, 0.0 if counting else np.nan)
            self._room[: self.values.shape[0], : self.values.shape[1]] = self.values
        self.values = self._room[: shape[0], : shape[1]]
        if counting:
            np.add.at(self.values, (rows, columns), 1)
        else:
            self.values[rows, columns] = block[plot.y[0]]


class Images(Sketch):
    """Evenly spaced rows of a two-dimensional column, and the latest."""

    def __init__(self, plot: Plot, units: Units) -> None:
        super().__init__(plot, units)
        self.images: dict[int, tuple[float, Floats]] = {}  # caption and image, by row
        self._stride = 1

    def _add(self, block: Block) -> None:
        captions, images = block[self.plot.x], block[self.plot.y[0]]
        last = self.rows + len(captions) - 1
        while last > (_MOST_IMAGES - 1) * self._stride:
            self._stride *= 2
        self.images = {
            row: self.images.get(row)
            or (float(captions[row - self.rows]), images[row - self.rows].astype(float))
            for row in (*range(0, last, self._stride), last)
        }


def plots_to_show(
    declared: tuple[Plot, ...], streams: Mapping[str, Units], live: bool
) -> tuple[Plot, ...]:
    """The declared plots, with a training's loss, and the raw data if there would be nothing."""
    added = []
    for name, units in streams.items():
        if {"epoch", "loss"} <= units.keys() and not any("loss" in plot.y for plot in declared):
            added.append(Plot("Loss", name, "epoch", ("loss",)))
    if not any(plot.stream in streams or not live for plot in declared):
        for name, units in list(streams.items())[: 1 if declared else _MOST_GUESSED]:
            x = next((key for unit in "sV" for key in units if units[key] == unit), None)
            y = next((key for unit in "AS" for key in units if units[key] == unit), None)
            if x and y:
                added.append(Plot(f"{spoken(name).capitalize()}: {spoken(y)}", name, x, (y,)))
    return (*added, *declared)


def new_sketch(plot: Plot, units: Units, detail: Detail) -> Sketch:
    if plot.kind in ("map", "counts"):
        return Grid(plot, units)
    return Images(plot, units) if plot.kind == "images" else Curves(plot, units, detail)


def sketch_of(table: Table, plot: Plot, within: Span | None = None) -> Sketch:
    """From the file, a piece at a time. `within` keeps only the rows in that span of x."""
    sketch = new_sketch(plot, table.units, STORED)
    row_bytes = max((table.read(name, slice(1)).nbytes for name in sketch.columns()), default=0)
    step = max(_BYTES_READ_AT_ONCE // max(row_bytes, 1), 1)
    for first in range(0, table.rows, step):
        block = {name: table.read(name, slice(first, first + step)) for name in sketch.columns()}
        if within:
            inside = (block[plot.x] >= within[0]) & (block[plot.x] <= within[1])
            block = {name: values[inside] for name, values in block.items()}
        sketch.add(block)
    return sketch


def sketches_of(run: Run, plots: tuple[Plot, ...] | None = None) -> list[Sketch]:
    """A run that was cut short has nothing for some of its plots."""
    streams = {name: stream.units for name, stream in run.streams.items()}
    table = cache(partial(plot_table, run))
    sketches = []
    for plot in plots or plots_to_show(run.plots, streams, live=False):
        with suppress(Refused):
            sketches.append(sketch_of(table(plot.stream), plot))
    return [sketch for sketch in sketches if not sketch.is_blank]
