"""Cuts a sequence into pieces that fit a fast source's memory, and are soon over.

A cut comes after a read, so the time from a pulse to its read is always the instrument's.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

from instruments.core.patterns import Capacity
from instruments.core.sequences import ReadStep, Sequence, Step, WaitStep
from instruments.sequencing.shapes import Slope, StepShapes, pulses_in, seconds

LONGEST_PIECE = 0.2  # seconds, so that a caller who sees a failure can stop soon after it
_LONGEST_UNREAD = 10.0  # seconds; it bounds the pulses that a stop leaves in doubt
_LONGEST_WAIT = 1.0  # seconds; the computer keeps a longer one
_MOST_UNROLLED = 32  # pulses; a longer train is a loop of its own


class Stretch(NamedTuple):
    lines: list[Slope]
    repeats: int


class Phrase(NamedTuple):
    """Steps that are not parted, with what they take of a piece."""

    steps: tuple[Step, ...]
    stretches: list[Stretch]
    segments: int
    reads: list[float]  # their voltages
    duration: float

    @property
    def can_loop(self) -> bool:
        return len(self.stretches) == 1 and self.stretches[0].repeats == 1


@dataclass
class SequencePiece:
    """One load of the source."""

    phrases: list[tuple[Phrase, int]] = field(default_factory=list)
    stretches: list[Stretch] = field(default_factory=list)
    read_voltages: list[float] = field(default_factory=list)
    segments: int = 0
    duration: float = 0.0

    @property
    def steps(self) -> set[Step]:
        return {step for phrase, _ in self.phrases for step in phrase.steps}

    def add(self, phrase: Phrase, repeats: int) -> None:
        self.phrases.append((phrase, repeats))
        self.read_voltages += phrase.reads * repeats
        self.segments += phrase.segments
        self.duration += phrase.duration * repeats
        for lines, own in phrase.stretches:
            if own * repeats == 1 and self.stretches and self.stretches[-1].repeats == 1:
                self.stretches[-1].lines.extend(lines)
            else:
                self.stretches.append(Stretch(list(lines), own * repeats))


class SequenceCutter:
    def __init__(self, capacity: Capacity, shapes: StepShapes) -> None:
        self._capacity = capacity
        self._shapes = shapes

    def pieces(self, sequence: Sequence) -> Iterator[SequencePiece | WaitStep]:
        """A piece that would only wait is left to the computer."""
        for piece in self._packed(sequence):
            waits = isinstance(piece, SequencePiece) and all(
                isinstance(s, WaitStep) for s in piece.steps
            )
            yield WaitStep(piece.duration) if waits else piece

    def _packed(self, sequence: Sequence) -> Iterator[SequencePiece | WaitStep]:
        piece = SequencePiece()
        for phrase, left in self._runs(sequence):
            if isinstance(phrase, WaitStep):
                yield from [piece] * bool(piece.phrases)
                yield WaitStep(phrase.duration * left)
                piece = SequencePiece()
                continue
            while left:
                if not (count := min(self._room(piece, phrase), left)) and piece.phrases:
                    yield piece
                    piece = SequencePiece()
                    continue
                piece.add(phrase, count := max(count, 1))
                left -= count
        yield from [piece] * bool(piece.phrases)

    def _runs(self, sequence: Sequence) -> Iterator[tuple[Phrase | WaitStep, int]]:
        """Each phrase, and how many times in a row it comes."""
        if sequence.repeats > 1 and not any(map(_is_long_wait, sequence.distinct)):
            whole = self._phrase(tuple(sequence.steps), _MOST_UNROLLED)
            brief = whole.duration <= LONGEST_PIECE or not whole.reads
            if whole.can_loop and brief and self._fits(whole):
                yield whole, sequence.repeats
                return
        # A lone train is quickest to send as a loop. Many would use up the source's loops.
        lone = sequence.repeats == 1 and sum(pulses_in(s) > 1 for s in sequence.steps) == 1
        runs = [
            (self._phrases(steps, 1 if lone else _MOST_UNROLLED), len(list(same)))
            for steps, same in groupby(_up_to_each_read(sequence.steps))
        ]
        for _ in range(sequence.repeats):
            for phrases, count in runs:
                if len(phrases) == 1:
                    yield phrases[0], count
                else:
                    yield from ((phrase, 1) for _ in range(count) for phrase in phrases)

    def _phrases(self, steps: tuple[Step, ...], most_unrolled: int) -> list[Phrase | WaitStep]:
        """Steps that are too many for one load are halved until they fit."""
        if isinstance(steps[0], WaitStep) and _is_long_wait(steps[0]):
            return [steps[0]]
        phrase, half = self._phrase(steps, most_unrolled), len(steps) // 2
        if half and not self._fits(phrase):
            halves = steps[:half], steps[half:]
            return [part for each in halves for part in self._phrases(each, most_unrolled)]
        return [phrase] * bool(phrase.stretches)

    def _phrase(self, steps: tuple[Step, ...], most_unrolled: int) -> Phrase:
        stretches: list[Stretch] = []
        for is_train, group in groupby(steps, lambda step: pulses_in(step) > most_unrolled):
            if is_train:
                stretches += (Stretch(self._shapes.lines(step), pulses_in(step)) for step in group)
            elif lines := self._shapes.unrolled(group):
                stretches.append(Stretch(lines, 1))
        longest = self._capacity.longest
        segments = sum(
            max(sum(math.ceil(seconds([line]) / longest) for line in lines), 3)
            for lines, _ in stretches
        )
        reads = [step.voltage for step in steps if isinstance(step, ReadStep)]
        duration = sum(seconds(lines) * repeats for lines, repeats in stretches)
        return Phrase(steps, stretches, segments, reads, duration)

    def _fits(self, phrase: Phrase) -> bool:
        most = self._capacity
        return (
            phrase.segments <= most.segments
            and len(phrase.stretches) <= most.loops
            and len(phrase.reads) <= most.reads
        )

    def _room(self, piece: SequencePiece, phrase: Phrase) -> int:
        """How many times the phrase still fits into the piece, as one loop."""
        most = self._capacity
        if (
            piece.segments + phrase.segments > most.segments
            or len(piece.stretches) + len(phrase.stretches) > most.loops
        ):
            return 0
        longest = LONGEST_PIECE if phrase.reads or piece.read_voltages else _LONGEST_UNREAD
        room = int(max(longest - piece.duration, 0.0) / phrase.duration)
        if phrase.reads:
            room = min(room, (most.reads - len(piece.read_voltages)) // len(phrase.reads))
        return room if phrase.can_loop else min(room, 1)


def _is_long_wait(step: Step) -> bool:
    return isinstance(step, WaitStep) and step.duration > _LONGEST_WAIT


def _up_to_each_read(steps: Iterable[Step]) -> Iterator[tuple[Step, ...]]:
    """A long wait stands alone."""
    group: list[Step] = []
    for step in steps:
        if _is_long_wait(step) and group:
            yield tuple(group)
            group = []
        group.append(step)
        if isinstance(step, ReadStep) or _is_long_wait(step):
            yield tuple(group)
            group = []
    if group:
        yield tuple(group)
