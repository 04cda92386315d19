"""Cuts a rehearsal short, and extrapolates the whole run from the progress made by then."""

import math
import threading
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from instruments.core.clock import never
from procedures.framework.procedure import Procedure

_ALLOWANCE = 0.6  # seconds of processor time
_PATIENCE = 10.0  # for a run that shows too little progress to go by
_FEWEST_MARKS = 3


class Spent(NamedTuple):
    bench_time: float
    pulses: float
    relay_operations: float
    processor_time: float


class Pace(threading.Event):
    """A run's stop flag, which sets itself once enough is known. The run looks at it often."""

    def __init__(self, may_cut_short: Callable[[], bool], unwanted: Callable[[], bool] = never):
        super().__init__()
        self.was_cut_short = False
        self._may_cut_short, self._unwanted = may_cut_short, unwanted
        self._procedure: Procedure | None = None
        self._marks: dict[float, Spent] = {}  # by the share of the run that was done

    def follow(self, procedure: Procedure) -> None:
        self._procedure = procedure
        self._start = self._totals()

    def is_set(self) -> bool:
        if self._procedure and not self.was_cut_short:
            share = self._procedure.fraction_done
            if share not in self._marks:
                self._marks[share] = self.so_far()
            allowed = _ALLOWANCE if len(self._marks) >= _FEWEST_MARKS else _PATIENCE
            self.was_cut_short = (
                time.process_time() > self._start.processor_time + allowed
                and max(self._marks) < 1
                and self._procedure.shows_its_pace
                and self._may_cut_short()
            )
        return self.was_cut_short or self._unwanted() or super().is_set()

    def whole_run(self) -> Spent:
        """The pace is that of the later part, as the start may include a long set-up. With
        no pace to go by, the times are NaN."""
        if not self.was_cut_short:
            return self.so_far()
        if len(shares := sorted(self._marks)) < _FEWEST_MARKS:
            return self.so_far()._replace(bench_time=math.nan, processor_time=math.nan)
        last = shares[-1]
        first = max([shares[1], *(share for share in shares if share <= last / 4)])
        pace = np.subtract(self._marks[last], self._marks[first]) / (last - first)
        return Spent(*map(float, self._marks[last] + (1 - last) * pace))

    def so_far(self) -> Spent:
        return Spent(*(now - then for now, then in zip(self._totals(), self._start, strict=True)))

    def _totals(self) -> Spent:
        assert self._procedure
        bench = self._procedure.bench
        cost = bench.cost
        return Spent(bench.clock.now(), cost.pulses, cost.relay_operations, time.process_time())
