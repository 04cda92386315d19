"""The update that an array can make by itself, with no product in the computer and no read."""

import numpy as np

from instruments.core.roles import Indices, Singles
from labctl.learning.rules.base import UpdateRule, WeightCells, add_exact_product

_LONGEST_TRAIN = 31  # slots for one example, and so the most pulses that it gives a weight


class Stochastic(UpdateRule):
    """Fire rows and columns at random, pulse the cells where they coincide, and read nothing.

    It follows "Acceleration of Deep Neural Network Training with Resistive Cross-Point Devices".
    """

    name = "stochastic"

    def __init__(self, cells: WeightCells, rng: np.random.Generator) -> None:
        super().__init__(cells, rng)
        # A rise and a fall do not cancel in a cell, so both are counted and both are sent.
        self.net_pulses, self.all_pulses = np.zeros((2, cells.weight_count), np.float32)
        self.updates = 0

    def add_product(self, layer: slice, inputs: Singles, errors: Singles, steps: float) -> None:
        """A row fires with a chance in proportion to its input, and a column to its error."""
        tallest = [np.abs(each).max(axis=1, keepdims=True) + 1e-30 for each in (inputs, errors)]
        most_pulses = abs(steps) * self._pulses_a_step() * tallest[0] * tallest[1]
        slots = np.clip(np.ceil(most_pulses), 1, _LONGEST_TRAIN)
        chance = np.sqrt(np.minimum(most_pulses / slots, 1))
        repeats = slots.ravel().astype(np.intp)
        rows, columns = (
            self._fired(np.repeat(values * (chance / top), repeats, axis=0))
            for values, top in zip((inputs, errors), tallest, strict=True)
        )
        shape = inputs.shape[1], errors.shape[1]
        add_exact_product(self.net_pulses[layer].reshape(shape), rows, columns, np.sign(steps))
        add_exact_product(self.all_pulses[layer].reshape(shape), abs(rows), abs(columns), 1.0)

    def apply(self) -> Indices:
        due, falls, rises = self._take_pulses()
        self._send(due, falls, rises)
        return due

    def _pulses_a_step(self) -> float:
        return 1 / self.cells.resolution

    def _fired(self, chances: Singles) -> Singles:
        """1 or −1 where a line fires, by the sign of its chance, and otherwise 0."""
        fired: Singles = np.sign(chances) * (
            self.rng.random(chances.shape, np.float32) < abs(chances)
        )
        return fired

    def _take_pulses(self) -> tuple[Indices, Indices, Indices]:
        """The weights that are to be pulsed, and how many times each falls and rises."""
        if self.pending.any():  # a change that came with no inputs and errors is rounded at random
            wanted = self.pending * np.float32(self._pulses_a_step())
            wanted += self.rng.random(len(wanted), np.float32)
            whole = np.clip(np.floor(wanted), -_LONGEST_TRAIN, _LONGEST_TRAIN)
            self.net_pulses += whole
            self.all_pulses += abs(whole)
            self.pending[:] = 0
        due = np.flatnonzero(self.all_pulses > 0)
        net, both = self.net_pulses[due].astype(np.intp), self.all_pulses[due].astype(np.intp)
        self.net_pulses[due] = self.all_pulses[due] = 0
        return due, (both - net) // 2, (both + net) // 2

    def _send(self, weights: Indices, falls: Indices, rises: Indices) -> None:
        """The two cells of a pair take turns, and so does the direction that goes first."""
        cells, self.updates = self.cells, self.updates + 1
        second = self.updates % 2 if cells.signed else 0
        chosen = (1 + cells.signed) * weights + second
        for rising in (0, 1) if self.updates % 4 < 2 else (1, 0):
            counts = rises if rising else falls
            if (some := np.flatnonzero(counts)).size:
                up = np.full(len(some), rising ^ second)
                cells.step_unread(chosen[some], up, counts[some], cells.resolution)
