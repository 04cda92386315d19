"""Pulses, waits and reads as one request, which `bench.play` carries out."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from instruments.core.errors import Refused
from instruments.core.stress import Stress, check_count, check_numbers, check_times, stress_of

Held = Mapping[str, float] | tuple[tuple[str, float], ...]
"""Other terminals' voltages during one step, such as `{"gate": 1.5}`."""


@dataclass(frozen=True)
class PulseStep:
    """A step of a `Sequence`: `count` equal pulses from 0 V, timed as in a `PulseTrain`.

    The terminals in `held`, such as a select transistor's gate, go to their voltages just before
    the pulses and back to 0 V after them.
    """

    terminal: str
    amplitude: float
    width: float
    count: int = 1
    period: float | None = None
    edge: float = 20e-9
    held: Held = ()

    def __post_init__(self) -> None:
        _freeze_held(self)

    def stress(self) -> list[Stress]:
        check_count("pulses", self.count)
        check_times(width=self.width, period=self.period or 0.0, edge=self.edge)
        own = stress_of(self.terminal, None, 0.0, self.amplitude, pulses=self.count)
        return [own, *_held_stress(self)]


@dataclass(frozen=True)
class WaitStep:
    """A step of a `Sequence`: `duration` seconds at 0 V."""

    duration: float

    def stress(self) -> list[Stress]:
        check_times(wait=self.duration)
        return []


@dataclass(frozen=True)
class ReadStep:
    """A step of a `Sequence` that gives one reading of the current at `voltage`.

    A fast read lasts `duration`. `held` is as in a `PulseStep`.
    """

    terminal: str
    voltage: float
    duration: float
    held: Held = ()

    def __post_init__(self) -> None:
        _freeze_held(self)

    def stress(self) -> list[Stress]:
        check_times(duration=self.duration)
        return [stress_of(self.terminal, None, 0.0, self.voltage), *_held_stress(self)]


Step = PulseStep | WaitStep | ReadStep


def _freeze_held(step: PulseStep | ReadStep) -> None:
    """Equal steps are checked and loaded once, so steps must be hashable."""
    object.__setattr__(step, "held", tuple(dict(step.held).items()))


def _held_stress(step: PulseStep | ReadStep) -> list[Stress]:
    if step.terminal in (held := dict(step.held)):
        raise Refused(f"A step drives '{step.terminal}', so it cannot hold it too.")
    return [stress_of(name, None, 0.0, volts) for name, volts in held.items()]


@dataclass(frozen=True)
class FastReads:
    """The pulse unit itself reads, between its pulses. Nothing limits the current.

    `current_range` is the largest current to expect. Where the device's other side has a pulse
    channel too, that one catches what overflows, up to `overrange`.
    """

    current_range: float
    overrange: float = 0.0


@dataclass(frozen=True)
class SmuReads:
    """An SMU takes each read as a `Spot`, and the computer goes from step to step."""

    compliance: float
    delay: float = 0.0
    integration: float = 1e-3
    also: tuple[str, ...] = ()


@dataclass(frozen=True)
class Sequence:
    """Play the steps in order, `repeats` times over, with `bench.play`.

    `reads` says how the `ReadStep`s are taken, and `bench.choose_reads` picks the best way.
    """

    steps: tuple[Step, ...]
    repeats: int = 1
    reads: FastReads | SmuReads | None = None

    @cached_property
    def distinct(self) -> Counter[Step]:
        """Each different step, and how often it comes in one repeat."""
        if not all(isinstance(step, Step) for step in self.steps):
            raise Refused("The steps of a Sequence are PulseStep, WaitStep and ReadStep.")
        return Counter(self.steps)

    @property
    def read_terminal(self) -> str | None:
        return next((step.terminal for step in self.distinct if isinstance(step, ReadStep)), None)

    def stress(self) -> list[Stress]:
        check_count("repeats", self.repeats)
        self._check_reads()
        worst: dict[str, Stress] = {}
        for step, times in self.distinct.items():
            for name, low, high, _, pulses in step.stress():
                before = worst.get(name, Stress(name, 0.0, 0.0, None))
                total = before.pulses + int(pulses) * times * int(self.repeats)
                worst[name] = Stress(
                    name, min(low, before.low), max(high, before.high), None, total
                )
        if not worst:
            raise Refused("A Sequence needs at least one pulse or read.")
        return list(worst.values())

    def _check_reads(self) -> None:
        read = {step.terminal for step in self.distinct if isinstance(step, ReadStep)}
        if len(read) > 1:
            raise Refused("The reads of one Sequence are all on one terminal. Use two sequences.")
        if read and self.reads is None:
            raise Refused("Say how this Sequence is read, as in bench.choose_reads(sequence).")
        if isinstance(self.reads, FastReads):
            check_numbers("current range", self.reads.current_range, self.reads.overrange)
            if self.reads.current_range <= 0:
                raise Refused("The current range must be above 0 A. Give the largest expected.")
