"""Cuts polarisation against voltage into loops, and finds where each one crosses the axes."""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from instruments.core.roles import Floats, Indices
from labctl.analysis.core.results import Verdict
from labctl.analysis.curves import scatter, turning_points

_TIP = 0.1  # of the span: a smaller reversal of the voltage is noise
_BINS = 16  # along a branch, for its slope
_NOISY, _NEAR = 0.004, 0.04  # of the span
_PEAK = 0.15  # of the mean slope
_CLEAR = 5.0  # standard deviations
_LEAKY = 1.5  # the largest polarisation over that at the tips
_RESISTIVE = 0.9  # the coercive voltage over the amplitude, which is 1 for a resistor
_OFF_CENTRE = 0.1  # of the height
_RELAXED = 0.15  # of the remanent polarisation: a film that starts with less was never poled
_CLOSED = 0.01  # of the height


class LoopShape(Verdict):
    FERROELECTRIC = "ferroelectric"
    LEAKY = "leaky: conduction swells the loop, so its values are not the film's alone"
    NO_SWITCHING = "no switching peak: a lossy dielectric, or too small an amplitude"


class HysteresisLoop(NamedTuple):
    """One period. A crossing that the loop lacks is NaN."""

    voltage: Floats
    polarisation: Floats
    shape: LoopShape
    positive_coercive: float
    negative_coercive: float
    positive_remanent: float
    negative_remanent: float

    @property
    def imprint(self) -> float:
        return (self.positive_coercive + self.negative_coercive) / 2


def periods(voltage: Floats) -> list[Indices]:
    """The rows of each period of the full amplitude, which ends where the record began.

    The first of several is left out: it starts from rest. Where minor loops break up every
    period, the last full sweeps down and up are joined.
    """
    if len(voltage) < _BINS or not (span := float(np.ptp(voltage))):
        return []
    turns = turning_points(voltage, _TIP * span)
    way = np.sign(voltage[turns[min(1, len(turns) - 1)]] - voltage[0])
    ahead = way * (voltage - voltage[0])
    if -ahead.min() < _TIP * span:  # it starts at a tip
        ends = turns[2::2]
    else:
        legs = zip(turns[2::2], turns[3::2], strict=False)
        ends = [a + int(np.abs(ahead[a : b + 1]).argmin()) for a, b in legs]
    whole = [
        np.arange(start, end + 1)
        for start, end in pairwise([0, *ends])
        if max(abs(ahead[start]), abs(ahead[end])) < _TIP * span
        and np.ptp(voltage[start:end]) > (1 - _TIP) * span
    ]
    full = {
        voltage[b] > voltage[a]: np.arange(a, b + 1)
        for a, b in pairwise(turns)
        if abs(voltage[b] - voltage[a]) > (1 - _TIP) * span
    }
    if not whole and len(full) == 2:
        whole = [np.r_[full[np.False_], full[np.True_][1:]]]
    is_bipolar = min(voltage.max(), -voltage.min()) > _TIP * span
    return (whole[1:] or whole) if is_bipolar else []


def charge_of(time: Floats, current: Floats) -> Floats:
    """Over one period the film ends as it began, so the mean current is offset or leakage."""
    moved = np.r_[0.0, np.cumsum(np.diff(time) * (current[1:] + current[:-1]) / 2)]
    return np.asarray(moved - moved[-1] * (time - time[0]) / (time[-1] - time[0]))


def measure_loop(voltage: Floats, polarisation: Floats, is_centred: bool) -> HysteresisLoop:
    """The tips are put at equal distances from zero, unless a tester has done that already."""
    top, bottom = int(voltage.argmax()), int(voltage.argmin())
    reach = _reach(voltage, polarisation)
    high, low = (polarisation[np.abs(voltage - voltage[n]) <= reach].mean() for n in (top, bottom))
    if not is_centred or abs(high + low) > _OFF_CENTRE * abs(high - low):
        polarisation = polarisation - (high + low) / 2
    if high < low:  # of the grounded terminal
        polarisation = -polarisation
    rows = np.arange(len(voltage))
    rising, falling = (
        np.roll(rows, -a)[: (b - a) % len(rows) + 1] for a, b in ((bottom, top), (top, bottom))
    )
    # The falling branch is the rising one turned through half a circle.
    up, down = (
        _crossings(sign * voltage[each], sign * polarisation[each], each)
        for sign, each in ((1, rising), (-1, falling))
    )
    has_peak = any(
        _has_peak(sign * voltage[part], sign * polarisation[part], float(np.ptp(voltage)))
        for sign, each in ((1, rising), (-1, falling))
        for part in _unbroken(each)
    )
    is_leaky = np.ptp(polarisation) > _LEAKY * abs(high - low)
    shape = LoopShape.LEAKY if is_leaky else LoopShape.FERROELECTRIC
    loop = HysteresisLoop(voltage, polarisation, shape, up[0], -down[0], -down[1], up[1])
    is_clockwise = loop.positive_remanent <= loop.negative_remanent
    is_resistive = loop.positive_coercive - loop.negative_coercive > _RESISTIVE * np.ptp(voltage)
    if not has_peak or is_clockwise or is_resistive:
        return loop._replace(shape=LoopShape.NO_SWITCHING)
    return loop


def _reach(along: Floats, values: Floats) -> float:
    """How far along to average some values: not at all, unless they are noisy."""
    return float(_NEAR * np.ptp(along) * (scatter(values) > _NOISY * np.ptp(values)))


def _unbroken(rows: Indices) -> Iterator[Indices]:
    """A branch may be the end of the record and then its start, with a gap between the two."""
    yield from np.split(rows, np.flatnonzero(np.diff(rows) < 0) + 1)


def _crossings(voltage: Floats, polarisation: Floats, rows: Indices) -> tuple[float, float]:
    """Of a rising branch: the voltage at no polarisation, and the polarisation at 0 V."""
    seam = int(np.argmin(rows)) or len(rows)
    if seam < 2 or abs(voltage[seam - 1]) > _TIP * np.ptp(voltage):
        return _where_zero(polarisation, voltage), _where_zero(voltage, polarisation)
    # The record ends near 0 V. It began there too, but after the film had relaxed.
    remanent = _where_zero(voltage[:seam], polarisation[:seam])
    if seam < len(rows) - 2 and voltage[seam - 1] < 0:
        began = _where_zero(voltage[seam:], polarisation[seam:])
        if abs(began - remanent) < _CLOSED * np.ptp(polarisation):
            remanent = began  # the loop closes, but its end stops short of 0 V
    relaxed = seam < len(rows) and polarisation[seam] > _RELAXED * remanent and remanent < 0
    if relaxed and abs(polarisation[seam] - remanent) > _CLEAR * scatter(polarisation):
        return math.nan, remanent
    return _where_zero(polarisation, voltage), remanent


def _where_zero(rising: Floats, other: Floats) -> float:
    """`other` where `rising` passes zero, from a line through the points within noise of it."""
    if len(rising) < 3 or not np.ptp(rising):
        return math.nan
    after = min(max(int((rising < 0).sum()), 1), len(rising) - 1)
    near = np.flatnonzero(np.abs(rising) < max(3 * scatter(rising), _reach(rising, other)))
    rows = np.union1d([after - 1, after], near).astype(int)
    if np.abs(rising).min() > max(_TIP * np.ptp(rising), np.ptp(rising[rows])):
        return math.nan
    # Both are noisy, so each is fitted against the row.
    offsets = rows - rows.mean()
    slope, slope_of_other = (offsets @ each[rows] / (offsets @ offsets) for each in (rising, other))
    shift = -rising[rows].mean() / slope if slope > 0 else 0.0
    return float(other[rows].mean() + slope_of_other * np.clip(shift, -len(rows), len(rows)))


def _has_peak(voltage: Floats, polarisation: Floats, span: float) -> bool:
    """Whether the slope falls again along a rising branch. Conduction only ever steepens it."""
    if len(voltage) < _BINS // 2:
        return False
    bins = ((voltage - voltage.min()) / span * _BINS).astype(int)
    counts = np.bincount(bins)
    x, y = (
        np.bincount(bins, each)[counts > 0] / counts[counts > 0] for each in (voltage, polarisation)
    )
    if len(x) < 4:
        return False
    apart = np.diff(x) > span / _BINS / 3
    slope = (np.diff(y) / np.diff(x))[apart]
    noise = np.hypot(scatter(polarisation), scatter(voltage) * np.median(slope))
    noise *= 2 * _BINS / span / math.sqrt(np.median(counts[counts > 0]))
    fallen = (np.maximum.accumulate(slope) - slope).max()
    return bool(fallen > max(_PEAK * np.abs(slope).mean(), _CLEAR * noise))
