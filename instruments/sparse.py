"""Arithmetic that skips what is zero. It is slow to import, so import it where it is used."""

import numpy as np
from numba import njit

from instruments.roles import Indices, Singles

_LEAST_WORK = 2**22  # multiplications; a smaller product gains nothing
_DENSEST = 0.3  # of the inputs; above this share, BLAS is quicker
_SAMPLE = 256


def is_sparse(inputs: Singles, columns: int) -> bool:
    if inputs.size * columns < _LEAST_WORK:
        return False
    sample = inputs.flat[:: inputs.size // _SAMPLE | 1]
    return bool(np.count_nonzero(sample) < _DENSEST * len(sample))


@njit(cache=True, nogil=True, fastmath=True)
def add_product(sums: Singles, inputs: Singles, matrix: Singles) -> None:
    """sums += inputs @ matrix, four rows of the matrix at a time."""
    rows = np.zeros(inputs.shape[1] + 4, np.uint32)
    factors = np.zeros(inputs.shape[1] + 4, np.float32)
    for vector in range(len(sums)):
        count = 0
        for row in range(inputs.shape[1]):
            rows[count], factors[count] = row, inputs[vector, row]
            count += inputs[vector, row] != 0
        factors[count] = factors[count + 1] = factors[count + 2] = 0
        for k in range(0, count, 4):
            a, b, c, d = rows[k], rows[k + 1], rows[k + 2], rows[k + 3]
            p, q, r, s = factors[k], factors[k + 1], factors[k + 2], factors[k + 3]
            for j in range(sums.shape[1]):
                sums[vector, j] += (
                    p * matrix[a, j] + q * matrix[b, j] + r * matrix[c, j] + s * matrix[d, j]
                )


@njit(cache=True, nogil=True)
def reaching_one(values: Singles) -> Indices:
    """Where the size is 1 or more. As that is rare, the marks are searched eight at a time."""
    marks, count = np.zeros((len(values) + 7) // 8 * 8, np.uint8), 0
    for at in range(len(values)):
        marks[at] = abs(values[at]) >= np.float32(1)
    found = np.empty(len(marks) + 1, np.intp)
    for word, marked in enumerate(marks.view(np.uint64)):
        if marked:
            for at in range(8 * word, 8 * word + 8):
                found[count] = at
                count += marks[at]
    return found[:count]
