"""An update rule that gathers changes in a second set of cells."""

import numpy as np

from instruments.core.roles import Indices
from labctl.learning.rules.base import WeightCells
from labctl.learning.rules.mixed_precision import pulse_finely
from labctl.learning.rules.stochastic import Stochastic

_GAIN = 4.0  # of the fast cells' changes over the weights', which shrinks the noise of their pulses
_PERIOD = 8  # updates from one read of a fast cell to the next


class TikiTaka(Stochastic):
    """Gather stochastic pulses in a second set of cells, and pass them on to the weights in turn.

    It has the digital buffer and the changes of sign of "Fast and robust analog in-memory deep
    neural network training", so the fast cells need no calibration of their resting level.
    """

    name = "tiki-taka"
    copies = 2

    def __init__(self, cells: WeightCells, rng: np.random.Generator) -> None:
        super().__init__(cells, rng)
        count = cells.weight_count
        self.last_read = np.full(count, np.nan, np.float32)  # of the fast weights
        self.inverted = self.rng.random(count) < 0.5  # whether a rise is written as a fall
        self.buffer = np.zeros(count, np.float32)  # in steps
        self.rested = np.zeros(count, np.uint8)

    def apply(self) -> Indices:
        due, falls, rises = self._take_pulses()
        inverted = self.inverted[due]
        falls, rises = np.where(inverted, rises, falls), np.where(inverted, falls, rises)
        self._send(due + self.cells.weight_count, falls, rises)
        self._gather(np.arange(self.updates % _PERIOD, self.cells.weight_count, _PERIOD))
        return pulse_finely(self.cells, self.buffer, self.rested)

    def _pulses_a_step(self) -> float:
        return _GAIN * super()._pulses_a_step()

    def _gather(self, weights: Indices) -> None:
        """Add what these fast weights have gained since their last read to the buffer.

        Their sign is then changed, so that a cell's own drift cancels and it never saturates.
        """
        cells, fast = self.cells, weights + self.cells.weight_count
        reading = cells.read(np.ravel([2 * fast, 2 * fast + 1], "F") if cells.signed else fast)
        levels = np.where(reading.status == 0, cells.response.level(reading.conductance), np.nan)
        now = levels[::2] - levels[1::2] if cells.signed else levels
        gained = np.nan_to_num(now - self.last_read[weights]) / (cells.response.step * _GAIN)
        self.buffer[weights] += np.where(self.inverted[weights], -gained, gained)
        self.last_read[weights] = now
        self.inverted[weights] ^= True
