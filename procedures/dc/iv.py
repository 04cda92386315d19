import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import ClassVar

import numpy as np

from instruments.bench import Bench
from instruments.core.errors import Refused
from instruments.core.requests import Acquisition, Bias, Request, Sweep
from instruments.core.roles import Floats, Readings
from instruments.core.units import format_quantity
from procedures.dc.former_names import FORMER_IV
from procedures.dc.iv_path import completed_path
from procedures.dc.loops import SWEEPS, WAYS, word
from procedures.dc.sweep_rate import paced, step_time, too_fast, trial_rate
from procedures.framework.parameters import (
    Choice,
    Count,
    OptionalChoice,
    OptionalCount,
    OptionalQuantity,
    Quantity,
)
from procedures.framework.presentation import Presentation
from procedures.framework.streams import AMPERES, INDEX, STATUS, TIME, VOLTS, Plot, Streams
from procedures.framework.switching_gates import SwitchingGates

_USUAL_POINTS = 101
_USUAL_DELAY = 10e-3
_PACE_TOLERANCE = 0.025  # of the trial readings
_RATE_TOLERANCE = 0.05  # of each sweep


class Iv(SwitchingGates):
    """Current against a voltage staircase.

    With no stop it runs a loop: there and back to set_voltage, then to reset_voltage, each with
    its own compliance. With stop it is a plain sweep: `single` goes from start to stop, and
    `double` comes back too. `bipolar` with stop is the loop to stop and then to minus stop.
    """

    name: ClassVar[str] = "iv"
    presentation = Presentation(
        "IV sweep",
        "DC sweeps and reads",
        common=(
            "shape",
            "set_voltage",
            "set_compliance",
            "reset_voltage",
            "reset_compliance",
            "stop",
            "compliance",
            "points",
            "cycles",
        ),
        applies={
            "shape=bipolar": (
                "set_voltage",
                "set_compliance",
                "reset_voltage",
                "reset_compliance",
                "first",
            ),
            "shape=single|double": ("stop", "compliance"),
        },
        captions={"first": "First half"},
    )
    roles = ("smu",)
    analyses = ("resistance", "switching")
    plots = (
        Plot("Current", "iv", "voltage", ("current",), split="cycle"),
        Plot("Current magnitude", "iv", "voltage", ("current",), log_y=True, split="cycle"),
    )

    set_voltage = OptionalQuantity(
        "Where a loop's set sweep turns", "V", automatic="device.set.voltage"
    )
    set_compliance = OptionalQuantity(
        "Current limit of the set sweep", "A", positive=True, automatic="device.set.compliance"
    )
    reset_voltage = OptionalQuantity(
        "Where a loop's reset sweep turns", "V", automatic="device.reset.voltage"
    )
    reset_compliance = OptionalQuantity(
        "Current limit of the reset sweep", "A", positive=True, automatic="device.reset.compliance"
    )
    first = OptionalChoice("Which half of a loop runs first", WAYS, automatic="set")
    start = Quantity("Where each sweep starts", "V", 0)
    stop = OptionalQuantity(
        "Where a plain sweep turns or ends",
        "V",
        automatic="none in a loop, else device.set.voltage",
    )
    compliance = OptionalQuantity(
        "Current limit of a plain sweep, or of a loop if the device has one limit for both halves",
        "A",
        positive=True,
        automatic="device.set.compliance, or device.reset.compliance for a sweep that only resets",
    )
    shape = Choice(
        "Path of one cycle",
        ("single", "double", "bipolar"),
        automatic="single if stop is given, else bipolar",
    )
    points = OptionalCount(
        "Points from start to the turn or end",
        minimum=2,
        automatic=f"{_USUAL_POINTS}, or follows from step",
    )
    step = OptionalQuantity(
        "Voltage between points, in place of points",
        "V",
        minimum=1e-6,
        automatic="follows from points",
    )
    cycles = Count("Times to repeat", 1)
    delay = OptionalQuantity(
        "Wait at each level before its reading",
        "s",
        minimum=0,
        automatic="10 ms, or follows from rate",
    )
    rate = OptionalQuantity(
        "Speed of each sweep, in place of delay; it needs a fixed current range",
        "V/s",
        positive=True,
        automatic="follows from delay",
    )
    integration = Quantity("Integration time of a reading", "s", "1 ms", positive=True)
    current_range = OptionalQuantity(
        "Fixed current range",
        "A",
        positive=True,
        automatic="autorange, or with rate the range that holds the compliance",
    )

    def __init__(self, bench: Bench | None = None, /, **values: object) -> None:
        super().__init__(bench, **FORMER_IV.refuse(values, bench))

    def complete(self) -> None:
        given = self.values()
        for one, other, what in (("step", "points", "steps"), ("rate", "delay", "pace")):
            if given[one] is not None and given[other] is not None:
                raise Refused(f"{one} and {other} both set the {what}. Leave one of them out.")
        for name, value in completed_path(given, self.bench.profile).items():
            setattr(self, name, value)
        if self.step is None and given["points"] is None:
            self.points = _USUAL_POINTS
        if self.rate is None and self.delay is None:
            self.delay = _USUAL_DELAY

    def declare_streams(self) -> Streams:
        columns = {
            "time": TIME,
            "voltage": VOLTS,
            "current": AMPERES,
            "status": STATUS,
            "cycle": INDEX,
        }
        return {"iv": columns | self.bias_columns()}

    def requests(self) -> Iterable[Request]:
        for sweep in self._sweeps():
            if self.rate:
                self._check_pace(sweep, self.rate)
            yield from self._gate(sweep)
            yield sweep

    def measure_device(self) -> None:
        sweeps, rate = self._sweeps(), self.rate
        if rate:
            sweeps = [self._paced(sweep, rate) for sweep in sweeps]
        done, total = 0, self.cycles * sum(sweep.readings for sweep in sweeps)
        volts = seconds = 0.0
        for cycle in range(self.cycles):
            for sweep in sweeps:
                times = []
                for block in self._gated(sweep):
                    self.record(
                        "iv",
                        time=block.time - self.start_time,
                        voltage=block.voltage,
                        current=block.current[sweep.terminal],
                        status=block.status,
                        cycle=cycle,
                        **self.bias_currents(block),
                    )
                    times.append(block.time)
                    done += len(block)
                    self.progress(done / total, f"cycle {cycle + 1} of {self.cycles}")
                if rate:
                    span, took = abs(sweep.stop - sweep.start), _one_way(sweep, times)
                    volts, seconds = volts + span, seconds + took
                    self.summary["sweep_rate_V_per_s"] = volts / seconds
                    _check_kept(rate, span / took, sweep)

    def _gate(self, sweep: Sweep) -> list[Bias]:
        """A sweep that reaches both ways gets the set gate, which limits the current."""
        if not self.bench.profile.select_gate and self.set_gate is self.reset_gate is None:
            return []
        ways = {self.bench.profile.way_of(end) for end in (sweep.start, sweep.stop) if end}
        if self.set_voltage:
            ways = {"set" if sweep.stop == self.set_voltage else "reset"}
        return self.gate_biases("reset" if ways == {"reset"} else "set")

    def _gated(self, sweep: Sweep) -> Iterator[Readings]:
        with self.bench.holding(*self._gate(sweep)):
            yield from self.bench.smu.sweep(sweep)

    def _sweeps(self) -> list[Sweep]:
        sweeps = []
        for stop, compliance in SWEEPS.halves(self.values()):
            # Autoranging stalls for up to hundreds of milliseconds, so no rate could be kept.
            fixed = self.current_range or (compliance if self.rate else None)
            sweep = Sweep(
                self.bench.profile.drive,
                self.start,
                stop,
                _points(self.start, stop, self.step) if self.step else self.points,
                compliance,
                double=self.shape != "single",
                delay=self.delay or 0.0,
                also=self.biased,
                acquisition=Acquisition(fixed, self.integration),
            )
            sweeps.append(replace(sweep, delay=step_time(sweep, self.rate)) if self.rate else sweep)
        return sweeps

    def _paced(self, sweep: Sweep, rate: float) -> Sweep:
        """Timed at 0 V, where the device feels nothing, and again with the delay that was found."""
        sweep = paced(self.bench.smu, sweep, rate, level=0.0, tolerance=_PACE_TOLERANCE)
        if abs((kept := trial_rate(self.bench.smu, sweep)) / rate - 1) > _PACE_TOLERANCE:
            raise Refused(
                f"This bench cannot time such short steps: they would give {kept:.3g} V/s, not "
                f"{rate:.3g} V/s. Lower rate."
            )
        return sweep

    def _check_pace(self, sweep: Sweep, rate: float) -> None:
        if sweep.start == sweep.stop:
            raise Refused("A sweep that ends where it starts has no rate. Give delay instead.")
        if sweep.delay * (1 + _PACE_TOLERANCE) < self.integration:
            raise too_fast(self.integration, sweep.delay, rate)
        self.bench.smu.check(replace(sweep, delay=0.0))
        try:
            self.bench.smu.check(sweep)
        except Refused as reason:
            raise Refused(
                f"This rate is too slow for steps so large. {reason} Raise rate, or take more, "
                "smaller steps."
            ) from None


def _points(start: float, stop: float, step: float) -> int:
    span = abs(stop - start)
    steps = min(span / step, 1e15)
    if steps < 1 - 1e-9 or not math.isclose(steps, round(steps), rel_tol=1e-9):
        whole = max(math.floor(steps), 1)
        end = start + math.copysign(whole * step, stop - start)
        other = f"write {word('step', span / whole, 'V')}, or " if span else ""
        raise Refused(
            f"Steps of {format_quantity(step, 'V', 12)} do not lead from "
            f"{format_quantity(start, 'V', 12)} to {format_quantity(stop, 'V', 12)}. Sweep to "
            f"{format_quantity(end, 'V', 12)}, or {other}give points instead."
        )
    return round(steps) + 1


def _one_way(sweep: Sweep, blocks: list[Floats]) -> float:
    """The mean time from one end to the other. The turning point, read twice, is left out."""
    ways = np.concatenate(blocks).reshape(-1, sweep.points)
    return float(np.mean(ways[:, -1] - ways[:, 0]))


def _check_kept(rate: float, achieved: float, sweep: Sweep) -> None:
    if abs(achieved / rate - 1) > _RATE_TOLERANCE:
        raise Refused(
            f"The sweep to {format_quantity(sweep.stop, 'V')} ran at {achieved:.3g} V/s, not "
            f"{rate:.3g} V/s, so the run was ended. Its readings are kept, with their true times. "
            "Leave out current_range, lower rate, or take fewer, larger steps."
        )
