"""The default update rule: changes add up in the computer until they are worth a pulse."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from instruments.core.roles import Conductances, Floats, Indices, Singles
from labctl.learning.rules.base import UpdateRule, WeightCells
from procedures.arrays.pulse_calibration import MeasuredResponse

_LARGEST_REMAINDER = 0.5  # of the change that earns a pulse
# A shortened pulse aims past the wanted change. Or else a weight that turns back would first have
# to earn a whole pulse again, and that lag slows the learning.
_LEAD, _LARGEST_REMAINDER_WITH_LEAD = 0.7, 0.9  # of that change too
_LEAST_MOVE = 0.15  # of that too; a cell that moves less is stuck, or at the end of its range
_LEAST_ROOM = 0.15  # of the range

Step = Callable[[Indices, Indices], Conductances]
"""Moves each cell one step, down (0) or up (1), and reads it."""

_SizedStep = Callable[[Indices, Indices, Floats | float], Conductances]


class MixedPrecision(UpdateRule):
    """Add up a weight's changes in the computer, send a pulse of that size, and read the cell."""

    name = "mixed-precision"

    def __init__(self, cells: WeightCells, rng: np.random.Generator) -> None:
        super().__init__(cells, rng)
        # Starting at random remainders keeps weights from all earning a pulse at once.
        self.pending[:] = rng.uniform(-0.5, 0.5, cells.weight_count) * cells.resolution
        self.rested = np.zeros(cells.weight_count, np.uint8)

    def apply(self) -> Indices:
        return pulse_finely(self.cells, self.pending, self.rested)


def pulse_finely(cells: WeightCells, pending: Singles, rested: NDArray[np.uint8]) -> Indices:
    """As `pulse_earned`, at the cells' resolution, with each pulse cut to suit the change."""
    levels = cells.levels[: (1 + cells.signed) * cells.weight_count]
    return _pulse(cells.step_and_read, cells.response, pending, levels, rested, cells.resolution)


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
    Its partner then works alone while it has room, or else the weight could only ever move one
    way. All three are brought up to date.
    """
    return _pulse(lambda cells, up, _: step(cells, up), response, pending, levels, rested, 1.0)


def _pulse(
    step: _SizedStep,
    response: MeasuredResponse,
    pending: Singles,
    levels: Singles,
    rested: NDArray[np.uint8] | None,
    resolution: float,
) -> Indices:
    from instruments.core.sparse import reaching

    due: Indices = reaching(pending, resolution)
    if due.size == 0:
        return due
    wanted = pending[due]
    rising = wanted > 0
    if paired := len(levels) != len(pending):
        # A pair that is low is potentiated and one that is high depressed, so neither saturates.
        plus, minus = levels.reshape(-1, 2).take(due, axis=0).T
        second = rising != (plus + minus < 1)
        if rested is not None:
            # A noisy read can rest a good cell, so it is tried again when its partner nears an end.
            marks = rested[due]
            partner = np.where(alone := marks == 1, minus, plus)
            has_room = np.where(rising != alone, 1 - partner, partner) > _LEAST_ROOM
            second = np.where(has_room & (marks > 0), alone, second)
        cells, potentiate = 2 * due + second, rising != second
    else:
        cells, potentiate = due, rising
    before, size, most_left = levels[cells], 1.0, _LARGEST_REMAINDER
    if resolution < 1:
        # A step is measured at mid-range. A saturating cell moves in proportion to the room left.
        room = np.where(potentiate, 1 - before, before).astype(float)
        size = np.minimum((np.abs(wanted) + _LEAD * resolution) / np.clip(2 * room, 0.5, 2), 1)
        most_left = _LARGEST_REMAINDER_WITH_LEAD * resolution
    reading = step(cells, potentiate.astype(np.intp), size)
    level = np.where(reading.status == 0, response.level(reading.conductance), before)
    moved = (level - before) * np.where(potentiate, 1 / response.step, -1 / response.step)
    levels[cells] = level
    left = wanted - np.where(rising, moved, -moved)
    pending[due] = np.clip(left, -most_left, most_left)
    if paired and rested is not None:
        failed = moved < _LEAST_MOVE * resolution
        rested[due[failed]] = 1 + second[failed]
    return due
