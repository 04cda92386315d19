"""The WGFMU as a sequencer: each read is one averaged value, on a range of its own.

Nothing says what a channel does when its load exceeds its range. So pulses are given on the
widest range, and each read has time at 0 V on both sides in which to change it.
"""

from collections.abc import Iterator, Mapping
from itertools import pairwise

import numpy as np

from instruments.b1500.wgfmu.programs import (
    LONGEST_AVERAGE,
    LONGEST_VECTOR,
    MOST_ENTRIES,
    MOST_VECTORS,
    TICK,
    MeasureEvent,
    WgfmuLoop,
    loop_of,
    ticks,
)
from instruments.b1500.wgfmu.pulser import WgfmuPulser
from instruments.b1500.wgfmu.setups import (
    CURRENT_RANGES,
    RANGE_CHANGE,
    WIDEST,
    ChannelSetup,
    covering,
    setups_for,
)
from instruments.core.patterns import Capacity, FastMeter, Pattern, PatternLoop, PatternReads

_MOST_LOOPS = 64
_SHORTEST_PULSE = 150e-9  # that of Fast IV mode, on the grid
_MOST_READS = 2048  # so that the values of a piece come in about 0.1 s for each channel


class WgfmuSequencer:
    def __init__(self, pulser: WgfmuPulser) -> None:
        self._pulser = pulser

    def capacity(self, peaks: Mapping[str, float]) -> Capacity:
        vectors = MOST_VECTORS - _MOST_LOOPS
        return Capacity(vectors, _MOST_LOOPS, _MOST_READS, TICK, LONGEST_VECTOR)

    def meter(self, terminal: str, current: float, peak: float) -> FastMeter:
        figures = CURRENT_RANGES[scale := covering(current)]
        settling = figures.own_settling if peak else figures.settling
        rest = RANGE_CHANGE * (scale < WIDEST)
        return FastMeter(scale, settling, figures.noise, 0.0, rest, _SHORTEST_PULSE)

    def check(self, pattern: Pattern) -> None:
        self._plan(pattern)

    def play(self, pattern: Pattern) -> PatternReads:
        loops, setups = self._plan(pattern)
        blocks = list(self._pulser.play(loops, setups))
        currents = {n: np.concatenate([each.values[n] for each in blocks]) for n in pattern.ranges}
        # A long train is played in several runs, so the start is counted back from the last read.
        start = blocks[-1].start + blocks[-1].time[-1] - pattern.read_times()[-1] if blocks else 0.0
        return PatternReads(start, currents)

    def _plan(self, pattern: Pattern) -> tuple[list[WgfmuLoop], dict[str, ChannelSetup]]:
        changing = min(pattern.ranges.values(), default=WIDEST) < WIDEST
        loops = [_with_reads(loop, changing) for loop in pattern.loops]
        channels = self._pulser.taking_part(loops[0].levels)
        setups = setups_for(loops, channels, pattern.ranges)
        return _with_shared_reads(loops), setups


def _with_reads(given: PatternLoop, changing: bool) -> WgfmuLoop:
    loop = loop_of(given.waveform)
    windows = [(ticks(start), ticks(stop)) for start, stop in given.windows]
    lengths = [(min(stop - start, LONGEST_AVERAGE), stop) for start, stop in windows]
    events = tuple(MeasureEvent(stop - length, 1, length, length) for length, stop in lengths)
    changes = tuple(_range_changes(loop, windows)) if changing else ()
    return loop._replace(events=events, range_changes=changes)


def _range_changes(loop: WgfmuLoop, windows: list[tuple[int, int]]) -> Iterator[tuple[int, bool]]:
    """To the reading range ahead of each read, and back after it unless another read is next."""
    at_zero = np.array(loop.corners)[~np.any(list(loop.levels.values()), axis=0)]
    spans: list[list[int]] = []
    for start, stop in windows:
        begins = max(int(at_zero[at_zero <= start][-1]) - ticks(RANGE_CHANGE), 0)
        ends = int(at_zero[at_zero >= stop][0])
        if spans and begins - spans[-1][1] < ticks(RANGE_CHANGE):
            spans[-1][1] = ends
        else:
            spans.append([begins, ends])
    for begins, ends in spans:
        yield from ((begins, True), (ends, False))


def _with_shared_reads(loops: list[WgfmuLoop]) -> list[WgfmuLoop]:
    """Each event is a call. So where reads lie among pulses that differ, as in a ramp, they become
    entries of their own, which can all play one pattern."""
    parts = [part for loop in loops for part in _parted(loop)]
    distinct = {(part.corners, *part.levels.values(), part.events) for part in parts}
    fits = sum(len(corners) for corners, *_ in distinct) <= MOST_VECTORS
    return parts if fits and len(parts) <= MOST_ENTRIES else loops


def _parted(loop: WgfmuLoop) -> Iterator[WgfmuLoop]:
    if loop.repeats > 1 or len(loop.range_changes) <= 2:
        yield loop
        return
    cuts = {tick + (not reading) for tick, reading in loop.range_changes}
    for start, stop in pairwise(sorted({0, *cuts, loop.period})):
        corners = [start, *(tick for tick in loop.corners if start < tick < stop), stop]
        levels = {n: np.interp(corners, loop.corners, row) for n, row in loop.levels.items()}
        yield WgfmuLoop(
            tuple(tick - start for tick in corners),
            {name: tuple(row.tolist()) for name, row in levels.items()},
            1,
            tuple(
                e._replace(start=e.start - start) for e in loop.events if start <= e.start < stop
            ),
            tuple((tick - start, to) for tick, to in loop.range_changes if start <= tick < stop),
        )
