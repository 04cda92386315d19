"""One DC reading of an array's cell, at a voltage that its whole row could not take."""

from dataclasses import replace

import numpy as np

from instruments.array_lines import Lines, confirm_held
from instruments.errors import Refused
from instruments.requests import Bias, Spot
from instruments.roles import Readings, Smu, Status
from instruments.units import format_quantity

LIMITING = np.uint8(Status.COMPLIANCE | Status.OTHER_COMPLIANCE)

_WORTH_A_READING = 0.05  # of the compliance
_LEAST_LEFT = 0.2  # of the compliance: what the neighbours must leave for the cell itself


def read_half_selected(smu: Smu, lines: Lines, request: Spot, own: float, row: float) -> Readings:
    """`own` and `row` are the currents of the cell and of its whole row, from a plain read at the
    half-select voltage.

    The column also carries its other cells, so they are measured with the row at 0 V and taken
    off. The row and the column then get the same limit. When the cell switches on, neither line
    can therefore drag the other beyond the unselected ones.
    """
    drive, column, most = lines.profile.drive, lines.profile.reference, lines.most_current
    levels = {name: share * request.voltage for name, share in lines.shares(centred=False).items()}
    row_level, column_level = levels.pop(drive), levels.pop(column)
    lines.borrowed()
    # The column's current can be far beyond a fixed range that suits the cell.
    acquisition = replace(request.acquisition, current_range=None)
    sensing = Spot(column, column_level, most, also=tuple(levels), acquisition=acquisition)
    smu.bias(*(Bias(name, level, most) for name, level in {drive: 0.0, **levels}.items()))
    before = smu.spot(replace(sensing, also=(drive, *levels)))
    confirm_held(before, most)
    sneaking = -float(before.current[column][0]) - own
    # Under V/3 both lines can end up between the unselected ones. Their other cells then feed the
    # selected one in series, past both limits.
    backwards = abs(float(before.current[drive][0]) - own) if levels else 0.0
    if backwards > _WORTH_A_READING * request.compliance:
        reverse = smu.spot(replace(sensing, voltage=-column_level))
        confirm_held(reverse, most)
        backwards = min(backwards, abs(float(reverse.current[column][0])))
    limit = _line_limit(request, max(abs(sneaking), abs(row - own)), backwards)
    series = lines.disturb.series_resistance
    if series and levels:
        limit = min(limit, abs(row_level) / series)  # nor may the resistor take the row below 0 V

    smu.bias(Bias(column, 0.0, limit), Bias(drive, row_level, limit))
    full = smu.spot(replace(sensing, compliance=limit, delay=request.delay))
    smu.bias(Bias(drive, 0.0, limit), *(Bias(name, 0.0, most) for name in levels))
    current = -full.current[column] - sneaking
    status = full.status & ~LIMITING | (full.status & LIMITING > 0) * np.uint8(Status.COMPLIANCE)
    currents = {drive: current} | dict.fromkeys(request.also, -current)
    return Readings(full.time, np.array([request.voltage - series * (row - own)]), currents, status)


def _line_limit(request: Spot, forwards: float, backwards: float) -> float:
    """What a line may carry, if its other cells take `forwards` and can add `backwards`."""
    if (needed := (forwards + backwards) / (1 - _LEAST_LEFT)) > request.compliance:
        raise Refused(
            f"At {format_quantity(request.voltage, 'V')}, the other cells on this one's lines draw "
            f"{format_quantity(forwards, 'A', 3)}, so a compliance of "
            f"{format_quantity(request.compliance, 'A')} cannot protect it. Reset them first, or "
            f"raise the compliance above {format_quantity(needed, 'A', 3)}."
        )
    return request.compliance - backwards
