"""The shape of a series of readings: its scatter, its trend and where it turns."""

import math

import numpy as np

from instruments.core.roles import Floats

CLEAR_TREND = 0.5  # correlation with the row number
_FEWEST_READS = 5
_STEADY = 0.05  # of its size: a voltage that moves less is a read voltage


def scatter(values: Floats) -> float:
    """The standard deviation about a smooth curve, from the median second difference."""
    return float(np.median(np.abs(np.diff(values, 2))) / (0.6745 * np.sqrt(6)))


def trend(values: Floats) -> float:
    """The correlation with the row number."""
    values = values[np.isfinite(values)]
    if len(values) < _FEWEST_READS or not np.ptp(values):
        return 0.0
    return float(np.corrcoef(np.arange(len(values)), values)[0, 1])


def varies(values: Floats) -> bool:
    finite = values[np.isfinite(values)]
    return bool(finite.size and np.ptp(finite) > _STEADY * np.abs(finite).max())


def turning_points(voltage: Floats, wiggle: float) -> list[int]:
    """The first point, and each extreme that the voltage reaches by more than `wiggle`."""
    steps = np.diff(voltage, append=voltage[-1])
    candidates = np.flatnonzero(steps[:-1] * steps[1:] <= 0) + 1
    turns, direction = [0], 0.0
    turned_at = float(voltage[0])
    for index in candidates.tolist():
        moved = (here := voltage.item(index)) - turned_at
        if moved * direction > 0:
            turns[-1], turned_at = index, here
        elif abs(moved) > wiggle:
            turns.append(index)
            direction, turned_at = math.copysign(1, moved), here
    return turns
