"""Work that an instrument does by itself, carried out lazily as the clock advances."""

import math
from collections.abc import Callable, Generator
from typing import Any, NamedTuple, TypeVar

from instruments.core.clock import Clock
from simulated_backends.circuit.sample import Circuit

T = TypeVar("T")


class SamplesWanted(NamedTuple):
    """Asks for up to `most` samples at constant drive. As many as are due come back."""

    most: int
    interval: float
    aperture: float


Work = Generator[float | SamplesWanted, Any, T]
"""Yields each wait in seconds, and is sent the state of the circuit's ports after it."""


class Timeline:
    def __init__(self, circuit: Circuit, clock: Clock) -> None:
        self._circuit = circuit
        self._clock = clock
        self._work: Work[None] | None = None
        self._step: float | SamplesWanted = 0.0
        self._due = 0.0
        self._afterwards: list[Callable[[], None]] = []
        circuit.players.append(self)

    @property
    def busy(self) -> bool:
        return self._work is not None

    def catch_up(self) -> None:
        self._circuit.catch_up(self._clock.now())

    def start(self, work: Work[None]) -> None:
        self._work = work
        self._resume(None)

    def then(self, action: Callable[[], None]) -> None:
        """Do this as soon as the work has ended, at that time of the circuit."""
        self._afterwards.append(action)

    def abort(self) -> None:
        work, self._work = self._work, None
        if work:
            work.close()
            self.catch_up()

    def finish(self, patience: float = math.inf, enough: Callable[[], object] = bool) -> None:
        """Let the clock run until the work ends, `enough` holds or `patience` is used up."""
        end = self._clock.now() + patience
        self.catch_up()
        while self.busy and not enough() and (now := self._clock.now()) < end:
            step = self._step
            more = (step.most - 1) * step.interval if isinstance(step, SamplesWanted) else 0.0
            self._clock.wait(max(min(self._due + more, end) - now, 1e-9))
            self.catch_up()

    def play_until(self, time: float) -> bool:
        circuit = self._circuit
        while self.busy and self._due <= time + 1e-12:
            if isinstance(step := self._step, SamplesWanted):
                count = min(step.most, 1 + int(max(time - self._due, 0) / step.interval + 1e-9))
                self._resume(circuit.record(count, step.interval, step.aperture))
            else:
                self._resume(circuit.run(max(self._due - circuit.time, 0.0)))
        return self.busy

    def _resume(self, result: object) -> None:
        assert self._work
        try:
            self._step = step = self._work.send(result)
        except StopIteration:
            self._work = None
            while self._afterwards:
                self._afterwards.pop(0)()
        else:
            self._due = self._circuit.time + (
                step.interval if isinstance(step, SamplesWanted) else step
            )
