"""Arithmetic that skips what is zero. It is slow to import, so import it where it is used."""

import numpy as np
from numba import njit

from instruments.core.roles import Indices, Singles

_LEAST_WORK = 2**22  # multiplications; a smaller product gains nothing
_DENSEST = 0.33  # of the inputs; above this share, BLAS is quicker
_SAMPLE = 256
_CACHED = 2**16  # values of the matrix that stay in a core's own cache


def is_sparse(inputs: Singles, columns: int) -> bool:
    if inputs.size * columns < _LEAST_WORK:
        return False
    sample = inputs.flat[:: inputs.size // _SAMPLE | 1]
    return bool(np.count_nonzero(sample) < _DENSEST * len(sample))


@njit(cache=True, nogil=True, fastmath=True)
def add_product(sums: Singles, inputs: Singles, matrix: Singles) -> None:
    """sums += inputs @ matrix, band by band of the matrix, and four of its rows at a time."""
    band = max(_CACHED // sums.shape[1], 16)
    rows, factors = np.zeros(band + 4, np.uint32), np.zeros(band + 4, np.float32)
    for first in range(0, len(matrix), band):
        # Unsigned indices spare a test for negative ones.
        start, end = np.uint64(first), np.uint64(min(first + band, len(matrix)))
        for vector in range(len(sums)):
            found = np.uint64(0)
            for row in range(start, end):
                rows[found], factors[found] = row, inputs[vector, row]
                found += np.uint64(inputs[vector, row] != 0)
            count = np.int64(found)
            factors[count] = factors[count + 1] = factors[count + 2] = 0
            for k in range(0, count, 4):
                a, b, c, d = rows[k], rows[k + 1], rows[k + 2], rows[k + 3]
                p, q, r, s = factors[k], factors[k + 1], factors[k + 2], factors[k + 3]
                for j in range(sums.shape[1]):
                    sums[vector, j] += (
                        p * matrix[a, j] + q * matrix[b, j] + r * matrix[c, j] + s * matrix[d, j]
                    )


@njit(cache=True, nogil=True)
def reaching(values: Singles, size: float) -> Indices:
    """Where the values have at least this size. As that is rare, eight are searched at a time."""
    marks, count = np.zeros((len(values) + 7) // 8 * 8, np.uint8), 0
    for at in range(len(values)):
        marks[at] = abs(values[at]) >= np.float32(size)
    found = np.empty(len(marks) + 1, np.intp)
    for word, marked in enumerate(marks.view(np.uint64)):
        if marked:
            for at in range(8 * word, 8 * word + 8):
                found[count] = at
                count += marks[at]
    return found[:count]
