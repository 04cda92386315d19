"""What lasts for one run: its stop flag, leave to form, pulse counts and random numbers."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from instruments.core.clock import never
from instruments.core.requests import Request
from instruments.core.roles import Indices
from instruments.safety.exposure import Exposure

Bursts = NDArray[np.int64]
"""A row for each burst: its cell, and its number of pulses."""


class PulseCounts:
    """How many pulses each cell has had. A single device is cell 0."""

    def __init__(self) -> None:
        self._counts = np.zeros(0, np.intp)

    def of(self, cells: Indices) -> Indices:
        return self._reaching(cells)[cells]

    def add(self, cells: Indices, pulses: Indices) -> None:
        np.add.at(self._reaching(cells), cells, pulses)

    def as_bursts(self) -> Bursts:
        cells = np.flatnonzero(self._counts)
        return np.column_stack([cells, self._counts[cells]])

    def _reaching(self, cells: Indices) -> Indices:
        if (missing := int(cells.max(initial=-1)) + 1 - len(self._counts)) > 0:
            self._counts = np.pad(self._counts, (0, missing))
        return self._counts


@dataclass(eq=False)
class RunContext:
    """Enter one with `bench.running`. A run inside another also stops with that one, and spends
    its pulse budget."""

    stop: Callable[[], bool] = never
    may_form: bool = False
    may_simulate: bool = True  # False once the run is labelled as measured
    number: int | None = None  # picks the random numbers; by default the run's place on its bench
    note_burst: Callable[[int, int], None] | None = None  # told the cell and pulses beforehand
    note_request: Callable[[Request], None] | None = None  # told each, before it is carried out
    pulses: PulseCounts = field(default_factory=PulseCounts)
    applied: Exposure = field(default_factory=Exposure)
    read_mode: str | None = None  # "fast" or "smu", once chosen for the reads of sequences
    outer: "RunContext | None" = None
    _generators: int = 0

    @property
    def chain(self) -> list["RunContext"]:
        """This run, and each that it runs inside."""
        return [self, *(self.outer.chain if self.outer else ())]

    def new_rng(self, seed: int) -> np.random.Generator:
        """Each generator follows from the seed, the run's number and how many came before it."""
        entropy = [seed, 2] if self.number is None else [seed, 1, self.number]
        self._generators += 1
        sequence = np.random.SeedSequence(entropy, spawn_key=(self._generators - 1,))
        return np.random.default_rng(sequence)

    def pulses_had(self, cells: Indices) -> Indices:
        """The outermost run's count is usually the highest, but a resumed one carries its own."""
        had: Indices = np.max([each.pulses.of(cells) for each in self.chain], axis=0)
        return had

    def count_pulses(self, cells: Indices, pulses: Indices) -> None:
        """Call this before sending them, so that a run which dies has counted them."""
        for each in self.chain:
            if each.note_burst:
                for cell, count in zip(cells.tolist(), pulses.tolist(), strict=True):
                    each.note_burst(cell, count)
            each.pulses.add(cells, pulses)
