"""A waveform pattern with its events, as the library keeps it. Times are in ticks.

Lower limits are checked as a pattern is built. Upper ones are checked only when it is sent.
"""

from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from instruments.core.roles import Floats
from simulated_backends.emulators.waveforms.shapes import ticks
from simulated_backends.emulators.wgfmu.errors import OUT_OF_RANGE, expect, firmware_expects

GRID, SAMPLE = ticks(10e-9), ticks(5e-9)

_LONGEST_VECTOR = (2**40 - 1) * GRID
_LONGEST_INTERVAL = 2**27 * GRID
_LONGEST_AVERAGE = ticks(0.020971512)
_BETWEEN_AVERAGES = ticks(100e-9)
_BETWEEN_RANGES = ticks(2e-6)


def on_grid(seconds: float, least: float, what: str) -> int:
    expect(seconds >= least * (1 - 1e-9), OUT_OF_RANGE, f"{what} must be at least {least:g} s.")
    return round(seconds / 10e-9) * GRID


class SamplingEvent(NamedTuple):
    start: int
    points: int
    interval: int
    average: int
    raw: bool

    @property
    def stop(self) -> int:
        return self.start + self.interval * (self.points - 1) + (self.average or GRID)

    @property
    def values(self) -> int:
        return self.points * (1 + self.raw * self.average // SAMPLE)

    @property
    def aperture(self) -> int:
        """The time over which one value is taken."""
        return SAMPLE if self.raw else self.average or SAMPLE

    def openings(self) -> Floats:
        """When each value's aperture opens. The last raw one is moved to lie inside its point."""
        within = np.arange(self.values // self.points) * float(SAMPLE)
        within = np.minimum(within, (self.average or GRID) - SAMPLE)
        points = self.start + np.arange(self.points) * float(self.interval)
        return np.ravel(np.add.outer(points, within))


@dataclass
class LibraryPattern:
    times: list[int]
    levels: list[float]
    events: list[SamplingEvent] = field(default_factory=list)
    ranges: dict[int, float] = field(default_factory=dict)  # full scale, from each time on

    def add_event(self, event: SamplingEvent) -> None:
        """It replaces those that it overlaps."""
        apart = [old for old in self.events if old.stop <= event.start or event.stop <= old.start]
        self.events = sorted([*apart, event])

    def check(self) -> None:
        steps = np.diff(self.times)
        firmware_expects(len(steps), 3306, "The waveform is empty.")
        firmware_expects(steps.max() <= _LONGEST_VECTOR, 3311, "A vector is too long.")
        for event in self.events:
            firmware_expects(event.interval <= _LONGEST_INTERVAL, 3312, "The interval is too long.")
            firmware_expects(event.average <= _LONGEST_AVERAGE, 3315, "The averaging is too long.")
            firmware_expects(event.average <= event.interval, 3316, "Averaging outlasts a point.")
            expect(event.stop <= self.times[-1], OUT_OF_RANGE, "An event outlasts its pattern.")
        for first, second in pairwise(self.events):
            spaced = second.start - first.stop >= _BETWEEN_AVERAGES
            firmware_expects(spaced or first.average == second.average, 3315, "Events too close.")
        self._check_ranges()

    def _check_ranges(self) -> None:
        changes = sorted(self.ranges)
        for time in changes:
            expect(time <= self.times[-1], OUT_OF_RANGE, "A range event is after its pattern.")
            for start, points, interval, average, _ in self.events:
                point, phase = divmod(time - start, interval)
                inside = 0 <= point < points and phase < average
                expect(not inside, OUT_OF_RANGE, "A range event lies in an averaging window.")
        close = [later - time <= _BETWEEN_RANGES for time, later in pairwise(changes)]
        firmware_expects(not any(map(all, pairwise(close))), 3052, "Range changes are too close.")
