"""The update rule. It works on flat arrays and knows no network."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from instruments.core.roles import Conductances, Indices, Singles
from procedures.arrays.pulse_calibration import MeasuredResponse

_LARGEST_REMAINDER = 0.5
_LEAST_MOVE = 0.15  # steps; a cell that moves less is stuck, or at the end of its range

Step = Callable[[Indices, Indices], Conductances]
"""Moves each cell one step, down (0) or up (1), and reads it."""


def pulse_earned(
    step: Step,
    response: MeasuredResponse,
    pending: Singles,
    levels: Singles,
    rested: NDArray[np.uint8] | None = None,
) -> Indices:
    """Give one step to each weight that has earned one, and return those weights.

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
