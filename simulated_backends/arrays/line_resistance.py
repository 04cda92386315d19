"""Linear crossbars whose lines have resistance.

Each row is driven at its column-0 end, and each column is sensed beyond its last row. There is one
segment of line between neighbouring cells, and one between a line's first cell and its source.
"""

import numpy as np

from instruments.core.roles import Floats, Indices


def effective_conductance(conductance: Floats, segment: float) -> Floats:
    """The current out of each column for 1 V on each row, with every other line at 0 V.

    The column currents for any row voltages are `voltages @ result`. Rows are folded one by one
    into a Norton equivalent on the columns, so the cost is rows × columns³, whatever the inputs.
    """
    from scipy.linalg import blas, lapack

    rows, columns = conductance.shape
    if columns > rows:  # by reciprocity, the same array driven from its columns
        return effective_conductance(conductance[::-1, ::-1].T, segment).T[::-1, ::-1]
    cells = conductance * segment  # in units of one segment's conductance
    own, attenuation = _ladders(cells)
    diagonal = np.arange(columns)
    # Only upper triangles count, and Fortran order spares LAPACK its copies.
    passed = np.eye(columns, order="F")  # the share of the currents that gets one segment further
    currents = np.asfortranarray((cells * own * np.exp(-attenuation)).T)
    for row, (cell, lost) in enumerate(zip(cells, attenuation, strict=True)):
        load = np.exp(-np.abs(lost[:, None] - lost)).T
        load *= cell[:, None]
        load *= -cell * own[row]
        load -= passed
        load[diagonal, diagonal] += 2 + cell
        factor, _ = lapack.dpotrf(load, overwrite_a=True, clean=False)
        passed, _ = lapack.dpotri(factor, overwrite_c=True)
        currents[:, : row + 1] = blas.dsymm(1.0, passed, currents[:, : row + 1])
    return currents.T / segment


def delivered_share(
    conductance: Floats, segment: float, row: Indices, column: Indices, half_selected: float
) -> Floats:
    """The share of a pulse that reaches each cell, to first order in the drop along its two lines.

    The other cells on those lines draw current at the share `half_selected` of the pulse.
    """
    rows, columns = conductance.shape
    # Two cells on a line have in common the segments from its source to the nearer of them.
    along_row = np.minimum(np.arange(columns), column[:, None]) + 1
    along_column = rows - np.maximum(np.arange(rows), row[:, None])
    on_lines = (conductance[row] * along_row).sum(1) + (conductance.T[column] * along_column).sum(1)
    selected = conductance[row, column] * (column + 1 + rows - row)
    share: Floats = 1 / (1 + segment * (selected + half_selected * (on_lines - selected)))
    return share


def _ladders(cells: Floats) -> tuple[Floats, Floats]:
    """Each row alone, with the columns at 0 V: the resistance from each node to ground, and the
    logarithm of the factor by which a voltage there falls on its way back to column 0."""
    to_source, to_end = np.ones_like(cells), np.zeros_like(cells)
    for column in range(1, cells.shape[1]):
        behind = to_source[:, column - 1] + cells[:, column - 1]
        to_source[:, column] = behind / (1 + behind)
        ahead = to_end[:, -column] + cells[:, -column]
        to_end[:, -column - 1] = ahead / (1 + ahead)
    steps = np.log1p(to_source + cells)
    return 1 / (to_source + cells + to_end), np.cumsum(steps, axis=1) - steps
