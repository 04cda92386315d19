"""Whether a cell set or reset during one excursion, and at what voltage."""

import math
from typing import Literal, NamedTuple

import numpy as np

from instruments.core.roles import Floats
from labctl.analysis.switching.excursions import Branch, Excursion

_NOISE_MARGIN = 5  # standard deviations
_ABRUPT = 1.25  # the least jump, over the curve's trend, that gives a hysteretic set a voltage
_JUMP_SHARE = 0.05  # of the largest current
_TREND_STEPS = 15
_STEEP = 4  # times the mean slope
_PLATEAU = 0.98  # a current this near the largest, early in a sweep, is taken to be in compliance


class Transition(NamedTuple):
    """Voltages carry their sign, and are NaN where the change was too gradual to have one."""

    kind: Literal["set", "reset"]
    excursion: Excursion
    voltage: float  # set: the first point after the largest rise; reset: the largest current
    drop_voltage: float = math.nan  # reset: the first point after the largest fall
    hold_voltage: float = math.nan  # set: where the cell fell off again on the way back
    step: float = math.nan  # between voltages


def find_transition(excursion: Excursion, min_ratio: float) -> Transition | None:
    """A switch changes the current by `min_ratio`, between the branches or within the first."""
    polarity, out, back = excursion
    floor, size = _noise_floor(out), np.abs(out.current)
    opened, closed = _hysteresis(out, back, floor) if back else (1.0, 1.0)
    signed = polarity * out.voltage
    step = _median(np.abs(np.diff(out.voltage)))
    smooth = _despiked(size)
    steady = np.maximum(smooth, floor)
    fallen = steady.max() / steady[steady.argmax() :].min()
    if opened < max(min_ratio, closed) and max(closed, fallen) >= min_ratio:
        peak, drop = size.argmax(), np.diff(size).argmin() + 1
        if size[drop - 1] - size[drop] <= floor:
            return Transition("reset", excursion, math.nan)
        at_peak = signed.item(peak) if peak < len(size) - 1 else math.nan
        return Transition("reset", excursion, at_peak, signed.item(drop), step=step)
    after = int(np.diff(size).argmax()) + 1
    jump = _jump(out.voltage, smooth, after, floor)
    if jump >= min_ratio or (opened >= min_ratio and (jump >= _ABRUPT or _is_step(size, after))):
        hold = _hold_voltage(out, back, after, floor, min_ratio) if back else math.nan
        return Transition("set", excursion, signed.item(after), math.nan, polarity * hold, step)
    if back is None or opened < min_ratio:
        return None
    # A diode's branches also meet near 0 V, but only where both have sunk into the noise.
    hold = _hold_voltage(out, back, len(size) - 1, floor, min_ratio)
    is_seen = abs(float(out.interpolate(out.current, hold))) > floor
    return Transition(
        "set", excursion, math.nan, hold_voltage=polarity * hold if is_seen else math.nan
    )


def was_lost(on: Excursion, following: Excursion, min_ratio: float) -> bool:
    """Whether a cell that ended one excursion on is off from the start of the next."""
    if on.back is None:
        return False
    voltage = np.linspace(0.2, 0.5, 7) * min(on.out.voltage.max(), following.out.voltage.max())
    floor = _noise_floor(following.out)
    # Polarities differ anyway, so the change must be plainer than one between branches.
    return _median(_gain(following.out, on.back, voltage, floor)) >= min_ratio**2


def resistance_at(branch: Branch | None, voltage: float) -> float:
    """NaN where the branch is in compliance, or shows only the instrument's offset."""
    if branch is None:
        return math.nan
    current = float(branch.interpolate(branch.current, voltage))
    limited = branch.interpolate(branch.limited, voltage) > 0 or (
        current > _PLATEAU * branch.current.max() and voltage < 0.9 * branch.voltage.max()
    )
    return voltage / current if current > 2 * _offset(branch) and not limited else math.nan


def _offset(branch: Branch) -> float:
    at_zero = np.abs(branch.current[branch.voltage == 0])
    return float(at_zero.min()) if at_zero.size else 0.0


def _noise_floor(branch: Branch) -> float:
    """From the roughness of the quieter half of the points, the offset and the resolution."""
    size = np.abs(branch.current)
    roughness = np.abs(np.diff(branch.current, 2))[size[1:-1] <= _median(size[1:-1])]
    deviation = 1.48 * _median(roughness) / math.sqrt(6)
    resolution = float(size.min(initial=size.max() or 1.0, where=size > 0))
    return max(_NOISE_MARGIN * deviation + 2 * _offset(branch), resolution)


def _median(values: Floats) -> float:
    """On a branch's few points, NumPy's own spends ten times as long on its checks."""
    ranked = np.sort(values)
    return float(ranked[len(ranked) // 2] + ranked[(len(ranked) - 1) // 2]) / 2


def _despiked(values: Floats) -> Floats:
    """The median of each point and its two neighbours."""
    left, right = values[:-2], values[2:]
    middle = np.minimum(np.maximum(values[1:-1], np.minimum(left, right)), np.maximum(left, right))
    return np.concatenate([values[:1], middle, values[-1:]])


def _gain(out: Branch, back: Branch, voltage: Floats, floor: float) -> Floats:
    """The current on the way back over that on the way out."""
    before, after = (
        np.maximum(np.abs(branch.interpolate(branch.current, voltage)), floor)
        for branch in (out, back)
    )
    gain = after / before
    return np.where(np.isnan(gain), 1.0, gain)


def _hysteresis(out: Branch, back: Branch, floor: float) -> tuple[float, float]:
    """The most by which the way back lies above the way out, and below it."""
    voltage = np.linspace(out.voltage.min(), out.voltage.max(), 32)
    gain = _despiked(_gain(out, back, voltage, floor))[1:-1]
    return float(gain.max()), float(1 / gain.min())


def _jump(voltage: Floats, size: Floats, after: int, floor: float) -> float:
    """The factor gained around a step, beyond what the points before it would lead to."""
    biased = int(np.argmax(voltage > 0))
    first, last = max(after - 2, biased + 1), min(after + 1, len(size) - 1)
    if first >= after or size[last] - size[first] < _JUMP_SHARE * size.max():
        return 1.0
    before = size[max(first - _TREND_STEPS, biased) : first + 1]
    steps = np.diff(np.log(before[before > 0]))
    trend = max(_median(steps), 0.0) if steps.size else 0.0
    return float(size[last] / max(size[first], floor) * math.exp(-trend * (last - first)))


def _is_step(size: Floats, after: int) -> bool:
    """Whether the current climbs steeply here and has levelled off by the end of the sweep."""
    if not 2 <= after < 0.9 * len(size) - 1:
        return False
    return bool((size[after + 1] - size[after - 2]) / 3 > _STEEP * size.max() / len(size))


def _hold_voltage(out: Branch, back: Branch, after: int, floor: float, min_ratio: float) -> float:
    """The first voltage on the way back from which the cell stays off. NaN if it stays on."""
    on = abs(out.current[after]) / out.voltage[after]
    telling = (back.voltage * on > 2 * min_ratio * floor) & (back.voltage < out.voltage[after])
    voltage = back.voltage[telling & (back.voltage >= out.voltage.min())]
    off = np.logical_and.accumulate(_gain(out, back, voltage, floor) < min_ratio)
    return float(voltage[off][-1]) if off.any() else math.nan
