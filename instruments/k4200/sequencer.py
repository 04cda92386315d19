"""The 4225-PMU as a sequencer: each loop is a Segment Arb sequence, and each read a spot mean."""

from collections.abc import Mapping
from functools import partial

from instruments.core.errors import InstrumentError
from instruments.core.patterns import Capacity, FastMeter, Pattern, PatternLoop, PatternReads
from instruments.core.requests import Waveform
from instruments.core.wiring import PULSER_RESISTANCE
from instruments.k4200.kxci import CommandRejected
from instruments.k4200.mainframe import K4200
from instruments.k4200.pmu import PAGE, K4200Pmu, settling_of
from instruments.k4200.replies import parse_currents
from instruments.k4200.segments import (
    FASTEST_RATE,
    MOST_SEGMENTS,
    SHORTEST_SEGMENT,
    Segments,
    source_range,
    whole_rate_interval,
    with_windows,
)

_MOST_LOOPS = 64  # of the 512 allowed, so that their list stays a short command
_MOST_READS = 1024  # Clarius 1.13 shares about 4,096 samples among them
_SAMPLES_IN_A_READ = 64
# Amperes rms, by range. The RPM's are from its data sheet, and the PMU's own are estimates.
_RPM_NOISE = {1e-7: 200e-12, 1e-6: 300e-12, 1e-5: 5e-9, 1e-4: 50e-9, 1e-3: 300e-9, 1e-2: 1.5e-6}
_OWN_NOISE = {1e-4: 75e-9, 1e-2: 15e-6, 0.2: 50e-6, 0.8: 200e-6}
_HIGH_VOLTAGE_SETTLING = 4e-6
_TRIAL_SEGMENT = 1e-5


class K4200Sequencer:
    def __init__(self, k4200: K4200, pmu: K4200Pmu) -> None:
        self._k4200 = k4200
        self._pmu = pmu
        self._takes_changes: bool | None = None  # not yet tried

    def capacity(self, peaks: Mapping[str, float]) -> Capacity:
        shortest = SHORTEST_SEGMENT[source_range(peaks.values())]
        return Capacity(MOST_SEGMENTS, _MOST_LOOPS, _MOST_READS, shortest, 1.0)

    def meter(self, terminal: str, current: float, peak: float) -> FastMeter:
        scale = self._pmu.range_for(terminal, peak, current)
        noise = (_OWN_NOISE | _RPM_NOISE if self._pmu.has_rpm(terminal, peak) else _OWN_NOISE)[
            scale
        ]
        settling = settling_of([scale]) if source_range([peak]) == 10 else _HIGH_VOLTAGE_SETTLING
        return FastMeter(scale, settling, noise, PULSER_RESISTANCE)

    def check(self, pattern: Pattern) -> None:
        self._segments(pattern)

    def play(self, pattern: Pattern) -> PatternReads:
        k4200, count = self._k4200, pattern.reads
        if self._takes_changes is None and count and k4200.pulse_test.numbers:
            self._takes_changes = self._try_changing(pattern)
        # The count of reads shows that changes were taken. A test with no reads starts afresh.
        start, channels = self._run(pattern, only_changes=bool(count and self._takes_changes))
        currents = {}
        for terminal in pattern.ranges:
            channel = channels[terminal]
            if (held := k4200.fetch(f":PMU:DATA:COUNT? {channel}", int)) != count:
                raise InstrumentError(
                    f"The PMU holds {held} of {count} reads. Look for an error in the KXCI window."
                )
            query = f":PMU:DATA:GET {channel}, 0, {PAGE}, I, S"
            currents[terminal] = k4200.fetch(query, partial(parse_currents, count=count))
        return PatternReads(start, currents)

    def _run(self, pattern: Pattern, *, only_changes: bool) -> tuple[float, dict[str, int]]:
        test = self._segments(pattern), pattern.ranges, _interval(pattern)
        channels = self._pmu.load(*test, only_changes=only_changes)
        return self._pmu.play(pattern.duration), channels

    def _try_changing(self, like: Pattern) -> bool:
        """No source says whether a test can be changed and run again with no INIT, so it is tried
        at 0 V: two reads, and then another sequence with one."""
        self._run(_at_zero(like, 2), only_changes=False)
        try:
            _, channels = self._run(_at_zero(like, 1), only_changes=True)
        except CommandRejected:
            return False
        held = (self._k4200.fetch(f":PMU:DATA:COUNT? {channels[n]}", int) for n in like.ranges)
        return set(held) == {1}

    def _segments(self, pattern: Pattern) -> list[Segments]:
        return [with_windows(loop) for loop in pattern.loops]


def _at_zero(like: Pattern, reads: int) -> Pattern:
    times = tuple(_TRIAL_SEGMENT * n for n in range(reads + 3))
    levels = dict.fromkeys(like.loops[0].waveform.levels, (0.0,) * len(times))
    windows = tuple((times[n], times[n + 1]) for n in range(1, reads + 1))
    return Pattern((PatternLoop(Waveform(times, levels), windows),), like.ranges)


def _interval(pattern: Pattern) -> float | None:
    windows = [stop - start for loop in pattern.loops for start, stop in loop.windows]
    if not windows:
        return None
    return whole_rate_interval(min(windows) * FASTEST_RATE / _SAMPLES_IN_A_READ, longer=False)
