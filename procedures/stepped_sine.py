"""Admittance at low frequencies, from an SMU that the computer steps through a sine."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from instruments.bench import Bench
from instruments.requests import Acquisition, Bias, Request, Spot
from instruments.roles import Readings

HIGHEST_FREQUENCY = 50.0  # beyond any bench; `highest_frequency` is what one can time

_FEWEST_STEPS, _USUAL_STEPS = 8, 32  # in a period
_LONGEST_STEP = 0.1  # a relaxation much faster than a step goes unseen
_RUN_IN = 1.0  # seconds of sine that are not fitted, while the response to its start fades
_HEADROOM = 3.0
_LOWEST_RANGE = 1e-9  # lower ones settle too slowly


class Step(NamedTuple):
    time: float  # when the level was asked for
    level: float
    reading: Readings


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
    _reading_delay: float = field(default=0.0, init=False)

    def requests(self) -> list[Request]:
        # The last level stands while the rest of a plan is checked.
        return [self._level(self.peak), self._level(-self.peak), self._spot(), self._level(0.0)]

    @property
    def highest_frequency(self) -> float:
        return 1 / (_FEWEST_STEPS * self._shortest_step)

    @contextmanager
    def biased(self, hold: float) -> Iterator[None]:
        """Apply the bias, then find a current range and how long a step takes."""
        clock, smu = self.bench.clock, self.bench.smu
        with self.bench.holding(self._level(0.0)):
            clock.sleep(hold)
            currents = []
            for signal in (self.peak, -self.peak):
                smu.bias(self._level(signal))
                currents += smu.spot(self._spot()).current.values()
            largest = float(np.nan_to_num(np.abs(currents), nan=self.compliance).max())
            self._range = min(max(_HEADROOM * largest, _LOWEST_RANGE), self.compliance)
            for _ in range(2):  # the first changes the range
                began = clock.now()
                smu.bias(self._level(0.0))
                called = clock.now()
                self._reading_delay = smu.spot(self._spot()).time[0] - called
                self._shortest_step = clock.now() - began
            yield

    def steps(self, frequency: float, periods: int) -> Iterator[Step]:
        clock, smu = self.bench.clock, self.bench.smu
        length = max(min(1 / (_USUAL_STEPS * frequency), _LONGEST_STEP), self._shortest_step)
        wait = min(length / 2 - self._reading_delay, length - self._shortest_step)
        origin = clock.now()
        while (began := clock.now()) < origin + _RUN_IN + periods / frequency:
            signal = self.peak * math.sin(2 * math.pi * frequency * (began + length / 2 - origin))
            smu.bias(self._level(signal))
            clock.sleep(wait)
            yield Step(began, self.bias + signal, smu.spot(self._spot()))
            clock.sleep(began + length - clock.now())

    def admittance(self, frequency: float, steps: list[Step]) -> tuple[complex, int]:
        """From sines fitted to level and current, on a drifting offset, and the readings' flags."""
        kept = [step for step in steps if step.time >= steps[0].time + _RUN_IN]
        time = np.array([step.time for step in kept]) - kept[0].time
        phase = 2 * np.pi * frequency * time
        basis = np.column_stack([np.cos(phase), -np.sin(phase), np.ones_like(time), time])
        signals = [(step.level, step.reading.current[self.terminal][0]) for step in kept]
        real, imaginary, *_ = np.linalg.pinv(basis) @ np.array(signals)
        voltage, current = map(complex, real, imaginary)
        status = np.bitwise_or.reduce([step.reading.status[0] for step in kept])
        return current / voltage, int(status)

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
            acquisition=Acquisition(self._range),
        )
