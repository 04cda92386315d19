"""The 4225-PMU before Clarius 1.13, when KXCI can make plain pulses but not measure them."""

from collections.abc import Mapping

from instruments.core.checks import channel_of, check_range
from instruments.core.errors import Refused
from instruments.core.requests import PulseRequest, PulseTrain
from instruments.core.wiring import Terminal
from instruments.k4200.kxci import number
from instruments.k4200.mainframe import K4200
from instruments.k4200.pmu import take_terminals
from instruments.k4200.segments import SHORTEST_WIDTH, source_range, timed

# PV names a range by what it gives into 50 Ω, and takes the range's current as a limit.
_RANGE_AND_LIMIT = {10: "5, 0.2", 40: "20, 0.8"}
_LEAST_GAP = 50e-9
_BURST_TIME = 0.25
_START_TIME = 0.01


class OlderPmu:
    shortest_width = SHORTEST_WIDTH

    def __init__(self, k4200: K4200, terminals: Mapping[str, Terminal]) -> None:
        self._k4200 = k4200
        self._terminals = terminals

    def check(self, request: PulseRequest) -> None:
        self._timed(request)

    def fire(self, request: PulseRequest) -> None:
        k4200, clock = self._k4200, self._k4200.clock
        train, period = self._timed(request)
        channels = take_terminals(k4200, self._terminals, [train.terminal])
        driven = channels[train.terminal]
        timing = ", ".join(number(t, 8) for t in (period, train.width, train.edge, train.edge))
        commands = [f"PS {channel}" for channel in channels.values()] + k4200.restating_routes()
        for channel in channels.values():
            level = train.amplitude if channel == driven else 0.0
            commands += [
                f"PD {channel}, 1E6",
                f"PV {channel}, {number(level)}, 0, {_RANGE_AND_LIMIT[source_range([level])]}",
                f"PT {channel}, {timing}",
                f"TS {channel}, 0",
            ]
        k4200.send(*commands)
        k4200.pulsers_on = set(channels.values())
        k4200.send(*(f"PO {channel}, 1, 0" for channel in reversed(channels.values())))
        # PG may not answer until its burst is over, so short bursts keep a stop prompt.
        per_burst = max(1, int(_BURST_TIME / period))
        for first in range(0, train.count, per_burst):
            count = min(per_burst, train.count - first)
            clock.check_stop()
            k4200.testing = True
            with k4200.link.allowing(count * period):
                k4200.send(f"PG {driven}, 0, {count}")
            clock.sleep(count * period + _START_TIME)  # nothing reports the end of a burst
            k4200.testing = False
        k4200.confirm(f"PG {driven}")

    def _timed(self, request: PulseRequest) -> tuple[PulseTrain, float]:
        software = self._k4200.software
        if not isinstance(request, PulseTrain):
            raise Refused(
                f"Waveforms need Clarius 1.13 or later, and this 4200 has {software}. "
                "Update it, or use plain pulses with SMU reads."
            )
        channel_of(self._terminals, request.terminal, "pulser")
        train, owner = timed(request, _LEAST_GAP), f"the PMU under {software}"
        assert train.period
        narrowest, shortest = (40e-9, 60e-9) if abs(train.amplitude) <= 10 else (250e-9, 500e-9)
        widest = 1 - train.edge - _LEAST_GAP
        check_range("The pulse width", train.width, narrowest, widest, "s", owner)
        period = train.period if request.period else min(train.period, 1.0)
        check_range("The period", period, shortest, 1, "s", owner)
        return train, period
