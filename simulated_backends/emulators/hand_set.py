"""Stands in for the person who sets a chuck by hand, so that a rehearsal asks nobody."""

import json
from collections.abc import Iterator

from instruments.core.clock import Clock
from simulated_backends.circuit.sample import Circuit
from simulated_backends.emulators.scpi import SYNTAX, Answer, LineEmulator, ScpiError

_KELVIN = 273.15
_RATE = 10 / 60  # K/s, which is assumed


class OperatorEmulator(LineEmulator):
    def __init__(self, circuit: Circuit, clock: Clock) -> None:
        super().__init__(clock)
        self.told: list[str] = []
        self._circuit = circuit

    def execute(self, line: str) -> Iterator[Answer]:
        try:
            message = dict(json.loads(line))
            kelvin = message["celsius"] + _KELVIN if "ask" in message else None
        except (KeyError, TypeError, ValueError):
            raise ScpiError(SYNTAX) from None
        if kelvin is not None:
            self.clock.wait(abs(kelvin - self._circuit.temperature) / _RATE)
            self._circuit.catch_up(self.clock.now())
            self._circuit.temperature = kelvin
        if "tell" in message:
            self.told.append(message["tell"])
        yield "here" if kelvin is None else "ready"
