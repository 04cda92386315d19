"""Carries a running procedure's rows from the recorder's thread to the plots."""

import math
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from instruments.core.errors import Refused
from labctl.plotting.declared import new_sketch, plots_to_show
from labctl.plotting.grouping import LIVE
from labctl.plotting.sketches import Block, Sketch
from labctl.running.runner import PartlySimulated
from labctl.running.sessions import Session
from procedures.framework.procedure import Procedure

_SPREAD = 0.3  # seconds; a little over the recorder's interval


@dataclass
class _Arrival:
    stream: str
    block: Block
    time: float
    shown: int = 0


class Feed:
    """Blocks come four times a second. Each is let through bit by bit, so curves grow smoothly."""

    def __init__(self, procedure: Procedure, session: Session) -> None:
        self.procedure = procedure
        self._session = session
        self.simulated = procedure.bench.simulated or (
            isinstance(procedure, PartlySimulated) and procedure.partly_simulated()
        )
        streams = {
            name: {key: column.units for key, column in columns.items()}
            for name, columns in procedure.declare_streams().items()
        }
        self.plots = plots = plots_to_show(procedure.declare_plots(), streams, live=True)
        self.sketches: list[Sketch] = []
        for plot in plots:
            with suppress(KeyError, Refused):  # no mistake in a plot may cost the measurement
                self.sketches.append(new_sketch(plot, streams[plot.stream], LIVE))
        self.derived = tuple(plot for plot in plots if plot.stream not in streams)
        self._cost_before = replace(procedure.bench.cost)
        self._arrivals: deque[_Arrival] = deque()
        session.subscribers.append(self._accept)

    @property
    def path(self) -> Path:
        return self._session.path

    def cost(self) -> dict[str, float]:
        now, before = self.procedure.bench.cost, self._cost_before
        spent = {"pulses": now.pulses - before.pulses, "reads": now.reads - before.reads}
        energy = now.energy - before.energy
        return spent | ({"energy_J": energy} if math.isfinite(energy) else {})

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

    def _accept(self, stream: str, block: Block) -> None:
        if any(sketch.plot.stream == stream for sketch in self.sketches):
            self._arrivals.append(_Arrival(stream, block, time.monotonic()))
