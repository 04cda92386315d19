"""Stops a job whose stresses, each within the disturb limits, add up on unselected cells.

A limit holds for a certain time. Before a cell has been stressed for longer than that, it is read
again, and compared with what it held after its own last pulses.
"""

from collections.abc import Callable

import numpy as np

from instruments.core.errors import InstrumentError
from instruments.core.profile import Profile
from instruments.core.roles import Cost, Indices
from instruments.core.units import format_quantity
from instruments.core.wiring import ArrayWiring

_UNSEEN = 0.25  # of the drift tolerance, so that a short job reads no other cell
_LARGEST_STEP = 0.05  # of the range: what a disturb limit allows in that time
_LEAST_SPAN = 1e-3  # of the most that a read can show, for a profile with no conductance range


class NeighbourWatch:
    def __init__(self, wiring: ArrayWiring, profile: Profile, cost: Cost) -> None:
        self._shape = len(wiring.rows), len(wiring.columns)
        self._tolerance = wiring.drift_tolerance
        self._unwatched = min(_UNSEEN * self._tolerance / _LARGEST_STEP, 1.0)  # of that time
        self._profile = profile
        self._cost = cost
        self._dose = np.zeros(self._shape).ravel()  # since each cell was last looked at
        self._first, self._last = np.full((2, self._dose.size), np.nan)
        self._from_earlier_run = np.zeros(self._dose.size, bool)

    def restart(self) -> None:
        self._from_earlier_run = ~np.isnan(self._first)

    def note_read(self, cell: int, conductance: float) -> None:
        if np.isnan(self._first[cell]):
            self._first[cell] = self._last[cell] = conductance
            self._dose[cell], self._from_earlier_run[cell] = 0.0, False

    def admit(
        self, row: int, column: int, dose: float, read: Callable[[int], float], *, on_all: bool
    ) -> None:
        """Call this before a stress on one cell, which the others on its lines feel, or all.

        `dose` is its share of the time that its limit holds for.
        """
        rows, columns = np.indices(self._shape).reshape(2, -1)
        chosen = (rows == row) & (columns == column)
        feeling = ((rows == row) | (columns == column) | on_all) & ~chosen
        self._first[chosen], self._dose[chosen] = np.nan, 0.0
        most = np.where(np.isnan(self._first), self._unwatched, 1.0)
        if (due := np.flatnonzero(feeling & (self._dose + dose > most))).size:
            self._look(due, read)
        self._dose[feeling] += dose

    def _look(self, cells: Indices, read: Callable[[int], float]) -> None:
        found = {cell: read(cell) for cell in cells.tolist()}
        # No allowed stress moves a cell so far in one step: the sample is another, or hotter.
        earlier = cells[self._from_earlier_run[cells] & ~np.isnan(self._first[cells])]
        if any(self._apart(self._last[cell], found[cell]) > _LARGEST_STEP for cell in earlier):
            self._first[self._from_earlier_run] = np.nan
        for cell, now in found.items():
            self.note_read(cell, now)
            self._last[cell], self._from_earlier_run[cell] = now, False
            first = float(self._first[cell])
            has_moved = self._apart(first, now) > self._tolerance
            if has_moved and self._apart(first, read(cell)) > self._tolerance:  # so not noise
                self._cost.drifted_cells += 1
                raise InstrumentError(
                    f"What was done to other cells has moved cell {cell} from "
                    f"{format_quantity(first, 'S', 3)} to {format_quantity(now, 'S', 3)}, so "
                    "nothing more was sent. Use a smaller voltage, or accept the drift with a "
                    "larger array.drift_tolerance in the bench file."
                )
            self._dose[cell] = 0.0

    def _apart(self, before: float, after: float) -> float:
        """As a share of the range."""
        profile = self._profile
        most = abs(profile.need("read.compliance") / profile.need("read.voltage"))
        low, high = profile.conductance or (0.0, _LEAST_SPAN * most)
        return abs(after - before) / max(high - low, abs(before))
