"""What the WGFMU plays, in ticks of its 10 ns grid. Nothing here is sent.

Its `abort` holds the voltage of that instant, which would stretch a 1 µs pulse a thousandfold.
So work is cut into runs that a stop can wait out, unless it has pauses in which to abort.
"""

from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from instruments.core.checks import check_range
from instruments.core.requests import PulseTrain, Waveform
from instruments.core.roles import Floats

OWNER = "the WGFMU"
TICK = 1e-8
MOST_VECTORS = 2048  # a pattern's first point counts, and a channel's patterns may share them
MOST_ENTRIES = 512
LONGEST_VECTOR = 10995.0
LONGEST_AVERAGE = 2_097_151  # ticks
LONGEST_RUN = 0.3  # seconds, of one with no pause

_MOST_REPEATS = 2**40
_JOIN = 5  # ticks between two entries
_PAUSE = 2_000_000  # ticks of one segment, which leave the computer time to abort and turn off
_NOTABLE_SWING = 0.1  # of the peak


def ticks(seconds: float) -> int:
    return round(seconds / TICK)


class MeasureEvent(NamedTuple):
    start: int
    points: int
    interval: int
    average: int


class WgfmuLoop(NamedTuple):
    """One entry of every channel's sequence. A terminal that it does not name stays at 0 V."""

    corners: tuple[int, ...]
    levels: Mapping[str, tuple[float, ...]]
    repeats: int
    events: tuple[MeasureEvent, ...] = ()
    range_changes: tuple[tuple[int, bool], ...] = ()  # True for the reading range, else the widest

    @property
    def period(self) -> int:
        return self.corners[-1]

    @property
    def pauses(self) -> list[tuple[int, int]]:
        return [(start, end) for start, end in pairwise(self.corners) if end - start >= _PAUSE]

    def value_times(self) -> Floats:
        """The middle of each value's averaging in one period, in ticks."""
        events = (e.start + e.average / 2 + e.interval * np.arange(e.points) for e in self.events)
        return np.concatenate([[], *events])

    def shortest_pulse(self, terminal: str) -> float:
        """In seconds at half height, of any notable swing that is at once followed by one back."""
        levels, corners = np.array(self.levels[terminal]), np.array(self.corners)
        swings = np.diff(levels)
        edges = np.flatnonzero(np.abs(swings) > _NOTABLE_SWING * np.abs(levels).max())
        turns = (swings[edges[:-1]] * swings[edges[1:]] < 0) & (levels[edges[1:]] != 0)
        widths = np.diff(corners[edges] + corners[edges + 1])[turns] / 2
        return float(widths.min(initial=np.inf)) * TICK


def loop_of(request: PulseTrain | Waveform) -> WgfmuLoop:
    waveform = _as_waveform(request) if isinstance(request, PulseTrain) else request
    waveform.check_shape()
    corners = tuple(map(ticks, waveform.times))
    lengths = [(end - start) * TICK for start, end in pairwise(corners)]
    for which, length in (("shortest", min(lengths)), ("longest", max(lengths))):
        check_range(f"The {which} segment", length, TICK, LONGEST_VECTOR, "s", OWNER)
    check_range("The number of corners", len(corners), 2, MOST_VECTORS, "", OWNER)
    check_range("The number of repeats", waveform.repeats, 1, _MOST_REPEATS, "", OWNER)
    levels = {
        terminal: tuple(round(float(level), 6) + 0.0 for level in row)
        for terminal, row in waveform.levels.items()
    }
    return WgfmuLoop(corners, levels, int(waveform.repeats))


def _as_waveform(train: PulseTrain) -> Waveform:
    check_range("The edge time", train.edge, TICK, LONGEST_VECTOR, "s", OWNER)
    edge = ticks(train.edge) * TICK
    check_range("The pulse width", train.width, edge + TICK, LONGEST_VECTOR, "s", OWNER)
    width = ticks(train.width) * TICK
    period = train.period or 2 * width + edge
    check_range("The period", period, width + edge + TICK, np.inf, "s", OWNER)
    levels = (0.0, train.amplitude, train.amplitude, 0.0, 0.0)
    return Waveform((0.0, edge, width, width + edge, period), {train.terminal: levels}, train.count)


class WgfmuRun(NamedTuple):
    """What one `execute` plays."""

    loops: tuple[WgfmuLoop, ...]

    @property
    def duration(self) -> float:
        return (sum(loop.period * loop.repeats + _JOIN for loop in self.loops) - _JOIN) * TICK

    @property
    def has_brief_pulses(self) -> bool:
        """Whether an abort at the wrong moment would make one much longer."""
        widths = (loop.shortest_pulse(name) for loop in self.loops for name in loop.levels)
        return min(widths) < _PAUSE * TICK

    def value_times(self) -> Floats:
        """In seconds from the start."""
        times, start = [np.empty(0)], 0
        for loop in self.loops:
            if loop.events:
                origins = start + np.arange(loop.repeats) * float(loop.period)
                times.append(np.add.outer(origins, loop.value_times()).ravel())
            start += loop.period * loop.repeats + _JOIN
        return np.concatenate(times) * TICK

    def until_pause(self, elapsed: float) -> float:
        """How long it is until a pause, or else until the end."""
        now, start = ticks(elapsed), 0
        for loop in self.loops:
            first = max((now - start) // loop.period, 0)
            for repeat in range(first, min(first + 2, loop.repeats)):
                origin = start + repeat * loop.period
                for begins, ends in loop.pauses:
                    if origin + ends - (moment := max(origin + begins, now)) >= _PAUSE:
                        return (moment - now) * TICK
            start += loop.period * loop.repeats + _JOIN
        return max(self.duration - elapsed, 0.0)


def runs_of(loops: Sequence[WgfmuLoop]) -> Iterable[WgfmuRun]:
    """The runs are filled from the end, so that no cut comes between a train and its read."""
    runs: list[tuple[list[WgfmuLoop], int]] = []  # each with how often it is played, last first
    filling: list[WgfmuLoop] = []
    room = whole = ticks(LONGEST_RUN)
    for loop in reversed(loops):
        left = loop.repeats
        if loop.pauses:
            filling, room, left = [loop, *filling], whole, 0
        while left:
            count = min(left, room // loop.period)
            if filling and not count:
                runs.append((filling, 1))
                filling, room = [], whole
                continue
            part = loop._replace(repeats=max(count, 1))
            if not filling and (full := (left - 1) // part.repeats):
                runs.append(([part], full))
                left -= full * part.repeats
                continue
            filling, room = [part, *filling], max(room - part.repeats * part.period, 0)
            left -= part.repeats
    for parts, times in reversed([*runs, (filling, 1)]):
        yield from (WgfmuRun(tuple(parts)) for _ in range(times))
