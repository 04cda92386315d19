"""A curve of any length in bounded memory."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from instruments.core.roles import Floats, Indices

_BINS_FOR_A_SWEEP = 20  # with fewer, its corners would be cut


class ThinnedCurve:
    """Keeps the lowest and highest point of each of `bins` stretches of rows, so no spike is lost.

    With `log`, the stretches grow with the row number, as a logarithmic x axis needs. A `cloud`
    whose x is in no order keeps an even sample instead, since its extremes would mislead. So
    would those of a line that loops many times, which keeps evenly spaced stretches whole.
    """

    def __init__(self, bins: int, *, log: bool = False, cloud: bool = False) -> None:
        self.x: Floats = np.empty(0)
        self.y: Floats = np.empty(0)
        self.rows = 0
        self.kept: Indices = np.empty(0, np.intp)  # the row of each point
        self._bins, self._log, self._cloud = bins, log, cloud
        self._unordered = False
        self._loop_rows = 0  # in each whole stretch, once the line is seen to loop
        self._stride = 1

    @property
    def thinned(self) -> bool:
        return len(self.x) < self.rows

    def points(self) -> tuple[Floats, Floats]:
        """x and y, with a NaN where whole stretches are left out."""
        if not self._loop_rows:
            return self.x, self.y
        gaps = np.flatnonzero(np.diff(self.kept // self._loop_rows) > 1) + 1
        return np.insert(self.x, gaps, np.nan), np.insert(self.y, gaps, np.nan)

    def extend(self, x: NDArray[Any], y: NDArray[Any]) -> None:
        first, self.rows = self.rows, self.rows + len(x)
        self._judge_order(x)
        # A quick first pass, in stretches much shorter than the final ones.
        stretch = (first if self._log else self.rows) // (4 * self._bins)
        if self._loop_rows:
            step = -(-self._loop_rows // self._bins)
            chosen = np.arange(-first % step, len(x), step)
        elif stretch <= 2:
            chosen = np.arange(len(x))
        elif self._unordered:
            chosen = np.arange(-first % stretch, len(x), stretch)
        else:
            chosen = _extremes_of_stretches(y, stretch)
        self.kept = np.concatenate([self.kept, first + chosen])
        self.x = np.concatenate([self.x, x[chosen]])
        self.y = np.concatenate([self.y, y[chosen]])
        if len(self.x) > 3 * self._bins:
            kept = self._whole_stretches() if self._loop_rows else self._representatives()
            self.kept, self.x, self.y = self.kept[kept], self.x[kept], self.y[kept]

    def _judge_order(self, x: NDArray[Any]) -> None:
        if self._unordered or self._loop_rows:
            return
        if not ((x[1:] < x[:-1]).any() or (x[:1] < self.x[-1:, None]).any()):
            return
        if self._cloud:
            self._unordered = True
        elif self.rows > 3 * self._bins:
            sweeps = _sweeps(np.concatenate([self.x, x]))
            if sweeps * _BINS_FOR_A_SWEEP > self._bins:
                self._loop_rows = max(4 * self.rows // sweeps, self._bins // 10)

    def _whole_stretches(self) -> Indices:
        stretch = self.kept // self._loop_rows
        while True:
            kept = np.flatnonzero((stretch % self._stride == 0) | (stretch == stretch[-1]))
            if len(kept) <= 3 * self._bins or self._stride > stretch[-1]:
                return kept
            self._stride *= 2

    def _representatives(self) -> Indices:
        along = np.log1p(self.kept) / np.log1p(self.rows) if self._log else self.kept / self.rows
        bins = (along * self._bins * (2 if self._unordered else 1)).astype(np.intp)
        starts = np.flatnonzero(np.diff(bins, prepend=-1))
        if self._unordered:
            return starts
        lengths = np.diff(starts, append=len(bins))
        found = [np.array([0, len(bins) - 1])]
        for extreme in (np.fmin, np.fmax):
            hits = np.flatnonzero(self.y == np.repeat(extreme.reduceat(self.y, starts), lengths))
            found.append(hits[np.diff(bins[hits], prepend=-1) > 0])
        return np.unique(np.concatenate(found))


def _extremes_of_stretches(y: NDArray[Any], stretch: int) -> Indices:
    whole = len(y) // stretch * stretch
    found = [np.array([0, len(y) - 1])]
    for first, table in ((0, y[:whole].reshape(-1, stretch)), (whole, y[None, whole:])):
        if table.size == 0:
            continue
        starts = first + stretch * np.arange(len(table))
        low = high = table
        if np.isnan(table.min()):
            low, high = (np.where(np.isnan(table), end, table) for end in (np.inf, -np.inf))
        found += [starts + low.argmin(axis=1), starts + high.argmax(axis=1)]
    return np.unique(np.concatenate(found))


def _sweeps(x: Floats) -> int:
    """How often x goes from one end of its range to the other."""
    if not (x := x[np.isfinite(x)]).size:
        return 0
    middle, reach = x.max() / 2 + x.min() / 2, x.max() / 4 - x.min() / 4
    is_high = x[np.abs(x - middle) > reach] > middle
    return int(np.count_nonzero(is_high[1:] != is_high[:-1]))
