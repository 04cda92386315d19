"""Sweeps in which the source forces the current, so that a switch shows in the voltage."""

import math

import numpy as np

from instruments.core.roles import Floats
from labctl.analysis.curves import scatter
from labctl.analysis.switching.branches import Branch, despiked

_FEWEST_STEPS = 10
_EVEN, _MOSTLY = 0.02, 0.9  # of the usual step, and of the steps
_CLEAR, _LEAST_FALL = 6.0, 0.05  # standard deviations, and of the voltage


def forces_current(voltage: Floats, current: Floats) -> bool:
    """Whether the current goes in even steps, while the voltage does not."""
    return len(current) > _FEWEST_STEPS and _is_ramp(current) and not _is_ramp(voltage)


def _is_ramp(values: Floats) -> bool:
    steps = np.abs(np.diff(values))
    usual = np.median(steps)
    return bool(np.mean(np.abs(steps - usual) < _EVEN * usual) > _MOSTLY)


def knee_and_valley(branch: Branch) -> tuple[float, float]:
    """The voltage from which it first falls while the current rises, and the lowest after that.

    Both are NaN if the voltage only rises.
    """
    voltage = despiked(branch.voltage)
    highest = np.maximum.accumulate(voltage)
    fallen = highest - voltage > np.maximum(_CLEAR * scatter(voltage), _LEAST_FALL * highest)
    fallen &= highest > _LEAST_FALL * highest[-1]
    if not fallen.any():
        return math.nan, math.nan
    first = int(fallen.argmax())
    risen = np.flatnonzero(voltage[first:] > highest[first])
    end = first + risen[0] if risen.size else len(voltage)
    return float(branch.voltage[:first].max()), float(voltage[first:end].min())
