"""A figure and its panels: what is shown, but not how it is drawn."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Self, get_args

import numpy as np
from numpy.typing import ArrayLike

from instruments.core.errors import Refused, unknown
from instruments.core.roles import Floats, Indices
from labctl.plotting.axes import Axis, printable
from labctl.plotting.marks import Mark, Role, Shape
from labctl.plotting.thinning import ThinnedCurve

_BINS = 4000  # more than the pixels across a printed figure
_BINS_IN_A_PIECE = 400
_MOST_PIECES = 100
_NOWHERE: Floats = np.empty(0)


@dataclass(eq=False)
class Panel:
    """A pair of axes and what is drawn on them. Each method adds something and returns the panel.

    Give all the data, in the axes' units: what is too long to draw is thinned, and keeps its
    spikes. A `role` sets the look: "data", faint "background", "fit", "finding" or "flagged".
    Each label of data gets its own colour. To share one, as a fit may with its data, give both
    the same whole number as `colour`. A float from 0.0 to 1.0 picks from a gradient.
    """

    x: Axis
    y: Axis
    title: str = ""
    marks: list[Mark] = field(default_factory=list)
    note: str = ""  # what was left out, in words

    def line(
        self,
        x: ArrayLike,
        y: ArrayLike,
        label: str = "",
        role: Role = "data",
        *,
        colour: float | None = None,
        split: ArrayLike | None = None,
    ) -> Self:
        """Join points. The line breaks at NaN, and where `split`, such as the cycle, changes."""
        x, y = _columns(x, y)
        starts = np.isnan(x[:-1] + y[:-1]) & ~np.isnan(x[1:] + y[1:])
        if split is not None:
            starts |= np.diff(_columns(x, split)[1]) != 0
        edges = np.r_[0, np.flatnonzero(starts) + 1, len(x)]
        pieces = np.arange(len(edges) - 1)
        if len(x) > 3 * _BINS and len(pieces) > _MOST_PIECES:
            if split is None:  # a trace with many gaps, which are too short to see
                edges, pieces = edges[[0, -1]], pieces[:1]
            else:
                self.note = f"{_MOST_PIECES} of {len(pieces):,} curves"
                pieces = np.linspace(0, pieces[-1], _MOST_PIECES).round().astype(np.intp)
        bins = max(_BINS // len(pieces), _BINS_IN_A_PIECE)
        parts = [self._kept(x, y, edges[each], edges[each + 1], bins) for each in pieces]
        rows = np.concatenate([np.r_[-1, part] for part in parts])[1:]
        x, y = (np.where(rows < 0, np.nan, each[rows]) for each in (x, y))
        return self._add("line", x, y, label, role, colour)

    def steps(
        self,
        edges: ArrayLike,
        heights: ArrayLike,
        label: str = "",
        role: Role = "data",
        *,
        colour: float | None = None,
    ) -> Self:
        """A staircase, such as a histogram or a CDF. There is one more edge than heights."""
        x, y = _columns(np.repeat(edges, 2)[1:-1], np.repeat(heights, 2))
        rows = self._kept(x, y, 0, len(x), _BINS)
        return self._add("steps", x[rows], y[rows], label, role, colour)

    def points(
        self,
        x: ArrayLike,
        y: ArrayLike,
        label: str = "",
        role: Role = "data",
        *,
        colour: float | None = None,
        error: ArrayLike | None = None,
    ) -> Self:
        """Separate points, with bars from y - `error` to y + `error`."""
        x, y, reach = _columns(x, y, 0.0 if error is None else error)
        rows = self._kept(x, y, 0, len(x), _BINS, cloud=True)
        x, y, reach = x[rows], y[rows], reach[rows]
        bars = () if error is None else (y - reach, y + reach)
        return self._add("points", x, y, label, role, colour, *bars)

    def band(
        self,
        x: ArrayLike,
        low: ArrayLike,
        high: ArrayLike,
        label: str = "",
        role: Role = "fit",
        *,
        colour: float | None = None,
    ) -> Self:
        """Shade between two curves, such as the ends of a confidence interval."""
        x, low, high = _columns(x, low, high)
        rows = np.union1d(*(self._kept(x, each, 0, len(x), _BINS) for each in (low, high)))
        return self._add(
            "band", x[rows], high[rows], label, role, colour, low=low[rows], high=high[rows]
        )

    def marker(
        self,
        x: ArrayLike,
        y: ArrayLike,
        label: str = "",
        role: Role = "finding",
        *,
        colour: float | None = None,
    ) -> Self:
        """Ring a point and write the label beside it. Of several points, it goes in the key."""
        x, y = _columns(x, y)
        rows = self._kept(x, y, 0, len(x), _BINS, cloud=True)
        return self._add("marker", x[rows], y[rows], label, role, colour)

    def vertical(
        self, x: float, label: str = "", role: Role = "finding", *, to: float | None = None
    ) -> Self:
        """A line across the panel at x, or a shaded span from x `to` another."""
        return self._add("vertical", _ends(x, to), _NOWHERE, label, role)

    def horizontal(
        self, y: float, label: str = "", role: Role = "finding", *, to: float | None = None
    ) -> Self:
        """A line across the panel at y, or a shaded span from y `to` another."""
        return self._add("horizontal", _NOWHERE, _ends(y, to), label, role)

    def _kept(
        self, x: Floats, y: Floats, first: int, end: int, bins: int, cloud: bool = False
    ) -> Indices:
        if end - first <= 3 * bins:
            return np.arange(first, end)
        curve = ThinnedCurve(bins, log=self.x.log and not cloud, cloud=cloud)
        curve.extend(x[first:end], self.y.shown(y[first:end]))
        self.note = self.note or "thinned"
        return first + curve.kept

    def _add(
        self,
        shape: Shape,
        x: Floats,
        y: Floats,
        label: str,
        role: Role,
        colour: float | None = None,
        low: Floats | None = None,
        high: Floats | None = None,
    ) -> Self:
        if role not in get_args(Role):
            raise unknown("role", role, get_args(Role))
        self.marks.append(Mark(shape, x, y, str(label), role, colour, low, high))
        return self


class Figure:
    """A titled figure of one or more panels, which the report, the window and `save` can draw.

    labctl sets `simulated` on the figure of an analysis. Set it on any other of simulated data.
    """

    def __init__(self, title: str, *panels: Panel, simulated: bool = False) -> None:
        if not panels:
            raise Refused(f"The figure '{title}' needs at least one Panel.")
        self.title, self.panels, self.simulated = title, panels, simulated

    @property
    def heading(self) -> str:
        return printable(self.title) + " (simulated)" * self.simulated

    def save(self, path: str | Path) -> Path:
        """Write a .png, .svg or .pdf file, in place of any that has the name."""
        from labctl.plotting.printing import save  # matplotlib takes a while to import

        return save(self, Path(path))


def _columns(*given: ArrayLike) -> list[Floats]:
    """Of equal length. A single value is repeated."""
    arrays = [np.atleast_1d(np.asarray(each, float)) for each in given]
    if any(each.ndim > 1 for each in arrays) or len({len(each) for each in arrays} - {1}) > 1:
        shapes = " and ".join(str(each.shape) for each in arrays)
        raise Refused(f"A panel needs flat lists of equal length, not of the shapes {shapes}.")
    return list(np.broadcast_arrays(*arrays))


def _ends(first: float, last: float | None) -> Floats:
    return np.array([first] if last is None else [first, last], float)
