"""Routing, whatever the matrix: few relay moves, break before make, and a read-back of each."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from numbers import Integral
from typing import ClassVar

from instruments.core.clock import Clock
from instruments.core.errors import InstrumentError, Refused
from instruments.transport.link import Link
from instruments.transport.scpi import ScpiInstrument

Crosspoints = set[tuple[int, int]]
"""Relays, each as (input, output)."""

_SLOWEST_RELAY = 0.05  # seconds
_LONGEST_LIST = 32  # channels in one message


class SwitchMatrix(ScpiInstrument, ABC):
    inputs: ClassVar[int]
    outputs: ClassVar[int]

    def __init__(self, link: Link, clock: Clock) -> None:
        super().__init__(link, clock)
        self.relay_operations = 0
        self._routed = 0  # relays that were closed at the last look
        self._known_open = False
        self._forget_errors()
        self._prepare()
        self.make_safe()

    def connect(self, routes: Mapping[int, int]) -> None:
        """Join each output (key) to one input (value) and open the rest, break before make."""
        for output, source in routes.items():
            self._check_port("output", output, self.outputs)
            self._check_port("input", source, self.inputs)
        wanted = {(int(source), int(output)) for output, source in routes.items()}
        self.clock.check_stop()
        self._known_open = False
        closed = self.closed()  # asked each time, since the panel moves relays too
        # Nothing closes until the matrix has confirmed that the old routes are open.
        self._move(closed - wanted, close=False, expected=closed & wanted)
        self._move(wanted - closed, close=True, expected=wanted)
        self._known_open = not wanted

    def make_safe(self) -> None:
        if self._known_open:
            return
        try:
            self._open_everything()
        except InstrumentError:
            self._open_everything()  # over a fresh link; opening twice does no harm
        self._known_open = True

    def close(self) -> None:
        try:
            self.make_safe()
        finally:
            super().close()

    @abstractmethod
    def closed(self) -> Crosspoints:
        """What the matrix reports, once its relays have stopped moving."""

    @abstractmethod
    def _switch(self, relays: list[tuple[int, int]], close: bool) -> None: ...

    @abstractmethod
    def _open_all(self) -> None: ...

    def _prepare(self) -> None:
        """Set the modes that routing depends on."""

    def _check_port(self, kind: str, port: object, count: int) -> None:
        if not (isinstance(port, Integral) and 1 <= int(port) <= count):
            raise Refused(f"The {self.title} has no {kind} {port!r}. Give one from 1 to {count}.")

    def _move(self, relays: Crosspoints, close: bool, expected: Crosspoints) -> None:
        if not relays:
            return
        ordered = sorted(relays)
        self.relay_operations += len(ordered)
        with self.link.allowing(_SLOWEST_RELAY * len(ordered)):
            for first in range(0, len(ordered), _LONGEST_LIST):
                self._switch(ordered[first : first + _LONGEST_LIST], close)
            found = self.closed()
        self._routed = len(found)
        self.raise_errors("switching")
        self._confirm(found, expected)

    def _open_everything(self) -> None:
        with self.link.allowing(_SLOWEST_RELAY * self.outputs):
            self._open_all()
            self._confirm(self.closed(), set())
        self.relay_operations += self._routed
        self._routed = 0

    def _confirm(self, found: Crosspoints, expected: Crosspoints) -> None:
        if wrong := found ^ expected:
            source, output = relay = min(wrong)
            raise InstrumentError(
                f"The {self.title} reports input {source} to output {output} "
                f"{'closed' if relay in found else 'open'}, against its orders. "
                "Check its cards, and that nobody else is using it."
            )
