"""Weights in cells whose short-term response hides the lasting one for some seconds."""

import numpy as np

from instruments.bench import Bench
from instruments.core.errors import InstrumentError
from instruments.core.roles import Conductances, Indices
from labctl.learning.rules.mixed_precision import pulse_earned
from labctl.learning.weights.banks import CellBank
from procedures.arrays.pulse_calibration import MeasuredResponse
from procedures.arrays.write_verify import NominalPulses

NOMINAL_STEP = 0.08  # of the range


class SlowCells(CellBank):
    """One cell a weight. An update is the pulses, a wait, and one read of every cell.

    The range is the profile's, since a calibration would spoil the cells' state as made.
    """

    def __init__(self, bench: Bench, count: int, wait: float, rng: np.random.Generator) -> None:
        low, high = bench.profile.need("conductance")
        super().__init__(bench, count, False, rng, MeasuredResponse(low, high, NOMINAL_STEP))
        self.wait = wait
        self.given = np.zeros(count, np.intp)  # potentiating pulses, less depressing ones

    def apply(self) -> int:
        # The rule compares the new read with the old levels, so it gets a copy of those.
        due = pulse_earned(self._pulse_and_wait, self.response, self.pending, self.levels.copy())
        if due.size == 0:
            self.reread()
        return len(due)

    def reread(self) -> None:
        self.bench.clock.sleep(self.wait)
        self.levels[:] = self.response.level(read_all(self.bench, len(self.levels)).conductance)

    def _pulse_and_wait(self, cells: Indices, up: Indices) -> Conductances:
        pulses = NominalPulses.of(self.bench.profile)
        self.bench.array.pulse(cells, pulses.amplitude[up], pulses.width[up])
        self.given[cells] += 2 * up - 1
        self.reread()
        return Conductances(self.conductances()[cells].astype(float), np.zeros_like(up, np.uint8))


def read_all(bench: Bench, count: int) -> Conductances:
    """In a network this small, one unknown weight would make every score wrong."""
    reading = bench.array.read(np.arange(count))
    if (flagged := np.flatnonzero(reading.status)).size:
        raise InstrumentError(
            f"The read of cell {flagged[0]} was in compliance or out of range. Look for shorted "
            "cells with array-map, or raise device.read.compliance in the bench file."
        )
    return reading
