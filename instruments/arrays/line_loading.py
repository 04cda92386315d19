"""What an array's cells can do to the voltages of lines whose sources have resistance.

The lines form four groups: the selected row, the selected column, the other rows and the other
columns. Every voltage and current is monotonic in the conductance between two groups, so its
extremes are among the 16 arrays in which each such conductance is zero or at its highest.
"""

from itertools import product
from typing import NamedTuple

import numpy as np

from instruments.core.roles import Floats

# The groups that each kind of cell joins: the selected one, those of its row, those of its
# column, and the rest.
_JOINS = np.array([[1, -1, 0, 0], [1, 0, 0, -1], [0, -1, 1, 0], [0, 0, 1, -1]], float)
_EXTREMES = np.array(list(product((0.0, 1.0), repeat=len(_JOINS))))


class LoadingCells(NamedTuple):
    """None conducts more than `conductance`, apart from `excess` in all, which may be anywhere."""

    rows: int
    columns: int
    conductance: float
    excess: float


class Loading(NamedTuple):
    """The worst cases over every state of the array."""

    lowest: float  # voltage across an unselected cell
    highest: float
    current: Floats  # from each group's source

    @property
    def peak(self) -> float:
        return max(-self.lowest, self.highest)


def worst_loading(
    levels: Floats, resistances: Floats, cells: LoadingCells, line_resistance: float
) -> Loading:
    """`levels` (cases × groups) are the sources' voltages with no load."""
    rows, columns, conductance, excess = cells
    counts = np.array([1, columns - 1, rows - 1, (rows - 1) * (columns - 1)])
    joining = _EXTREMES * (counts * conductance + (counts > 0) * excess)
    admittance = _JOINS.T @ (joining[:, :, None] * _JOINS)
    voltages = np.linalg.inv(np.eye(4) + resistances[:, None] * admittance) @ levels.T
    across = (_JOINS @ voltages)[:, 1:][:, counts[1:] > 0]
    below, above = -float(across.min(initial=0.0)), float(across.max(initial=0.0))
    if levels[0] @ _JOINS[0] > 0:
        above, below = along_lines(above, below, cells, line_resistance)
    else:
        below, above = along_lines(below, above, cells, line_resistance)
    return Loading(-below, above, np.abs(admittance @ voltages).max(axis=(0, 2)))


def along_lines(
    forward: float, reverse: float, cells: LoadingCells, resistance: float
) -> tuple[float, float]:
    """The most that unselected cells see with the selected one's sign and against it, once each
    line has a resistance of its own. The arguments are the same two at the lines' sources.

    A line moves furthest if all its load is at the far end. Its one half-selected cell pulls it
    towards a selected line, and its other cells pull it away.
    """

    def pull(count: int) -> float:
        load = resistance * (count * cells.conductance + cells.excess)
        return load / (1 + load)

    if min(cells.rows, cells.columns) == 1:
        return forward, reverse  # every cell is on a selected line, and those only sag
    by_one, by_the_rest = pull(1), pull(max(cells.rows, cells.columns) - 1)
    moved = by_one * (forward + reverse)
    return forward + by_the_rest * (reverse + moved), reverse + 2 * moved
