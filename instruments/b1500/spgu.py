"""The B1500A's HV-SPGU, reaching the device directly or through a 16440A selector."""

import math
from collections.abc import Mapping

from instruments.b1500.mainframe import B1500, TO_PULSER, number
from instruments.b1500.trapezoids import SpguBurst, Trapezoid, as_burst
from instruments.core.checks import channel_of, check_range
from instruments.core.errors import InstrumentError
from instruments.core.requests import PulseRequest
from instruments.core.wiring import Terminal

_OWNER = "the HV-SPGU"
_LONGEST_BURST = 1_000_000
_POLL = 0.02
_PATIENCE = 5.0
_SILENCE = Trapezoid(0.0, 0.0, 20e-9, 8e-9, 8e-9)  # fits in any period


class B1500Pulser:
    shortest_width = 50e-9  # the shortest within specification

    def __init__(self, b1500: B1500, terminals: Mapping[str, Terminal]) -> None:
        self._b1500 = b1500
        self._terminals = terminals

    def check(self, request: PulseRequest) -> None:
        burst = as_burst(request)
        check_range("The number of pulses", burst.repeats, 1, math.inf, "", _OWNER)
        for terminal, pulses in burst.pulses.items():
            channel_of(self._terminals, terminal, "pulser")
            for pulse in pulses:
                check_range("The amplitude", pulse.amplitude, -40, 40, "V", _OWNER)
                for edge in (pulse.lead, pulse.trail):
                    check_range("The edge time", edge, 8e-9, 0.4, "s", _OWNER)
                shortest = max(self.shortest_width, pulse.shortest_width)
                check_range("The pulse width", pulse.width, shortest, 9.99, "s", _OWNER)
                check_range("The period", burst.period, pulse.shortest_period, 10, "s", _OWNER)

    def fire(self, request: PulseRequest) -> None:
        burst, b1500 = as_burst(request), self._b1500
        terminals = [self._terminals[name] for name in burst.pulses]
        if not terminals:
            b1500.clock.sleep(burst.period * burst.repeats)
            return
        for first in range(0, burst.repeats, _LONGEST_BURST):
            count = min(burst.repeats - first, _LONGEST_BURST)
            smus = [each.smu for each in terminals if each.smu and each.smu in b1500.enabled]
            at_rest = [command for smu in smus for command in b1500.resuming(smu)]
            b1500.send(*at_rest, *self._setup(burst, count))
            b1500.route(terminals, TO_PULSER)
            b1500.write("SRP")
            self._wait(count * burst.period)

    def _setup(self, burst: SpguBurst, count: int) -> list[str]:
        """Left alone, the SPGU runs for ever, from a base of -0.5 V, and gives a high-impedance
        device twice the voltage. So every setting is sent each time."""
        b1500 = self._b1500
        # SRP starts every enabled channel, each with the last pulse that it was given.
        channels = {channel: [_SILENCE] for channel in b1500.enabled if channel > 100}
        for name, pulses in burst.pulses.items():
            channels[channel_of(self._terminals, name, "pulser")] = pulses
        commands = [f"SPRM 1,{count}", f"SPPER {number(round(burst.period, 8))}"]
        for channel, pulses in channels.items():
            commands += [*b1500.enabling(channel), f"SER {channel},1e6"]
            commands.append(f"SPM {channel},{3 if len(pulses) == 2 else 1}")
            for source, pulse in enumerate(pulses, 1):
                times = [round(time / 2.5e-9) * 2.5e-9 for time in (pulse.delay, pulse.width)]
                timing = ",".join(map(number, (*times, pulse.lead, pulse.trail)))
                commands.append(f"SPT {channel},{source},{timing}")
                commands.append(f"SPV {channel},{source},0,{number(round(pulse.amplitude, 3))}")
        return [*commands, f"SPUPD {','.join(map(str, channels))}"]

    def _wait(self, planned: float) -> None:
        b1500, clock = self._b1500, self._b1500.clock
        deadline = clock.now() + 1.5 * planned + _PATIENCE
        clock.sleep(planned)
        while b1500.pulses_running():
            if clock.now() > deadline:
                raise InstrumentError("The HV-SPGU is still pulsing long after it was due to stop.")
            clock.sleep(_POLL)
        b1500.send()
