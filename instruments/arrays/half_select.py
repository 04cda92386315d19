"""DC readings of an array's cell, at a voltage that its whole row could not take.

The row gets V/2, the column -V/2 and every other line 0 V, whatever scheme the pulses use. When
the cell switches on, the line whose SMU limits first is dragged towards the other, and no two SMUs
limit at quite the same current. That leaves the neighbours within V/2. Under V/3 they would get
up to 2V/3.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from instruments.arrays.lines import ArrayLines, confirm_held
from instruments.core.errors import Refused
from instruments.core.requests import Bias, Spot
from instruments.core.roles import LIMITING, Readings, Smu, Status
from instruments.core.units import format_quantity

_LEAST_LEFT = 0.2  # of the compliance: what the neighbours must leave for the cell itself


class Neighbours(NamedTuple):
    """The currents of the other cells on the selected lines."""

    in_row: float
    in_column: float


class HalfSelect:
    """Both lines get the compliance: past 0 V, a dragged line's other cells feed the cell too."""

    def __init__(self, smu: Smu, lines: ArrayLines, request: Spot) -> None:
        self._smu, self._lines, self._request = smu, lines, request
        self._row, self._column = lines.profile.drive, lines.profile.reference
        self._half = request.voltage / 2
        # A line's current can be far beyond a fixed range that suits the cell.
        self._acquisition = replace(request.acquisition, current_range=None)

    def plain_read(self) -> Spot:
        """Of the whole row, at the voltage that the neighbours will have."""
        return replace(self._request, voltage=self._half, delay=0.0, acquisition=self._acquisition)

    def survey(self, plain: Readings) -> Neighbours:
        """Measure the column's cells with the row at 0 V, where no cell is over its share."""
        most, own = self._lines.most_current, -float(plain.current[self._column][0])
        self._lines.borrowed()
        self._smu.bias(Bias(self._row, 0.0, most))
        reading = self._read_column(most)
        confirm_held(reading, most)
        neighbours = Neighbours(
            float(plain.current[self._row][0]) - own, -float(reading.current[self._column][0]) - own
        )
        self._check_compliance(max(map(abs, neighbours)))
        return neighbours

    def read(self, neighbours: Neighbours) -> Readings:
        request, limit = self._request, self._request.compliance
        self._smu.bias(Bias(self._column, 0.0, limit), Bias(self._row, self._half, limit))
        full = self._read_column(limit, request.delay)
        self._smu.bias(Bias(self._row, 0.0, limit))
        voltage = request.voltage - self._lines.disturb.series_resistance * neighbours.in_row
        current = -full.current[self._column] - neighbours.in_column
        currents = {self._row: current} | dict.fromkeys(request.also, -current)
        limited = (full.status & LIMITING > 0) * np.uint8(Status.COMPLIANCE)
        return Readings(full.time, np.array([voltage]), currents, full.status & ~LIMITING | limited)

    def _read_column(self, compliance: float, delay: float = 0.0) -> Readings:
        return self._smu.spot(
            Spot(self._column, -self._half, compliance, delay, acquisition=self._acquisition)
        )

    def _check_compliance(self, drawn: float) -> None:
        request = self._request
        if (needed := drawn / (1 - _LEAST_LEFT)) > request.compliance:
            raise Refused(
                f"At {format_quantity(request.voltage, 'V')}, the other cells on this one's lines "
                f"draw {format_quantity(drawn, 'A', 3)}, so a compliance of "
                f"{format_quantity(request.compliance, 'A')} cannot protect it. Reset them first, "
                f"or raise the compliance above {format_quantity(needed, 'A', 3)}."
            )
