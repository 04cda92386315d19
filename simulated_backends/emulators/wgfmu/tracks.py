"""A channel's sequence laid out in time, and the cycles in which all channels play together."""

import bisect
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from instruments.core.roles import Floats
from simulated_backends.emulators.waveforms.shapes import TICK, Cycle, MeasuringWindow, Shape, ticks
from simulated_backends.emulators.wgfmu.patterns import LibraryPattern

_JOIN = ticks(10e-9), ticks(40e-9)  # between two entries: at the old level, then at the new
_FOR_EVER = 2**100
_LEAST_SLICE, _MOST_SLICES = ticks(0.02), 256  # of an event, whose values come slice by slice


class Period:
    """A pattern as it was when the run began, at the levels that the channel really gives."""

    def __init__(self, pattern: LibraryPattern, output: Callable[[float], float]) -> None:
        self.times, self.levels = list(pattern.times), list(map(output, pattern.levels))
        self.length = self.times[-1]
        self.events, self.ranges = list(pattern.events), dict(pattern.ranges)
        self.opens = np.concatenate([[], *(event.openings() for event in self.events)])
        apertures = [event.aperture for event in self.events]
        self.closes = self.opens + np.repeat(apertures, [event.values for event in self.events])
        self.still = len(set(self.levels)) == 1 and not (self.events or self.ranges)

    def level_at(self, phase: int) -> float:
        return float(np.interp(float(phase), np.array(self.times, float), self.levels))

    def shape(self, start: int, stop: int) -> Shape:
        """The part between two phases."""
        cuts = {*self.times, *self.ranges}
        windows = []
        for event in self.events:
            step = max(_LEAST_SLICE, (event.stop - event.start) // _MOST_SLICES)
            cuts.update(range(event.start + step, event.stop, step))
            first, last = max(event.start, start), min(event.stop, stop)
            if first < last:
                windows.append(MeasuringWindow(first - start, last - start, event.values == 1))
        times = [start, *sorted(time for time in cuts if start < time < stop), stop]
        levels = np.interp(np.array(times, float), np.array(self.times, float), self.levels)
        return Shape([t - start for t in times], levels.tolist(), [True] * len(times[1:]), windows)


def _flat(level: float, length: int) -> Period:
    return Period(LibraryPattern([0, length], [level, level]), float)


class Place(NamedTuple):
    """Where a channel stands at some moment."""

    period: Period
    phase: int
    left: int  # until its entry ends


class Track:
    def __init__(self, entries: Sequence[tuple[Period, int]]) -> None:
        self._entries: list[tuple[Period, int]] = []
        for period, count in entries:
            if self._entries:
                ends = self._entries[-1][0].levels[-1], period.levels[0]
                self._entries += [(_flat(*each), 1) for each in zip(ends, _JOIN, strict=True)]
            self._entries.append((period, count))
        self._starts = [0, *accumulate(period.length * count for period, count in self._entries)]
        self.length = self._starts[-1]
        self.values = sum(len(period.opens) * count for period, count in entries)
        self.events = [event for period, _ in entries for event in period.events]
        self.moves = len({level for period, _ in entries for level in period.levels}) > 1
        self._entries.append((_flat(entries[-1][0].levels[-1], _FOR_EVER), 1))
        self._starts.append(self.length + _FOR_EVER)

    def place(self, time: int) -> Place:
        n = bisect.bisect_right(self._starts, time) - 1
        period = self._entries[n][0]
        return Place(period, (time - self._starts[n]) % period.length, self._starts[n + 1] - time)

    def level_at(self, time: int) -> float:
        period, phase, _ = self.place(time)
        return period.level_at(phase)

    def stamps(self) -> Floats:
        """The middle of each value's aperture, in seconds from the start."""
        stamps = [np.empty(0)]
        for start, (period, count) in zip(self._starts, self._entries, strict=False):
            if period.events:
                origins = start + np.arange(count) * float(period.length)
                stamps.append(np.add.outer(origins, (period.opens + period.closes) / 2).ravel())
        return np.concatenate(stamps) * TICK


def cycles(tracks: Mapping[int, Track], start: int, stop: int) -> Iterator[Cycle]:
    """Channels whose patterns are in step loop together. Others are cut where any pattern ends."""
    now = start
    while now < stop:
        places = {channel: track.place(now) for channel, track in tracks.items()}
        room = min(stop - now, *(place.left for place in places.values()))
        moving = [place for place in places.values() if not place.period.still]
        length = min([room, *(place.period.length - place.phase for place in moving)])
        in_step = all(place.period.length == length for place in moving)
        loops = room // length if in_step else 1
        shapes = {
            channel: _flat(period.levels[0], length).shape(0, length)
            if period.still
            else period.shape(phase, phase + length)
            for channel, (period, phase, _) in places.items()
        }
        yield Cycle(shapes, loops)
        now += length * loops
