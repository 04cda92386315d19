"""Checks and times runs on a bench's simulated counterpart, so that a running one is left alone."""

import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from instruments.bench import Bench
from instruments.errors import Aborted, Refused
from instruments.limits import Exposure
from instruments.units import format_quantity
from labctl.benches.bench_file import BenchPlan, simulated_counterpart
from labctl.benches.connect import open_plan
from labctl.gui.jobs import Job, typed
from labctl.gui.waveform import Outline, outline

_REHEARSAL_TIME = 1.0  # seconds
_LONGEST_REHEARSAL = 6.0  # while there is too little progress to go by
_MOST_OUTLINED = 200  # requests


class Inspection(NamedTuple):
    values: dict[str, str]  # with every default filled in, as far as that got
    problem: str = ""
    exposure: Exposure | None = None
    outline: Outline | None = None
    misfit: bool = False  # even the procedure's defaults are refused on this bench


class Duration(NamedTuple):
    on_hardware: float
    on_this_bench: float
    extrapolated: bool


class Inspector:
    """Use it from one thread."""

    def __init__(self, plan: BenchPlan) -> None:
        self._is_simulated_here = plan.preset is not None
        self._plan = plan
        self._opened: Bench | None = None

    def inspect(self, jobs: list[Job]) -> Inspection:
        """The first job's values and waveform, and the stress of them all."""
        values: dict[str, str] = {}
        try:
            procedure = jobs[0].kind(self._bench(), **jobs[0].values)
            values = typed(jobs[0].kind, procedure.values())
            exposure = self.exposure(jobs)
            return Inspection(
                values, "", exposure, outline(islice(procedure.plan(), _MOST_OUTLINED))
            )
        except Refused as error:
            return Inspection(values, str(error), misfit=not self._suits(jobs[0]))

    def exposure(self, jobs: list[Job]) -> Exposure:
        each = []
        for number, job in enumerate(jobs, 1):
            try:
                each.append(job.kind(self._bench(), **job.values).check())
            except Refused as error:
                where = f"Run {number} of {len(jobs)}: " if len(jobs) > 1 else ""
                raise Refused(f"{where}{error}") from None
        return Exposure(
            min(one.lowest for one in each),
            max(one.highest for one in each),
            max(one.current for one in each),
            sum(one.pulses for one in each),
        )

    def duration(self, job: Job, unwanted: Callable[[], bool]) -> Duration | None:
        """Rehearses for about a second, and extrapolates from the progress made by then."""
        with self._open() as bench:
            procedure = job.kind(bench, **job.values)
            procedure.sink = _Discard()
            began, start = time.perf_counter(), bench.clock.now()
            marks: dict[float, tuple[float, float]] = {}  # both clocks, by the share done

            def mark(share: float) -> None:
                marks.setdefault(share, (bench.clock.now() - start, time.perf_counter() - began))

            def should_stop() -> bool:
                mark(procedure.fraction_done)
                allowed = _REHEARSAL_TIME if len(marks) > 2 else _LONGEST_REHEARSAL
                return unwanted() or time.perf_counter() > began + allowed

            bench.clock.should_stop = should_stop
            try:
                procedure.perform()
            except Aborted:
                return None if unwanted() else self._duration(marks, extrapolated=True)
            marks = {0.0: (0.0, 0.0)}
            mark(1.0)
            return self._duration(marks, extrapolated=False)

    def _duration(
        self, marks: dict[float, tuple[float, float]], extrapolated: bool
    ) -> Duration | None:
        """The pace is taken after the first progress, which may include a long set-up."""
        shares = sorted(marks)
        if len(shares) < 2:
            return None
        first, last = shares[len(shares) > 2], shares[-1]
        pace = np.subtract(marks[last], marks[first]) / (last - first)
        hardware, simulation = map(float, marks[last] + (1 - last) * pace)
        return Duration(hardware, simulation if self._is_simulated_here else hardware, extrapolated)

    def _suits(self, job: Job) -> bool:
        with suppress(Refused):
            job.kind(self._bench()).check()
            return True
        return False

    def _bench(self) -> Bench:
        self._opened = self._opened or self._open()
        return self._opened

    def _open(self) -> Bench:
        stand_in = "transistor" if self._plan.layout.profile.gate else "rram"
        return open_plan(simulated_counterpart(self._plan, stand_in), 0)


def stress_text(exposure: Exposure) -> str:
    if exposure == Exposure():
        return "no declared voltage"
    return (
        f"{format_quantity(exposure.lowest, 'V')} to {format_quantity(exposure.highest, 'V')}"
        + (f", up to {format_quantity(exposure.current, 'A')}" if exposure.current else "")
        + (", with pulses" if exposure.pulses else "")
    )


class _Discard:
    def record(self, stream: str, /, **columns: ArrayLike) -> None:
        pass

    def log(self, message: str) -> None:
        pass

    def checkpoint(self, state: Mapping[str, ArrayLike], rng: np.random.Generator) -> None:
        pass
