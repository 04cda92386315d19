"""The update rule. It works on flat arrays and knows no network."""

import numpy as np

from instruments.guards import GuardedArray
from instruments.roles import Indices, Singles
from procedures.calibration import PulseResponse
from procedures.write_verify import NominalPulses

_LARGEST_REMAINDER = 0.5


def pulse_earned(
    array: GuardedArray,
    pulses: NominalPulses,
    response: PulseResponse,
    pending: Singles,
    levels: Singles,
) -> Indices:
    """Give one pulse to each weight that has earned one, and return those weights.

    `pending` is the change wanted of each weight, in pulses. `levels` holds the last read of its
    two cells, as shares of the range. Both are brought up to date.
    """
    due = np.flatnonzero((pending >= 1) | (pending <= -1))
    plus, minus = levels[2 * due], levels[2 * due + 1]
    # A pair that is low is potentiated and one that is high depressed, so neither cell saturates.
    potentiate = (plus + minus < 1).astype(np.intp)
    on_minus = (pending[due] > 0) != potentiate
    cells = 2 * due + on_minus
    reading = array.pulse_and_read(cells, pulses.amplitude[potentiate], pulses.width[potentiate])
    level = (reading.conductance - response.low) / (response.high - response.low)
    level = np.where(reading.status == 0, level, levels[cells])
    moved = (level - levels[cells]) * np.where(on_minus, -1, 1) / response.step
    levels[cells] = level
    pending[due] = np.clip(pending[due] - moved, -_LARGEST_REMAINDER, _LARGEST_REMAINDER)
    return due
