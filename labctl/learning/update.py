"""The update rule. It works on flat arrays and knows no network."""

from collections.abc import Callable

import numpy as np

from instruments.roles import Conductances, Indices, Singles
from procedures.pulse_calibration import PulseResponse

_LARGEST_REMAINDER = 0.5

Step = Callable[[Indices, Indices], Conductances]
"""Moves each cell one step, down (0) or up (1), and reads it."""


def pulse_earned(step: Step, response: PulseResponse, pending: Singles, levels: Singles) -> Indices:
    """Give one step to each weight that has earned one, and return those weights.

    `pending` is the change wanted of each weight, in steps. `levels` holds the last read of each
    cell as a share of the range: two cells for a signed weight, or one for a positive weight.
    Both are brought up to date.
    """
    due = np.flatnonzero((pending >= 1) | (pending <= -1))
    if due.size == 0:
        return due
    rising = pending[due] > 0
    if len(levels) == len(pending):
        cells, potentiate = due, rising
    else:
        # A pair that is low is potentiated and one that is high depressed, so neither saturates.
        potentiate = levels[2 * due] + levels[2 * due + 1] < 1
        cells = 2 * due + (rising != potentiate)
    reading = step(cells, potentiate.astype(np.intp))
    level = np.where(reading.status == 0, response.level(reading.conductance), levels[cells])
    moved = (level - levels[cells]) * np.where(rising == potentiate, 1, -1) / response.step
    levels[cells] = level
    pending[due] = np.clip(pending[due] - moved, -_LARGEST_REMAINDER, _LARGEST_REMAINDER)
    return due
