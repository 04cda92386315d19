"""What an array's cells can do to the voltages of lines whose sources have resistance.

The lines form four groups: the selected row, the selected column, the other rows and the other
columns. Every voltage and current is monotonic in the conductance between two groups, so its
extremes are among the 16 arrays in which each such conductance is zero or at its highest.
"""

from itertools import product
from typing import NamedTuple

import numpy as np

from instruments.roles import Floats

# The groups that each kind of cell joins: the selected one, those of its row, those of its
# column, and the rest.
_JOINS = np.array([[1, -1, 0, 0], [1, 0, 0, -1], [0, -1, 1, 0], [0, 0, 1, -1]], float)
_EXTREMES = np.array(list(product((0.0, 1.0), repeat=len(_JOINS))))


class Loading(NamedTuple):
    """The worst cases over every state of the array."""

    lowest: float  # voltage across an unselected cell
    highest: float
    current: Floats  # from each group's source


def worst_loading(
    levels: Floats, resistances: Floats, shape: tuple[int, int], conductance: float, excess: float
) -> Loading:
    """`levels` (cases × groups) are the sources' voltages with no load.

    No cell conducts more than `conductance`, apart from `excess` in all, which may be anywhere.
    """
    rows, columns = shape
    counts = np.array([1, columns - 1, rows - 1, (rows - 1) * (columns - 1)])
    joining = _EXTREMES * (counts * conductance + (counts > 0) * excess)
    admittance = _JOINS.T @ (joining[:, :, None] * _JOINS)
    voltages = np.linalg.inv(np.eye(4) + resistances[:, None] * admittance) @ levels.T
    across = (_JOINS @ voltages)[:, 1:][:, counts[1:] > 0]
    return Loading(
        float(across.min(initial=0.0)),
        float(across.max(initial=0.0)),
        np.abs(admittance @ voltages).max(axis=(0, 2)),
    )
