"""What a playback hands to a channel that measures, and how that channel's amplifier lags."""

from typing import NamedTuple, Protocol

import numpy as np

from instruments.core.roles import Floats, Indices
from simulated_backends.emulators.waveforms.shapes import MeasuringWindow


class Knots(NamedTuple):
    """A stretch without noise, straight between the knots. Times are seconds from its start."""

    time: Floats
    voltage: Floats
    current: Floats


class WaveformMeter(Protocol):
    """The measuring side of a pulse channel. Times are in ticks."""

    interval: int  # between the samples of a window that is not a spot

    def discernible(self) -> tuple[float, float]:
        """The smallest and the largest current that make a difference to a reading."""

    def begin_period(self, origin: int, periods: int, averaged: bool) -> None:
        """The period played next starts at `origin`, and stands for `periods` that end with it."""

    def follow(self, start: int, stop: int, knots: Knots, window: MeasuringWindow | None) -> None:
        """Take in a stretch that has just been played, and lies wholly in or out of a window."""

    def end_period(self, period: int) -> None: ...

    def end_cycle(self, count: int) -> None: ...


def lagged(
    time: Floats, signal: Floats, lag: float, initial: float, wanted: Floats
) -> tuple[Floats, float]:
    """A first-order amplifier's exact answer to a signal that is straight between knots.

    Gives its output at the `wanted` times, and at the last knot.
    """
    steps = np.diff(time)
    behind = lag * np.diff(signal) / np.where(steps > 0, steps, np.inf)

    def response(n: Indices | int, output: Floats, elapsed: Floats) -> Floats:
        gone = -np.expm1(-elapsed / lag)
        moved: Floats = (signal[n] - output) * gone + behind[n] * (elapsed / lag - gone)
        return output + moved

    outputs = np.full(len(signal), initial)
    for n in range(len(steps)):
        outputs[n + 1] = response(n, outputs[n], steps[n])
    at = np.minimum(time.searchsorted(wanted, "right"), len(steps)) - 1
    return response(at, outputs[at], wanted - time[at]), float(outputs[-1])
