"""Plain pulses, as waveforms that a digitiser can capture."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from instruments.core.errors import Refused
from instruments.core.requests import Waveform


class PulseShape(NamedTuple):
    """The width is taken at half height. Half of the gap lies before the pulse and half after."""

    width: float
    edge: float
    gap: float

    @property
    def period(self) -> float:
        return self.width + self.edge + self.gap

    @property
    def top(self) -> tuple[float, float]:
        """When the flat top starts and ends, within a period."""
        lead = round(self.gap / 2, 8)  # off the 10 ns grid, an edge could be rounded shorter
        return lead + self.edge, lead + self.width

    def waveform(
        self, terminal: str, amplitudes: Iterable[float], current_range: float, samples: int
    ) -> Waveform:
        """One period for each amplitude, with about `samples` in each."""
        if self.edge >= self.width:
            raise Refused("The edge leaves the pulse no flat top. Make edge shorter than width.")
        start, end = self.top
        corners = np.array([start - self.edge, start, end, end + self.edge, self.period])
        times, levels = [0.0], [0.0]
        for amplitude in amplitudes:
            times += (times[-1] + corners).tolist()
            levels += [0.0, amplitude, amplitude, 0.0, 0.0]
        interval = self.period / samples
        return Waveform(tuple(times), {terminal: tuple(levels)}, 1, current_range, interval)
