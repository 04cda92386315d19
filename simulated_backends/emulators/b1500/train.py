"""An SPGU run: one period's waveform on each channel, repeated."""

import bisect
from collections.abc import Mapping

import numpy as np

from instruments.core.roles import Floats
from simulated_backends.circuit.repetition import Segment, Stretches, repeat
from simulated_backends.emulators.b1500.cabling import SelectorCabling, port
from simulated_backends.emulators.b1500.channels import Spgu

Waveform = tuple[Floats, Floats]
"""The times and levels of the corners, from the start of a period."""

_TICK = 1e-12  # times are whole ticks, so that a million periods gather no rounding error


class Train:
    def __init__(
        self,
        cabling: SelectorCabling,
        waveforms: Mapping[Spgu, Waveform],
        period: float,
        length: float,
    ) -> None:
        """`length` is in seconds, and infinite for a free run."""
        self.waveforms = dict(waveforms)
        self._cabling = cabling
        self._period = round(period / _TICK)
        self._length = np.rint(length / _TICK).item()
        self._elapsed = 0
        self._stretches = Stretches(cabling.circuit)

    @property
    def running(self) -> bool:
        return self._elapsed < self._length and any(channel.on for channel in self.waveforms)

    def play(self, duration: float) -> float:
        """Run the circuit for `duration`, or to the end of the train. Gives the time left over."""
        wanted = round(duration / _TICK)
        ticks = int(min(wanted, self._length - self._elapsed))
        end = self._elapsed + ticks
        while self._elapsed < end:
            done, phase = divmod(self._elapsed, self._period)
            until = min(self._period, phase + end - self._elapsed)
            self._hold(phase)
            segments, count = self._segments(phase, until), 1
            if until - phase == self._period:
                count = min(self._stretches.longest(done), (end - self._elapsed) // self._period)
                self._stretches.play(segments, count)
            else:
                repeat(self._cabling.circuit, segments, 1)
            self._elapsed += count * (until - phase)
        self._hold(self._elapsed % self._period if self.running else 0)
        return (wanted - ticks) * _TICK

    def stop(self) -> None:
        self._length = 0
        self._hold(0)

    def _levels(self, phase: int) -> dict[Spgu, float]:
        time = phase * _TICK
        return {c: float(np.interp(time, *shape)) for c, shape in self.waveforms.items() if c.on}

    def _hold(self, phase: int) -> None:
        for channel, level in self._levels(phase).items():
            channel.force(level)

    def _segments(self, start: int, stop: int) -> list[Segment]:
        corners = sorted({round(t / _TICK) for times, _ in self.waveforms.values() for t in times})
        inside = corners[bisect.bisect_right(corners, start) : bisect.bisect_left(corners, stop)]
        segments = []
        for first, last in zip([start, *inside], [*inside, stop], strict=True):
            before = self._levels(first)
            ramps = {
                port(channel.number): level
                for channel, level in self._levels(last).items()
                if abs(level - before[channel]) > 1e-12 and self._cabling.reaches(channel.number)
            }
            segments.append(Segment((last - first) * _TICK, ramps))
        return segments
