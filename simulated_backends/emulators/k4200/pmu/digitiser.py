"""A pulse channel's measuring side: lag, range, accuracy, noise and the stored points.

The RPM's figures are the data sheet's, and its noise is that of any one point, however long the
window. The PMU's own ranges, and all voltage figures, are estimates.
"""

import math
from typing import NamedTuple

import numpy as np

from instruments.core.roles import Floats
from simulated_backends.circuit.sample import Circuit
from simulated_backends.emulators.k4200.cabling import pmu_port
from simulated_backends.emulators.k4200.settings import AUTO, FIXED, PulseChannel
from simulated_backends.emulators.k4200.syntax import covering
from simulated_backends.emulators.waveforms.metering import Knots, lagged
from simulated_backends.emulators.waveforms.shapes import TICK, MeasuringWindow


class Range(NamedTuple):
    code: int
    settling: float
    offset: float
    noise: float

    @property
    def lag(self) -> float:
        """The time constant that settles to half the accuracy of 0.5 %."""
        return self.settling / 6


_RPM = {
    1e-7: Range(0, 100e-6, 1e-9, 200e-12),
    1e-6: Range(1, 15e-6, 1e-9, 300e-12),
    1e-5: Range(2, 6e-6, 30e-9, 5e-9),
    1e-4: Range(3, 750e-9, 100e-9, 50e-9),
    1e-3: Range(4, 250e-9, 1e-6, 300e-9),
    1e-2: Range(5, 100e-9, 10e-6, 1.5e-6),
}
_PMU = {
    10.0: {1e-2: Range(5, 100e-9, 100e-6, 15e-6), 0.2: Range(6, 30e-9, 250e-6, 50e-6)},
    40.0: {
        1e-4: Range(3, 4e-6, 1e-6, 75e-9),
        1e-2: Range(5, 500e-9, 100e-6, 5e-6),
        0.8: Range(7, 500e-9, 3e-3, 200e-6),
    },
}
_GAIN_ERROR = 5e-3
_VOLTAGE_NOISE = 1e-4  # of the source range
_SATURATION = 1.5  # of the range
_OVER_RANGE = 1.02
_COUNTS = 2**13  # from zero to full scale
_MEAN_POINTS: Floats = (np.arange(16) + 0.5) / 16
# Points are rows. Until they are stored, the status column holds the range's full scale.
VOLTS, AMPS, TIME, STATUS, _SPOT, _DEVICE_NOISE = range(6)


class PmuDigitiser:
    def __init__(self, channel: int, rpm: bool, circuit: Circuit, rng: np.random.Generator) -> None:
        self._channel, self._rpm, self._circuit, self._rng = channel, rpm, circuit, rng
        self._gain, self._offset = rng.uniform(-0.3, 0.3, 2).tolist()  # shares of the accuracy
        self.clear()

    def clear(self) -> None:
        self.levels = [""]  # the suffix of the field names, for each row of a point
        self._stored: list[Floats] = [np.empty((0, 4))]
        self._unstored: list[Floats] = []  # storing many rows at once is much faster

    @property
    def points(self) -> Floats:
        """Points × levels × voltage, current, time and status."""
        self._store_the_rest()
        rows = np.concatenate(self._stored)
        self._stored, width = [rows], len(self.levels)
        return rows[: len(rows) // width * width].reshape(-1, width, 4)

    def ranges(self, settings: PulseChannel) -> dict[float, Range]:
        """The ranges that a test may use, rising."""
        fitted = _PMU[settings.source_range]
        if self._rpm and settings.source_range == 10:
            fitted = dict(sorted((fitted | _RPM).items()))
        lowest = covering(fitted, settings.current_range * (settings.ranging != AUTO))
        highest = lowest if settings.ranging == FIXED else math.inf
        return {scale: each for scale, each in fitted.items() if lowest <= scale <= highest}

    def arm(self, settings: PulseChannel, interval: int, levels: list[str]) -> None:
        self._store_the_rest()
        self.levels, self.interval = levels, interval
        self._ranges, self._source_range = self.ranges(settings), settings.source_range
        self._output = 0.0  # of the amplifier
        self._mean = np.zeros(2)
        self._taken: list[Floats] = []
        self._total: Floats | float = 0.0
        self._latest = np.empty((0, 6))

    def discernible(self) -> tuple[float, float]:
        """The smallest and the largest current that make a difference to a reading."""
        return self._ranges[min(self._ranges)].noise, max(self._ranges) * _SATURATION

    def begin_period(self, origin: int, periods: int, averaged: bool) -> None:
        """The period played next starts at `origin`, and stands for `periods` that end with it."""
        self._origin, self._periods, self._averaged = origin, periods, averaged
        self._copies = 1 if averaged else periods
        self._taken = []

    def follow(self, start: int, stop: int, knots: Knots, window: MeasuringWindow | None) -> None:
        """Take in a stretch that has just been played, and lies wholly in or out of a window."""
        peak = np.abs(knots.current).max() if window else abs(knots.current[-1])
        scale = covering(self._ranges, min(float(peak), max(self._ranges)))
        lag, length = self._ranges[scale].lag, (stop - start) * TICK
        if window is None:
            self._lagged(knots, scale, np.empty(0))
            return
        if window.spot:
            times = length * _MEAN_POINTS
        else:
            first = start + (window.start - start) % self.interval
            times = np.arange(first - start, stop - start, self.interval).astype(float) * TICK
        rows = np.zeros((len(times), 6))
        rows[:, VOLTS] = np.interp(times, knots.time, knots.voltage)
        rows[:, AMPS] = self._lagged(knots, scale, times)
        rows[:, TIME] = (self._origin + start) * TICK + times
        rows[:, STATUS], rows[:, _SPOT] = scale, window.spot
        span = self.interval * TICK
        if window.spot:
            span = (window.stop - window.start) * TICK
            self._mean += rows[:, :TIME].mean(axis=0) * length / span
            if stop < window.stop:
                return
            rows = rows[:1]
            rows[0, :TIME], self._mean = self._mean, np.zeros(2)
            rows[0, TIME] = (self._origin + (window.start + window.stop) / 2) * TICK
        if len(rows):
            self._take(rows, span, max(span, 2 * lag))

    def end_period(self, period: int) -> None:
        """Periods that were not played lie on a line from the last one that was."""
        if not self._taken:
            return
        rows = np.concatenate(self._taken, axis=1)
        before, self._latest = self._latest, rows[-1].copy()
        if self._averaged:
            self._total = self._total + self._periods * rows[0]
        elif self._copies > 1:
            earlier = np.arange(self._copies)[::-1, None]
            change = (before - self._latest)[:, :TIME] / self._copies
            rows[..., :TIME] += earlier[..., None] * change
            rows[..., TIME] -= earlier * period * TICK
            self._unstored.append(rows.reshape(-1, 6))

    def end_cycle(self, count: int) -> None:
        if isinstance(self._total, np.ndarray):
            rows, self._total = self._total / count, 0.0
            rows[:, TIME:_DEVICE_NOISE] = self._latest[:, TIME:_DEVICE_NOISE]
            self._store_the_rest()
            self._store(rows, count)

    def _lagged(self, knots: Knots, scale: float, times: Floats) -> Floats:
        lag, most = self._ranges[scale].lag, scale * _SATURATION
        current = np.minimum(np.maximum(knots.current, -most), most)  # faster than clip
        initial = min(max(self._output, -most), most)
        outputs, self._output = lagged(knots.time, current, lag, initial, times)
        return outputs

    def _take(self, rows: Floats, interval: float, aperture: float) -> None:
        copies = rows[None].repeat(self._copies, axis=0)
        noise = self._circuit.noise(self._copies * len(rows), interval, aperture)
        if (port := pmu_port(self._channel)) in noise:
            copies[..., _DEVICE_NOISE] = noise[port].reshape(self._copies, -1)
        self._taken.append(copies)
        if self._copies == 1 and not self._averaged:
            self._unstored.append(copies[0])

    def _store_the_rest(self) -> None:
        if self._unstored:
            self._store(np.concatenate(self._unstored))
            self._unstored = []

    def _store(self, rows: Floats, averaged: int = 1) -> None:
        scale = rows[:, STATUS]
        figures = np.array(list(self._ranges.values()))[np.searchsorted(list(self._ranges), scale)]
        code, _, offset, noise = figures.T
        kicks = self._rng.standard_normal((2, len(rows))) / math.sqrt(averaged)
        voltage = rows[:, VOLTS] + kicks[0] * _VOLTAGE_NOISE * self._source_range
        current = (rows[:, AMPS] + rows[:, _DEVICE_NOISE]) * (1 + _GAIN_ERROR * self._gain)
        current += offset * self._offset + noise * kicks[1]
        stored, overflow = [], np.zeros(len(rows))
        for value, full_scale, flag in ((voltage, self._source_range, 1), (current, scale, 4)):
            most = full_scale * _OVER_RANGE
            overflow += flag * (value < -most) + 2 * flag * (value > most)
            step = full_scale / _COUNTS
            stored.append(np.rint(np.clip(value, -most, most) / step) * step + 0.0)
        # In hexadecimal digits: 0, RPM, 0, kind, 0, overflow, range, channel and source range.
        status = (2 - rows[:, _SPOT]) * 0x10000 + overflow * 0x100 + code * 0x10
        status += self._rpm * 0x1000000 + 2 - self._channel % 2 + 4 * (self._source_range == 40)
        self._stored.append(np.column_stack([*stored, rows[:, TIME], status]))
