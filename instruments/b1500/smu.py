"""The B1500A's SMUs: spot readings, staircase and pulsed sweeps, and sampling."""

from collections.abc import Generator, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from instruments.b1500.legs import legs_of, rests_at_stop
from instruments.b1500.mainframe import (
    B1500,
    BINARY_FORMAT,
    SWEEP_ABORTED,
    TEXT_FORMAT,
    TO_SMU,
    number,
)
from instruments.b1500.modules import SMU_MODULES, SmuModule
from instruments.b1500.replies import (
    BINARY_ELEMENT_BYTES,
    ELEMENT_BYTES,
    Elements,
    parse_binary_samples,
    parse_elements,
)
from instruments.b1500.transfer import LeastTime, fetch_points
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
from instruments.core.roles import Flags, Floats, Readings, Status
from instruments.core.units import format_quantity
from instruments.core.wiring import Terminal

_OWNER = "the B1500A"
_APERTURE_STEP = 2e-6
_FAST_SAMPLING_BELOW = 2e-3


class _Adc(NamedTuple):
    commands: list[str]
    time: float  # for one channel


class B1500Smu:
    def __init__(self, b1500: B1500, terminals: Mapping[str, Terminal], binary: bool) -> None:
        self._binary = binary
        self._b1500 = b1500
        self._terminals = terminals

    def check(self, request: SmuRequest) -> None:
        stress = request.stress()[0]
        peak = max(-stress.low, stress.high)
        module = self._module(request.terminal)
        check_range("The voltage", peak, 0, module.envelope[-1][0], "V", "this SMU")
        least, most = 10.0 ** (module.current_codes[0] - 21), module.most_current(peak) or 0.0
        check_range("The compliance", request.compliance, least, most, "A", "this SMU")
        if self._b1500.wgfmu and self._terminals[request.terminal].pulser:
            check_range("The voltage", peak, 0, 25, "V", "an RSU")
            check_range("The compliance", request.compliance, 0, 0.1, "A", "an RSU")
        if isinstance(request, Bias):
            return
        for terminal in recorded_terminals(request):
            self._range_code(terminal, request)
        longest = 100 / self._b1500.line_frequency
        check_range(
            "The integration time", request.acquisition.integration, 0, longest, "s", _OWNER
        )
        if isinstance(request, Sweep):
            _check_sweep(request)
        elif isinstance(request, Sampling):
            _check_sampling(request)

    def bias(self, *biases: Bias) -> None:
        b1500 = self._b1500
        b1500.route([self._terminals[bias.terminal] for bias in biases], TO_SMU)
        b1500.send(*(command for bias in biases for command in self._forcing(bias)))

    def spot(self, request: Spot) -> Readings:
        b1500, adc = self._b1500, self._adc(request)
        level = Bias(request.terminal, request.voltage, request.compliance)
        # The set-up is confirmed before the voltage goes on.
        self._prepare(request, 1, "TSC 0", *adc.commands)
        if request.delay:
            b1500.send(*self._forcing(level))
            b1500.clock.sleep(request.delay)
        reading = self._read(request, adc, *self._forcing(level))
        self._finish(request)
        return reading

    def read_held(self, request: Spot) -> Readings:
        adc = self._adc(request)
        self._prepare(request, 1, "TSC 0", *adc.commands, from_rest=False)
        reading = self._read(request, adc)
        self._b1500.send()
        return reading

    def _read(self, request: Spot, adc: _Adc, *first: str) -> Readings:
        b1500, measured = self._b1500, recorded_terminals(request)
        start = b1500.clock.now()
        b1500.write(";".join([*first, "XE"]))
        pace = LeastTime(0.0, adc.time * len(measured), steady=True)
        (data,) = fetch_points(b1500, 1, ELEMENT_BYTES * len(measured), pace)
        _, currents, status = self._parse(data, request, len(measured), first=0, stride=1)
        return Readings(np.array([start]), np.array([request.voltage]), currents, status)

    def sweep(self, request: Sweep) -> Iterator[Readings]:
        for leg in legs_of(request):
            self._b1500.clock.check_stop()
            if (yield from self._sweep_leg(leg)):
                return

    def _sweep_leg(self, request: Sweep) -> Generator[Readings, None, bool]:
        """True if it stopped on compliance."""
        b1500, channels = self._b1500, len(recorded_terminals(request))
        adc = self._adc(request)
        self._prepare(
            request, 4 if request.pulse else 2, "TSC 1", *adc.commands, *self._staircase(request)
        )
        start = b1500.clock.now()
        b1500.write("TSR;XE")
        per_point = request.pulse.period if request.pulse else request.delay + adc.time * channels
        steady = bool(request.pulse) or _on_quick_range(request)
        per_block = 2 * channels + 1  # a time and a current for each channel, then the source
        blocks = fetch_points(
            b1500,
            request.readings,
            per_block * ELEMENT_BYTES,
            LeastTime(request.hold, per_point, steady),
        )
        received, stopped = 0, False
        for data in blocks:
            if stopped:
                continue  # the instrument pads the rest of an aborted sweep
            elements, currents, status = self._parse(data, request, per_block, first=1, stride=2)
            flagged = np.flatnonzero(status * request.stop_on_compliance)
            stopped = len(flagged) > 0
            kept = slice(flagged[0] + 1 if stopped else None)
            received += len(status)
            try:
                if received == request.readings:  # the caller may take long over the last block
                    self._finish(request, SWEEP_ABORTED if stopped else 0)
            finally:
                yield Readings(
                    start + elements.values[kept, 0],
                    elements.values[kept, -1],
                    {terminal: current[kept] for terminal, current in currents.items()},
                    status[kept],
                )
        if received < request.readings:
            self._finish(request, SWEEP_ABORTED if stopped else 0)
            if not stopped:
                raise InstrumentError(
                    f"The B1500A ended the sweep after {received} of {request.readings} points."
                )
        return stopped

    def sample(self, request: Sampling) -> Iterator[Readings]:
        b1500, channel = self._b1500, self._channel(request.terminal)
        interval = _sampling_interval(request.interval)
        hold = round(request.hold, 2)
        self._prepare(
            request,
            10,
            "TSC 0",
            *self._adc(request).commands,
            "MCC",
            "ML 1",
            "MSC 1,1",  # by default the bias would stay on afterwards
            f"MT {number(hold)},{number(interval)},{request.count}",
            f"MV {channel},0,0,{number(request.voltage)},{number(request.compliance)}",
        )
        if self._binary:
            b1500.write(BINARY_FORMAT)
        start = b1500.clock.now() + hold
        b1500.write("XE")
        steady = interval < _FAST_SAMPLING_BELOW or _on_quick_range(request)
        per_block = len(recorded_terminals(request)) + 1
        fixed = request.acquisition.current_range is not None
        pace = LeastTime(hold, interval, steady, overhead=0.0, even=fixed)
        last = 0.0
        size = per_block * (BINARY_ELEMENT_BYTES if self._binary else ELEMENT_BYTES)
        for data in fetch_points(b1500, request.count, size, pace, self._binary):
            elements, currents, status = self._parse(data, request, per_block, first=1, stride=1)
            # Only the index shows that samples were skipped.
            index = elements.values[:, 0]
            steps = np.diff(index, prepend=last)
            if not (steps >= 1).all():
                raise b1500.link.garbled(data)
            last = index[-1]
            status[steps > 1] |= np.uint8(Status.GAP)
            voltage = np.full(len(index), request.voltage)
            yield Readings(start + (index - 1) * interval, voltage, currents, status)
        if self._binary:
            b1500.write(TEXT_FORMAT)
        self._finish(request)

    def _channel(self, terminal: str) -> int:
        return channel_of(self._terminals, terminal, "smu")

    def _module(self, terminal: str) -> SmuModule:
        return SMU_MODULES[self._b1500.modules[self._channel(terminal)]]

    def _forcing(self, bias: Bias) -> list[str]:
        # An idle terminal comes with the device's limit, which may be more than this SMU can give.
        most = self._module(bias.terminal).most_current(bias.voltage) or 0.0
        channel, compliance = self._channel(bias.terminal), min(bias.compliance, most)
        return self._b1500.forcing(channel, bias.voltage, compliance)

    def _range_code(self, terminal: str, request: SmuMeasurement) -> int:
        """Negative for a fixed range, 0 for autoranging."""
        module, wanted = self._module(terminal), request.acquisition.current_range
        if wanted is None:
            return 0
        if not wanted > 0 or (code := module.current_code(wanted)) is None:
            raise Refused(f"No current range of this SMU holds {format_quantity(wanted, 'A')}.")
        return -code

    def _adc(self, request: SmuMeasurement) -> _Adc:
        """The high-resolution converter for a line cycle or more, else the high-speed one."""
        measured, cycle = recorded_terminals(request), 1 / self._b1500.line_frequency
        time = request.acquisition.integration
        if isinstance(request, Sampling):
            time = min(time, request.interval / len(measured) / 2)
        elif isinstance(request, Sweep) and request.pulse:
            time = 0.0  # pulsed modes choose their own converter
        cycles = round(time / cycle) if time > 0.99 * cycle else 0
        if cycles and all(self._module(terminal).high_resolution for terminal in measured):
            kind, setting, time = 1, f"AIT 1,2,{cycles}", cycles * cycle
        elif cycles:
            kind, setting, time = 0, f"AIT 0,2,{cycles}", cycles * cycle
        else:
            # Given as a time, because the length of one sample is not documented.
            time = max(1, round(time / _APERTURE_STEP)) * _APERTURE_STEP
            kind, setting = 0, f"AIT 0,3,{number(time)}"
        choices = [f"AAD {self._channel(terminal)},{kind}" for terminal in measured]
        return _Adc([*choices, setting], time)

    def _staircase(self, sweep: Sweep) -> list[str]:
        source = f"{self._channel(sweep.terminal)},{3 if sweep.double else 1},0"
        steps = (
            f"{number(sweep.start)},{number(sweep.stop)},{sweep.points},{number(sweep.compliance)}"
        )
        ending = f"WM {2 if sweep.stop_on_compliance else 1},{2 if rests_at_stop(sweep) else 1}"
        hold = number(round(sweep.hold, 2))
        if pulse := sweep.pulse:
            timing = f"PT {hold},{number(round(pulse.width, 4))},{number(round(pulse.period, 4))}"
            return [timing, ending, f"PWV {source},{number(pulse.base)},{steps}"]
        return [f"WT {hold},{number(round(sweep.delay, 4))}", ending, f"WV {source},{steps}"]

    def _prepare(
        self, request: SmuMeasurement, mode: int, *commands: str, from_rest: bool = True
    ) -> None:
        measured = recorded_terminals(request)
        channels = [self._channel(terminal) for terminal in measured]
        self._b1500.route([self._terminals[terminal] for terminal in measured], TO_SMU)
        self._b1500.send(
            *(self._forcing(Bias(request.terminal, 0.0, request.compliance)) if from_rest else ()),
            f"MM {mode},{','.join(map(str, channels))}",
            *(f"CMM {channel},1" for channel in channels),
            *(f"RI {self._channel(each)},{self._range_code(each, request)}" for each in measured),
            *commands,
        )

    def _finish(self, request: SmuMeasurement, *tolerated: int) -> None:
        at_rest = Bias(request.terminal, 0.0, request.compliance)
        self._b1500.send(*self._forcing(at_rest), tolerated=tolerated)

    def _parse(
        self, data: bytes, request: SmuMeasurement, per_point: int, first: int, stride: int
    ) -> tuple[Elements, dict[str, Floats], Flags]:
        """Currents stand in every `stride`-th element of a point, from element `first`."""
        try:
            binary = self._binary and isinstance(request, Sampling)
            elements = (parse_binary_samples if binary else parse_elements)(data, per_point)
            columns = {
                terminal: elements.currents(first + stride * position, self._channel(terminal))
                for position, terminal in enumerate(recorded_terminals(request))
            }
        except ValueError:
            raise self._b1500.link.garbled(data) from None
        status = columns[request.terminal][1]
        for terminal in request.also:
            # Another terminal's own compliance already shows as OTHER_COMPLIANCE.
            status |= columns[terminal][1] & np.uint8(Status.OVERFLOW | Status.UNSETTLED)
        return elements, {terminal: column[0] for terminal, column in columns.items()}, status


def _on_quick_range(request: SmuMeasurement) -> bool:
    """Autoranging, and settling on the ranges below 1 µA, take times that cannot be planned."""
    return (request.acquisition.current_range or 0.0) >= 1e-6


def _sampling_interval(wanted: float) -> float:
    return round(wanted, 5 if wanted < _FAST_SAMPLING_BELOW else 3)


def _check_sweep(sweep: Sweep) -> None:
    check_range("The number of points", sweep.points, 1, 10001, "", _OWNER)
    check_range("The hold time", sweep.hold, 0, 655.35, "s", _OWNER)
    check_range("The delay", sweep.delay, 0, 65.535, "s", _OWNER)
    if pulse := sweep.pulse:
        check_range("The pulse width", pulse.width, 500e-6, 2, "s", "a B1500A SMU")
        shortest = max(5e-3, pulse.width + (10e-3 if pulse.width > 0.1 else 2e-3))
        check_range("The pulse period", pulse.period, shortest, 5, "s", "a B1500A SMU")
        if sweep.also:
            raise Refused("A pulsed sweep on the B1500A can record only the swept terminal.")


def _check_sampling(sampling: Sampling) -> None:
    channels = len(recorded_terminals(sampling))
    shortest = 100e-6 + 20e-6 * (channels - 1)
    check_range("The sampling interval", sampling.interval, shortest, 65.535, "s", _OWNER)
    check_range("The number of samples", sampling.count, 1, 100001 // channels, "", _OWNER)
    check_range("The hold time", sampling.hold, 0, 655.35, "s", _OWNER)
