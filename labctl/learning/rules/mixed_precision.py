"""The default update rule: changes add up in the computer until they are worth a pulse."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from instruments.core.roles import Conductances, Indices, Singles
from labctl.learning.rules.base import UpdateRule, WeightCells
from procedures.arrays.pulse_calibration import MeasuredResponse

_LARGEST_REMAINDER = 0.5
_LEAST_MOVE = 0.15  # steps; a cell that moves less is stuck, or at the end of its range

Step = Callable[[Indices, Indices], Conductances]
"""Moves each cell one step, down (0) or up (1), and reads it."""


class MixedPrecision(UpdateRule):
    """Pulse a weight once its changes add up to a whole step, and read the cell."""

    name = "mixed-precision"

    def __init__(self, cells: WeightCells, rng: np.random.Generator) -> None:
        super().__init__(cells, rng)
        # Starting at random remainders keeps weights from all earning a pulse at once.
        self.pending[:] = rng.uniform(-0.5, 0.5, cells.weight_count)
        self.rested = np.zeros(cells.weight_count, np.uint8)

    def apply(self) -> Indices:
        cells = self.cells
        return pulse_earned(
            cells.step_and_read, cells.response, self.pending, cells.levels, self.rested
        )


def pulse_earned(
    step: Step,
    response: MeasuredResponse,
    pending: Singles,
    levels: Singles,
    rested: NDArray[np.uint8] | None = None,
) -> Indices:
    """Pulse each weight whose wanted change has reached one step, and return those weights.

    `step(cells, up)` moves each cell one step, up (1) or down (0), and reads it.

    `pending` is the change wanted of each weight, in steps. `levels` holds the last read of each
    cell as a share of the range: two cells for a signed weight, or one for a positive weight.
    `rested` names, for each pair, the cell that last failed to move (1 or 2, or 0 for neither).
    Its partner then works alone, or else the weight could only ever move one way. All three are
    brought up to date.
    """
    from instruments.core.sparse import reaching_one

    due: Indices = reaching_one(pending)
    if due.size == 0:
        return due
    wanted = pending[due]
    rising = wanted > 0
    if paired := len(levels) != len(pending):
        # A pair that is low is potentiated and one that is high depressed, so neither saturates.
        plus, minus = levels.reshape(-1, 2).take(due, axis=0).T
        second = rising != (plus + minus < 1)
        if rested is not None:
            marks = rested[due]
            second = np.where(marks, marks == 1, second)
        cells, potentiate = 2 * due + second, rising != second
    else:
        cells, potentiate = due, rising
    reading, before = step(cells, potentiate.astype(np.intp)), levels[cells]
    level = np.where(reading.status == 0, response.level(reading.conductance), before)
    moved = (level - before) * np.where(potentiate, 1 / response.step, -1 / response.step)
    levels[cells] = level
    left = wanted - np.where(rising, moved, -moved)
    pending[due] = np.clip(left, -_LARGEST_REMAINDER, _LARGEST_REMAINDER)
    if paired and rested is not None:
        failed = moved < _LEAST_MOVE
        rested[due[failed]] = 1 + second[failed]
    return due
