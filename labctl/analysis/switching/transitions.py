"""Whether a cell set or reset during one excursion, and at what voltage."""

import math
from typing import Literal, NamedTuple

import numpy as np

from instruments.core.roles import Floats
from labctl.analysis.curves import scatter
from labctl.analysis.switching.branches import Branch, ReadingNoise, despiked, median, noise_of
from labctl.analysis.switching.excursions import Excursion
from labctl.analysis.switching.forced_current import forces_current, knee_and_valley
from labctl.analysis.switching.jumps import (
    PLAIN_JUMP,
    Fall,
    abrupt_width,
    find_fall,
    find_jump,
    floor_of,
    voltage_of,
)

_CLEAR = 4.5  # standard deviations
_SHARE_OF_GAP = 0.2  # a smaller jump is a detail of a gradual set
_SHARE_OF_LARGEST = 0.1  # the same, of the largest current, where there is no way back
_ABRUPT = 2.0  # a jump by this factor has a voltage, as does one that makes half of a set
_BURST = 1.5  # in conductance
_HELD = 0.05  # of the voltage
_FINE = 20  # points on a branch: with fewer, a diode's rise looks like a jump


class Transition(NamedTuple):
    """Voltages carry their sign, and are NaN where the change was too gradual to have one."""

    kind: Literal["set", "reset"]
    ratio: float  # by which the current changed
    voltage: float = math.nan  # set: the first point after the largest rise; reset: the peak
    drop_voltage: float = math.nan  # reset: the first point after the largest fall
    hold_voltage: float = math.nan  # set: where the cell fell off again on the way back
    in_compliance: bool = False  # reset: the current was at its limit, and so had no peak


class JudgedExcursion(NamedTuple):
    """An excursion with its noise, and any change in the cell that stands clear of that."""

    excursion: Excursion
    noise: ReadingNoise
    transition: Transition | None

    @property
    def polarity(self) -> int:
        return self.excursion.polarity

    @property
    def kind(self) -> str | None:
        return self.transition.kind if self.transition else None


def judge(excursion: Excursion) -> JudgedExcursion:
    """The way back tells whether the cell has changed. Without one, only a jump or a fall can."""
    polarity, out, back = excursion
    excursion = Excursion(polarity, out.thinned(), back.thinned() if back else None)
    noise = noise_of(*excursion.branches)
    return JudgedExcursion(excursion, noise, _transition(excursion, noise))


def conductance_ratio(
    first: Branch, second: Branch, noise: ReadingNoise, low: float = 0.2, high: float = 0.5
) -> float:
    """The second branch's current over the first's, between two shares of their shared range."""
    voltage = np.linspace(low, high, 7) * min(first.voltage.max(), second.voltage.max())
    before, after = _currents(first, second, voltage, noise)
    return median(after / before) if before.size else 1.0


def _transition(excursion: Excursion, noise: ReadingNoise) -> Transition | None:
    _, out, back = excursion
    if forces_current(out.voltage, out.current) and (found := _forced_set(excursion, noise)):
        return found
    opened, closed, gap = _hysteresis(out, back, noise) if back else (1.0, 1.0, 0.0)
    if opened > closed:
        return _set(excursion, noise, opened, _SHARE_OF_GAP * gap)
    if closed > 1:
        return _reset(excursion, noise, closed)
    least_rise = _SHARE_OF_LARGEST * np.abs(out.current).max()
    jump = find_jump(out, noise, least_rise)
    if back:  # a threshold switch may fall off within a step of where it came on
        is_plain = jump and jump.factor > PLAIN_JUMP and len(out.voltage) >= _FINE
        return _set(excursion, noise, jump.factor, least_rise) if jump and is_plain else None
    if (fall := find_fall(out, noise)) and _ends_a_burst(out, fall):
        if earlier := _reset_before(excursion, noise, fall.peak - abrupt_width(out)):
            return earlier
        is_its_start = jump and 0 <= fall.peak - jump.after <= 2 * abrupt_width(out)
        fall, jump = None, None if is_its_start else jump
    if fall and not (jump and jump.after > fall.peak and jump.factor > fall.factor):
        return _reset(excursion, noise, fall.factor)
    if not jump:
        return None
    # Compliance hides how much further the current would have gone.
    least = _ABRUPT * out.limited[jump.after]
    found = _set(excursion, noise, max(jump.factor, least), least_rise)
    return found._replace(ratio=max(min(found.ratio, _lasting_rise(out, jump.after)), least))


def _reset_before(excursion: Excursion, noise: ReadingNoise, burst: int) -> Transition | None:
    """A cell that has reset may come on again for a moment, and then fall even further."""
    out = Branch._make(each[:burst] for each in excursion.out)
    if len(out.voltage) < _FINE or not (fall := find_fall(out, noise)) or _ends_a_burst(out, fall):
        return None
    return (
        _reset(excursion._replace(out=out), noise, fall.factor)
        if fall.factor > PLAIN_JUMP
        else None
    )


def _lasting_rise(out: Branch, after: int) -> float:
    """The usual conductance beyond a jump over that before it. A few spikes raise neither."""
    width = abrupt_width(out)
    before = slice(max(after - 2 * width, 0), max(after - width, 0) + 1)
    beyond = slice(after, after + 3 * width)
    if out.voltage[before.start : beyond.stop].min() <= 0:
        return math.inf
    low, high = (median(out.current[rows] / out.voltage[rows]) for rows in (before, beyond))
    return high / low if low > 0 else math.inf


def _ends_a_burst(out: Branch, fall: Fall) -> bool:
    """Whether the fall only undoes a rise just before it, as in telegraph noise."""
    before = fall.peak - 2 * abrupt_width(out)
    if before < 1 or out.voltage[before:].min() <= 0:
        return False
    conductance = despiked(out.current[before:] / out.voltage[before:])
    after = conductance[(fall.after or fall.peak) - before :]
    peak = conductance[fall.peak - before]
    return bool(peak > _BURST * conductance[0] and after.min() > conductance[0] / _BURST)


def _forced_set(excursion: Excursion, noise: ReadingNoise) -> Transition | None:
    """Under a forced current the voltage falls as the cell sets, and rises again if it lets go."""
    polarity, out, back = excursion
    knee, valley = knee_and_valley(out)
    if math.isnan(knee):
        return None
    before = out.current[out.voltage == knee][0] / knee
    ratio, hold = float(out.current[-1] / out.voltage[-1] / before), math.nan
    if back and conductance_ratio(out, back, noise) < _ABRUPT:
        hold = float(np.nan_to_num(knee_and_valley(back)[1], nan=valley))
    return Transition("set", ratio, polarity * knee, hold_voltage=polarity * hold)


def _set(excursion: Excursion, noise: ReadingNoise, ratio: float, least_rise: float) -> Transition:
    polarity, out, back = excursion
    voltage = math.nan
    least = min(math.sqrt(ratio), _ABRUPT)
    if jump := find_jump(out, noise, least_rise, least):
        voltage, ratio = voltage_of(out, jump.after), max(ratio, jump.factor)
    elif back and (fall := find_fall(back, noise)) and fall.factor > max(ratio**0.5, _ABRUPT):
        voltage = _on_the_way_back(back, fall.after, fall.factor)
    else:
        voltage = _held_at(out, noise)
    hold = _hold_voltage(out, back, noise, ratio) if back else math.nan
    return Transition("set", ratio, polarity * voltage, hold_voltage=polarity * hold)


def _held_at(out: Branch, noise: ReadingNoise) -> float:
    """Behind a resistor a cell may set slowly, at a voltage that stays put or falls. Else NaN."""
    voltage, size = despiked(out.voltage), np.maximum(despiked(out.current), floor_of(out, noise))
    reached = np.maximum.accumulate(voltage)
    # For each point, the last one at which the voltage has not yet clearly passed it.
    last = np.searchsorted(reached, (1 + _HELD) * reached, "right") - 1
    is_held = (size[last] > _ABRUPT**2 * size) & (size[last] - size > _SHARE_OF_GAP * size.max())
    # An even sweep up a steep curve does as much, but in a few points.
    is_held &= last - np.arange(len(last)) > max(3 * _HELD * len(last), _CLEAR)
    return float(reached[is_held.argmax()]) if is_held.any() else math.nan


def _hold_voltage(out: Branch, back: Branch, noise: ReadingNoise, ratio: float) -> float:
    """The first voltage on the way back from which the cell stays off. NaN if it stays on."""
    if off := find_jump(back, noise, 0.0):
        before, after = _currents(out, back, back.voltage[: off.after], noise)
        if not before.size or median(after / before) < min(ratio, off.factor) ** 0.5:
            return float(back.voltage[off.after - 1 : off.after + 1].min())
    # Any two branches meet near 0 V, but that tells nothing once they have sunk into the noise.
    voltage = back.voltage[back.current > 2 * max(floor_of(out, noise), floor_of(back, noise))]
    voltage = voltage[(voltage > out.voltage.min()) & (voltage < out.voltage.max())]
    before, after = _currents(out, back, voltage, noise)
    if ratio < _ABRUPT**2 or len(before) != len(voltage):
        return math.nan
    is_off = np.logical_and.accumulate(after / before < _ABRUPT)
    has_met = is_off.sum() > 1 and (after / before)[:2].max() < _ABRUPT**0.5
    return float(voltage[is_off][-1]) if has_met else math.nan


def _reset(excursion: Excursion, noise: ReadingNoise, ratio: float) -> Transition:
    polarity, out, back = excursion
    peak = drop = math.nan
    if fall := find_fall(out, noise):
        peak = out.voltage.item(fall.peak)
        drop = voltage_of(out, fall.after) if fall.after else math.nan
    elif back and (late := find_jump(back, noise, _SHARE_OF_GAP * out.current.max(), _ABRUPT)):
        drop = _on_the_way_back(back, late.after, late.factor)
    limited = bool(out.limited[fall.peak if fall else -1])
    peak = math.nan if limited or peak <= 0 else peak
    return Transition("reset", ratio, polarity * peak, polarity * drop, in_compliance=limited)


def _on_the_way_back(back: Branch, row: int | None, factor: float) -> float:
    """The voltage of a late switch. A small bend at the turn is only the cell going on changing."""
    at_the_turn = len(back.voltage) - max(abrupt_width(back), 3)
    if not row or (row >= at_the_turn and factor < _ABRUPT**2):
        return math.nan
    after, before = back.voltage[row - 1 : row + 1].tolist()
    return float(before if abs(before - after) > 3 * back.step else after)


def _currents(
    first: Branch, second: Branch, voltage: Floats, noise: ReadingNoise
) -> tuple[Floats, Floats]:
    """Both branches at those of the voltages that they share, and never below the floor."""
    floor = max(floor_of(first, noise), floor_of(second, noise))
    before, after = (
        np.maximum(np.abs(each.interpolate(each.current, voltage)), floor)
        for each in (first, second)
    )
    shared = np.isfinite(before + after)
    return before[shared], after[shared]


def _hysteresis(out: Branch, back: Branch, noise: ReadingNoise) -> tuple[float, float, float]:
    """The most by which the way back lies clearly above the way out and below it, and in amperes.

    A narrow loop may show in a few points, and a faint one only in the mean of many.
    """
    voltage = np.linspace(out.voltage.min(), out.voltage.max(), len(out.voltage))[1:]
    before, after = _currents(out, back, voltage, noise)
    if len(before) < 3:
        return 1.0, 1.0, 0.0
    # A capacitance parts the branches by as much everywhere as it does at 0 V.
    charging = 2 * max(out.offset, back.offset)
    gain = np.where(np.abs(after - before) > charging, np.log(after / before), 0.0)
    doubt = np.hypot(noise.at(before) / before, noise.at(after) / after)
    if len(gain) >= _FINE:  # noise on a measured voltage shows only here
        doubt = np.maximum(doubt, scatter(gain))
    gain = despiked(np.concatenate([[0.0], gain, [0.0]]))[1:-1]
    clear = [np.zeros(1)]
    for width in {1, max(len(gain) // 6, 1)}:
        window = np.full(width, 1 / width)
        mean = np.convolve(gain, window, "valid")
        error = np.sqrt(np.convolve(doubt**2, window, "valid") / width)
        clear.append(mean[np.abs(mean) > _CLEAR * error + 1e-6])
    gains = np.concatenate(clear)
    return math.exp(gains.max()), math.exp(-gains.min()), float((after - before).max())
