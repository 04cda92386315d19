"""What is known of the run that is under way, with its rows as curves to draw."""

import math
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from instruments.core.errors import Refused
from instruments.core.roles import Status
from instruments.core.units import value_text
from labctl.analysis.key_results import KeyResult, key_results_in
from labctl.analysis.tables.derived_columns import with_derived_columns
from labctl.analysis.tables.table import Table
from labctl.analysis.wording import result_rows
from labctl.plotting.declared import new_sketch
from labctl.plotting.grouping import LIVE
from labctl.plotting.sketches import Block, Sketch
from labctl.services.live_news import Progress, Rows, RunBegan
from labctl.services.viewing.findings import Findings, ResultSection
from labctl.services.viewing.titled_panels import Titled

_SPREAD = 0.3  # seconds; a little over the recorder's interval
_METERS = {
    "gate_voltage": "Gate voltage",
    "drain_voltage": "Drain voltage",
    "voltage": "Voltage",
    "drain_current": "Drain current",
    "current": "Current",
    "resistance": "Resistance",
    "off_conductance": "HRS conductance",
    "on_conductance": "LRS conductance",
}


@dataclass
class _Arrival:
    stream: str
    block: Block
    time: float
    shown: int = 0


class Feed:
    """Blocks come four times a second. Each is let through bit by bit, so curves grow smoothly."""

    def __init__(self, run: RunBegan) -> None:
        self.simulated, self.plots = run.simulated, run.plots
        self.progress = Progress(run.path, 0.0, "", {}, {})
        self.sketches: list[Sketch] = []
        for plot in run.plots:
            with suppress(KeyError, Refused):  # a mistake in one plot leaves the others
                self.sketches.append(new_sketch(plot, run.units[plot.stream], LIVE))
        self.derived = tuple(plot for plot in run.plots if plot.stream not in run.units)
        self._arrivals: deque[_Arrival] = deque()
        self._units = run.units
        self._latest: Rows | None = None  # of a stream with something for the meters

    @property
    def path(self) -> Path:
        return self.progress.path

    def accept(self, rows: Rows) -> None:
        self._arrivals.append(_Arrival(rows.stream, rows.block, time.monotonic()))

    def growing(self) -> list[Titled]:
        return [replace(Titled.of(each, self.simulated), growing=each) for each in self.sketches]

    def findings(self) -> Findings:
        summary, cost = self.progress.summary, self.progress.cost
        sections = (
            ResultSection("So far", result_rows(summary)),
            ResultSection("Cost", result_rows(cost), True),
        )
        return Findings("Latest reading", self._meters() or key_results_in(summary), sections)

    def _meters(self) -> list[KeyResult]:
        if self._latest is None:
            return []
        units = self._units[self._latest.stream]
        last = {name: (values[-1:], units[name]) for name, values in self._latest.block.items()}
        row = with_derived_columns(Table(**last), area=None)
        is_limited = "status" in row and int(row["status"][0]) & Status.COMPLIANCE
        meters = []
        for name in (each for each in _METERS if each in row and row[each].shape == (1,)):
            value = float(row[name][0])
            text = value_text(value, row.units[name]) if math.isfinite(value) else "–"
            remark = "in compliance" * bool(is_limited and name.endswith("current"))
            meters.append(KeyResult(_METERS[name], text.replace("-", "−"), remark))
        return meters

    def advance(self) -> None:
        """Add to the sketches the rows that are due."""
        now, busy = time.monotonic(), set[str]()
        for arrival in list(self._arrivals):
            rows = len(next(iter(arrival.block.values())))
            due = min(math.ceil(rows * (now - arrival.time) / _SPREAD), rows)
            if arrival.stream in busy or due < arrival.shown:
                continue
            part = {name: values[arrival.shown : due] for name, values in arrival.block.items()}
            if due > arrival.shown and _METERS.keys() & part.keys():
                self._latest = Rows(arrival.stream, part)
            arrival.shown = due
            for sketch in self.sketches:
                if sketch.plot.stream == arrival.stream:
                    with suppress(Refused):
                        sketch.add(part)
            if due < rows:
                busy.add(arrival.stream)
        while self._arrivals and self._arrivals[0].time + _SPREAD < now:
            self._arrivals.popleft()
