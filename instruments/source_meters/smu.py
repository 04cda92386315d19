"""A source meter as an SMU: spot readings, staircase and pulsed sweeps, and sampling."""

import math
from collections.abc import Iterator, Mapping

import numpy as np
from numpy.typing import NDArray

from instruments.core.checks import channel_of, check_range
from instruments.core.errors import InstrumentError, Refused
from instruments.core.requests import (
    Bias,
    Sampling,
    SmuMeasurement,
    SmuRequest,
    Spot,
    Sweep,
    recorded_terminals,
)
from instruments.core.roles import LIMITING, Floats, Readings, Status
from instruments.core.wiring import Terminal
from instruments.source_meters.meter import Metering, Points, SourceMeter, Staircase
from instruments.source_meters.pulse_lists import common_step

_MOST_SAMPLES = 100_000
_LONGEST_WAIT = 999.0
_SHORTEST_DELAY = 50e-6
_SKIPPED = 1.5  # intervals between two samples


def source_channel(terminals: Mapping[str, Terminal], terminal: str) -> int:
    return channel_of(terminals, terminal, "smu")


def check_source(meter: SourceMeter, peak: float, compliance: float) -> None:
    ratings, owner = meter.ratings, f"the {meter.title}"
    check_range("The voltage", abs(peak), 0, ratings.envelope[-1][0], "V", owner)
    least, most = ratings.least_compliance, ratings.most_current(peak)
    check_range("The compliance", compliance, least, most, "A", owner)


class SourceMeterSmu:
    """A reading's voltage is the one that was asked for, as on a parameter analyser."""

    def __init__(self, meter: SourceMeter, terminals: Mapping[str, Terminal]) -> None:
        self._meter = meter
        self._terminals = terminals
        self._owner = f"the {meter.title}"

    def check(self, request: SmuRequest) -> None:
        stress, ratings, owner = request.stress()[0], self._meter.ratings, self._owner
        source_channel(self._terminals, request.terminal)
        check_source(self._meter, max(-stress.low, stress.high), request.compliance)
        if isinstance(request, Bias):
            return
        longest = ratings.line_cycles[1] / self._meter.line_frequency
        check_range("The integration time", request.acquisition.integration, 0, longest, "s", owner)
        channels = len(self._metering(request).channels)
        if isinstance(request, Sweep):
            check_range("The delay", request.delay, 0, _LONGEST_WAIT, "s", owner)
            self._staircase(request)
        elif isinstance(request, Sampling):
            shortest = ratings.shortest_step * channels
            check_range("The sampling interval", request.interval, shortest, math.inf, "s", owner)
            check_range("The number of samples", request.count, 1, _MOST_SAMPLES, "", owner)

    def bias(self, *biases: Bias) -> None:
        for bias in biases:
            # An idle terminal comes with the device's limit, which may be beyond this channel's.
            ratings = self._meter.ratings
            most = min(bias.compliance, ratings.most_current(bias.voltage))
            channel = source_channel(self._terminals, bias.terminal)
            self._meter.force(channel, bias.voltage, max(most, ratings.least_compliance))

    def spot(self, request: Spot) -> Readings:
        meter, metering = self._meter, self._metering(request)
        channel = metering.channels[0]
        meter.force(channel, request.voltage, request.compliance, metering.current_range)
        points = meter.read_after(request.delay, metering)
        meter.force(channel, 0.0, request.compliance)
        meter.stop_metering(metering)
        return _readings(request, points, np.array([request.voltage]))

    def read_held(self, request: Spot) -> Readings:
        held = self._meter.compliance_of(source_channel(self._terminals, request.terminal))
        metering = self._metering(request, held)
        points = self._meter.read_after(0.0, metering)
        self._meter.stop_metering(metering)
        return _readings(request, points, np.array([request.voltage]))

    def sweep(self, request: Sweep) -> Iterator[Readings]:
        staircase, wanted = self._staircase(request)
        levels, done, stopped = np.array(staircase.levels), 0, False
        for points in self._meter.play(staircase):
            steps = np.arange(done, done := done + len(points.time))
            if stopped or done > staircase.steps:
                continue
            kept = wanted[steps]
            if request.stop_on_compliance and (hit := points.status & LIMITING).any():
                stopped, last = True, int(np.flatnonzero(hit)[0])
                kept[last], kept[last + 1 :] = steps[last] < staircase.steps - 1, False
            if kept.any():
                chosen = Points(points.time[kept], points.current[kept], points.status[kept])
                yield _readings(request, chosen, levels[steps[kept]])
        if done != staircase.steps and not stopped:
            if not request.stop_on_compliance or not 0 < done < staircase.steps:
                raise InstrumentError(
                    f"The {self._meter.title} gave {done} readings for {staircase.steps} steps."
                )
            yield self._unread_compliance(request, levels[done])

    def sample(self, request: Sampling) -> Iterator[Readings]:
        staircase = Staircase(
            (request.voltage,),
            request.compliance,
            self._metering(request),
            request.count,
            period=request.interval,
            hold=request.hold,
        )
        done, last = 0, math.inf
        for points in self._meter.play(staircase):
            if len(points.time):
                skipped = np.diff(points.time, prepend=last) > _SKIPPED * request.interval
                points.status[skipped] |= np.uint8(Status.GAP)
                done, last = done + len(points.time), points.time[-1]
                yield _readings(request, points, np.full(len(points.time), request.voltage))
        if done != request.count:
            raise InstrumentError(
                f"The {self._meter.title} gave {done} of {request.count} samples."
            )

    def _unread_compliance(self, request: Sweep, level: float) -> Readings:
        """For an instrument that stops at the compliance without storing that reading."""
        current = np.full((1, 1 + len(request.also)), np.nan)
        status = np.array([Status.COMPLIANCE | Status.OVERFLOW], np.uint8)
        points = Points(np.array([self._meter.clock.now()]), current, status)
        return _readings(request, points, np.array([level]))

    def _metering(self, request: SmuMeasurement, compliance: float | None = None) -> Metering:
        ratings, acquisition = self._meter.ratings, request.acquisition
        names = recorded_terminals(request)
        time, wanted = acquisition.integration, acquisition.current_range
        compliance = compliance or request.compliance
        if isinstance(request, Sampling):
            time = min(time, request.interval / len(names) / 2)
        elif isinstance(request, Sweep) and request.pulse:
            time, wanted = 0.0, wanted or compliance  # to find a range would stretch a pulse
        cycles = max(round(time * self._meter.line_frequency, 4), ratings.line_cycles[0])
        if wanted is not None:
            ratings.range_for(wanted)
            wanted = ratings.range_for(min(wanted, compliance))
        channels = tuple(source_channel(self._terminals, name) for name in names)
        return Metering(channels, cycles, wanted)

    def _staircase(self, sweep: Sweep) -> tuple[Staircase, NDArray[np.bool_]]:
        """With it, which of its steps are the sweep's points. The rest wait, or end at 0 V."""
        ratings, metering = self._meter.ratings, self._metering(sweep)
        delay = max(sweep.delay, _SHORTEST_DELAY) if sweep.delay else 0.0
        period, before, on, off = None, sweep.start, 1, 0
        step = delay + self._meter.reading_time(metering) / 3 + ratings.shortest_step / 10
        if pulse := sweep.pulse:
            gap, shortest = pulse.period - pulse.width, ratings.shortest_step
            shortest *= len(metering.channels)
            check_range("The pulse width", pulse.width, shortest, math.inf, "s", self._owner)
            check_range("The gap between pulses", gap, shortest, math.inf, "s", self._owner)
            step = period = common_step([pulse.width, gap], shortest, self._owner)
            before, on, off = pulse.base, round(pulse.width / step), round(gap / step)
        held = math.ceil(sweep.hold / step)
        if (steps := held + sweep.readings * (on + off) + 1) > ratings.longest_list:
            raise Refused(
                f"This sweep takes {steps} steps, with its waits, and {self._owner} holds "
                f"{ratings.longest_list}. Use fewer points."
            )
        points = np.linspace(sweep.start, sweep.stop, sweep.points).round(9).tolist()
        levels = [before] * held
        for level in points + points[::-1] * sweep.double:
            levels += [level] * on + [before] * off
        wanted = np.zeros(steps, bool)
        wanted[held + on - 1 : -1 : on + off] = True
        staircase = Staircase(
            (*levels, 0.0),
            sweep.compliance,
            metering,
            delay=delay,
            period=period,
            stop_on_compliance=sweep.stop_on_compliance,
        )
        return staircase, wanted


def _readings(request: SmuMeasurement, points: Points, voltage: Floats) -> Readings:
    currents = dict(zip(recorded_terminals(request), points.current.T, strict=True))
    return Readings(points.time, voltage, currents, points.status)
