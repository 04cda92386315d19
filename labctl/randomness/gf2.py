"""Linear algebra modulo 2, on many blocks at once."""

import numpy as np
from numpy.typing import NDArray

from instruments.core.roles import Indices
from labctl.randomness.bits import Bits


def ranks(matrices: NDArray[np.uint32]) -> Indices:
    """Each matrix is a row of 32-bit words."""
    rows = matrices.T.copy()
    for at, row in enumerate(rows):
        pivot = row & -row
        rows[at + 1 :] ^= row * (rows[at + 1 :] & pivot != 0)
    independent: Indices = np.count_nonzero(rows, axis=0)
    return independent


def linear_complexities(sequences: Bits) -> Indices:
    """The shortest feedback register for each row, by Berlekamp-Massey.

    Each bit of a word belongs to another sequence, so one operation serves 64 of them.
    """
    count, length = sequences.shape
    padded = np.pad(sequences.T, ((0, 0), (0, -count % 64)))
    backwards = np.ascontiguousarray(np.packbits(padded[::-1], axis=1)).view(np.uint64)
    feedback = np.zeros((length + 2, backwards.shape[1]), np.uint64)
    feedback[0] = ~np.uint64(0)
    # Starting one row earlier at each step multiplies the earlier polynomial by x.
    earlier = np.zeros_like(feedback)
    earlier[length] = feedback[0]
    complexity = np.zeros(padded.shape[1], np.intp)
    for step in range(length):
        start = length - 1 - step
        now, before = feedback[: step + 2], earlier[start : length + 1]
        wrong = np.bitwise_xor.reduce(now[:-1] & backwards[start:], axis=0)
        grows = np.unpackbits(wrong.view(np.uint8)).view(bool) & (2 * complexity <= step)
        complexity[grows] = step + 1 - complexity[grows]
        now ^= before & wrong
        before ^= now & np.packbits(grows).view(np.uint64)
    return complexity[:count]
