"""Where each mark of a panel goes and how it looks, so that every renderer shows the same."""

from dataclasses import replace
from numbers import Integral
from typing import NamedTuple

import numpy as np

from instruments.core.roles import Floats
from labctl.plotting.axes import Axis, printable
from labctl.plotting.colours import Palette
from labctl.plotting.figures import Panel
from labctl.plotting.marks import Mark

SHADING = 0.16  # the opacity of bands and spans
_DOTTED_UP_TO = 150  # points in a panel
_SMALL_FROM = 600
_CROSSED_UP_TO = 12  # flagged points on a line; more would hide it, and become a band behind it
_LEAST_VOLTAGE = 1e-6
_DEPTHS = {"background": 1, "data": 2, "flagged": 3, "fit": 4, "finding": 5}


class Look(NamedTuple):
    """Sizes are in points."""

    label: str
    colour: str
    width: float  # of the line, or 0 for none
    dashed: bool
    symbol: str  # one of a mark's, "cross", or none
    hollow: bool
    size: float
    depth: int  # higher lies on top
    text_colour: str


def placed(panel: Panel) -> tuple[Axis, Axis, list[Mark]]:
    """The axes as they are labelled, and those marks that have a place on them, at that place."""
    x_axis = _as_labelled(panel.x, [each.x for each in panel.marks])
    y_axis = _as_labelled(panel.y, [each.y for each in panel.marks])
    is_an_iv_plot = x_axis.quantity == "voltage" and y_axis.unit in ("A", "A/cm²")
    marks = []
    for mark in panel.marks:
        x, y, low, high = x_axis.shown(mark.x), y_axis.shown(mark.y), mark.low, mark.high
        if y_axis.log and is_an_iv_plot and not mark.is_guide:
            # At 0 V only the meter's offset flows, which would add empty decades to the axis.
            y = np.where(np.abs(mark.x) < _LEAST_VOLTAGE, np.nan, y)
        if mark.is_guide:
            x = _from_the_edge(x, mark.x, x_axis, [each.x for each in panel.marks])
            y = _from_the_edge(y, mark.y, y_axis, [each.y for each in panel.marks])
        if low is not None and high is not None:
            if y_axis.log:  # a bar that reaches through zero runs off the foot of the axis
                low, high = np.where(mark.y < 0, (-high, -low), (low, high))
                low = np.where(low > 0, low, y / 1e3)
            low, high = y_axis.shown(low), y_axis.shown(high)
        if np.isfinite(np.r_[x, y]).all() if mark.is_guide else np.isfinite(x + y).any():
            marks.append(replace(mark, x=x, y=y, low=low, high=high))
    return x_axis, y_axis, marks


def _from_the_edge(shown: Floats, given: Floats, axis: Axis, values: list[Floats]) -> Floats:
    """A logarithmic axis has no 0, so a span from there starts at the least value on it."""
    if not axis.log or len(given) < 2:
        return shown
    return np.where(given == 0, np.fmin.reduce(axis.shown(np.concatenate(values))), shown)


def _as_labelled(axis: Axis, values: list[Floats]) -> Axis:
    if not axis.log:
        return axis
    if any((each < 0).any() for each in values):
        return replace(axis, quantity=f"|{axis.quantity}|") if "|" not in axis.quantity else axis
    return axis if any((each > 0).any() for each in values) else replace(axis, log=False)


def looks(marks: list[Mark], palette: Palette) -> list[Look]:
    readings = (each for each in marks if each.role not in ("fit", "background"))
    count = sum(len(each.x) for each in readings)
    labels = list(dict.fromkeys(e.label for e in marks if e.role == "data" and e.colour is None))
    has_lines = any((each.shape, each.role) == ("line", "data") for each in marks)
    numbered = [int(each.colour or 0) for each in marks if isinstance(each.colour, Integral)]
    if (last := max([len(labels) - 1, *numbered])) >= len(palette.data):  # none may repeat
        palette = palette._replace(data=tuple(palette.shade(n / last) for n in range(last + 1)))
    return [
        _look(each, _colour(each, labels, palette), palette, count, has_lines) for each in marks
    ]


def _look(mark: Mark, colour: str, palette: Palette, count: int, has_lines: bool) -> Look:
    width, symbol, hollow, depth = 0.0, "", mark.hollow, _DEPTHS[mark.role]
    sparse = count <= _DOTTED_UP_TO
    size = 2.4 if mark.role == "background" or count > _SMALL_FROM else 4.0 if sparse else 3.2
    text = palette.ink if mark.role == "background" else colour
    if mark.role == "background" and mark.colour is not None:
        colour = palette.tint(colour)
    if mark.strength < 1:
        colour = palette.tint(colour, mark.strength)
    if mark.shape == "marker":
        symbol, hollow, size = "circle", True, 7.0 if len(mark.x) == 1 else 4.5
    elif (mark.shape, mark.role) == ("points", "flagged"):
        symbol, size = "cross", size + 1.5
        if has_lines and len(mark.x) > _CROSSED_UP_TO:
            symbol, size, depth, colour = "circle", 6.0, 0, palette.tint(colour)
    elif mark.shape == "points":
        symbol, size = mark.symbol, size + 0.4 * hollow
    elif mark.shape in ("line", "steps"):
        width = {"background": 0.6, "finding": 1.4, "fit": 1.0}.get(mark.role, 1.2)
        symbol, size = "circle" * (sparse and (mark.role, mark.shape) == ("data", "line")), 3.0
    elif mark.shape == "arrow" or (mark.is_guide and len(mark.x) + len(mark.y) == 1):
        width = 0.8
    dashed = (mark.role == "fit" and mark.shape != "arrow") or mark.is_guide
    depth = depth if width or symbol else 0
    return Look(printable(mark.label), colour, width, dashed, symbol, hollow, size, depth, text)


def label_side(mark: Mark, across: float, up: float) -> tuple[bool, bool]:
    """Whether a label goes to the left, and below, of a place that far across and up the panel."""
    is_span = len(mark.x) > 1  # its label belongs inside it, while there is room
    return across > (0.75 if is_span else 0.6), up > 0.9


def _colour(mark: Mark, labels: list[str], palette: Palette) -> str:
    colour = mark.colour
    if colour is None and mark.role == "data":
        colour = labels.index(mark.label)
    if colour is None:
        by_role = {"background": palette.faint, "finding": palette.finding, "fit": palette.ink}
        return by_role.get(mark.role, palette.flagged)
    if isinstance(colour, Integral):
        return palette.data[int(colour) % len(palette.data)]
    return palette.shade(colour)
