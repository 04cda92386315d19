"""Finds where one train of pulses ends and the next begins, from the reads alone."""

from itertools import pairwise

import numpy as np

from instruments.core.roles import Floats
from labctl.analysis.curves import scatter, turning_points

_TURN = 0.25  # of the range: a smaller reversal is no train
_CLEAR_TURN = 9.0  # standard deviations of the smoothed reads
_PLATEAU = 6.0  # standard deviations of a read
_CHANCE = 8.0  # in chi-squared, for each cut that equal lengths move
_MOST_READS = 2000  # of two trains; more are thinned
_NU = np.geomspace(0.05, 300, 48)
_TRIAL_NU = np.r_[-_NU, _NU][:, None]


def find_cuts(reads: Floats) -> list[int]:
    """The first read, the last read of each train, and the last read of all.

    A rough turn may lie anywhere on a plateau. It moves to where two saturating curves fit best,
    and the trains get one length if that fits as well.
    """
    smooth, noise = _smoothed(reads), scatter(reads)
    cuts = turning_points(smooth, _TURN * float(np.ptp(smooth)))
    ends = [0, *cuts[1:-1], len(reads) - 1]
    for _ in range(2):  # the second time with good neighbours
        for n in range(1, len(ends) - 1):
            both = slice(ends[n - 1], ends[n + 1] + 1)
            side = np.sign(smooth[cuts[n]] - smooth[cuts[n - 1]])
            plateau = side * (reads[both] - smooth[cuts[n]]) >= -_PLATEAU * noise
            misfit = _misfit_of_each_cut(reads[both])
            ends[n] = both.start + 1 + int(np.where(plateau, misfit, np.inf)[1:-1].argmin())
    trains = len(ends) - 1
    lengths = {len(reads) // trains} if len(reads) % trains <= 1 else set()
    if trains > 2:  # the file may stop within its last train
        lengths.add(round(ends[-2] / (trains - 1)))
    even = [each for n in lengths if len(each := even_cuts(len(reads), n)) == len(ends)]
    if not even or ends in even:
        return ends
    best = min(even, key=lambda each: _misfit(reads, each))
    allowed = _misfit(reads, ends) * (1 + _CHANCE * trains / len(reads))
    return best if _misfit(reads, best) <= allowed else ends


def even_cuts(reads: int, length: int) -> list[int]:
    """If the trains fill the file exactly, it has no read from before the first pulse."""
    first = length - (reads % length == 0)
    return [0, *range(first, reads - 1, length), reads - 1]


def explained(reads: Floats) -> float:
    """R² of the best saturating curve."""
    total = float(np.var(reads)) * len(reads)
    return 1 - _misfit(reads, [0, len(reads) - 1]) / total if total else 0.0


def _smoothed(reads: Floats) -> Floats:
    """A running median, wide enough that noise makes no turn."""
    from scipy.ndimage import median_filter

    smooth: Floats = median_filter(reads, 3, mode="nearest")
    noise, width = scatter(reads), 3
    while _CLEAR_TURN * noise > _TURN * np.ptp(smooth) * np.sqrt(width) and width < len(reads):
        width += 2 * (1 + width // 4)
        smooth = median_filter(reads, width, mode="reflect")
    return smooth


def _misfit(reads: Floats, cuts: list[int]) -> float:
    return float(sum(_misfit_up_to(reads[a : b + 1])[-1] for a, b in pairwise(cuts)))


def _misfit_of_each_cut(reads: Floats) -> Floats:
    return _misfit_up_to(reads) + _misfit_up_to(reads[::-1])[::-1]


def _misfit_up_to(reads: Floats) -> Floats:
    """The squares that the best a + b · exp(−νx) leaves, from the first read up to each."""
    stride = 1 + len(reads) // _MOST_READS
    y = reads[::stride] - reads[0]
    x, count = np.expm1(-_TRIAL_NU * np.linspace(0, 1, len(y))), np.arange(1, len(y) + 1)
    sum_x, sum_y = x.cumsum(axis=1), y.cumsum()
    spread = (x * x).cumsum(axis=1) - sum_x**2 / count
    shared = (x * y).cumsum(axis=1) - sum_x * sum_y / count
    fitted = (shared**2 / np.where(spread > 0, spread, np.inf)).max(axis=0)
    left = (y * y).cumsum() - sum_y**2 / count - fitted
    return np.asarray(stride * np.interp(np.arange(len(reads)), stride * (count - 1), left))
