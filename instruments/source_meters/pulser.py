"""Slow pulses from a source meter's own output, under its compliance."""

from collections.abc import Mapping

import numpy as np

from instruments.core.errors import InstrumentError
from instruments.core.requests import PulseRequest
from instruments.core.roles import Floats
from instruments.core.units import format_quantity
from instruments.core.wiring import SelfPulsingTerminal, Terminal
from instruments.source_meters.meter import Metering, SourceMeter, Staircase
from instruments.source_meters.pulse_lists import PulseList, PulseLists, as_lists
from instruments.source_meters.smu import check_source, source_channel

_TOLERANCE, _STAMP = 0.1, 1.5e-3  # of the time that a list takes; and a time stamp's grain


class SourceMeterPulser:
    def __init__(self, meter: SourceMeter, terminals: Mapping[str, Terminal]) -> None:
        self._meter = meter
        self._terminals = terminals

    @property
    def shortest_width(self) -> float:
        return self._meter.ratings.shortest_step

    def check(self, request: PulseRequest) -> None:
        pulses = self._as_lists(request)
        source_channel(self._terminals, pulses.terminal)
        for each in pulses.lists:
            check_source(self._meter, *self._peak_and_compliance(pulses.terminal, each))

    def fire(self, request: PulseRequest) -> None:
        pulses, clock = self._as_lists(request), self._meter.clock
        clock.sleep(pulses.lead)
        for _ in range(pulses.rounds):
            for each in pulses.lists:
                most = self._meter.ratings.longest_list // len(each.levels)
                for done in range(0, each.repeats, most):
                    clock.check_stop()
                    self._play(pulses.terminal, each, min(each.repeats - done, most))
                clock.sleep(each.then_wait)

    def _as_lists(self, request: PulseRequest) -> PulseLists:
        meter = self._meter
        return as_lists(
            request, self.shortest_width, meter.ratings.longest_list, f"the {meter.title}"
        )

    def _peak_and_compliance(self, terminal: str, pulses: PulseList) -> tuple[float, float]:
        wired, peak = self._terminals[terminal], max(pulses.levels, key=abs)
        assert isinstance(wired, SelfPulsingTerminal)
        return peak, min(wired.pulse_compliance(peak), self._meter.ratings.most_current(peak))

    def _play(self, terminal: str, pulses: PulseList, repeats: int) -> None:
        meter, (_, compliance) = self._meter, self._peak_and_compliance(terminal, pulses)
        channels, ratings = (source_channel(self._terminals, terminal),), meter.ratings
        metering = Metering(channels, ratings.line_cycles[0], ratings.range_for(compliance))
        staircase = Staircase(pulses.levels, compliance, metering, repeats, period=pulses.step)
        time: Floats = np.concatenate([[], *(points.time for points in meter.play(staircase))])
        if len(time) != staircase.steps:
            raise InstrumentError(
                f"The {meter.title} ended the pulses after {len(time)} of {staircase.steps} steps."
            )
        took, planned = float(time[-1] - time[0]), pulses.step * (len(time) - 1)
        if abs(took - planned) > _TOLERANCE * planned + _STAMP:
            raise InstrumentError(
                f"By its own time stamps, the {meter.title} made steps of "
                f"{format_quantity(took / (len(time) - 1), 's', 3)} and not of "
                f"{format_quantity(pulses.step, 's', 3)}, so the pulses were not as asked. Use "
                "longer pulses."
            )
