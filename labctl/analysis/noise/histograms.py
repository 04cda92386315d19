"""The distribution of a current's samples, gathered a piece at a time."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from instruments.core.roles import Floats

_BINS = 200


class Extent(NamedTuple):
    good: int
    longest_piece: int
    mean: float
    deviation: float
    low: float
    high: float
    step: float  # the meter's resolution, if the samples show one
    drift: float  # from the start to the end


class Histogram(NamedTuple):
    current: Floats
    share: Floats


def extent(pieces: Iterable[Floats]) -> Extent:
    parts, step, ends = [], 0.0, []
    for piece in pieces:
        if len(good := piece[np.isfinite(piece)]):
            parts.append((len(good), len(piece), good.mean(), good.var(), good.min(), good.max()))
            tenth = 1 + len(good) // 10
            ends += [good[:tenth].mean(), good[-tenth:].mean()]
            step = step or _resolution(good[:20_000])
    if not parts:
        return Extent(0, 0, math.nan, math.nan, math.nan, math.nan, 0.0, math.nan)
    counts, lengths, means, variances, lows, highs = np.array(parts).T
    mean = np.average(means, weights=counts)
    deviation = math.sqrt(np.average(variances + (means - mean) ** 2, weights=counts))
    low, high, drift = lows.min(), highs.max(), ends[-1] - ends[0]
    return Extent(int(counts.sum()), int(lengths.max()), mean, deviation, low, high, step, drift)


def _resolution(current: Floats) -> float:
    """Only values that come again and again show the meter's step. A drift skips steps."""
    levels = np.unique(current)
    return float(np.diff(levels).min()) if 1 < len(levels) < len(current) / 2 else 0.0


def histogram(pieces: Iterable[Floats], span: Extent) -> Histogram:
    """Each bin is a whole number of the meter's steps, or some would catch more than others."""
    width = (span.high - span.low) / min(_BINS, 2 * math.sqrt(span.good)) or 1.0
    if span.step:
        width = span.step * math.ceil(width / span.step)
    first = span.low - (span.step or width) / 2
    counts = np.zeros(int((span.high - first) / width) + 1)
    for piece in pieces:
        bins = ((piece[np.isfinite(piece)] - first) / width).astype(int)
        counts += np.bincount(bins, minlength=len(counts))
    return Histogram(first + width * (np.arange(len(counts)) + 0.5), counts / span.good)
