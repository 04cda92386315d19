"""Turns pulses and waveforms into what the PMU can play and record. Nothing here is sent."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from instruments.core.checks import check_range
from instruments.core.errors import Refused
from instruments.core.patterns import PatternLoop
from instruments.core.requests import PulseTrain, Waveform
from instruments.core.roles import Floats
from instruments.core.units import format_quantity

OWNER = "the 4225-PMU"
SHORTEST_WIDTH = 40e-9
FASTEST_RATE = 200e6

_TICKS = 1e8  # a second holds this many steps of the timing grid
SHORTEST_SEGMENT = {10: 20e-9, 40: 50e-9}  # by source range
_SLOWEST_RAMP = {10: 362.0, 40: 1800.0}
_FEWEST_SEGMENTS, MOST_SEGMENTS = 3, 2048
_MOST_LOOPS = 10**12 - 1
_MOST_SAMPLES, _SURE_SAMPLES = 65536, 4096  # by the manual, and as one lab found on Clarius 1.13
_LONGEST_INTERVAL = 1e-3
_DIVIDERS = sorted(n for a in range(10) for b in range(9) if (n := 2**a * 5**b) <= 200_000)


def source_range(levels: Iterable[float]) -> int:
    return 10 if max(map(abs, levels)) <= 10 else 40


def on_grid(seconds: float) -> float:
    return round(seconds * _TICKS) / _TICKS


def timed(train: PulseTrain, least_gap: float = 0.0) -> PulseTrain:
    """The train as it will be played: checked, on the timing grid, and with a period."""
    check_range("The amplitude", train.amplitude, -40, 40, "V", OWNER)
    check_range("The edge time", train.edge, SHORTEST_SEGMENT[10], 33e-3, "s", OWNER)
    shortest = SHORTEST_SEGMENT[source_range([train.amplitude])]
    edge = on_grid(max(train.edge, shortest))
    check_range("The pulse width", train.width, edge + shortest, 1000, "s", OWNER)
    width = on_grid(train.width)
    gap = max(shortest, least_gap)
    period = train.period or width + edge + max(width, gap)
    check_range("The period", period, width + edge + gap, 2001, "s", OWNER)
    check_range("The number of pulses", train.count, 1, _MOST_LOOPS, "", OWNER)
    return replace(train, width=width, edge=edge, period=on_grid(period))


def as_waveform(train: PulseTrain) -> Waveform:
    train = timed(train)
    assert train.period
    times = (0.0, train.edge, train.width, train.width + train.edge, train.period)
    levels = (0.0, train.amplitude, train.amplitude, 0.0, 0.0)
    return Waveform(times, {train.terminal: levels}, train.count)


@dataclass(frozen=True)
class Segments:
    """One Segment Arb sequence. All channels share its times."""

    times: Floats
    levels: dict[str, Floats]
    loops: int
    windows: Floats | None = None  # how long each segment is read for, at its end

    @property
    def lengths(self) -> Floats:
        return np.diff(self.times).round(8)

    @property
    def duration(self) -> float:
        return float(self.times[-1]) * self.loops

    def corners(self) -> Floats:
        """The times, over all loops, at which some terminal's voltage changes its slope."""
        slopes = np.diff(list(self.levels.values())) / self.lengths
        slopes = np.pad(np.tile(slopes, self.loops), ((0, 0), (1, 0)))
        bends = ~np.isclose(slopes[:, 1:], slopes[:, :-1], rtol=1e-2).all(axis=0)
        starts = np.add.outer(np.arange(self.loops) * self.times[-1], self.times[:-1])
        return np.asarray(starts.ravel()[bends])


def segmented(waveform: Waveform) -> Segments:
    waveform.check_shape()
    for row in waveform.levels.values():
        check_range("The peak voltage", float(np.abs(row).max()), 0, 40, "V", OWNER)
    check_range("The number of repeats", waveform.repeats, 1, _MOST_LOOPS, "", OWNER)
    shortest = max(SHORTEST_SEGMENT[source_range(each)] for each in waveform.levels.values())
    ticks = np.rint(np.array(waveform.times) * _TICKS)
    steps = np.diff(ticks)
    check_range("The shortest segment", steps.min() / _TICKS, shortest, math.inf, "s", OWNER)
    pieces = np.ceil(steps / _TICKS)  # none may be over 1 s
    pieces[steps.argmax()] += max(0, _FEWEST_SEGMENTS - pieces.sum())
    check_range("The number of segments", pieces.sum(), 1, MOST_SEGMENTS, "", OWNER)
    knots = np.interp(np.arange(pieces.sum() + 1), np.r_[0, pieces.cumsum()], ticks).round()
    if np.diff(knots).min() < round(shortest * _TICKS):
        raise Refused(f"This waveform is too brief for {OWNER}. End it with a rest at 0 V.")
    for levels in waveform.levels.values():
        _check_ramps(np.array(levels), steps / _TICKS)
    split = {name: np.interp(knots, ticks, each).round(6) for name, each in waveform.levels.items()}
    return Segments(knots / _TICKS, split, waveform.repeats)


def with_windows(loop: PatternLoop) -> Segments:
    """A window on a flat top that had to be split keeps to its last part."""
    segments = segmented(loop.waveform)
    windows = np.zeros(len(segments.lengths))
    for start, stop in loop.windows:
        n = int(np.searchsorted(segments.times, stop - 0.5 / _TICKS)) - 1
        windows[n] = min(on_grid(stop - start), segments.lengths[n])
    return replace(segments, windows=windows)


def whole_rate_interval(periods: float, *, longer: bool) -> float:
    """The nearest interval, in the converter's periods, whose rate is a whole number too."""
    choices = [n for n in _DIVIDERS if (n >= periods if longer else n <= periods)]
    return (min(choices) if longer else max(choices, default=1)) / FASTEST_RATE


def _check_ramps(levels: Floats, lengths: Floats) -> None:
    rates = np.abs(np.diff(levels.round(6))) / lengths
    slowest = _SLOWEST_RAMP[source_range(levels)]
    if len(slow := rates[(rates > 0) & (rates < slowest)]):
        raise Refused(
            f"A ramp of {slow.min():.4g} V/s is too slow for {OWNER}, whose slowest is "
            f"{slowest:g} V/s. Use a faster ramp, steps, or an SMU sweep."
        )


def sample_interval(segments: Segments, wanted: float | None, long_captures: bool) -> float:
    """An interval whose rate is a whole number, long enough for the record to fit.

    Some PMUs thin a record to 4,096 samples, and refuse one that is too long for that. Unless this
    one is known to take `long_captures`, only what could be thinned is sent.
    """
    sure = _MOST_SAMPLES if long_captures else _SURE_SAMPLES
    if _shortest_interval(segments, sure) > _LONGEST_INTERVAL:
        could_fit = _shortest_interval(segments, _MOST_SAMPLES) <= _LONGEST_INTERVAL
        raise Refused(
            f"This waveform cannot be recorded in the {sure:,} samples of {OWNER}, "
            "which takes at least 1,000 a second. Make it shorter, or use fewer repeats."
            + " If yours holds more, put long_captures = true in the bench file."
            * could_fit
        )
    if wanted is None:
        interval = _shortest_interval(segments, sure)
    else:
        check_range("The sample interval", wanted, 1 / FASTEST_RATE, _LONGEST_INTERVAL, "s", OWNER)
        periods, least = round(wanted * FASTEST_RATE), _shortest_interval(segments, _MOST_SAMPLES)
        interval = max(whole_rate_interval(periods, longer=False), least)
        if interval > whole_rate_interval(periods, longer=True):
            raise Refused(
                f"Sampling every {format_quantity(wanted, 's')} needs more than the "
                f"{_MOST_SAMPLES:,} samples of {OWNER}. Use an interval of at least "
                f"{format_quantity(least, 's', 6)}, or a shorter waveform."
            )
    if interval > segments.lengths.max():
        raise Refused("The sample interval is longer than every segment. Use a shorter one.")
    return interval


def _shortest_interval(segments: Segments, samples: int) -> float:
    # Each segment may take one sample more than its length accounts for.
    room = samples - len(segments.lengths) * segments.loops
    periods = segments.duration * FASTEST_RATE / room if room > 0 else math.inf
    return whole_rate_interval(periods, longer=True) if periods <= _DIVIDERS[-1] else math.inf
