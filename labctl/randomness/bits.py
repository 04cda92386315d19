"""What the tests and the estimators both need from a stream of bits."""

import numpy as np
from numpy.typing import NDArray

from instruments.core.roles import Indices

Bits = NDArray[np.uint8]
"""One bit in each element."""

MOST_ESTIMATED_BITS = 10_000_000  # their suffix automaton takes 0.3 GB
SEEDED = "Simulated bits come from a seeded generator, so they test the pipeline and not a device."


def windows(bits: Bits, width: int) -> NDArray[np.uint32]:
    """Every `width` neighbouring bits as a number, first bit highest. The width is 32 at most."""
    values, have = bits.astype(np.uint32), 1
    while have < width:
        more = min(have, width - have)
        values = (values[:-more] << np.uint32(more)) | (values[more:] & np.uint32(2**more - 1))
        have += more
    return values


def blocks(bits: Bits, length: int) -> Bits:
    """Whole blocks, one in each row."""
    return bits[: len(bits) // length * length].reshape(-1, length)


def recurrence_distances(bits: Bits, width: int) -> Indices:
    """For each word of `width` bits, how many words ago it last came, or else the stream began."""
    words = np.packbits(blocks(bits, width), axis=1)[:, 0]
    order = np.argsort(words, kind="stable")
    previous = np.full(len(words), -1)
    repeated = words[order[1:]] == words[order[:-1]]
    previous[order[1:]] = np.where(repeated, order[:-1], -1)
    distances: Indices = np.arange(len(words)) - previous
    return distances


def longest_runs(rows: Bits) -> Indices:
    """The longest run of ones in each row."""
    zeros = np.flatnonzero(np.pad(rows, ((0, 0), (1, 1))) == 0)
    starts = np.searchsorted(zeros, np.arange(len(rows)) * (rows.shape[1] + 2))
    longest: Indices = np.maximum.reduceat(np.diff(zeros), starts) - 1
    return longest
