"""An array behind a switch matrix: its assembly from a bench's sources, and its cells' numbers."""

import re

from instruments.arrays.cell_player import CellPlayer
from instruments.arrays.disturb import DisturbCheck
from instruments.arrays.heat import FollowedThermal
from instruments.arrays.lines import ArrayLines
from instruments.arrays.selected_cell import CellPulser, CellSmu
from instruments.core.clock import Clock
from instruments.core.errors import Refused
from instruments.core.layout import Layout
from instruments.core.roles import Cost, Roles
from instruments.sequencing.fast import FastPlayer


def assemble_array(
    layout: Layout, roles: Roles, clock: Clock, cost: Cost
) -> tuple[ArrayLines, FastPlayer | None]:
    """Turn the sources' roles into those of the selected cell."""
    smu = roles.smu
    assert layout.array and smu and roles.matrix  # the bench file has been checked
    series = layout.protection.series_resistor if layout.protection else None
    disturb = DisturbCheck(layout.array, layout.terminals, layout.profile, series or 0.0)
    if roles.thermal:
        roles.thermal = followed = FollowedThermal(roles.thermal)
        disturb.celsius = followed.celsius
    lines = ArrayLines(
        layout.array, layout.terminals, layout.profile, disturb, smu, roles.matrix, cost
    )
    roles.smu = cell = CellSmu(smu, lines, clock)
    roles.pulser = pulser = CellPulser(roles.pulser, smu, cell, lines) if roles.pulser else None
    roles.digitiser = roles.impedance = None
    fast = CellPlayer(roles.sequencer, cell, pulser, lines) if roles.sequencer and pulser else None
    return lines, fast


def number_of_cell(cell: int | tuple[int, int] | str, shape: tuple[int, int]) -> int:
    rows, columns = shape
    cell = _parse_cell(cell) if isinstance(cell, str) else cell
    row, column = cell if isinstance(cell, tuple) else divmod(cell, columns)
    if row not in range(rows) or column not in range(columns):
        raise Refused(
            f"There is no cell {cell} among {rows} × {columns}. Give a number from 0 to "
            f"{rows * columns - 1}, or a row and a column that count from 0."
        )
    return int(row * columns + column)


def _parse_cell(text: str) -> int | tuple[int, int]:
    match = re.fullmatch(r"(\d{1,9})(?:\s*,\s*(\d{1,9}))?", text.strip("[]() "))
    if match is None:
        raise Refused(f"cell: '{text}' is not a number or row,column, such as 7 or 2,5.")
    return int(match[1]) if match[2] is None else (int(match[1]), int(match[2]))
