"""The B1500A's HV-SPGU, reaching the device directly or through a 16440A selector."""

import math
from collections.abc import Mapping

from instruments.b1500.mainframe import B1500, TO_PULSER, number
from instruments.checks import channel_of, check_range
from instruments.errors import InstrumentError, Refused
from instruments.requests import PulseRequest, PulseTrain
from instruments.wiring import Terminal

_OWNER = "the HV-SPGU"
_LONGEST_BURST = 1_000_000
_POLL = 0.02
_PATIENCE = 5.0


class B1500Pulser:
    shortest_width = 50e-9  # the shortest within specification

    def __init__(self, b1500: B1500, terminals: Mapping[str, Terminal]) -> None:
        self._b1500 = b1500
        self._terminals = terminals

    def check(self, request: PulseRequest) -> None:
        train = _as_train(request)
        channel_of(self._terminals, train.terminal, "pulser")
        check_range("The amplitude", train.amplitude, -40, 40, "V", _OWNER)
        check_range("The edge time", train.edge, 8e-9, 0.4, "s", _OWNER)
        shortest = max(self.shortest_width, train.edge / 0.8)
        check_range("The pulse width", train.width, shortest, 9.99, "s", _OWNER)
        check_range("The period", _period(train), _shortest_period(train), 10, "s", _OWNER)
        check_range("The number of pulses", train.count, 1, math.inf, "", _OWNER)

    def fire(self, request: PulseRequest) -> None:
        train, b1500 = _as_train(request), self._b1500
        terminal = self._terminals[train.terminal]
        channel = channel_of(self._terminals, train.terminal, "pulser")
        period = round(_period(train), 8)
        width = number(round(train.width / 2.5e-9) * 2.5e-9)
        timing = f"1,0,{width},{number(train.edge)},{number(train.edge)}"
        # SRP starts every enabled pulse channel, each with the last pulse it was given.
        others = [each for each in b1500.enabled if each > 100 and each != channel]
        for first in range(0, train.count, _LONGEST_BURST):
            count = min(train.count - first, _LONGEST_BURST)
            # Left alone, the SPGU runs for ever, from a base of -0.5 V, and gives a
            # high-impedance device twice the voltage. So every setting is sent each time.
            b1500.send(
                *([f"DV {terminal.smu},0,0"] if terminal.smu in b1500.enabled else []),
                *(f"SPV {other},1,0,0;SPT {other},{timing}" for other in others),
                f"SPRM 1,{count}",
                f"SPPER {number(period)}",
                *b1500.enabling(channel),
                f"SER {channel},1e6",
                f"SPM {channel},1",
                f"SPT {channel},{timing}",
                f"SPV {channel},1,0,{number(round(train.amplitude, 3))}",
                f"SPUPD {','.join(map(str, [*others, channel]))}",
            )
            b1500.route([terminal], TO_PULSER)
            b1500.write("SRP")
            self._wait(count * period)

    def _wait(self, planned: float) -> None:
        b1500, clock = self._b1500, self._b1500.clock
        deadline = clock.now() + 1.5 * planned + _PATIENCE
        clock.sleep(planned)
        while b1500.pulses_running():
            if clock.now() > deadline:
                raise InstrumentError(
                    "The HV-SPGU is still pulsing long after its burst was due to end."
                )
            clock.sleep(_POLL)
        b1500.send()


def _as_train(request: PulseRequest) -> PulseTrain:
    if not isinstance(request, PulseTrain):
        raise Refused(
            "labctl drives the HV-SPGU with plain pulses only. Waveforms need a 4225-PMU."
        )
    return request


def _shortest_period(train: PulseTrain) -> float:
    return train.width + train.edge / 0.8 + 20e-9


def _period(train: PulseTrain) -> float:
    return train.period or min(_shortest_period(train) + train.width, 10.0)
