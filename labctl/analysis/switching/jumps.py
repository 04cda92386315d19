"""Finds where the current of one branch jumps or falls by more than its noise and trend explain."""

import math
from typing import NamedTuple

import numpy as np

from instruments.core.roles import Floats
from labctl.analysis.switching.branches import Branch, ReadingNoise, despiked, median

_CLEAR = 6.0  # standard deviations of one reading
_LEAST_JUMP = 1.25
_LEAST_FALL = 0.1  # of the peak current
_NEAR_LIMIT = 0.6
_LARGEST_TOOTH, _FEWEST_TEETH = 2.0, 3
_ABRUPT_WITHIN = 20  # a jump takes at most one part in so many of the branch
PLAIN_JUMP = 10.0
"""A factor so large that a jump counts even if it is small beside the largest current."""


class Jump(NamedTuple):
    after: int  # the first row beyond it
    factor: float  # in conductance, beyond the trend


class Fall(NamedTuple):
    peak: int
    after: int | None  # the first row beyond its abrupt part, if it has one
    factor: float


def floor_of(branch: Branch, noise: ReadingNoise) -> float:
    """Currents below this cannot be told from none."""
    return 4 * noise.fixed + 2 * branch.offset


def find_jump(
    branch: Branch, noise: ReadingNoise, least_rise: float, least_factor: float = _LEAST_JUMP
) -> Jump | None:
    """The largest rise that is abrupt, lasts, and is steeper than the curve on either side.

    A jump into compliance is cut short, and so need not reach `least_factor`.
    """
    first = int(np.argmax(branch.voltage > 0))
    voltage, raw = branch.voltage[first:], np.abs(branch.current[first:])
    width, floor = abrupt_width(branch), floor_of(branch, noise)
    if len(raw) <= max(width, 2):
        return None
    size = np.maximum(despiked(raw), floor)
    logs = np.log(size / np.maximum(voltage, voltage[0]))
    slopes, steps, seen = np.diff(logs), np.diff(size), size[:-1] > floor
    rises, gains = size[width:] - size[:-width], logs[width:] - logs[:-width]
    limit = branch.current[branch.limited].max(initial=0.0)
    steepest = min(max(int(np.diff(raw).argmax()) - width // 2, 0), len(rises) - 1)
    others = (int(each.argmax()) for each in (rises, rises * gains, gains))
    for start in dict.fromkeys([steepest, *others]):
        end, reach = start + width, 3 * width
        sides = slice(max(start - reach, 0), start), slice(end, end + reach)
        if is_cut_short := limit > 0 and size[end] > _NEAR_LIMIT * limit:
            sides = slice(0, start), sides[1]  # the current may have been running away for a while
        trend = width * max(_trend(slopes[side][seen[side]]) for side in sides)
        excess = gains[start] - trend
        doubt = _CLEAR * noise.at(size[start]) / size[start] if size[start] > floor else 0.0
        least = _LEAST_JUMP if is_cut_short else max(least_factor, _LEAST_JUMP)
        if (
            excess > max(math.log(least), trend, min(doubt, math.log(PLAIN_JUMP)))
            and rises[start] > _CLEAR * noise.at(size[start])
            and (rises[start] > least_rise or excess > math.log(PLAIN_JUMP))
            # A diode's knee is as steep in the logarithm, but the current goes on climbing.
            and steps[start:end].max() > 2 * _trend(steps[end : end + reach])
            and median(size[end : end + reach]) > math.sqrt(size[start] * size[end])
        ):
            after = first + start + np.diff(raw[start : end + 1]).argmax() + 1
            return Jump(int(after), math.exp(excess))
    return None


def find_fall(branch: Branch, noise: ReadingNoise) -> Fall | None:
    """The deepest fall from an earlier peak. The current may well rise past that peak later."""
    raw = np.abs(branch.current)
    size = np.maximum(despiked(raw), floor_of(branch, noise))
    highest = np.maximum.accumulate(size)
    least = np.maximum(_CLEAR * noise.at(highest), _LEAST_FALL * highest)
    trough = int((highest - size - least).argmax())
    if highest[trough] - size[trough] <= least[trough]:
        return None
    top = int(size[:trough].argmax())
    near = max(top - 2, 0)  # a lone spike further off is not the peak
    rest = np.flatnonzero(size[:trough] > highest[trough] - least[trough])
    rows = np.union1d(rest, np.arange(near, min(top + 3, trough)))
    peak = int(rows[raw[rows].argmax()])
    factor = float(highest[trough] / size[trough:].min())
    if factor < _LARGEST_TOOTH and _teeth(raw[near:], raw[peak], size[trough]) >= _FEWEST_TEETH:
        return None
    width = min(abrupt_width(branch), len(size) - 1 - near)
    falls = size[near:-width] - size[near + width :]
    if falls[start := int(falls.argmax())] <= least[trough]:
        return Fall(peak, None, factor)
    steps = -np.diff(raw[near:])
    is_real = (steps > _CLEAR * noise.at(raw[near:-1])) & (size < highest - least)[near + 1 :]
    is_real[start : start + width] = True
    after = near + int(np.where(is_real, steps, -np.inf).argmax()) + 1
    return Fall(min(peak, after - 1), after, factor)


def _teeth(current: Floats, peak: float, trough: float) -> int:
    """How often it drops at once and climbs back to the peak, as when a meter hunts its range."""
    depth = peak - trough
    drops = np.flatnonzero(np.diff(current) < -depth / 2) + 1
    climbs = np.split(current, drops)[1:]
    return sum(
        bool(len(each) > 3 and (np.diff(each) > 0).all() and each[-1] > peak - depth / 4)
        for each in climbs
    )


def voltage_of(branch: Branch, after: int) -> float:
    """That of the first point after a jump, or of the last before it if the voltage snapped."""
    voltage = branch.voltage
    step = median(np.abs(np.diff(voltage[max(after - 8, 0) : after + 1])))
    if voltage[after] > voltage[after - 1] + 3 * max(step, branch.step):
        return voltage.item(after - 1)
    reached = float(voltage[:after].max())
    return reached if voltage[after] < reached - step / 2 else voltage.item(after)


def abrupt_width(branch: Branch) -> int:
    """The most steps over which a change counts as abrupt."""
    points = len(branch.voltage)
    return max(points // _ABRUPT_WITHIN, min(points // 12, 3), 1)


def _trend(slopes: Floats) -> float:
    return max(median(slopes), 0.0) if slopes.size else 0.0
