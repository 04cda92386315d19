"""What is known of the run that is under way, with its rows as curves to draw."""

import math
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from instruments.core.errors import Refused
from labctl.plotting.declared import new_sketch
from labctl.plotting.grouping import LIVE
from labctl.plotting.sketches import Block, Sketch
from labctl.services.live_news import Progress, Rows, RunBegan

_SPREAD = 0.3  # seconds; a little over the recorder's interval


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

    @property
    def path(self) -> Path:
        return self.progress.path

    def accept(self, rows: Rows) -> None:
        self._arrivals.append(_Arrival(rows.stream, rows.block, time.monotonic()))

    def advance(self) -> None:
        """Add to the sketches the rows that are due."""
        now, busy = time.monotonic(), set[str]()
        for arrival in list(self._arrivals):
            rows = len(next(iter(arrival.block.values())))
            due = min(math.ceil(rows * (now - arrival.time) / _SPREAD), rows)
            if arrival.stream in busy or due < arrival.shown:
                continue
            part = {name: values[arrival.shown : due] for name, values in arrival.block.items()}
            arrival.shown = due
            for sketch in self.sketches:
                if sketch.plot.stream == arrival.stream:
                    with suppress(Refused):
                        sketch.add(part)
            if due < rows:
                busy.add(arrival.stream)
        while self._arrivals and self._arrivals[0].time + _SPREAD < now:
            self._arrivals.popleft()
