"""A curve of any length in bounded memory."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from instruments.core.roles import Floats, Indices


class ThinnedCurve:
    """Keeps the lowest and highest point of each of `bins` stretches of rows, so no spike is lost.

    With `log`, the stretches grow with the row number, as a logarithmic x axis needs. A `cloud`
    whose x is in no order keeps an even sample instead, since its extremes would mislead.
    """

    def __init__(self, bins: int, *, log: bool = False, cloud: bool = False) -> None:
        self.x: Floats = np.empty(0)
        self.y: Floats = np.empty(0)
        self.rows = 0
        self.kept: Indices = np.empty(0, np.intp)  # the row of each point
        self._bins, self._log, self._cloud = bins, log, cloud
        self._unordered = False

    @property
    def thinned(self) -> bool:
        return len(self.x) < self.rows

    def extend(self, x: NDArray[Any], y: NDArray[Any]) -> None:
        if self._cloud and not self._unordered:
            self._unordered = bool((x[1:] < x[:-1]).any() or (x[:1] < self.x[-1:, None]).any())
        first, self.rows = self.rows, self.rows + len(x)
        # A quick first pass, in stretches much shorter than the final ones.
        stretch = (first if self._log else self.rows) // (4 * self._bins)
        if stretch <= 2:
            chosen = np.arange(len(x))
        elif self._unordered:
            chosen = np.arange(-first % stretch, len(x), stretch)
        else:
            chosen = _extremes_of_stretches(y, stretch)
        self.kept = np.concatenate([self.kept, first + chosen])
        self.x = np.concatenate([self.x, x[chosen]])
        self.y = np.concatenate([self.y, y[chosen]])
        if len(self.x) > 3 * self._bins:
            kept = self._representatives()
            self.kept, self.x, self.y = self.kept[kept], self.x[kept], self.y[kept]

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
