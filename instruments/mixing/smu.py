"""The SMUs of several instruments. They share no trigger, so the computer steps a measurement
in which more than one must be read."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from instruments.core.clock import Clock
from instruments.core.errors import Refused
from instruments.core.requests import (
    Acquisition,
    Bias,
    Sampling,
    SmuMeasurement,
    SmuRequest,
    Spot,
    Sweep,
)
from instruments.core.roles import LIMITING, Readings, ReadsHeldTerminals, Status
from instruments.core.units import format_quantity
from instruments.mixing.sources import MixedSources

_MARGIN = 1.02  # of two compliances that are closer than this, either may be reached first
_ROUND_TRIP = 0.02  # seconds allowed for the messages of one reading
_ANY_COMPLIANCE = 1e-4  # that every SMU can keep, for requests whose levels are not applied
_LATE = 0.5  # of an interval, from which a sample counts as skipped


class MixedSmu:
    """An instrument times a measurement itself if no other has to be read during it."""

    def __init__(self, sources: MixedSources, clock: Clock) -> None:
        self._sources = sources
        self._clock = clock

    def check(self, request: SmuRequest) -> None:
        smu = self._sources.role_for(request, "smu")
        if isinstance(request, Bias) or not (watched := self._watched(request)):
            smu.check(request)
            return
        smu.check(replace(request, also=self._beside(request)))
        for spot in self._spots(request, watched):
            other = self._sources.role_of(spot.terminal, "smu")
            other.check(spot)
            if not isinstance(other, ReadsHeldTerminals):
                name = self._sources.instrument_of(spot.terminal)
                why = f"The driver of '{name}' cannot read a terminal that it holds"
                raise self._cannot(request, watched, why)
        if isinstance(request, Sweep) and request.pulse:
            raise self._cannot(request, watched, "A pulse is too short for that")
        least = 2 * _ROUND_TRIP * (1 + len(watched))
        if isinstance(request, Sampling) and request.interval < least:
            why = f"That takes an interval of at least {format_quantity(least, 's')}"
            raise self._cannot(request, watched, why)

    def bias(self, *biases: Bias) -> None:
        for bias in biases:
            self._sources.turn_to(bias, "smu").bias(bias)

    def spot(self, request: Spot) -> Readings:
        if not (watched := self._watched(request)):
            reading: Readings = self._sources.turn_to(request, "smu").spot(request)
            return reading
        self.check(request)
        self._step_to(request, request.voltage, request.delay)
        reading = self._read(request, watched)
        self._step_to(request, 0.0)
        return reading

    def sweep(self, request: Sweep) -> Iterator[Readings]:
        if not (watched := self._watched(request)):
            yield from self._sources.turn_to(request, "smu").sweep(request)
            return
        self.check(request)
        levels = np.linspace(request.start, request.stop, request.points).round(6).tolist()
        for point, level in enumerate(levels + levels[::-1] * request.double, 1):
            self._step_to(request, level, request.delay + request.hold * (point == 1))
            reading = self._read(request, watched)
            stopped = request.stop_on_compliance and reading.status[0] & LIMITING
            if stopped or point == request.readings:
                break
            yield reading
        self._step_to(request, 0.0)  # first, since the caller may take long over the last one
        yield reading

    def sample(self, request: Sampling) -> Iterator[Readings]:
        if not (watched := self._watched(request)):
            yield from self._sources.turn_to(request, "smu").sample(request)
            return
        self.check(request)
        self._step_to(request, request.voltage, request.hold)
        due = self._clock.now()
        for sample in range(1, request.count + 1):
            self._clock.sleep(due - self._clock.now())
            if late := (now := self._clock.now()) > due + _LATE * request.interval:
                due = now
            reading = self._read(request, watched)
            reading.status[0] |= np.uint8(Status.GAP * late)
            due += request.interval
            if sample == request.count:
                self._step_to(request, 0.0)
            yield reading

    def _beside(self, request: SmuMeasurement) -> tuple[str, ...]:
        """The recorded terminals that are on the instrument of the driven one."""
        of = self._sources.instrument_of
        return tuple(name for name in request.also if of(name) == of(request.terminal))

    def _watched(self, request: SmuMeasurement) -> list[str]:
        """Other instruments' terminals that are recorded, or could reach their compliance."""
        of, driven = self._sources.instrument_of, request.terminal
        held = [bias for bias in self._sources.held.values() if bias.terminal != driven]
        pushed = request.compliance + sum(bias.compliance for bias in held if bias.voltage)
        at_risk = (bias.terminal for bias in held if bias.compliance < _MARGIN * pushed)
        return [name for name in dict.fromkeys((*request.also, *at_risk)) if of(name) != of(driven)]

    def _spots(self, request: SmuMeasurement, watched: Iterable[str]) -> list[Spot]:
        """The readings that make one point, the driven terminal's first."""
        names, acquisition = (request.terminal, *watched), request.acquisition
        if isinstance(request, Sampling):  # half of each interval goes to integration
            longest = request.interval / 2 / (len(names) + len(self._beside(request)))
            acquisition = replace(acquisition, integration=min(acquisition.integration, longest))
        return [
            Spot(
                name,
                0.0,
                _ANY_COMPLIANCE,
                also=self._beside(request) if name == request.terminal else (),
                acquisition=acquisition if name in (names[0], *request.also) else Acquisition(),
            )
            for name in names
        ]

    def _step_to(self, request: SmuMeasurement, voltage: float, wait: float = 0.0) -> None:
        self.bias(Bias(request.terminal, voltage, request.compliance))
        if voltage or wait:
            self._clock.sleep(wait)

    def _read(self, request: SmuMeasurement, watched: list[str]) -> Readings:
        driven, *others = (
            self._sources.role_of(spot.terminal, "smu").read_held(spot)
            for spot in self._spots(request, watched)
        )
        currents, status = dict(driven.current), driven.status.copy()
        for name, other in zip(watched, others, strict=True):
            if other.status[0] & LIMITING:
                status |= np.uint8(Status.OTHER_COMPLIANCE)
            if name in request.also:
                currents[name] = other.current[name]
                status |= other.status & ~LIMITING
        voltage = np.array([self._sources.held[request.terminal].voltage])
        return Readings(driven.time, voltage, currents, status)

    def _cannot(self, request: SmuMeasurement, watched: list[str], why: str) -> Refused:
        other = next((name for name in watched if name in request.also), watched[0])
        purpose = "for its current"
        if other not in request.also:
            limit = format_quantity(self._sources.held[other].compliance, "A")
            purpose = f"since it could reach its compliance of {limit}"
        return Refused(
            f"'{other}' is not on the instrument of '{request.terminal}', and must be read at each "
            f"point, {purpose}. {why}. Wire both terminals to one instrument"
            f"{'' if other in request.also else ', or use a smaller compliance'}."
        )
