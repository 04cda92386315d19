"""The 4225-PMU from Clarius 1.13 on. Pulses and waveforms alike are played as Segment Arb."""

import logging
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial

import numpy as np

from instruments.core.checks import channel_of, check_range, pulsed_channels
from instruments.core.errors import InstrumentError, Refused
from instruments.core.requests import PulseRequest, PulseTrain, Waveform
from instruments.core.roles import Floats, Readings, Status
from instruments.core.units import format_quantity
from instruments.core.wiring import Terminal
from instruments.k4200.kxci import number
from instruments.k4200.loaded_test import LoadedTest, SegmentArrays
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
_SPOT_MEAN, _WAVEFORM = 1, 2
PAGE = 2048
_POLL = 0.01
_PATIENCE = 10.0
_THINNED = 1.1  # times the interval that was asked for

_log = logging.getLogger(__name__)


def take_terminals(
    k4200: K4200, terminals: Mapping[str, Terminal], driven: Collection[str]
) -> dict[str, int]:
    """Route the terminals that take part in a pulse to their pulse channels."""
    channels = pulsed_channels(terminals, driven, k4200.biased)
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
        peak = max(map(abs, segments.levels.get(terminal, [0.0])))
        return self.range_for(terminal, peak, wanted)

    def range_for(self, terminal: str, peak: float, wanted: float | None) -> float:
        """The smallest that holds `wanted`. With nothing to measure, the largest."""
        source = source_range([peak])
        ranges = _RPM_RANGES * self.has_rpm(terminal, peak) + _CURRENT_RANGES[source]
        if wanted is None:
            return ranges[-1]
        return next((each for each in ranges if wanted <= each * (1 + 1e-9)), ranges[-1])

    def has_rpm(self, terminal: str, peak: float) -> bool:
        """Above 10 V an RPM only passes the signal through."""
        channel = channel_of(self._terminals, terminal, "pulser")
        return source_range([peak]) == 10 and channel in self._k4200.cards.rpms

    def check(self, request: PulseRequest) -> None:
        self.segments(request)

    def fire(self, request: PulseRequest) -> None:
        segments = self.segments(request)
        self.load([segments], {}, None)
        self.play(segments.duration)

    def load(
        self,
        sequences: Sequence[Segments],
        ranges: Mapping[str, float],
        interval: float | None,
        others: float | None = None,
        *,
        only_changes: bool = False,
    ) -> dict[str, int]:
        """Set up a test, and give the channel of each terminal that is in it.

        The terminals in `ranges` measure, and so do the rest if `others` gives them a range. With
        `only_changes`, what the PMU still holds from earlier tests is not sent again.
        """
        k4200 = self._k4200
        channels = take_terminals(k4200, self._terminals, sequences[0].levels)
        settings: dict[str, object] = {}
        drawn: list[SegmentArrays] = [()] * len(sequences)
        for terminal, channel in channels.items():
            rows = [each.levels.get(terminal, np.zeros_like(each.times)) for each in sequences]
            peak, wanted = float(np.abs(np.concatenate(rows)).max()), ranges.get(terminal, others)
            settings |= {
                f":PMU:SOURCE:RANGE {channel},": source_range([peak]),
                f":PMU:MEASURE:RANGE {channel}, 2,": number(self.range_for(terminal, peak, wanted)),
                f":PMU:LOAD {channel},": "1E6",
            }
            for n, levels in enumerate(rows):
                drawn[n] += _arrays(channel, sequences[n], levels, interval if wanted else None)
        test, commands = k4200.pulse_test, []
        if not (only_changes and test.channels == {*channels.values()} and test.has_room(drawn)):
            test = k4200.pulse_test = LoadedTest(channels.values())
            # Nothing says that INIT leaves the RPMs as they are, and a gate must not be left open.
            commands = [":PMU:INIT 1", *k4200.restating_routes()]
        commands += test.settings.changing(settings)
        commands += [command for each in drawn for command in test.defining(each)]
        order = ", ".join(
            f"{test.numbers[arrays]}, {each.loops}"
            for arrays, each in zip(drawn, sequences, strict=True)
        )
        for channel in channels.values():
            listed = {f":PMU:SARB:WFM:SEQ:LIST {channel},": order}
            commands += test.settings.changing(listed | {f":PMU:OUTPUT:STATE {channel},": 1})
        if interval:
            commands += test.settings.changing({":PMU:SAMPLE:RATE": round(1 / interval)})
        k4200.pulsers_on = set(channels.values())
        if commands:
            k4200.send(*commands)
        return channels

    def play(self, duration: float) -> float:
        """Run the loaded test once, and give the time at which it began."""
        k4200, clock = self._k4200, self._k4200.clock
        clock.check_stop()
        k4200.testing = True
        start = clock.now()
        k4200.command(":PMU:EXECUTE")
        start_was_refused = duration > _POLL and not k4200.pulses_running()
        clock.sleep(0.0 if start_was_refused else start + duration - clock.now())
        while k4200.pulses_running():
            if clock.now() > start + 1.5 * duration + _PATIENCE:
                raise InstrumentError("The PMU is still pulsing long after it was due to end.")
            clock.sleep(_POLL)
        k4200.testing = False
        k4200.confirm(":PMU:EXECUTE")
        return start


class K4200Digitiser:
    def __init__(self, k4200: K4200, pmu: K4200Pmu) -> None:
        self._k4200 = k4200
        self._pmu = pmu
        self._has_thinned = False

    def check(self, request: Waveform) -> None:
        segments = self._pmu.segments(request)
        sample_interval(segments, request.sample_interval, self._k4200.long_captures)
        if not request.current_range > 0:
            raise Refused("The current range must be above 0 A. Give the largest current expected.")
        for terminal in request.levels:
            largest = self._pmu.current_range(terminal, segments, None)
            check_range("The current range", request.current_range, 0, largest, "A", OWNER)

    def settling_time(self, request: Waveform) -> float:
        pmu, segments = self._pmu, self._pmu.segments(request)
        ranges = [pmu.current_range(n, segments, request.current_range) for n in request.levels]
        return settling_of(ranges)

    def capture(self, request: Waveform) -> Iterator[Readings]:
        k4200, pmu = self._k4200, self._pmu
        segments = pmu.segments(request)
        interval = sample_interval(segments, request.sample_interval, k4200.long_captures)
        channels = pmu.load([segments], {}, interval, request.current_range)
        start = pmu.play(segments.duration)
        counts = {k4200.fetch(f":PMU:DATA:COUNT? {n}", int) for n in channels.values()}
        if len(counts) != 1 or min(counts) < 1:
            raise InstrumentError(
                f"The PMU's channels hold {' and '.join(map(str, sorted(counts)))} samples, so "
                "the record is incomplete. Look for an error in the KXCI window."
            )
        count = counts.pop()
        ranges = [pmu.current_range(each, segments, request.current_range) for each in channels]
        settling = settling_of(ranges)
        returns = [name for name in channels if name not in request.levels]
        corners = np.r_[-np.inf, segments.corners()]
        for first in range(0, count, PAGE):
            # Whole pages are asked for, so that a count that was cut short shows.
            parse = partial(parse_samples, count=min(PAGE, count - first))
            pages = {
                terminal: k4200.fetch(f":PMU:DATA:GET {channel}, {first}, {PAGE}", parse)
                for terminal, channel in channels.items()
            }
            voltage, _, time = next(iter(pages.values()))
            self._note_thinning(time, request.sample_interval or interval)
            # The return's 50 Ω lifts the device's other side off 0 V.
            voltage = voltage - sum(pages[name].voltage for name in returns)
            currents = {terminal: page.current for terminal, page in pages.items()}
            status = np.zeros(len(time), np.uint8)
            status[np.isnan([voltage, *currents.values()]).any(axis=0)] = Status.OVERFLOW
            since_corner = time - corners[np.searchsorted(corners, time, side="right") - 1]
            status[since_corner < settling] |= np.uint8(Status.UNSETTLED)
            yield Readings(start + time, voltage, currents, status)
            k4200.clock.check_stop()

    def _note_thinning(self, time: Floats, asked: float) -> None:
        """KXCI lowers the rate without a word. Each sample still carries its true time."""
        if self._has_thinned or len(time) < PAGE:  # a thinned record fills a page
            return
        if (taken := float(np.median(np.diff(time)))) > _THINNED * asked:
            self._has_thinned = True
            _log.warning(
                "The PMU took a sample every %s, not every %s, to keep within its memory.",
                format_quantity(taken, "s"),
                format_quantity(asked, "s"),
            )


def settling_of(ranges: list[float]) -> float:
    return _SETTLING.get(min(ranges), _FASTEST_SETTLING)


def _arrays(
    channel: int, segments: Segments, levels: Floats, interval: float | None
) -> SegmentArrays:
    lengths = segments.lengths
    if segments.windows is None:
        # A window too short for a sample would make the PMU raise its rate, or refuse the test.
        kind, windows = _WAVEFORM, lengths * (lengths >= (interval or np.inf))
    else:
        kind, windows = _SPOT_MEAN, segments.windows * bool(interval)
    arrays = {
        "TIME": (lengths, 8),
        "STARTV": (levels[:-1], 6),
        "STOPV": (levels[1:], 6),
        "MEAS:TYPE": (kind * (windows > 0), 1),
        "MEAS:START": ((lengths - windows).round(8) * (windows > 0), 8),
        "MEAS:STOP": (lengths * (windows > 0), 8),
    }
    return tuple(
        (name, channel, tuple(number(value, digits) for value in values.tolist()))
        for name, (values, digits) in arrays.items()
    )
