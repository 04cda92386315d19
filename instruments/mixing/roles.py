"""Roles that pass each request to the instrument that has its terminal."""

from collections.abc import Iterator, Mapping

from instruments.core.clock import Clock
from instruments.core.patterns import Capacity, FastMeter, Pattern, PatternReads
from instruments.core.requests import (
    ImpedanceSweep,
    PulseRequest,
    Waveform,
)
from instruments.core.roles import Impedances, Readings, Roles, Sequencer
from instruments.mixing.smu import MixedSmu
from instruments.mixing.sources import MixedSources


def mix(roles: Roles, sources: MixedSources, clock: Clock) -> None:
    """Put roles that reach every instrument in the place of one instrument's."""
    roles.smu = MixedSmu(sources, clock) if sources.every("smu") else None
    roles.pulser = MixedPulser(sources) if sources.every("pulser") else None
    roles.digitiser = MixedDigitiser(sources) if sources.every("digitiser") else None
    roles.sequencer = MixedSequencer(sources) if sources.every("sequencer") else None
    roles.impedance = MixedImpedanceMeter(sources) if sources.every("impedance") else None


class MixedPulser:
    def __init__(self, sources: MixedSources) -> None:
        self._sources = sources

    @property
    def shortest_width(self) -> float:
        return float(self._sources.role_of(self._sources.pulsed, "pulser").shortest_width)

    def check(self, request: PulseRequest) -> None:
        self._sources.role_for(request, "pulser").check(request)

    def fire(self, request: PulseRequest) -> None:
        self._sources.turn_to(request, "pulser").fire(request)


class MixedDigitiser:
    def __init__(self, sources: MixedSources) -> None:
        self._sources = sources

    def check(self, request: Waveform) -> None:
        self._sources.role_for(request, "digitiser").check(request)

    def settling_time(self, request: Waveform) -> float:
        return float(self._sources.role_for(request, "digitiser").settling_time(request))

    def capture(self, request: Waveform) -> Iterator[Readings]:
        yield from self._sources.turn_to(request, "digitiser").capture(request)


class MixedSequencer:
    def __init__(self, sources: MixedSources) -> None:
        self._sources = sources

    def capacity(self, peaks: Mapping[str, float]) -> Capacity:
        sequencer: Sequencer = self._sources.role_of(next(iter(peaks)), "sequencer")
        return sequencer.capacity(peaks)

    def meter(self, terminal: str, current: float, peak: float) -> FastMeter:
        sequencer: Sequencer = self._sources.role_of(terminal, "sequencer")
        return sequencer.meter(terminal, current, peak)

    def check(self, pattern: Pattern) -> None:
        self._sources.role_for(pattern, "sequencer").check(pattern)

    def play(self, pattern: Pattern) -> PatternReads:
        sequencer: Sequencer = self._sources.turn_to(pattern, "sequencer")
        return sequencer.play(pattern)


class MixedImpedanceMeter:
    def __init__(self, sources: MixedSources) -> None:
        self._sources = sources

    def check(self, request: ImpedanceSweep) -> None:
        self._sources.role_for(request, "impedance").check(request)

    def measure(self, request: ImpedanceSweep) -> Iterator[Impedances]:
        yield from self._sources.turn_to(request, "impedance").measure(request)
