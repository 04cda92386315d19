"""The health tests and the conditioning of NIST SP 800-90B, for bits as they are captured."""

import hashlib
import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from instruments.core.roles import Indices

WINDOW = 1024  # bits of one source in a proportion test

_FALSE_ALARM_BITS = 40  # a source with the claimed entropy trips a test once in 2^40
_ENTROPY_IN = 256 + 64  # for each digest to count as full entropy


class Health(NamedTuple):
    """For each source."""

    longest_run: Indices
    highest_count: Indices
    healthy: NDArray[np.bool_]


class HealthTests:
    """The repetition count and adaptive proportion tests, on each source apart.

    In the sources' joint stream, one that sticks would be hidden among the others.
    """

    def __init__(self, sources: int, min_entropy: float) -> None:
        from scipy.special import bdtrc

        self.repetition_cutoff = 1 + math.ceil(_FALSE_ALARM_BITS / min_entropy)
        exceeded = bdtrc(np.arange(WINDOW + 1), WINDOW, 2**-min_entropy)
        self.proportion_cutoff = 1 + int(np.argmax(exceeded <= 2**-_FALSE_ALARM_BITS))
        self._last = np.zeros(sources, bool)
        self._run = np.zeros(sources, np.intp)

    def check(self, bits: NDArray[np.bool_]) -> Health:
        """The next rounds × sources, in whole windows. Runs carry on from the block before."""
        position = np.arange(len(bits))[:, None]
        changed = bits != np.vstack([self._last, bits[:-1]])
        began = np.maximum.accumulate(np.where(changed, position, -self._run), axis=0)
        runs = position - began + 1
        self._last, self._run = bits[-1], runs[-1]
        # Counting the commoner bit, and not the window's first, misses no biased window.
        ones = bits.reshape(-1, WINDOW, bits.shape[1]).sum(axis=1)
        longest, highest = runs.max(axis=0), np.maximum(ones, WINDOW - ones).max(axis=0)
        healthy = (longest < self.repetition_cutoff) & (highest < self.proportion_cutoff)
        return Health(longest, highest, healthy)


def condition(packed: bytes, min_entropy: float) -> NDArray[np.uint8]:
    """The SHA-256 digest of each stretch of bytes that holds enough entropy."""
    size = math.ceil(_ENTROPY_IN / min_entropy / 8)
    starts = range(0, len(packed) - size + 1, size)
    digests = b"".join(hashlib.sha256(packed[at : at + size]).digest() for at in starts)
    return np.frombuffer(digests, np.uint8)
