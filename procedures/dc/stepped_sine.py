"""Admittance at low frequencies, from an SMU that the computer steps through a sine."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from instruments.bench import Bench
from instruments.core.requests import Acquisition, Bias, Request, Spot
from instruments.core.roles import Floats, Readings

HIGHEST_FREQUENCY = 50.0  # beyond any bench; `highest_frequency` is what one can time

_FEWEST_STEPS, _USUAL_STEPS = 8, 32  # in a period
# A relaxation much faster than a step goes unseen.
_LONGEST_STEP, _SLOWEST_STEP = 0.1, 0.125  # by choice, and for the sake of a finer range
_INTEGRATION = 4e-3
_RUN_IN = 1.0  # seconds of sine that are not fitted, while the response to its start fades
_RANGES = (3, 30, 300)  # multiples of the largest current
_LEAST_CURRENT = 3e-10  # ranges below 1 nA settle too slowly


class SineStep(NamedTuple):
    time: float  # when the level was asked for
    level: float
    reading: Readings


class Admittance(NamedTuple):
    siemens: complex
    error: float  # of its imaginary part, from the scatter of the readings
    status: int


@dataclass
class SteppedSine:
    """Each level is read halfway through its step."""

    bench: Bench
    terminal: str
    bias: float
    peak: float
    compliance: float
    also: tuple[str, ...]
    _range: float | None = field(default=None, init=False)
    _shortest_step: float = field(default=math.inf, init=False)

    def requests(self) -> list[Request]:
        return [self._level(self.peak), self._level(-self.peak), self._spot()]

    @property
    def highest_frequency(self) -> float:
        return 1 / (_FEWEST_STEPS * self._shortest_step)

    @contextmanager
    def biased(self, hold: float) -> Iterator[None]:
        """Apply the bias, then find a current range and how long a step takes."""
        clock, smu = self.bench.clock, self.bench.smu
        with self.bench.holding(self._level(0.0)):
            clock.sleep(hold)
            currents: list[Floats] = []
            for signal in (self.peak, -self.peak):
                smu.bias(self._level(signal))
                currents += smu.spot(self._spot()).current.values()
            largest = float(np.nan_to_num(np.abs(currents), nan=self.compliance).max())
            # A coarser range is noisier, but may be the only one that reads in time.
            for share in _RANGES:
                self._range = min(share * max(largest, _LEAST_CURRENT), self.compliance)
                self._time_a_step()  # this one changes the range
                self._time_a_step()
                if self._shortest_step <= _SLOWEST_STEP:
                    break
            yield

    def duration(self, frequency: float, periods: int) -> float:
        return _RUN_IN + periods / frequency

    def steps(self, frequency: float, periods: int) -> Iterator[SineStep]:
        clock, smu = self.bench.clock, self.bench.smu
        length = max(min(1 / (_USUAL_STEPS * frequency), _LONGEST_STEP), self._shortest_step)
        origin = clock.now()
        while (began := clock.now()) < origin + self.duration(frequency, periods):
            signal = self.peak * math.sin(2 * math.pi * frequency * (began + length / 2 - origin))
            smu.bias(self._level(signal))
            clock.sleep((length - self._shortest_step) / 2)
            yield SineStep(began, self.bias + signal, smu.spot(self._spot()))
            clock.sleep(began + length - clock.now())

    def admittance(self, frequency: float, steps: list[SineStep]) -> Admittance:
        """From sines fitted to the levels and the currents, each on a drifting offset."""
        kept = [step for step in steps if step.time >= steps[0].time + _RUN_IN]
        time = np.array([step.time for step in kept]) - kept[0].time
        phase = 2 * np.pi * frequency * time
        basis = np.column_stack([np.cos(phase), -np.sin(phase), np.ones_like(time), time])
        signals = np.array([(step.level, step.reading.current[self.terminal][0]) for step in kept])
        inverse = np.linalg.pinv(basis)
        fitted = inverse @ signals
        voltage, current = map(complex, fitted[0], fitted[1])
        scatter = (signals - basis @ fitted)[:, 1].std(ddof=len(fitted))
        error = scatter * np.linalg.norm(inverse[:2], axis=1).max() / abs(voltage)
        status = np.bitwise_or.reduce([step.reading.status[0] for step in kept])
        return Admittance(current / voltage, float(error), int(status))

    def _time_a_step(self) -> None:
        """The terminal is read last, and then one message, much like a bias, ends the call."""
        clock, smu = self.bench.clock, self.bench.smu
        began = clock.now()
        smu.bias(self._level(0.0))
        applied = clock.now()
        smu.spot(self._spot())
        self._shortest_step = max(2 * (clock.now() - applied), clock.now() - began)

    def _level(self, signal: float) -> Bias:
        return Bias(self.terminal, self.bias + signal, self.compliance)

    def _spot(self) -> Spot:
        """A spot reading returns its terminal to 0 V, so it is asked of the one already there."""
        reference = self.bench.profile.reference
        return Spot(
            reference,
            0.0,
            self.bench.limiter.limits(reference).current,
            also=(self.terminal, *self.also),
            acquisition=Acquisition(self._range, _INTEGRATION),
        )
