"""A channel's measuring side: lag, averaging, range changes, accuracy and noise.

Settling and noise are the User's Guide's. It gives no noise for windows over 10 µs, so longer ones
are no quieter here. The accuracy, and what a value beyond the range reads, are assumed.
"""

import math
from typing import NamedTuple

import numpy as np

from instruments.core.roles import Floats
from simulated_backends.circuit.sample import Circuit
from simulated_backends.emulators.waveforms.metering import Knots, lagged
from simulated_backends.emulators.waveforms.shapes import TICK, MeasuringWindow
from simulated_backends.emulators.wgfmu.tracks import Period, Track


class MeterRange(NamedTuple):
    settling: float  # to 0.6 %, on a channel that stays at one voltage
    own_settling: float  # on one that moves
    noise: float
    window: float  # over which that noise was taken


CURRENT_RANGES = {
    1e-6: MeterRange(37e-6, 80e-6, 425e-12, 1.64e-6),
    1e-5: MeterRange(5.8e-6, 10e-6, 2.5e-9, 1e-6),
    1e-4: MeterRange(820e-9, 1e-6, 47e-9, 130e-9),
    1e-3: MeterRange(200e-9, 250e-9, 280e-9, 40e-9),
    1e-2: MeterRange(125e-9, 125e-9, 1.9e-6, 20e-9),
}
VOLTAGE_RANGES = {
    5.0: MeterRange(85e-9, 85e-9, 1.4e-3, 20e-9),
    10.0: MeterRange(110e-9, 110e-9, 1.4e-3, 20e-9),
}
RANGES = CURRENT_RANGES | VOLTAGE_RANGES
GAIN_ERROR, OFFSET = 1e-3, 2e-3  # of the reading, and of the range

_LAGS_TO_SETTLE = math.log(1 / 0.006)
_QUIETEST_WINDOW = 10e-6
_NOISIEST = 4.0  # times the stated noise, with no averaging
_SATURATION, _LARGEST_READING = 1.5, 1.05  # of the range
_STEP = 2**-13
_KICK = 0.5  # of the range, just after it changes
_KICK_TIME = 150e-6 / math.log(_KICK / 0.003)
_FORGOTTEN = 12  # lags
_SEEN_IN_A_VOLTAGE = 30e-6, 0.2  # amperes, through 50 Ω


class WgfmuMeter:
    """Takes the values of one run. `errors` has each range's gain and offset, as shares of the
    accuracy."""

    def __init__(
        self,
        track: Track,
        scale: float,
        moves: bool,
        errors: dict[float, Floats],
        circuit: Circuit,
        port: str,
        rng: np.random.Generator,
    ) -> None:
        self.interval = min(
            event.aperture if event.raw else event.interval for event in track.events
        )
        self.overloaded = False  # a current has been beyond the range in use
        self._track, self._scale, self._moves, self._errors = track, scale, moves, errors
        self._circuit, self._port, self._rng = circuit, port, rng
        self._of_current = scale in CURRENT_RANGES
        self._changed = -math.inf  # when the range last did, in ticks
        self._output = 0.0  # of the amplifier
        self._open = np.empty(0)  # the integral so far, in each aperture that has not closed
        self._in_period: list[Floats] = []
        self._latest = np.empty((0, 3))
        self._stored: Floats = np.empty(0)
        self._undigitised: list[Floats] = []  # many rows at once are much faster

    @property
    def values(self) -> Floats:
        if self._undigitised:
            rows, self._undigitised = np.concatenate(self._undigitised), []
            self._stored = np.concatenate([self._stored, self._digitised(rows)])
        return self._stored

    def discernible(self) -> tuple[float, float]:
        if not self._of_current:
            return _SEEN_IN_A_VOLTAGE
        return RANGES[self._scale].noise, self._scale * _SATURATION

    def begin_period(self, origin: int, periods: int, averaged: bool) -> None:
        self._period, self._phase, _ = self._track.place(origin)
        self._origin, self._periods, self._in_period = origin, periods, []

    def follow(self, start: int, stop: int, knots: Knots, window: MeasuringWindow | None) -> None:
        period, first, last = self._period, self._phase + start, self._phase + stop
        self._change_range(period, first, self._origin + start)
        lag, most = self._lag(), self._scale * _SATURATION
        signal = knots.current if self._of_current else knots.voltage
        self.overloaded |= abs(signal[-1]) > self._scale
        if window is None and knots.time[-1] > _FORGOTTEN * lag and signal[0] == signal[-1]:
            self._output = min(max(signal[-1], -most), most)
        else:
            signal = np.minimum(np.maximum(signal, -most), most)  # faster than clip
            if window is None:
                self._output = lagged(knots.time, signal, lag, self._output, _NONE)[1]
            else:
                self._sample(knots.time, signal, lag, first, last)
        if last == period.length:
            self._change_range(period, last, self._origin + stop)

    def end_period(self, period: int) -> None:
        """Periods that were not played lie on a line from the last one that was."""
        if not self._in_period:
            return
        before, self._latest = self._latest, np.concatenate(self._in_period)
        if self._periods > 1:
            shares = np.arange(1, self._periods + 1)[:, None, None] / self._periods
            rows = np.tile(self._latest, (self._periods, 1, 1))
            rows[..., :1] = before[:, :1] + shares * (self._latest - before)[:, :1]
            self._store(rows.reshape(-1, 3))

    def end_cycle(self, count: int) -> None:
        pass

    def _lag(self) -> float:
        figures = RANGES[self._scale]
        return (figures.own_settling if self._moves else figures.settling) / _LAGS_TO_SETTLE

    def _change_range(self, period: Period, phase: int, now: int) -> None:
        if (scale := period.ranges.get(phase, self._scale)) != self._scale:
            self._scale, self._changed, self._output = scale, now, 0.0

    def _sample(self, time: Floats, signal: Floats, lag: float, first: int, last: int) -> None:
        """A value is the mean of the amplifier's output. Its integral is that of the signal, less
        the lag times the output's change."""
        period = self._period
        opening = slice(*period.opens.searchsorted([first, last]))
        closing = slice(*period.closes.searchsorted([first, last], "right"))
        opens, closes = period.opens[opening], period.closes[closing]
        edges = (np.concatenate([opens, closes, [last]]) - first) * TICK
        outputs, ended = lagged(time, signal, lag, self._output, edges)
        integrals = _integral(time, signal, edges) - lag * (outputs - self._output)
        self._output = ended
        began = np.concatenate([-self._open, integrals[: len(opens)]])
        self._open = integrals[-1] - began[len(closes) :]
        if len(closes):
            rows = np.empty((len(closes), 3))
            apertures = (closes - period.opens[closing]) * TICK
            since = (self._origin - self._phase - self._changed + closes) * TICK - apertures / 2
            rows[:, 0] = (integrals[len(opens) : -1] - began[: len(closes)]) / apertures
            rows[:, 0] += _KICK * self._scale * np.exp(-since.clip(0) / _KICK_TIME)
            rows[:, 1], rows[:, 2] = apertures, self._scale
            self._in_period.append(rows)
            if self._periods == 1:
                self._store(rows)

    def _store(self, rows: Floats) -> None:
        """Each row has a value without noise, its aperture and its range."""
        rows = rows.copy()
        if self._of_current:
            aperture = float(rows[0, 1])
            interval, smoothing = (
                max(self.interval * TICK, aperture),
                max(aperture, 2 * self._lag()),
            )
            rows[:, 0] += self._circuit.noise(len(rows), interval, smoothing).get(self._port, 0.0)
        self._undigitised.append(rows)

    def _digitised(self, rows: Floats) -> Floats:
        values, apertures, scales = rows.T
        stored = np.empty(len(rows))
        for scale in set(scales.tolist()):
            on, figures, (gain, offset) = scales == scale, RANGES[scale], self._errors[scale]
            share = np.sqrt(figures.window / np.minimum(apertures[on], _QUIETEST_WINDOW))
            read = self._rng.normal(values[on], figures.noise * np.minimum(share, _NOISIEST))
            read = read * (1 + GAIN_ERROR * gain) / scale + OFFSET * offset
            read = np.rint(read.clip(-_LARGEST_READING, _LARGEST_READING) / _STEP) * _STEP
            stored[on] = read * scale + 0.0
        return stored


_NONE: Floats = np.empty(0)


def _integral(time: Floats, signal: Floats, until: Floats) -> Floats:
    """Of a signal that is straight between its knots."""
    areas = (time[1:] - time[:-1]) * (signal[1:] + signal[:-1]) / 2
    so_far = np.concatenate([[0.0], areas.cumsum()])
    n = time.searchsorted(until, "right") - 1
    mean = (signal[n] + np.interp(until, time, signal)) / 2
    integral: Floats = so_far[n] + (until - time[n]) * mean
    return integral
