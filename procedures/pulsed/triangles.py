"""Triangular pulses, and the charge that they switch in a ferroelectric film."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from instruments.core.profile import Profile
from instruments.core.requests import Waveform
from instruments.core.roles import Flags, Floats, Status
from procedures.pulsed.captures import Capture

LARGEST_RANGE = 10e-3
_MOST_SWITCHED = 0.6  # C/m², which few films exceed
_PARTS, _MEDIAN_TO_RMS = 50, 1.48
_PEAKED = 5  # the highest switching current, over its mean along the ramp


def range_for(profile: Profile, area: float | None, rise: float) -> float:
    """The current to expect of a film that switches on a ramp of `rise` seconds."""
    if not area or profile.conductance:  # a diode or a tunnel junction also conducts
        return LARGEST_RANGE
    return min(float(f"{_PEAKED * _MOST_SWITCHED * area / rise:.2g}"), LARGEST_RANGE)


class SwitchedCharge(NamedTuple):
    """Of a pair of pulses, in their direction. The charges are NaN if the meter overflowed."""

    charge: float  # of the first pulse less the second
    leaked: float  # by the second
    voltage: float  # at which half of the charge had switched
    status: int
    error: float = np.nan  # of the charge, from the meter's noise


class Triangles(NamedTuple):
    """Triangular pulses. The width is taken at half height, so it is also the rise time."""

    width: float
    gap: float

    @property
    def period(self) -> float:
        return 2 * self.width + self.gap

    def waveform(
        self, terminal: str, amplitudes: Iterable[float], current_range: float, samples: int
    ) -> Waveform:
        """One period for each amplitude, with about `samples` in each."""
        lead = round(self.gap / 2, 8)
        corners = np.array([lead, lead + self.width, lead + 2 * self.width, self.period])
        times, levels = [0.0], [0.0]
        for amplitude in amplitudes:
            times += (times[-1] + corners).tolist()
            levels += [0.0, amplitude, 0.0, 0.0]
        interval = self.period / samples
        return Waveform(tuple(times), {terminal: tuple(levels)}, 1, current_range, interval)

    def switched(self, captured: Capture, first: int) -> SwitchedCharge:
        """What the pulse of this number, counted from 0, moved beyond the next one."""
        since = captured["time"] - captured["time"][0]
        within = since[since < self.period]

        def of(column: str, pulse: int) -> Floats:
            return np.asarray(np.interp(within + pulse * self.period, since, captured[column]))

        voltage, second = of("voltage", first), of("current", first + 1)
        flags: Flags = captured["status"][np.isin(since // self.period, (first, first + 1))]
        if (flags & Status.OVERFLOW.value).any():
            return SwitchedCharge(np.nan, np.nan, np.nan, Status.OVERFLOW.value)
        sign, steps = np.sign(voltage.sum()), np.gradient(within)
        moved = sign * np.cumsum((of("current", first) - second) * steps)
        offset = second[within < self.gap / 2].mean()
        leaked = sign * (second - offset) @ steps
        # Noise moves some charge in every part of the pulse, and switching in only a few.
        parts = np.diff(moved[:: max(len(moved) // _PARTS, 1)])
        error = float(_MEDIAN_TO_RMS * np.median(np.abs(parts)) * np.sqrt(len(parts)))
        halfway = voltage[np.argmax(moved >= moved[-1] / 2)]
        return SwitchedCharge(moved[-1], leaked, halfway, 0, error)
