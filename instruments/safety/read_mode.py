"""The choice between a pulse unit's fast reads and an SMU's, and the sequencer for each."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import cast

from instruments.core.errors import Refused
from instruments.core.sequences import FastReads, Sequence
from instruments.core.units import format_quantity
from instruments.safety.guarded_sequences import GuardedSequencer, SteppedSequencer
from instruments.safety.guards import Guard
from instruments.safety.role_specs import ROLES
from instruments.sequencing.fast import FastPlayer
from instruments.sequencing.read_ranges import fast_reads, smu_reads, tolerable_noise


@dataclass(frozen=True)
class ReadModes:
    """Fast reads are chosen where the limits admit them and they resolve the device."""

    bench_name: str
    guard: Guard
    holding: Callable[..., AbstractContextManager[None]]
    fast: FastPlayer | None
    behind_matrix: bool

    def sequencer(self, sequence: Sequence) -> GuardedSequencer | SteppedSequencer:
        # Behind a matrix with no selectors, unread cycling is one long burst to its neighbours.
        unwatched = self.behind_matrix and sequence.repeats > 1 and not sequence.read_terminal
        if isinstance(sequence.reads, FastReads) and not unwatched:
            return cast(GuardedSequencer, self.guard.role("sequencer"))
        return SteppedSequencer(self.guard, self.holding)

    def why_not_fast(self, sequence: Sequence) -> str | None:
        if self.fast is None:
            return f"The bench '{self.bench_name}' has no {ROLES['sequencer'].description[2:]}."
        limiter = self.guard.limiter
        fast = replace(sequence, reads=fast_reads(limiter.profile, sequence))
        try:
            limiter.admit(fast, self.guard.held)
            self.sequencer(fast).check(fast)
        except Refused as refusal:
            return str(refusal)
        if fast.read_terminal is None:
            return None
        if (tolerable := tolerable_noise(limiter.profile, fast)) is None:
            return "The bench file has no device.conductance, from which to choose a range."
        if (noise := self.fast.noise(fast)) > tolerable:
            return f"A fast read's noise of {format_quantity(noise, 'A')} would hide the off state."
        return None

    def usual(self, sequences: Iterable[Sequence]) -> str:
        if asked := self.guard.limiter.profile.read.mode:
            return asked
        obstacles = [self.why_not_fast(each) for each in sequences]
        return "fast" if obstacles and not any(obstacles) else "smu"

    def of_the_run(self, first: Sequence) -> str:
        """A run keeps one mode. Its first sequence decides, unless the procedure has."""
        context = self.guard.context()
        context.read_mode = context.read_mode or self.usual([first])
        return context.read_mode

    def with_reads(self, sequence: Sequence) -> Sequence:
        profile = self.guard.limiter.profile
        if self.usual([sequence]) == "fast":
            return replace(sequence, reads=fast_reads(profile, sequence))
        return replace(sequence, reads=smu_reads(profile) if sequence.read_terminal else None)
