"""What a playback hands to a channel that measures, and how that channel's amplifier lags."""

from itertools import pairwise
from typing import NamedTuple, Protocol

import numpy as np

from instruments.core.roles import Floats
from simulated_backends.devices.maths import Values, expm1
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
    outputs, slopes = [initial], []
    for (began, first), (ended, last) in pairwise(zip(time.tolist(), signal.tolist(), strict=True)):
        slopes.append((last - first) / (ended - began) if ended > began else 0.0)
        outputs.append(_response(outputs[-1], first, slopes[-1], lag, ended - began))
    if not len(wanted):
        return wanted, outputs[-1]
    at = np.minimum(time.searchsorted(wanted, "right"), len(slopes)) - 1
    output, slope = np.array(outputs)[at], np.array(slopes)[at]
    return _response(output, signal[at], slope, lag, wanted - time[at]), outputs[-1]


def _response(output: Values, signal: Values, slope: Values, lag: float, elapsed: Values) -> Values:
    gone = -expm1(-elapsed / lag)
    return output + (signal - output) * gone + slope * (elapsed - lag * gone)
