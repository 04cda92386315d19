"""The levels and dwell times of telegraph noise."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from instruments.core.roles import Floats
from labctl.analysis.noise.histograms import Histogram

_APART = 4.5  # standard deviations; splitting a Gaussian gives 2.7, and a sine wave 4.1
_LEAST_SHARE = 0.005
_FEWEST_JUMPS = 5  # each way
_MOST_DWELLS_KEPT = 100_000


class Telegraph(NamedTuple):
    """Each pair is for the low level and then the high one."""

    levels: Floats
    dwell: Floats
    dwell_error: Floats
    jumps: int
    dwells: tuple[Floats, Floats]  # those seen from start to end


def two_levels(found: Histogram) -> Floats | None:
    """The means on each side of the clearest split, if they stand well apart."""
    current, share = found
    if len(current) < 2:
        return None
    scaled = (current - current[0]) / (current[1] - current[0])
    moments = np.cumsum([share, share * scaled, share * scaled**2], axis=1)
    sides = np.array([moments[:, :-1], moments[:, -1:] - moments[:, :-1]])
    sides = sides[:, :, sides[:, 0].min(axis=0) > _LEAST_SHARE]
    if sides.size == 0:
        return None
    means = sides[:, 1] / sides[:, 0]
    variances = sides[:, 2] / sides[:, 0] - means**2 + 1 / 12
    apart = (means[1] - means[0]) / np.sqrt(variances.max(axis=0))
    if apart.max() < _APART:
        return None
    return np.asarray(current[0] + means[:, apart.argmax()] * (current[1] - current[0]))


def telegraph(pieces: Iterable[Floats], interval: float, levels: Floats) -> Telegraph | None:
    """None if there are too few jumps, or they come too fast for the samples to follow.

    A jump counts once the current is three quarters of the way across. The dwell times come from
    the chance of a jump in one interval, so gaps, unfinished dwells and pairs of jumps between two
    samples do not bias them.
    """
    waited, jumps, seen, total = np.zeros((4, 2))
    dwells: tuple[list[float], list[float]] = ([], [])
    for piece in pieces:
        across = (piece - levels[0]) / (levels[1] - levels[0])
        clear = np.flatnonzero(np.abs(across - 0.5) > 0.25)
        high = (across[clear] > 0.5).astype(int)
        changes = np.flatnonzero(np.diff(high))
        waited += np.bincount(high[:-1], np.diff(clear), 2)
        jumps += np.bincount(high[changes], minlength=2)
        good = piece[np.isfinite(piece)]
        upper = (good > levels.mean()).astype(int)
        seen += np.bincount(upper, minlength=2)
        total += np.bincount(upper, good, 2)
        lengths = interval * np.diff(clear[changes + 1])
        for level, kept in enumerate(dwells):
            kept += lengths[high[changes[1:]] == level][: _MOST_DWELLS_KEPT - len(kept)].tolist()
    if jumps.min() < _FEWEST_JUMPS or (either := (jumps / waited).sum()) > 0.5:
        return None
    dwell = interval * waited / jumps * either / -math.log1p(-either)
    low_dwells, high_dwells = map(np.array, dwells)
    return Telegraph(
        total / seen, dwell, dwell / np.sqrt(jumps), int(jumps.sum()), (low_dwells, high_dwells)
    )
