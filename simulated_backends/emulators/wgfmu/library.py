"""The table of the library's functions. Each takes its C inputs in order, and gives its outputs."""

import inspect
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from instruments.core.clock import Clock
from simulated_backends.emulators.wgfmu.channels import WgfmuChannel
from simulated_backends.emulators.wgfmu.errors import NO_CHANNEL, NO_PATTERN, expect
from simulated_backends.emulators.wgfmu.patterns import LibraryPattern
from simulated_backends.emulators.wgfmu.sequencer import EmulatedSequencer

_F = TypeVar("_F", bound=Callable[..., Any])


class LibraryState:
    """What the library keeps in its program's memory, and its way to the hardware."""

    def __init__(
        self, sequencer: EmulatedSequencer, clock: Clock, transfer: Callable[[int], None]
    ) -> None:
        """`transfer` takes the time that so many numbers need on the bus."""
        self.sequencer, self.clock, self.transfer = sequencer, clock, transfer
        self.open = False
        self.timeout = 100.0
        self.initialisations = 0  # in this session
        self.patterns: dict[str, LibraryPattern] = {}
        self.sequences: dict[int, list[tuple[LibraryPattern, int]]] = {}
        self.errors: deque[str] = deque()
        self.summary = ""

    def channel(self, number: int) -> WgfmuChannel:
        absent = f"Channel {number} does not exist or is not a WGFMU channel."
        expect(number in self.sequencer.channels, NO_CHANNEL, absent)
        return self.sequencer.channels[number]

    def pattern(self, name: str) -> LibraryPattern:
        expect(name in self.patterns, NO_PATTERN, f"There is no pattern '{name}'.")
        return self.patterns[name]


class LibraryFunction(NamedTuple):
    act: Callable[..., Any]
    kinds: list[Any]  # of its inputs
    online: bool  # it needs a session

    def takes(self, inputs: object) -> bool:
        """Whether a C program could have passed these."""
        if not isinstance(inputs, list) or len(inputs) != len(self.kinds):
            return False
        return all(map(_is_a, inputs, self.kinds))


FUNCTIONS: dict[str, LibraryFunction] = {}


def function(name: str, *, online: bool = True) -> Callable[[_F], _F]:
    def add(act: _F) -> _F:
        _, *parameters = inspect.signature(act).parameters.values()
        FUNCTIONS[name] = LibraryFunction(act, [each.annotation for each in parameters], online)
        return act

    return add


def _is_a(value: Any, kind: Any) -> bool:
    if items := getattr(kind, "__args__", None):
        return isinstance(value, list) and all(_is_a(item, items[0]) for item in value)
    if kind is float:
        return type(value) in (int, float) and abs(value) < 1e30
    return type(value) is kind and (kind is not int or abs(value) < 2**31)
