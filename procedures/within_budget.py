"""Write-verify that gives up on a cell at the device's pulse budget, and goes on with the rest."""

from collections.abc import Callable
from typing import cast

import numpy as np

from instruments.guards import GuardedArray
from instruments.roles import Conductances, Floats, Indices
from procedures.write_verify import Outcome, Programmed, Writer

_SPENT = np.uint8(128)  # a status that no instrument gives


class WithinBudget:
    """The array as a Writer sees it. A burst is cut short where the budget ends, and the cell's
    reads are then flagged, so that the Writer leaves it alone."""

    def __init__(self, array: GuardedArray, make_writer: Callable[[GuardedArray], Writer]) -> None:
        self._array = array
        self._spent = np.zeros(array.size, bool)
        self.writer = make_writer(cast(GuardedArray, self))

    @property
    def shortest_width(self) -> float:
        return self._array.shortest_width

    def pulse(self, cells: Indices, amplitude: Floats, width: Floats, count: Indices) -> None:
        allowed = np.minimum(count, self._array.pulses_left(cells))
        self._spent[cells[allowed < count]] = True
        some = allowed > 0
        self._array.pulse(cells[some], amplitude[some], width[some], allowed[some])

    def read(self, cells: Indices) -> Conductances:
        conductance, status = self._array.read(cells)
        return Conductances(conductance, status | self._spent[cells] * _SPENT)

    def program(
        self, cells: Indices, targets: Floats, tolerance: float, max_rounds: int
    ) -> Programmed:
        """A cell that runs out of pulses is missed."""
        before = self._array.pulses_left(cells)
        result = self.writer.program(cells, targets, tolerance, max_rounds)
        spent, self._spent[cells] = self._spent[cells], False
        return result._replace(
            status=result.status & ~_SPENT,
            outcome=np.where(result.status == _SPENT, np.uint8(Outcome.MISSED), result.outcome),
            pulses=np.where(spent, before, result.pulses),
        )
