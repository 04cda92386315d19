"""The relays of a matrix."""

from collections.abc import Callable

from instruments.core.clock import Clock
from simulated_backends.circuit.sample import Circuit
from simulated_backends.emulators.scpi import LineEmulator

Crosspoints = set[tuple[int, int]]
"""Relays, each as (input, output)."""

_RELAY_TIME = 0.02  # no figure was found for either matrix


class MatrixEmulator(LineEmulator):
    def __init__(self, circuit: Circuit, clock: Clock) -> None:
        super().__init__(clock)
        self.circuit = circuit
        self.closed: Crosspoints = set()
        self.on_change: Callable[[Crosspoints], None] = lambda closed: None

    def move(self, closed: Crosspoints, break_first: bool = True) -> None:
        """Go to a new state by way of the relays that both share, or that either has."""
        for state in (self.closed & closed if break_first else self.closed | closed, closed):
            if state != self.closed:
                self.circuit.catch_up(self.clock.now())
                self.closed = set(state)
                self.on_change(set(state))
                self.clock.wait(_RELAY_TIME)
