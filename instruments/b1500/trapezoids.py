"""Pulse requests as the trapezoids that the HV-SPGU can make: up to two a channel in a period."""

from itertools import pairwise
from typing import NamedTuple

from instruments.core.errors import Refused
from instruments.core.requests import PulseRequest, PulseTrain

_TEN_TO_NINETY = 0.8  # the share of a straight edge that the SPGU's edge times cover
_MARGIN = 20e-9


class Trapezoid(NamedTuple):
    amplitude: float
    delay: float
    width: float  # at half height
    lead: float
    trail: float

    @property
    def shortest_width(self) -> float:
        return self.lead / _TEN_TO_NINETY

    @property
    def shortest_period(self) -> float:
        return self.delay + self.width + self.trail / _TEN_TO_NINETY + _MARGIN


class SpguBurst(NamedTuple):
    pulses: dict[str, list[Trapezoid]]  # by terminal
    period: float
    repeats: int


def as_burst(request: PulseRequest) -> SpguBurst:
    if isinstance(request, PulseTrain):
        pulse = Trapezoid(request.amplitude, 0.0, request.width, request.edge, request.edge)
        period = request.period or min(pulse.shortest_period + pulse.width, 10.0)
        return SpguBurst({request.terminal: [pulse]}, period, request.count)
    request.check_shape()
    pulses = {name: _split(request.times, levels) for name, levels in request.levels.items()}
    needed = (pulse.shortest_period for each in pulses.values() for pulse in each)
    driven = {name: each for name, each in pulses.items() if each}
    return SpguBurst(driven, max(request.times[-1], *needed, 0.0), request.repeats)


def _split(times: tuple[float, ...], levels: tuple[float, ...]) -> list[Trapezoid]:
    at_rest = [corner for corner, level in enumerate(levels) if level == 0]
    spans = [(first, last) for first, last in pairwise(at_rest) if last > first + 1]
    flat_topped = all(len(set(levels[first + 1 : last])) == 1 for first, last in spans)
    if not flat_topped or len(spans) > 2:
        raise Refused(
            "The HV-SPGU makes at most two flat-topped pulses from 0 V on a terminal in one "
            "period. This waveform needs a WGFMU or a 4225-PMU."
        )
    pulses = []
    for first, last in spans:
        rise, fall = times[first + 1] - times[first], times[last] - times[last - 1]
        width = times[last] - times[first] - (rise + fall) / 2
        lead, trail = rise * _TEN_TO_NINETY, fall * _TEN_TO_NINETY
        pulses.append(Trapezoid(levels[first + 1], times[first], width, lead, trail))
    return pulses
