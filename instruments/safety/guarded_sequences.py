"""Plays a sequence within the device's limits: on a fast source, or else step by step."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace

import numpy as np

from instruments.core.errors import Refused
from instruments.core.requests import Acquisition, Bias, PulseTrain, Request, Spot, Waveform
from instruments.core.roles import Readings
from instruments.core.sequences import (
    PulseStep,
    Sequence,
    SmuReads,
    Step,
    WaitStep,
)
from instruments.safety.guards import Guard
from instruments.safety.role_specs import register_role
from instruments.sequencing.cutting import LONGEST_PIECE
from instruments.sequencing.fast import FastPlayer, Load
from instruments.sequencing.shapes import StepShapes, as_loop, pulses_in

_SHORTEST_SEGMENT = 20e-9
_MOST_IN_A_PERIOD = 64  # pulses, in a waveform that a pulser is asked to repeat


@register_role("sequencer", "a pulse unit that also reads, such as a 4225-PMU or a B1530A")
class GuardedSequencer:
    """Each piece is counted and noted just before it is sent, so few pulses are ever in doubt."""

    def __init__(self, player: FastPlayer, guard: Guard) -> None:
        self._player = player
        self._guard = guard

    def noise(self, sequence: Sequence) -> float:
        return self._player.noise(sequence)

    def check(self, sequence: Sequence) -> None:
        reference = self._guard.limiter.profile.reference
        if reference in self._guard.held and self._guard.held[reference].voltage:
            raise Refused(f"A fast read needs '{reference}' at 0 V, and an SMU holds it.")
        self._player.check(sequence)

    def play(self, sequence: Sequence) -> Iterator[Readings]:
        guard = self._guard
        _admit(sequence, guard)
        self.check(sequence)
        guard.note(sequence)
        driven = [stress.terminal for stress in sequence.stress()]
        for load in self._player.loads(sequence):
            if isinstance(load, WaitStep):
                guard.clock.sleep(load.duration)
            elif readings := self._play(load, sequence, driven):
                guard.cost.reads += len(readings)
                yield readings

    def _play(self, load: Load, sequence: Sequence, driven: list[str]) -> Readings | None:
        guard = self._guard
        pulses = sum(
            step.count * repeats
            for phrase, repeats in load.piece.phrases
            for step in phrase.steps
            if isinstance(step, PulseStep)
        )
        # The caller may have changed a bias since the last piece.
        own = Sequence(tuple(load.piece.steps), 1, sequence.reads)
        exposure = guard.limiter.admit(own, guard.held)
        # A brief piece is let finish, so that a stop loses no reading and leaves no doubt.
        brief = load.piece.duration <= LONGEST_PIECE
        with guard.driving(driven, replace(exposure, pulses=pulses)):
            self._player.prepare(load)
            with guard.clock.uninterrupted() if brief else nullcontext():
                return self._player.play(load)


class SteppedSequencer:
    """The computer goes from step to step, with the guarded pulser and SMU."""

    def __init__(self, guard: Guard, holding: Callable[..., AbstractContextManager[None]]) -> None:
        self._guard = guard
        self._holding = holding

    def check(self, sequence: Sequence) -> None:
        for step in sequence.distinct:
            for request in self._requests(step, sequence):
                role = "pulser" if isinstance(request, PulseTrain) else "smu"
                self._guard.role(role).check(request)

    def play(self, sequence: Sequence) -> Iterator[Readings]:
        guard = self._guard
        _admit(sequence, guard)
        self.check(sequence)
        if burst := self._as_one_burst(sequence):
            guard.role("pulser").fire(burst)
            return
        for _ in range(sequence.repeats):
            for step in sequence.steps:
                if isinstance(step, WaitStep):
                    guard.clock.sleep(step.duration)
                    continue
                *biases, request = self._requests(step, sequence)
                with self._holding(*biases):
                    if isinstance(request, PulseTrain):
                        guard.role("pulser").fire(request)
                        continue
                    readings = guard.role("smu").spot(request)
                yield readings

    def _requests(self, step: Step, sequence: Sequence) -> list[Request]:
        """The biases that a step holds, and then the step itself."""
        if isinstance(step, WaitStep):
            return []
        limits = self._guard.limiter.limits
        biases = [
            Bias(name, volts, limits(name).current) for name, volts in dict(step.held).items()
        ]
        if isinstance(step, PulseStep):
            timing = step.width, step.count, step.period, step.edge
            return [*biases, PulseTrain(step.terminal, step.amplitude, *timing)]
        reads = sequence.reads
        assert isinstance(reads, SmuReads)
        how = reads.delay, reads.also, Acquisition(integration=reads.integration)
        return [*biases, Spot(step.terminal, step.voltage, reads.compliance, *how)]

    def _as_one_burst(self, sequence: Sequence) -> Waveform | None:
        """Cycling with no reads is left to the pulser, if it can make the shape."""
        steps, guard = sequence.steps, self._guard
        if sequence.repeats == 1 or sequence.read_terminal:
            return None
        if sum(map(pulses_in, steps)) > _MOST_IN_A_PERIOD:
            return None
        try:
            lines = StepShapes(_SHORTEST_SEGMENT).unrolled(steps)
            terminals = [stress.terminal for stress in sequence.stress()]
            burst = as_loop(lines, sequence.repeats, terminals).waveform
            guard.limiter.admit(burst, guard.held)
            guard.role("pulser").check(burst)
        except Refused:
            return None
        return burst


def _admit(sequence: Sequence, guard: Guard) -> None:
    """Refuse the whole of a sequence before its first pulse."""
    exposure = guard.limiter.admit(sequence, guard.held)
    guard.check_budget(np.array([guard.cell]), np.array([exposure.pulses]))
