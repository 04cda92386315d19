"""Draws a panel of lines and points."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from labctl.plotting.axes import Axis, printable
from labctl.plotting.colours import ON_WHITE
from labctl.plotting.figures import Panel
from labctl.plotting.looks import SHADING, Look, label_side, looks, placed
from labctl.plotting.marks import Mark
from labctl.plotting.printing.keys import add_key, find_room_for_key, put_key_below
from labctl.plotting.printing.lettering import describe, is_for_print, literal, small_size

_MOST_VECTOR_MARKS = 2000  # lines always stay vectors, as filling them in as pixels is far slower
_MOST_IN_KEY = 24
_SYMBOLS = {"circle": "o", "square": "s", "triangle": "^", "diamond": "D", "cross": "x", "": ""}
_SIZES = {"square": 0.9, "triangle": 1.1, "diamond": 0.8}  # that look as large as a circle


def draw_panel(axes: Axes, panel: Panel) -> float:
    """Gives the height, in inches, of a key that had to go below the panel."""
    x_axis, y_axis, marks = placed(panel)
    axes.set(xscale="log" if x_axis.log else "linear", yscale="log" if y_axis.log else "linear")
    styled = list(zip(marks, looks(marks, ON_WHITE), strict=True))
    key: dict[str, Any] = {}
    for mark, look in styled:
        drawn = _draw_mark(axes, mark, look)
        if look.label and not mark.is_labelled_in_place:
            key.setdefault(literal(look.label), drawn)
    axes.set(xlim=_limits(x_axis, axes.get_xlim()), ylim=_limits(y_axis, axes.get_ylim()))
    for mark, look in styled:
        if look.label and mark.is_labelled_in_place:
            _write_label(axes, mark, look)
    key, title = key if len(key) <= _MOST_IN_KEY else {}, literal(printable(panel.key_title))
    if key:
        add_key(axes, key, title)
    is_placed = not (key and is_for_print()) or find_room_for_key(axes, panel, marks, key, title)
    describe(axes.xaxis, x_axis)
    describe(axes.yaxis, y_axis)
    if panel.above:
        axes.tick_params(which="both", top=False)
        describe(axes.secondary_xaxis("top").xaxis, panel.above)
    return 0.0 if is_placed else put_key_below(axes, key, title)


def _limits(axis: Axis, automatic: tuple[float, float]) -> tuple[float, float]:
    low, high = axis.limits or automatic
    return automatic[0] if np.isnan(low) else low, automatic[1] if np.isnan(high) else high


def _draw_mark(axes: Axes, mark: Mark, look: Look) -> Any:
    shading: Any = {"color": look.colour, "alpha": SHADING, "linewidth": 0, "zorder": look.depth}
    # Below 2, so that the frame and its ticks lie on top of the data.
    stroke: Any = {"color": look.colour, "linewidth": look.width, "zorder": 1 + look.depth / 10}
    stroke["linestyle"] = "" if not look.width else "--" if look.dashed else "-"
    if mark.shape == "vertical":
        return axes.axvline(*mark.x, **stroke) if look.width else axes.axvspan(*mark.x, **shading)
    if mark.shape == "horizontal":
        return axes.axhline(*mark.y, **stroke) if look.width else axes.axhspan(*mark.y, **shading)
    if mark.shape == "arrow":
        start, end = zip(mark.x, mark.y, strict=True)
        head = {"arrowstyle": "-|>", "mutation_scale": 6, "shrinkA": 0, "shrinkB": 0}
        return axes.annotate("", end, start, arrowprops=head | stroke).set_in_layout(False)
    if mark.low is not None and mark.high is not None:
        if mark.shape == "band":
            return axes.fill_between(mark.x, mark.low, mark.high, **shading)
        axes.vlines(mark.x, mark.low, mark.high, look.colour, lw=0.8, zorder=stroke["zorder"])
    is_outlined = look.hollow or look.symbol == "cross"
    return axes.plot(
        mark.x,
        mark.y,
        marker=_SYMBOLS[look.symbol],
        markersize=look.size * _SIZES.get(look.symbol, 1),
        markeredgewidth=1.2 if mark.shape == "marker" else 0.7 * is_outlined,
        fillstyle="none" if look.hollow else "full",
        rasterized=not look.width and len(mark.x) > _MOST_VECTOR_MARKS,
        **stroke,
    )[0]


def _write_label(axes: Axes, mark: Mark, look: Look) -> None:
    """Beside its mark, on the side that has more room."""
    at = mark.x[0] if len(mark.x) else axes.get_xlim()[1], (*mark.y, axes.get_ylim()[1])[0]
    left, below = label_side(mark, *(axes.transScale + axes.transLimits).transform(at))
    place: Any = {"ha": "right" if left else "left", "va": "top" if below else "bottom"}
    place["xytext"] = -5 if left else 5, -5 if below else 4
    if mark.shape == "text":
        place = {"ha": "center", "va": "center", "xytext": (0, 0)}
    axes.annotate(
        literal(look.label),
        at,
        textcoords="offset points",
        color=look.text_colour,
        fontsize=small_size(),
        zorder=9,
        bbox={"facecolor": ON_WHITE.paper, "alpha": 0.7, "linewidth": 0, "pad": 0.5},
        **place,
    ).set_in_layout(False)
