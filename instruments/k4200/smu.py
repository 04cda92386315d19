"""The 4200's SMUs: biases and spot readings in user mode, sweeps and sampling in system mode."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial

import numpy as np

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
from instruments.core.units import format_quantity
from instruments.core.wiring import Terminal
from instruments.k4200.kxci import number
from instruments.k4200.mainframe import K4200, TO_SMU
from instruments.k4200.modules import SmuCard
from instruments.k4200.replies import parse_spot
from instruments.k4200.system_mode import (
    SLOWEST_RANGING,
    RunningTest,
    SystemPoints,
    Test,
    merged_status,
)

_OWNER = "the 4200"
_FEWEST_CYCLES, _MOST_CYCLES = 0.01, 10
_MOST_POINTS = 1_000_000
_LATE = 1.5  # intervals since the last sample, from which one counts as skipped
_INTERLOCKED_ABOVE = 20.0  # volts


class K4200Smu:
    def __init__(self, k4200: K4200, terminals: Mapping[str, Terminal]) -> None:
        self._k4200 = k4200
        self._terminals = terminals

    def check(self, request: SmuRequest) -> None:
        stress, card = request.stress()[0], self._card(request.terminal)
        peak = max(-stress.low, stress.high)
        check_range("The voltage", peak, 0, 210, "V", "this SMU")
        least, most = card.least_compliance, card.most_current(peak)
        what = f"The compliance on '{request.terminal}'"
        check_range(what, request.compliance, least, most, "A", "this SMU")
        if isinstance(request, Bias):
            return
        for terminal in recorded_terminals(request):
            self._lowest_range(terminal, request)
        longest = _MOST_CYCLES / self._k4200.line_frequency
        check_range(
            "The integration time", request.acquisition.integration, 0, longest, "s", _OWNER
        )
        if isinstance(request, Sweep):
            _check_sweep(request)
        elif isinstance(request, Sampling):
            check_range("The sampling interval", request.interval, 0.01, 10, "s", _OWNER)
            check_range("The number of samples", request.count, 1, _MOST_POINTS, "", _OWNER)
            check_range("The hold time", request.hold, 0, 100, "s", _OWNER)

    def bias(self, *biases: Bias) -> None:
        # An idle terminal comes with the device's limit, which this SMU may not be able to keep.
        within = [
            replace(b, compliance=min(b.compliance, self._card(b.terminal).most_current(b.voltage)))
            for b in biases
        ]
        for bias in within:
            self.check(bias)
        self._connect(*(bias.terminal for bias in biases))
        self._k4200.send("US", *map(self._forcing, within))

    def spot(self, request: Spot) -> Readings:
        k4200 = self._k4200
        self._prepare_spot(request)  # and confirm it, before the voltage goes on
        level = self._forcing(Bias(request.terminal, request.voltage, request.compliance))
        if request.delay:
            k4200.send("US", level)
            k4200.clock.sleep(request.delay)
        else:
            k4200.command("US", level)
        reading = self._read(request)
        self._rest(request)
        return reading

    def read_held(self, request: Spot) -> Readings:
        self._prepare_spot(request)
        self._k4200.command("US")
        reading = self._read(request)
        self._k4200.confirm("TI")
        return reading

    def _prepare_spot(self, request: Spot) -> None:
        self._connect(*recorded_terminals(request))
        if settings := self._k4200.smu_settings.changing(self._settings(request)):
            self._k4200.send(*settings)

    def _read(self, request: Spot) -> Readings:
        k4200, driven = self._k4200, self._smu(request.terminal)
        start = k4200.clock.now()
        smus = {terminal: self._smu(terminal) for terminal in recorded_terminals(request)}
        with k4200.link.allowing(request.acquisition.integration + SLOWEST_RANGING):
            columns = {n: k4200.fetch(f"TI{n}", partial(parse_spot, smu=n)) for n in smus.values()}
        return Readings(
            np.array([start]),
            np.array([request.voltage]),
            {terminal: columns[smu].values for terminal, smu in smus.items()},
            merged_status(driven, columns),
        )

    def sweep(self, request: Sweep) -> Iterator[Readings]:
        levels = np.linspace(request.start, request.stop, request.points).round(6)
        return self._run(request, np.r_[levels, levels[::-1]] if request.double else levels)

    def sample(self, request: Sampling) -> Iterator[Readings]:
        last = np.nan
        for block in self._run(request, np.full(request.count, request.voltage)):
            late = np.diff(block.time, prepend=last) > _LATE * request.interval
            block.status[late] |= np.uint8(Status.GAP)
            last = block.time[-1]
            yield block

    def _run(self, request: Sweep | Sampling, levels: Floats) -> Iterator[Readings]:
        """As many tests as the readings need, with the outputs on between them."""
        self._prepare(request)
        stopping = isinstance(request, Sweep) and request.stop_on_compliance
        done, status = 0, np.zeros(1, np.uint8)
        most = self._k4200.most_readings
        for first in range(0, len(levels), most):
            end = min(first + most, len(levels))
            test = self._set_up(request, levels[first:end], first == 0, end == len(levels))
            running = RunningTest(self._k4200, test)
            for points in running.early_points():
                yield self._readings(request, levels[done:], points)
                done, status = done + len(points.time), points.status
            points = running.last_points()
            status = np.r_[status, points.status]
            stopped = stopping and bool(status[-1] & LIMITING)
            if (taken := done + len(points.time)) < end and not stopped:
                if not (stopping and self._only_compliance_stops(request, levels[taken])):
                    raise InstrumentError(
                        f"The 4200 ended the test after {taken} of {len(levels)} points. If its "
                        "buffer was full, lower most_readings in the bench file."
                    )
                points, stopped = self._with_unstored_point(request, levels[taken], points), True
            try:
                if stopped or end == len(levels):
                    self._rest(request)
            finally:  # readings that have been fetched are kept if the link fails now
                if len(points.time):
                    yield self._readings(request, levels[done:], points)
            if stopped:
                return
            done = end

    def _only_compliance_stops(self, request: SmuMeasurement, level: float) -> bool:
        """Whether neither the interlock nor another SMU's limit can have ended a sweep there."""
        limits = (bias.compliance for bias in self._k4200.biases.values())
        return abs(level) <= _INTERLOCKED_ABOVE and min(limits) >= request.compliance

    def _with_unstored_point(
        self, request: SmuMeasurement, level: float, points: SystemPoints
    ) -> SystemPoints:
        """Add the point at which KXCI left the test, known only to have drawn the limit."""
        known = {self._smu(request.terminal): np.copysign(request.compliance, level)}
        currents = {n: np.r_[each, known.get(n, np.nan)] for n, each in points.current.items()}
        status = np.r_[points.status, Status.COMPLIANCE].astype(np.uint8)
        return SystemPoints(np.r_[points.time, self._k4200.clock.now()], currents, status)

    def _prepare(self, request: Sweep | Sampling) -> None:
        """Every SMU that is on takes part in the test, or it would lose its bias."""
        k4200, driven = self._k4200, self._smu(request.terminal)
        self._connect(*recorded_terminals(request))
        self._rest(request)
        swept = driven if isinstance(request, Sweep) else None
        channels = [
            f"CH{n}, 'V{n}', 'I{n}', 1, {1 if n == swept else 3}" if n in k4200.biases else f"CH{n}"
            for n in k4200.cards.smus
        ]
        # The SMUs that are read only for their compliance stay on its range, which is quick.
        unrecorded = {
            f"RG {n},": number(k4200.cards.smus[n].range_for(bias.compliance) or 0.0)
            for n, bias in k4200.biases.items()
        }
        stopping = isinstance(request, Sweep) and request.stop_on_compliance
        settings = unrecorded | self._settings(request) | {"EC": str(int(stopping))}
        listed = ", ".join(f"'I{n}'" for n in k4200.biases)
        changes = k4200.smu_settings.changing(settings)
        k4200.send("DE", *channels, *changes, "SM", "DM2", f"LI {listed}")

    def _set_up(self, request: Sweep | Sampling, levels: Floats, first: bool, last: bool) -> Test:
        k4200, driven = self._k4200, self._smu(request.terminal)
        hold, limit = request.hold * first, number(request.compliance)
        standing = [
            f"VC{n}, {number(bias.voltage)}, {number(bias.compliance)}"
            for n, bias in k4200.biases.items()
            if n != driven
        ]
        # Standby takes the driven terminal off its last level without waiting for the computer.
        standby = [f"ST {n}, {int(last and n == driven)}" for n in k4200.biases]
        if isinstance(request, Sweep):
            per_point = request.delay + self._integration(request)
            source = f"VL{driven}, 1, {limit}, {','.join(map(number, levels.tolist()))}"
            timing = [f"HT {number(hold)}", f"DT {number(request.delay)}"]
        else:
            per_point = request.interval
            source = f"VC{driven}, {number(request.voltage)}, {limit}"
            sampling = [f"WT {number(hold)}", f"IN {number(per_point)}", f"NR {len(levels)}"]
            timing = ["HT 0", "DT 0", "SM", *sampling]
        k4200.send("BC", "SS", *standing, source, *standby, *timing, "MD")
        recorded = [self._smu(terminal) for terminal in recorded_terminals(request)]
        limits = {n: bias.compliance for n, bias in k4200.biases.items()}
        return Test(driven, recorded, limits, len(levels), hold, per_point)

    def _readings(self, request: SmuMeasurement, levels: Floats, points: SystemPoints) -> Readings:
        currents = {each: points.current[self._smu(each)] for each in recorded_terminals(request)}
        return Readings(points.time, levels[: len(points.time)], currents, points.status)

    def _smu(self, terminal: str) -> int:
        return channel_of(self._terminals, terminal, "smu")

    def _card(self, terminal: str) -> SmuCard:
        return self._k4200.cards.smus[self._smu(terminal)]

    def _connect(self, *terminals: str) -> None:
        """Also gives back to their SMUs the terminals that a pulse or the CVU has borrowed."""
        held = (bias.terminal for bias in self._k4200.biases.values())
        self._k4200.route([self._terminals[name] for name in (*held, *terminals)], TO_SMU)

    def _forcing(self, bias: Bias) -> str:
        return self._k4200.forcing(self._smu(bias.terminal), bias)

    def _rest(self, request: SmuMeasurement) -> None:
        self._k4200.send("US", self._forcing(Bias(request.terminal, 0.0, request.compliance)))

    def _lowest_range(self, terminal: str, request: SmuMeasurement) -> float:
        card, wanted = self._card(terminal), request.acquisition.current_range
        if wanted is None:
            return max(card.lowest_autorange, request.acquisition.lowest_range)
        if (found := card.range_for(wanted)) is None:
            raise Refused(f"No current range of this SMU holds {format_quantity(wanted, 'A')}.")
        return found

    def _integration(self, request: SmuMeasurement) -> float:
        time = request.acquisition.integration
        if isinstance(request, Sampling):
            time = min(time, request.interval / len(self._k4200.biases) / 2)
        return max(time, _FEWEST_CYCLES / self._k4200.line_frequency)

    def _settings(self, request: SmuMeasurement) -> dict[str, str]:
        cycles = self._integration(request) * self._k4200.line_frequency
        ranges = {
            f"RG {self._smu(terminal)},": number(self._lowest_range(terminal, request))
            for terminal in recorded_terminals(request)
        }
        # The usual settling delay, and no filter: that would lengthen the integration.
        return {"RS": "7", "IT4,": f"1, 0, {number(cycles, 4)}"} | ranges


def _check_sweep(sweep: Sweep) -> None:
    if sweep.pulse:
        raise Refused(
            "KXCI cannot pulse the 4200's SMUs, and its PMU has no compliance to take their "
            "place. Use a sweep without pulses, or a procedure that captures PMU pulses."
        )
    check_range("The number of points", sweep.points, 1, _MOST_POINTS, "", _OWNER)
    check_range("The hold time", sweep.hold, 0, 655.3, "s", _OWNER)
    check_range("The delay", sweep.delay, 0, 6.553, "s", _OWNER)
