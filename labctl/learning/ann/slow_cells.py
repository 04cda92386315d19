"""Weights in cells whose short-term response hides the lasting one for some seconds."""

import numpy as np

from instruments.bench import Bench
from instruments.core.errors import InstrumentError
from instruments.core.roles import Conductances, Floats, Indices, Singles
from labctl.learning.rules.base import UpdateRule
from labctl.learning.weights.banks import CellBank
from procedures.arrays.pulse_calibration import MeasuredResponse

NOMINAL_STEP = 0.08  # of the range


class SlowCells(CellBank):
    """One cell a weight. An update is the pulses, a wait, and one read of every cell.

    The range is the profile's, since a calibration would spoil the cells' state as made.
    """

    def __init__(
        self,
        bench: Bench,
        count: int,
        wait: float,
        rule: type[UpdateRule],
        rng: np.random.Generator,
    ) -> None:
        low, high = bench.profile.need("conductance")
        super().__init__(bench, count, False, rule, rng, MeasuredResponse(low, high, NOMINAL_STEP))
        self.wait = wait
        self.given = np.zeros(len(self.levels), np.intp)  # potentiating pulses, less depressing
        self._fresh: Singles | None = None  # the levels, if read since this update's last pulse

    def apply(self) -> int:
        self._fresh = None
        pulsed = super().apply()
        self.levels[:] = self._fresh_levels()  # only now, as the rule compares with the old ones
        return pulsed

    def read_pulsed(self) -> None:
        """Every update has ended with a read of all the cells."""

    def reread(self, reads: int = 1) -> None:
        self._fresh = None
        self.levels[:] = self._fresh_levels()

    def step_and_read(
        self, cells: Indices, up: Indices, size: Floats | float = 1.0
    ) -> Conductances:
        self.step_unread(cells, up)
        return self.read(cells)

    def step_unread(
        self, cells: Indices, up: Indices, count: Indices | int = 1, size: float = 1.0
    ) -> None:
        """Pulses are always whole, as in the paper."""
        super().step_unread(cells, up, count)
        self.given[cells] += (2 * up - 1) * count
        self._fresh = None

    def read(self, cells: Indices) -> Conductances:
        siemens = self.response.conductance(self._fresh_levels()[cells].astype(float))
        return Conductances(
            siemens.astype(np.float32).astype(float), np.zeros(len(cells), np.uint8)
        )

    def _fresh_levels(self) -> Singles:
        if self._fresh is None:
            self.bench.clock.sleep(self.wait)
            reading = read_all(self.bench, len(self.levels))
            self._fresh = self.response.level(reading.conductance).astype(np.float32)
        return self._fresh


def read_all(bench: Bench, count: int) -> Conductances:
    """In a network this small, one unknown weight would make every score wrong."""
    reading = bench.array.read(np.arange(count))
    if (flagged := np.flatnonzero(reading.status)).size:
        raise InstrumentError(
            f"The read of cell {flagged[0]} was in compliance or out of range. Look for shorted "
            "cells with array-map, or raise device.read.compliance in the bench file."
        )
    return reading
