"""DC readings of an array's cell, at a voltage that its whole row could not take."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from instruments.array_lines import Lines, confirm_held
from instruments.errors import Refused
from instruments.requests import Bias, Spot
from instruments.roles import Readings, Smu, Status
from instruments.units import format_quantity

LIMITING = np.uint8(Status.COMPLIANCE | Status.OTHER_COMPLIANCE)

_WORTH_A_READING = 0.05  # of the compliance
_LEAST_LEFT = 0.2  # of the compliance: what the neighbours must leave for the cell itself


class Neighbours(NamedTuple):
    """The currents of the other cells on the selected lines, and the limit that allows for them."""

    in_row: float
    in_column: float
    limit: float


class HalfSelect:
    """The row and the column get the same current limit. When the cell switches on, neither line
    can then drag the other beyond the unselected ones."""

    def __init__(self, smu: Smu, lines: Lines, request: Spot) -> None:
        self._smu, self._lines, self._request = smu, lines, request
        self._row, self._column = lines.profile.drive, lines.profile.reference
        shares = lines.shares(centred=False)
        self._others = {name: share * request.voltage for name, share in shares.items()}
        self._row_level, column_level = (self._others.pop(n) for n in (self._row, self._column))
        self._sensing = Spot(
            self._column,
            column_level,
            lines.most_current,
            also=tuple(self._others),
            # A line's current can be far beyond a fixed range that suits the cell.
            acquisition=replace(request.acquisition, current_range=None),
        )

    def plain_read(self) -> Spot:
        """Of the whole row, at the voltage that the neighbours will have."""
        sensing = self._sensing
        return replace(
            self._request, voltage=-sensing.voltage, delay=0.0, acquisition=sensing.acquisition
        )

    def survey(self, plain: Readings) -> Neighbours:
        """Measure the neighbours with the row at 0 V, where no cell is over its share.

        The unselected lines stay at their levels until `release`.
        """
        smu, most, sensing = self._smu, self._lines.most_current, self._sensing
        own = -float(plain.current[self._column][0])
        self._lines.borrowed()
        levels = {self._row: 0.0, **self._others}
        smu.bias(*(Bias(name, level, most) for name, level in levels.items()))
        reading = smu.spot(replace(sensing, also=tuple(levels)))
        confirm_held(reading, most)
        in_row = float(plain.current[self._row][0]) - own
        in_column = -float(reading.current[self._column][0]) - own
        # Under V/3 both lines can end up between the unselected ones. Their other cells then feed
        # the selected one in series, past both limits.
        backwards = abs(float(reading.current[self._row][0]) - own) if self._others else 0.0
        if backwards > _WORTH_A_READING * self._request.compliance:
            reading = smu.spot(replace(sensing, voltage=-sensing.voltage))
            confirm_held(reading, most)
            backwards = min(backwards, abs(float(reading.current[self._column][0])))
        limit = self._line_limit(max(abs(in_row), abs(in_column)), backwards)
        return Neighbours(in_row, in_column, limit)

    def read(self, neighbours: Neighbours) -> Readings:
        request, limit = self._request, neighbours.limit
        self._smu.bias(Bias(self._column, 0.0, limit), Bias(self._row, self._row_level, limit))
        full = self._smu.spot(replace(self._sensing, compliance=limit, delay=request.delay))
        self._smu.bias(Bias(self._row, 0.0, limit))
        voltage = request.voltage - self._lines.disturb.series_resistance * neighbours.in_row
        current = -full.current[self._column] - neighbours.in_column
        currents = {self._row: current} | dict.fromkeys(request.also, -current)
        limited = (full.status & LIMITING > 0) * np.uint8(Status.COMPLIANCE)
        return Readings(full.time, np.array([voltage]), currents, full.status & ~LIMITING | limited)

    def release(self) -> None:
        self._lines.rest(dict.fromkeys(self._others, self._lines.most_current))

    def _line_limit(self, forwards: float, backwards: float) -> float:
        """What a line may carry, if its other cells take `forwards` and can add `backwards`."""
        request = self._request
        if (needed := (forwards + backwards) / (1 - _LEAST_LEFT)) > request.compliance:
            raise Refused(
                f"At {format_quantity(request.voltage, 'V')}, the other cells on this one's lines "
                f"draw {format_quantity(forwards, 'A', 3)}, so a compliance of "
                f"{format_quantity(request.compliance, 'A')} cannot protect it. Reset them first, "
                f"or raise the compliance above {format_quantity(needed, 'A', 3)}."
            )
        limit = request.compliance - backwards
        if self._others and (series := self._lines.disturb.series_resistance):
            return min(limit, abs(self._row_level) / series)  # which keeps the row above 0 V
        return limit
