"""What a fast source is given to play: one piece of a sequence, as corners and read windows."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from instruments.core.requests import Waveform
from instruments.core.stress import Stress, stress_of


class Capacity(NamedTuple):
    """What one load of a fast source holds, on each channel."""

    segments: int  # straight lines, in all loops together
    loops: int
    reads: int  # windows, with their repeats
    shortest: float  # seconds, of a segment
    longest: float  # a longer segment counts as several, and the driver splits it


class FastMeter(NamedTuple):
    """One current range of a fast source's channel."""

    full_scale: float
    settling: float  # seconds from the end of an edge until a window may open
    noise: float  # amperes rms, of one reading
    resistance: float  # ohms, between the programmed voltage and the terminal
    rest: float = 0.0  # seconds at 0 V that it needs before and after a read, to change range
    shortest_pulse: float = 0.0  # seconds, if measuring makes the channel slower


class PatternLoop(NamedTuple):
    """A waveform with its repeats. Each window (start, stop) gives one mean current in each.

    Times are multiples of 10 ns. A window lies on one flat segment, which has no other.
    """

    waveform: Waveform
    windows: tuple[tuple[float, float], ...] = ()

    @property
    def duration(self) -> float:
        return self.waveform.times[-1] * self.waveform.repeats


class Pattern(NamedTuple):
    """Loops that are played one after another. All name the same terminals.

    `ranges` has the terminals that measure, each with the `full_scale` of its `FastMeter`.
    """

    loops: tuple[PatternLoop, ...]
    ranges: Mapping[str, float]

    @property
    def duration(self) -> float:
        return sum(loop.duration for loop in self.loops)

    @property
    def reads(self) -> int:
        return sum(len(loop.windows) * loop.waveform.repeats for loop in self.loops)

    def stress(self) -> list[Stress]:
        waveforms = [loop.waveform for loop in self.loops]
        return [
            stress_of(name, None, *{level for each in waveforms for level in each.levels[name]})
            for name in waveforms[0].levels
        ]

    def read_times(self) -> NDArray[np.float64]:
        """The middle of each window, from the start of the pattern."""
        times, start = [np.empty(0)], 0.0
        for loop in self.loops:
            if loop.windows:
                origins = start + loop.waveform.times[-1] * np.arange(loop.waveform.repeats)
                times.append(np.add.outer(origins, np.mean(loop.windows, axis=1)).ravel())
            start += loop.duration
        return np.concatenate(times)


class PatternReads(NamedTuple):
    """The mean current into the device in each window, for each terminal that measures."""

    start: float  # of the pattern, on the bench's clock
    current: Mapping[str, NDArray[np.float64]]  # NaN where it overflowed
