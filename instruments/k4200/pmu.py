"""The 4225-PMU from Clarius 1.13 on. Pulses and waveforms alike are played as Segment Arb."""

from collections.abc import Collection, Iterator, Mapping
from functools import partial

import numpy as np

from instruments.core.checks import channel_of, check_range
from instruments.core.errors import InstrumentError, Refused
from instruments.core.requests import PulseRequest, PulseTrain, Waveform
from instruments.core.roles import Floats, Readings, Status
from instruments.core.wiring import Terminal
from instruments.k4200.kxci import number
from instruments.k4200.mainframe import K4200, TO_PULSER
from instruments.k4200.replies import parse_samples
from instruments.k4200.segments import (
    OWNER,
    SHORTEST_WIDTH,
    Segments,
    as_waveform,
    sample_interval,
    segmented,
    source_range,
)

_CURRENT_RANGES = {10: (10e-3, 0.2), 40: (100e-6, 10e-3, 0.8)}  # by source range
_RPM_RANGES = (100e-9, 1e-6, 10e-6, 100e-6, 1e-3)
_SETTLING = {100e-9: 100e-6, 1e-6: 15e-6, 10e-6: 6e-6, 100e-6: 750e-9, 1e-3: 250e-9}
_FASTEST_SETTLING = 100e-9
_VALUES_PER_COMMAND = 128
_PAGE = 2048
_POLL = 0.01
_PATIENCE = 10.0


def take_terminals(
    k4200: K4200, terminals: Mapping[str, Terminal], driven: Collection[str]
) -> dict[str, int]:
    """Route the driven terminals to their pulse channels, and those at 0 V too: an SMU is too
    slow to hold the return of a fast pulse. A terminal with a bias stays on its SMU."""
    returns = [name for name, each in terminals.items() if each.pulser and not k4200.biased(each)]
    channels = {name: channel_of(terminals, name, "pulser") for name in (*driven, *returns)}
    k4200.route([terminals[name] for name in channels], TO_PULSER)
    return channels


class K4200Pmu:
    """Both the pulser and the digitiser. Its outputs rest at 0 V until an SMU takes over."""

    shortest_width = SHORTEST_WIDTH

    def __init__(self, k4200: K4200, terminals: Mapping[str, Terminal]) -> None:
        self._k4200 = k4200
        self._terminals = terminals

    def segments(self, request: PulseRequest) -> Segments:
        waveform = as_waveform(request) if isinstance(request, PulseTrain) else request
        for terminal in waveform.levels:
            channel_of(self._terminals, terminal, "pulser")
        return segmented(waveform)

    def current_range(self, terminal: str, segments: Segments, wanted: float | None) -> float:
        """The smallest that holds `wanted`. With nothing to measure, the largest."""
        source = source_range(segments.levels.get(terminal, [0.0]))
        has_rpm = source == 10 and self._terminals[terminal].pulser in self._k4200.cards.rpms
        ranges = _RPM_RANGES * has_rpm + _CURRENT_RANGES[source]
        if wanted is None:
            return ranges[-1]
        return next((each for each in ranges if wanted <= each * (1 + 1e-9)), ranges[-1])

    def check(self, request: PulseRequest) -> None:
        self.segments(request)

    def fire(self, request: PulseRequest) -> None:
        segments = self.segments(request)
        self.load(segments, None, None)
        self.play(segments)

    def load(
        self, segments: Segments, current_range: float | None, interval: float | None
    ) -> dict[str, int]:
        """Set up a test from scratch, and give the channel of each terminal that is in it."""
        k4200 = self._k4200
        channels = take_terminals(k4200, self._terminals, segments.levels)
        # Nothing says that INIT leaves the RPMs as they are, and a gate must not be left open.
        commands = [":PMU:INIT 1", *k4200.restating_routes()]
        for terminal, channel in channels.items():
            levels = segments.levels.get(terminal, np.zeros_like(segments.times))
            amperes = self.current_range(terminal, segments, current_range)
            commands += [
                f":PMU:SOURCE:RANGE {channel}, {source_range(levels)}",
                f":PMU:MEASURE:RANGE {channel}, 2, {number(amperes)}",
                f":PMU:LOAD {channel}, 1E6",
                f":PMU:LLEC:CONFIGURE {channel}, 0",  # it would add pulses of its own
                *_sequence(channel, segments.lengths, levels, interval),
                f":PMU:SARB:WFM:SEQ:LIST {channel}, 1, {segments.loops}",
                f":PMU:OUTPUT:STATE {channel}, 1",
            ]
        if interval:
            commands.append(f":PMU:SAMPLE:RATE {number(1 / interval, 9)}")
        k4200.pulsers_on = set(channels.values())
        k4200.send(*commands)
        return channels

    def play(self, segments: Segments) -> float:
        """Run the loaded test once, and give the time at which it began."""
        k4200, clock = self._k4200, self._k4200.clock
        clock.check_stop()
        k4200.testing = True
        start = clock.now()
        k4200.command(":PMU:EXECUTE")
        while k4200.pulses_running():
            if clock.now() > start + 1.5 * segments.duration + _PATIENCE:
                raise InstrumentError("The PMU is still pulsing long after it was due to end.")
            clock.sleep(max(start + segments.duration - clock.now(), _POLL))
        k4200.testing = False
        k4200.confirm(":PMU:EXECUTE")
        return start


class K4200Digitiser:
    def __init__(self, k4200: K4200, pmu: K4200Pmu) -> None:
        self._k4200 = k4200
        self._pmu = pmu

    def check(self, request: Waveform) -> None:
        segments = self._pmu.segments(request)
        sample_interval(segments, request.sample_interval)
        if not request.current_range > 0:
            raise Refused("The current range must be above 0 A. Give the largest current expected.")
        for terminal in request.levels:
            largest = self._pmu.current_range(terminal, segments, None)
            check_range("The current range", request.current_range, 0, largest, "A", OWNER)

    def settling_time(self, request: Waveform) -> float:
        pmu, segments = self._pmu, self._pmu.segments(request)
        ranges = [pmu.current_range(n, segments, request.current_range) for n in request.levels]
        return _settling(ranges)

    def capture(self, request: Waveform) -> Iterator[Readings]:
        k4200, pmu = self._k4200, self._pmu
        segments = pmu.segments(request)
        interval = sample_interval(segments, request.sample_interval)
        channels = pmu.load(segments, request.current_range, interval)
        start = pmu.play(segments)
        counts = {k4200.fetch(f":PMU:DATA:COUNT? {n}", int) for n in channels.values()}
        if len(counts) != 1 or min(counts) < 1:
            raise InstrumentError(
                f"The PMU's channels hold {' and '.join(map(str, sorted(counts)))} samples, so "
                "the record is incomplete. Look for an error in the KXCI window."
            )
        count = counts.pop()
        ranges = [pmu.current_range(each, segments, request.current_range) for each in channels]
        settling = _settling(ranges)
        corners = np.r_[-np.inf, segments.corners()]
        for first in range(0, count, _PAGE):
            # Whole pages are asked for, so that a count that was cut short shows.
            parse = partial(parse_samples, count=min(_PAGE, count - first))
            pages = {
                terminal: k4200.fetch(f":PMU:DATA:GET {channel}, {first}, {_PAGE}", parse)
                for terminal, channel in channels.items()
            }
            voltage, _, time = next(iter(pages.values()))
            currents = {terminal: page.current for terminal, page in pages.items()}
            status = np.zeros(len(time), np.uint8)
            status[np.isnan([voltage, *currents.values()]).any(axis=0)] = Status.OVERFLOW
            since_corner = time - corners[np.searchsorted(corners, time, side="right") - 1]
            status[since_corner < settling] |= np.uint8(Status.UNSETTLED)
            yield Readings(start + time, voltage, currents, status)
            k4200.clock.check_stop()


def _settling(ranges: list[float]) -> float:
    return _SETTLING.get(min(ranges), _FASTEST_SETTLING)


def _sequence(channel: int, lengths: Floats, levels: Floats, interval: float | None) -> list[str]:
    # A window too short for a sample would make the PMU raise its rate, or refuse the test.
    measured = lengths >= (interval or np.inf)
    arrays = {
        "TIME": (lengths, 8),
        "STARTV": (levels[:-1], 6),
        "STOPV": (levels[1:], 6),
        "MEAS:TYPE": (2.0 * measured, 1),
        "MEAS:START": (0.0 * lengths, 1),
        "MEAS:STOP": (lengths * measured, 8),
    }
    return [
        f":PMU:SARB:SEQ:{name}{':ADD' if first else ''} {channel}, 1, "
        + ", ".join(number(value, digits) for value in values[first:][:_VALUES_PER_COMMAND])
        for name, (values, digits) in arrays.items()
        for first in range(0, len(values), _VALUES_PER_COMMAND)
    ]
