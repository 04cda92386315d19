"""The curves of a declared plot: how rows are grouped, flagged, named and coloured."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from instruments.core.roles import Floats, Status
from instruments.core.units import value_text
from labctl.plotting.axes import Axis, spoken
from labctl.plotting.figures import Panel
from labctl.plotting.marks import Mark, Role
from labctl.plotting.sketches import Block, Sketch, Units
from labctl.plotting.thinning import ThinnedCurve
from procedures.framework.streams import Plot

_NAMED_UP_TO = 6  # groups
_MOST_SHADES = 24  # more groups share them, as each line costs far more to draw than its points
_MOST_SHORT_GROUPS = 1000
_FLAG_COLOURS = {"compliance": None, "flagged": 3}


class Detail(NamedTuple):
    bins: int  # of a single curve
    bins_in_a_group: int
    groups: int
    rows: int  # up to this many, short groups are all kept


LIVE = Detail(400, 400, 24, 0)
STORED = Detail(4000, 800, 100, 50_000)


class Curves(Sketch):
    """Of many groups, such as cycles, it keeps evenly spaced ones and the latest."""

    def __init__(self, plot: Plot, units: Units, detail: Detail) -> None:
        super().__init__(plot, units)
        self.groups: dict[float, dict[str, ThinnedCurve]] = {}
        self.groups_seen = 0
        self.flagged: dict[str, ThinnedCurve] = {}  # by why
        self._detail = detail
        self._ranks: dict[float, int] = {}
        self._stride = 1

    @property
    def thinned(self) -> bool:
        return any(trace.thinned for group in self.groups.values() for trace in group.values())

    @property
    def is_blank(self) -> bool:
        traces = (trace for group in self.groups.values() for trace in group.values())
        return all(np.isnan(trace.y).all() for trace in traces)

    def panel(self) -> Panel:
        is_crowded = self._detail is LIVE and len(self.groups) > _NAMED_UP_TO
        curves = self._latest_over_earlier() if is_crowded else self._each_group()
        return _panel([self], list(curves))

    def by_column(self) -> dict[str, tuple[Floats, Floats]]:
        """x and y of all the groups as one line, which a NaN breaks between them."""
        groups = list(self.groups.values())
        marks = {name: self._mark([each[name] for each in groups], "", None) for name in groups[0]}
        return {name: (mark.x, mark.y) for name, mark in marks.items()}

    def _add(self, block: Block) -> None:
        if "status" in block:
            self._flag(block)
        if self.plot.split is None:
            self._admit([0.0], 1)
            self._extend(0.0, block, slice(None))
            return
        split = block[self.plot.split]
        changes = split[np.r_[True, split[1:] != split[:-1]]]
        keys = list(dict.fromkeys(changes[np.isfinite(changes)].tolist()))
        self._admit(keys, self.rows + len(split))
        for key in self.groups.keys() & keys:
            self._extend(key, block, split == key)

    def _admit(self, keys: list[float], rows: int) -> None:
        for key in keys:
            if key not in self._ranks:
                self._ranks[key] = self.groups_seen
                self.groups_seen += 1
        short = min(self._detail.rows * self.groups_seen // rows, _MOST_SHORT_GROUPS)
        while self.groups_seen > max(self._detail.groups, short) * self._stride:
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

    def _flag(self, block: Block) -> None:
        """Flagged points are shown even where their curve is not."""
        flagged = np.flatnonzero(block["status"] > 0)
        limited = block["status"][flagged].astype(np.intp) & Status.COMPLIANCE > 0
        for why, rows in ("compliance", flagged[limited]), ("flagged", flagged[~limited]):
            if rows.size:
                for _, y in self._series(block, rows):
                    self._trace(self.flagged, why, True).extend(block[self.plot.x][rows], y)

    def _series(self, block: Block, rows: slice | NDArray[Any]) -> Iterator[tuple[str, Floats]]:
        for name in self.plot.y:
            values = block[name][rows]
            columns = values.reshape(len(values), -1).T
            for number, y in enumerate(columns, 1):
                yield spoken(name) + (f" {number}" if len(columns) > 1 else ""), y

    def _trace(self, traces: dict[str, ThinnedCurve], name: str, cloud: bool) -> ThinnedCurve:
        if name not in traces:
            bins = self._detail.bins_in_a_group if self.plot.split else self._detail.bins
            traces[name] = ThinnedCurve(bins, log=self.plot.log_x and not cloud, cloud=cloud)
        return traces[name]

    def _each_group(self) -> Iterator[Mark]:
        keys = sorted(self.groups)
        if len(keys) <= _NAMED_UP_TO:
            for rank, key in enumerate(keys):
                traces, group = self.groups[key], self._called(key) if len(keys) > 1 else ""
                for place, (name, trace) in enumerate(traces.items()):
                    label = f"{name if len(traces) > 1 else ''} {group}".strip()
                    yield self._mark([trace], label, rank * len(traces) + place)
            return
        count = min(len(keys), _MOST_SHADES)
        ends = {0: self._called(keys[0]), count - 1: self._called(keys[-1])}
        for rank, alike in enumerate(np.array_split(np.arange(len(keys)), count)):
            shared = [trace for each in alike for trace in self.groups[keys[each]].values()]
            yield self._mark(shared, ends.get(rank, ""), rank / (count - 1))

    def _latest_over_earlier(self) -> Iterator[Mark]:
        """Far quicker to draw than a colour for each."""
        *earlier, latest = self.groups.values()
        before = [trace for group in earlier for trace in group.values()]
        yield self._mark(before, "earlier", None, "background")
        for place, (name, trace) in enumerate(latest.items()):
            label = name if len(latest) > 1 else f"latest {spoken(str(self.plot.split))}"
            yield self._mark([trace], label, place)

    def _called(self, key: float) -> str:
        split = self.axis(str(self.plot.split))
        if self.plot.split == "cycle" and all(each == rank for each, rank in self._ranks.items()):
            key += 1  # stored as 0, 1, 2. A fatigue test's 0, 1, 10 are cycles done, and stay.
        return f"{split.quantity} {value_text(key, split.unit)}"

    def _mark(
        self, traces: list[ThinnedCurve], label: str, colour: float | None, role: Role = "data"
    ) -> Mark:
        """As one line, which a NaN breaks between them."""
        gap = np.full((2, 1), np.nan)
        x, y = np.hstack([part for trace in traces for part in (gap, trace.points())])[:, 1:]
        if self.plot.log_x:  # a declared plot shows magnitudes in y alone
            x = np.where(x > 0, x, np.nan)
        is_line = self.plot.kind == "line" and role != "flagged"
        return Mark("line" if is_line else "points", x, y, label, role, colour)

    def _y_axis(self) -> Axis:
        """Several columns are named in the key, so the axis takes the word that they end in."""
        plot, first = self.plot, self.axis(self.plot.y[0], self.plot.log_y)
        if len(plot.y) == 1:
            return first
        endings = {self.axis(name).quantity.rpartition(" ")[2] for name in plot.y}
        short_title = plot.title.lower() if len(plot.title) <= 16 else "value"
        unit = first.unit if len({self.units[name] for name in plot.y}) == 1 else ""
        return Axis(endings.pop() if len(endings) == 1 else short_title, unit, plot.log_y)


def _panel(sketches: list[Curves], marks: list[Mark]) -> Panel:
    for sketch in sketches:
        for why, trace in sketch.flagged.items():
            marks.append(sketch._mark([trace], why, _FLAG_COLOURS[why], "flagged"))
    kept, seen = sum(len(e.groups) for e in sketches), sum(e.groups_seen for e in sketches)
    notes = [f"{kept} of {seen:,} curves"] * (kept < seen)
    notes += ["thinned"] * any(each.thinned for each in sketches)
    first = sketches[0]
    x_axis = first.axis(first.plot.x, first.plot.log_x)
    return Panel(x_axis, first._y_axis(), marks=marks, note=", ".join(notes))
