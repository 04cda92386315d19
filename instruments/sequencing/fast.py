"""Plays sequences on a pulse unit that also reads, and turns its currents into readings."""

from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from instruments.core.checks import channel_of
from instruments.core.errors import Refused
from instruments.core.patterns import Capacity, FastMeter, Pattern, PatternReads
from instruments.core.profile import Profile
from instruments.core.roles import Floats, Readings, Sequencer, Status
from instruments.core.sequences import FastReads, Sequence, WaitStep
from instruments.core.stress import Stress
from instruments.core.units import format_quantity
from instruments.core.wiring import Terminal
from instruments.sequencing.cutting import SequenceCutter, SequencePiece
from instruments.sequencing.shapes import StepShapes, as_loop


class Load(NamedTuple):
    """One piece of a sequence, ready for the source."""

    piece: SequencePiece
    pattern: Pattern
    meters: Mapping[str, FastMeter]  # the first gives the readings


class FastPlayer:
    """Stands between the guard and a `Sequencer`, for one device under the probes."""

    def __init__(
        self, sequencer: Sequencer, terminals: Mapping[str, Terminal], profile: Profile
    ) -> None:
        self._sequencer = sequencer
        self._terminals = terminals
        self._profile = profile

    def noise(self, sequence: Sequence) -> float:
        """Of one reading, in amperes rms."""
        meters = self._meters(sequence, self._peaks(sequence))
        return next((meter.noise for meter in meters.values()), 0.0)

    def shortest_pulse(self, sequence: Sequence) -> float:
        """Of a channel that takes these reads too."""
        meters = self._meters(sequence, self._peaks(sequence))
        return max((meter.shortest_pulse for meter in meters.values()), default=0.0)

    def check(self, sequence: Sequence) -> None:
        """Each different step is tried once."""
        for load in self.loads(Sequence(tuple(sequence.distinct), 1, sequence.reads)):
            if isinstance(load, Load):
                self._sequencer.check(load.pattern)

    def loads(self, sequence: Sequence) -> Iterator[Load | WaitStep]:
        peaks = self._peaks(sequence)
        meters, capacity = self._meters(sequence, peaks), self._capacity(sequence, peaks)
        shapes = self._shapes(capacity.shortest, meters.values())
        for piece in SequenceCutter(capacity, shapes).pieces(sequence):
            if isinstance(piece, WaitStep):
                yield piece
                continue
            loops = tuple(as_loop(*stretch, peaks) for stretch in piece.stretches)
            measuring = meters if piece.read_voltages else {}
            ranges = {name: meter.full_scale for name, meter in measuring.items()}
            yield Load(piece, Pattern(loops, ranges), measuring)

    def prepare(self, load: Load) -> None:
        """What must be done before a load is played, and may be stopped."""

    def play(self, load: Load) -> Readings | None:
        reads = self._sequencer.play(load.pattern)
        return self._readings(load, reads) if load.meters else None

    def _capacity(self, sequence: Sequence, peaks: Mapping[str, float]) -> Capacity:
        return self._sequencer.capacity(peaks)

    def _shapes(self, shortest: float, meters: Collection[FastMeter]) -> StepShapes:
        return StepShapes(shortest, meters)

    def _readings(self, load: Load, reads: PatternReads) -> Readings:
        """The voltage is the device's: what the sources' own resistance takes is left out."""
        terminal, *returns = load.meters
        current = reads.current[terminal]
        for name in returns:
            current = np.where(np.isnan(current), -reads.current[name], current)
        resistance = sum(meter.resistance for meter in load.meters.values())
        voltage = np.array(load.piece.read_voltages) - resistance * np.nan_to_num(current)
        return flagged(reads.start + load.pattern.read_times(), voltage, terminal, current)

    def _peaks(self, sequence: Sequence) -> dict[str, float]:
        """The terminals that take part, each with its largest voltage."""
        peaks = {stress.terminal: peak(stress) for stress in sequence.stress()}
        for name in peaks:
            channel_of(self._terminals, name, "pulser")
        if other_side := self._other_side(sequence):
            peaks.setdefault(other_side, 0.0)
        return peaks

    def _other_side(self, sequence: Sequence) -> str | None:
        """Where a read's current returns, if that is a channel of the same pulse unit."""
        profile, read = self._profile, sequence.read_terminal
        if read not in (profile.drive, profile.reference):
            return None
        other = profile.reference if read == profile.drive else profile.drive
        wired = self._terminals.get(other, Terminal())
        beside = wired.pulser and wired.instrument == self._terminals[read].instrument
        return other if beside else None

    def _meters(self, sequence: Sequence, peaks: Mapping[str, float]) -> dict[str, FastMeter]:
        reads, read = sequence.reads, sequence.read_terminal
        if read is None or not isinstance(reads, FastReads):
            return {}
        if other := self._other_side(sequence):
            wanted = {read: reads.current_range, other: max(reads.current_range, reads.overrange)}
        else:
            wanted = {read: lone_range(reads)}
        return self._covering(wanted, peaks, reads.current_range)

    def _covering(
        self, wanted: Mapping[str, float], peaks: Mapping[str, float], least: float
    ) -> dict[str, FastMeter]:
        meters = {}
        for name, current in wanted.items():
            if self._terminals[name].buffer:
                raise Refused(f"The buffer on '{name}' hides its current from the pulse unit.")
            meters[name] = meter = self._sequencer.meter(name, current, peaks[name])
            if meter.full_scale < least * (1 - 1e-9):
                raise Refused(
                    f"A read of up to {format_quantity(least, 'A')} is beyond the pulse unit's "
                    f"largest range, {format_quantity(meter.full_scale, 'A')}."
                )
        return meters


def lone_range(reads: FastReads) -> float:
    """With no second channel to catch an overflow, the range leaves more room."""
    return max(reads.current_range, min(2 * reads.current_range, reads.overrange))


def peak(stress: Stress) -> float:
    return max(-stress.low, stress.high)


def flagged(time: Floats, voltage: Floats, terminal: str, current: Floats) -> Readings:
    status = np.isnan(current) * np.uint8(Status.OVERFLOW)
    return Readings(time, voltage, {terminal: current}, status)
