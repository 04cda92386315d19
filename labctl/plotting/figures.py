"""A figure and its panels: what is shown, but not how it is drawn."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self, get_args

import numpy as np
from numpy.typing import ArrayLike

from instruments.core.errors import Refused, unknown
from instruments.core.roles import Floats
from labctl.plotting.axes import Axis, printable
from labctl.plotting.marks import Mark, Role, Shape, Symbol
from labctl.plotting.print_style import PrintStyle
from labctl.plotting.rasters import Gallery, Heatmap
from labctl.plotting.thinning import ThinnedCurve

_BINS = 4000  # more than the pixels across a printed figure
_BINS_IN_A_PIECE = 400
_MOST_PIECES = 100
_NOWHERE: Floats = np.empty(0)
# Each corner is a step across, and one of: foot, lower quartile, median, upper quartile, top, gap.
_BOX = ((0, 0), (0, 1), (-0.3, 1), (-0.3, 3), (0, 3), (0, 4), (0, 5))
_BOX_STROKES: tuple[tuple[Sequence[tuple[float, int]], Role], ...] = (
    ((*_BOX, (0, 1), (0.3, 1), (0.3, 3), (0, 3), (0, 5)), "data"),
    (((-0.3, 2), (0.3, 2), (0, 5)), "finding"),
)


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
    height: float = 1.0  # against the usual, such as 0.4 for residuals
    key_title: str = ""  # what the entries of the key are values of
    above: Axis | None = None  # another scale along the top, with `names` at `places` of x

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
        spans = [slice(*edges[each : each + 2]) for each in pieces]
        parts = [self._thinned(x[part], y[part], bins).points() for part in spans]
        gap = np.full((2, 1), np.nan)
        x, y = np.hstack([each for part in parts for each in (gap, part)])[:, 1:]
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
        return self._add("steps", *self._thinned(x, y).points(), label, role, colour)

    def cdf(self, values: ArrayLike, label: str = "", *, colour: float | None = None) -> Self:
        """The share of the values that lie at or below each x."""
        x = np.sort(self.x.shown(values), axis=None)
        x = x[np.isfinite(x)]
        edges, shares = np.r_[x[:1], x, x[-1:]], np.linspace(0, 1, len(x) + 1)
        return self.steps(edges, shares, label, colour=colour) if x.size else self

    def boxes(
        self, groups: Sequence[ArrayLike], label: str = "", *, colour: float | None = None
    ) -> Self:
        """A box plot of each group, at x = 0, 1, 2 and so on.

        A whisker reaches the furthest value within 1.5 heights of its box.
        """
        heights, places, outliers = np.full((len(groups), 6), np.nan), [], []
        for place, group in enumerate(groups):
            values = self.y.shown(group)
            if (values := values[np.isfinite(values)]).size:
                lower, median, upper = np.percentile(values, [25, 50, 75])
                is_out = np.abs(values - (lower + upper) / 2) > 2 * (upper - lower)
                near = np.r_[values[~is_out], lower, upper]
                heights[place, :5] = near.min(), lower, median, upper, near.max()
                places += [place] * int(is_out.sum())
                outliers += values[is_out].tolist()
        for outline, role in _BOX_STROKES:
            across, up = zip(*outline, strict=True)
            x = np.add.outer(np.arange(len(groups)), across)
            self._add("steps", x.ravel(), heights[:, up].ravel(), label, role, colour)
        return self.points(places, outliers, label, colour=colour)

    def points(
        self,
        x: ArrayLike,
        y: ArrayLike,
        label: str = "",
        role: Role = "data",
        *,
        colour: float | None = None,
        error: ArrayLike | None = None,
        between: tuple[ArrayLike, ArrayLike] | None = None,
        symbol: Symbol = "circle",
        hollow: bool = False,
    ) -> Self:
        """Separate points, with bars from y - `error` to y + `error`, or `between` two values."""
        if symbol not in get_args(Symbol):
            raise unknown("symbol", symbol, get_args(Symbol))
        if error is not None:
            y, reach = _columns(y, error)
            between = y - reach, y + reach
        x, y, *bars = _columns(x, y, *between or ())
        rows = self._thinned(x, y, cloud=True).kept
        self._add("points", x[rows], y[rows], label, role, colour, *(bar[rows] for bar in bars))
        self.marks[-1] = replace(self.marks[-1], symbol=symbol, hollow=hollow)
        return self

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
        rows = np.union1d(*(self._thinned(x, each).kept for each in (low, high)))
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
        rows = self._thinned(x, y, cloud=True).kept
        return self._add("marker", x[rows], y[rows], label, role, colour)

    def text(self, x: float, y: float, label: str, *, colour: float | None = None) -> Self:
        """Write words that are centred on a place."""
        across, up = _columns(x, y)
        return self._add("text", across, up, label, "fit", colour)

    def arrow(
        self, start: tuple[float, float], end: tuple[float, float], *, colour: float | None = None
    ) -> Self:
        """An arrow between two places, such as the direction of a sweep."""
        x, y = np.array([start, end], float).T
        return self._add("arrow", x, y, "", "fit", colour)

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

    def _thinned(
        self, x: Floats, y: Floats, bins: int = _BINS, cloud: bool = False
    ) -> ThinnedCurve:
        curve = ThinnedCurve(bins, log=self.x.log and not cloud, cloud=cloud)
        curve.extend(x, y)
        if curve.thinned:
            self.note = self.note or "thinned"
        return curve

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


AnyPanel = Panel | Heatmap | Gallery


class Figure:
    """A titled figure of one or more panels, which the report, the window and `save` can draw.

    Panels fill rows of `across`, or of up to three.
    labctl sets `simulated` on the figure of an analysis. Set it on any other of simulated data.
    """

    def __init__(
        self, title: str, *panels: AnyPanel, simulated: bool = False, across: int = 0
    ) -> None:
        if not panels:
            raise Refused(f"The figure '{title}' needs at least one Panel.")
        self.title, self.panels, self.simulated = title, panels, simulated
        self.partly_measured = False  # simulated data beside measured, as the key tells
        self.caption = ""
        self.across = across or (2 if len(panels) == 4 else min(len(panels), 3))

    @property
    def origin(self) -> str:
        """What every picture of the figure says of simulated data. Empty for measured data."""
        return ("partly " * self.partly_measured + "simulated") * self.simulated

    @property
    def heading(self) -> str:
        return printable(self.title) + simulated_suffix(self.simulated, self.origin)

    def save(self, path: str | Path, style: PrintStyle | None = None) -> Path:
        """Write a .png, .svg or .pdf file, in place of any that has the name.

        With a `style`, it has the size and the look of a figure in a journal.
        """
        from labctl.plotting.printing import save  # matplotlib takes a while to import

        return save(self, Path(path), style)


def simulated_suffix(simulated: bool, origin: str = "simulated") -> str:
    """For the end of a title or a name."""
    return f" ({origin})" if simulated else ""


def _columns(*given: ArrayLike) -> list[Floats]:
    """Of equal length. A single value is repeated."""
    arrays = [np.atleast_1d(np.asarray(each, float)) for each in given]
    if any(each.ndim > 1 for each in arrays) or len({len(each) for each in arrays} - {1}) > 1:
        shapes = " and ".join(str(each.shape) for each in arrays)
        raise Refused(f"A panel needs flat lists of equal length, not of the shapes {shapes}.")
    return list(np.broadcast_arrays(*arrays))


def _ends(first: float, last: float | None) -> Floats:
    return np.array([first] if last is None else [first, last], float)
