"""One leg of a sweep, and what limits its readings: noise, the meter's offset and compliance."""

import math
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from instruments.core.roles import Floats

_ROUGHNESS = 0.6745 * math.sqrt(6)  # the median second difference of noise, in standard deviations
_QUIETEST = 12  # the points that give the noise at small currents
_FEWEST_FOR_NOISE = 8
_FINEST = 400  # points on a branch; a scope's many more are merged
_FELL_BACK = 0.05  # of the highest voltage
_METERED, _FLAT, _CORNER = 5e-4, 0.005, 0.02  # of the largest current


class Branch(NamedTuple):
    """Points in order from 0 V outwards. Both quantities count along the excursion's polarity."""

    voltage: Floats
    current: Floats
    limited: NDArray[np.bool_]

    def interpolate(self, values: NDArray[Any], voltage: Floats | float) -> Floats:
        """One of the columns at some voltages, and NaN beyond the branch's ends.

        Where the voltage snaps back, only the first passage counts.
        """
        reached = np.maximum.accumulate(self.voltage)
        rows = np.flatnonzero(self.voltage >= reached - _FELL_BACK * reached[-1])
        rows = rows[np.argsort(self.voltage[rows], kind="stable")]
        return np.asarray(np.interp(voltage, self.voltage[rows], values[rows], np.nan, np.nan))

    @property
    def step(self) -> float:
        return median(np.abs(np.diff(self.voltage)))

    @property
    def is_coarse(self) -> bool:
        return len(self.voltage) < _FEWEST_FOR_NOISE

    @property
    def offset(self) -> float:
        """The size of the current at 0 V, where a resistance passes none."""
        (inner, outer), (first, second) = self.voltage[:2].tolist(), self.current[:2].tolist()
        if inner == outer or self.is_coarse or abs(inner) > 1.5 * abs(outer - inner):
            return abs(first) if inner == 0 else 0.0
        return float(min(abs(first), abs(first - inner * (second - first) / (outer - inner))))

    def thinned(self) -> Self:
        """With medians in place of points that lie so close that they share their noise."""
        if (size := len(self.voltage) // _FINEST) < 2:
            return self
        voltage, current, limited = (
            np.median(each[len(each) % size :].reshape(-1, size), axis=1) for each in self
        )
        return type(self)(voltage, current, limited > 0)

    def with_plateau_marked(self) -> Self:
        """Take it for compliance where the current turns a corner and then stays at its largest.

        The top of a smooth hump is level too, but it has no corner.
        """
        top = despiked(self.current).max()
        level = np.abs(self.current - top) < _FLAT * top
        rows = np.flatnonzero(level)
        if self.limited.any() or not (level[:-2] & level[1:-1] & level[2:]).any():
            return self
        span = self.current[rows[0] : rows[-1] + 1]
        wobble = np.sort(np.abs(span - median(span)))[3 * len(span) // 4]
        rise = top - self.current[max(rows[0] - len(rows), 0)]
        is_wide = np.ptp(self.voltage[rows]) > _CORNER * self.voltage[rows].max()
        sharpness = max(50, 1000 / len(span))  # a few points may be level by chance
        is_plateau = is_wide and rise > max(_CORNER * top, sharpness * wobble)
        # A filament can hold its own current level before it resets, but not as well as a meter.
        is_plateau &= level[-3:].any() or wobble < _METERED * top
        return self._replace(limited=level) if is_plateau else self


class ReadingNoise(NamedTuple):
    """The standard deviation of a reading has a fixed part and a share of the current."""

    fixed: float
    share: float

    def at(self, current: Any) -> Any:
        return np.hypot(self.fixed, self.share * current)


def noise_of(*branches: Branch) -> ReadingNoise:
    """From how far each point lies off its neighbours. Medians keep the jumps out of it."""
    voltage, current, limited = map(np.concatenate, zip(*branches, strict=True))
    size = np.abs(current)
    usable, ends = ~limited, np.cumsum([len(each.voltage) for each in branches])
    usable[ends - 1] = usable[ends % len(usable)] = False  # these have only one neighbour
    rows = np.flatnonzero(usable)
    least = 1e-9 * size.max() or 1e-30  # so that a formula's exact zeros have a logarithm
    if len(rows) < _FEWEST_FOR_NOISE:
        return ReadingNoise(least, 0.0)
    # Ranking by a point's own reading would pick those that noise has pulled down.
    rows = rows[np.argsort(size[rows - 1] + size[rows] + size[rows + 1])]
    quiet = rows[: max(min(_QUIETEST, len(rows) // 2), len(rows) // 5)]
    # On a steep curve even the quiet fifth reaches far larger currents than the quietest points.
    fixed = max(min(_roughness(current, quiet), 2 * _roughness(current, rows[:_QUIETEST])), least)
    steps = np.abs(np.diff(current))
    if (steps[quiet] == 0).any() and steps.any():  # the meter's last digit hides the noise
        fixed = max(fixed, steps[steps > 0].min() / 2)
    loud = rows[(size[rows] > 10 * fixed) & (voltage[rows - 1] > 0)]
    if len(loud) < _FEWEST_FOR_NOISE:
        return ReadingNoise(fixed, 0.0)
    conductance = np.log(np.maximum(size, fixed) / np.where(voltage > 0, voltage, 1.0))
    share = _roughness(conductance, loud[len(loud) // 3 :])
    # The quietest points carry their share too, which would hide the smaller currents among them.
    fixed = math.sqrt(max(fixed**2 - (share * median(size[quiet])) ** 2, fixed**2 / 9))
    return ReadingNoise(fixed, share)


def _roughness(values: Floats, rows: NDArray[np.intp]) -> float:
    return median(np.abs(values[rows - 1] - 2 * values[rows] + values[rows + 1])) / _ROUGHNESS


def median(values: Floats) -> float:
    """On a branch's few points, NumPy's own spends ten times as long on its checks."""
    ranked = np.sort(values)
    return float(ranked[len(ranked) // 2] + ranked[(len(ranked) - 1) // 2]) / 2


def despiked(values: Floats) -> Floats:
    """The median of each point and its two neighbours."""
    left, right = values[:-2], values[2:]
    middle = np.minimum(np.maximum(values[1:-1], np.minimum(left, right)), np.maximum(left, right))
    return np.concatenate([values[:1], middle, values[-1:]])
