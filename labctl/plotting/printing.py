"""Draws a Figure with matplotlib, for files and pages."""

import io
import warnings
from pathlib import Path
from typing import Any

import matplotlib
import matplotlib.axis
import matplotlib.figure
import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogFormatter, MaxNLocator, NullLocator

from instruments.core.errors import Refused
from labctl.plotting.axes import Axis, printable, tick_text
from labctl.plotting.colours import ON_WHITE
from labctl.plotting.figures import Figure, Panel
from labctl.plotting.looks import SHADING, Look, looks, placed
from labctl.plotting.marks import Mark

KINDS = ("png", "svg", "pdf")

_MOST_VECTOR_MARKS = 2000  # lines always stay vectors, as filling them in as pixels is far slower
_MOST_IN_KEY = 24
_WIDEST_SUBDIVIDED = 1e5  # a logarithmic axis that spans more has ticks at decades only
# Labels come from users' files, so none is read as mathematics. Text stays editable.
_STYLE: Any = {"text.parse_math": False, "text.usetex": False, "font.size": 9}
_STYLE |= {"svg.fonttype": "none", "pdf.fonttype": 42}


def save(figure: Figure, path: Path) -> Path:
    if (kind := path.suffix.lower()[1:]) not in KINDS:
        raise Refused(f"The name of a figure ends in .png, .svg or .pdf, unlike {path.name}.")
    path.write_bytes(image_of(figure, kind, dpi=200 if kind == "png" else 600))
    return path


def image_of(figure: Figure, kind: str, dpi: int) -> bytes:
    """The contents of a file. In SVG and PDF, `dpi` is that of images and of crowded points."""
    image = io.BytesIO()
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        if kind == "svg":  # whatever shows the file brings its own fonts
            warnings.filterwarnings("ignore", "Glyph .* missing")
        metadata = {"Date": None} if kind == "svg" else None
        draw(figure).savefig(image, format=kind, dpi=dpi, metadata=metadata)
    return image.getvalue()


def draw(figure: Figure) -> matplotlib.figure.Figure:
    count = len(figure.panels)
    across = 2 if count == 4 else min(count, 3)
    down = -(-count // across)
    size = (4.8, 3.6) if count == 1 else (3.7 * across, 0.2 + 3.0 * down)
    with matplotlib.rc_context(_STYLE):
        sheet = matplotlib.figure.Figure(figsize=size, layout="constrained")
        sheet.suptitle(figure.heading, fontsize=10)
        for place, panel in enumerate(figure.panels, 1):
            _draw_panel(sheet.add_subplot(down, across, place), panel)
    return sheet


def _draw_panel(axes: Axes, panel: Panel) -> None:
    x_axis, y_axis, marks = placed(panel)
    axes.set(xscale="log" if x_axis.log else "linear", yscale="log" if y_axis.log else "linear")
    styled = list(zip(marks, looks(marks, ON_WHITE), strict=True))
    key: dict[str, Any] = {}
    for mark, look in styled:
        drawn = _draw_mark(axes, mark, look)
        if look.label and not mark.is_labelled_in_place:
            key.setdefault(look.label, drawn)
    axes.set(xlim=x_axis.limits or axes.get_xlim(), ylim=y_axis.limits or axes.get_ylim())
    _describe(axes.xaxis, x_axis)
    _describe(axes.yaxis, y_axis)
    for mark, look in styled:
        if look.label and mark.is_labelled_in_place:
            _write_label(axes, mark, look)
    axes.grid(alpha=0.25)
    axes.set_axisbelow(True)
    if panel.title:
        axes.set_title(printable(panel.title), fontsize=9, loc="left")
    if panel.note:
        axes.set_title(panel.note, fontsize=7, loc="right")
    if 0 < len(key) <= _MOST_IN_KEY:
        axes.legend(key.values(), key, fontsize=8).set(in_layout=False, zorder=10)


def _draw_mark(axes: Axes, mark: Mark, look: Look) -> Any:
    shading: Any = {"color": look.colour, "alpha": SHADING, "linewidth": 0, "zorder": look.depth}
    stroke: Any = {"color": look.colour, "linewidth": look.width, "zorder": look.depth}
    stroke["linestyle"] = "" if not look.width else "--" if look.dashed else "-"
    if mark.shape == "vertical":
        return axes.axvline(*mark.x, **stroke) if look.width else axes.axvspan(*mark.x, **shading)
    if mark.shape == "horizontal":
        return axes.axhline(*mark.y, **stroke) if look.width else axes.axhspan(*mark.y, **shading)
    if mark.low is not None and mark.high is not None:
        if mark.shape == "band":
            return axes.fill_between(mark.x, mark.low, mark.high, **shading)
        axes.vlines(mark.x, mark.low, mark.high, look.colour, linewidth=0.8, zorder=look.depth)
    return axes.plot(
        mark.x,
        mark.y,
        marker=look.symbol.lower(),
        markersize=look.size,
        markeredgewidth={"o": 0, "x": 0.7}.get(look.symbol, 1.2),
        fillstyle="none" if look.symbol == "O" else "full",
        rasterized=not look.width and len(mark.x) > _MOST_VECTOR_MARKS,
        **stroke,
    )[0]


def _write_label(axes: Axes, mark: Mark, look: Look) -> None:
    """Beside its mark, on the side that has more room."""
    at = mark.x[0] if len(mark.x) else axes.get_xlim()[1], (*mark.y, axes.get_ylim()[1])[0]
    across, up = (axes.transScale + axes.transLimits).transform(at)
    left, below = across > 0.6 and len(mark.x) < 2, up > 0.9
    axes.annotate(
        look.label,
        at,
        (-5 if left else 5, -4 if below else 4),
        textcoords="offset points",
        ha="right" if left else "left",
        va="top" if below else "bottom",
        color=ON_WHITE.ink if mark.role == "background" else look.colour,
        fontsize=8,
        zorder=9,
        bbox={"facecolor": ON_WHITE.paper, "alpha": 0.7, "linewidth": 0, "pad": 0.5},
    ).set_in_layout(False)


class _Decades(LogFormatter):
    """As plain text. Typesetting them as mathematics takes most of a figure's time."""

    def __init__(self, largest: float, size: float) -> None:
        super().__init__()
        self._largest, self._size = largest, size

    def __call__(self, x: float, pos: int | None = None) -> str:
        return super().__call__(x, pos) and tick_text(x / self._size, self._largest, log=True)


def _describe(drawn: matplotlib.axis.Axis, axis: Axis) -> None:
    low, high = sorted(np.abs(drawn.get_view_interval()))
    label, size = axis.heading(high)
    drawn.set_label_text(label)
    if axis.names:
        names = [printable(name) for name in axis.names]
        crowded = drawn.axis_name == "x" and sum(map(len, names)) > 35  # type: ignore[attr-defined]
        drawn.set_ticks(range(len(names)), names, rotation=90 * crowded, fontsize=8)
    elif axis.log:
        drawn.set_major_formatter(_Decades(high / size, size))
        drawn.set_minor_formatter(_Decades(high / size, size))
        if high / _WIDEST_SUBDIVIDED > low:
            drawn.set_minor_locator(NullLocator())
    else:
        ticks = MaxNLocator("auto", steps=[1, 2, 5, 10], integer=axis.whole, min_n_ticks=1)
        drawn.set_major_locator(ticks)
        drawn.set_major_formatter(lambda value, _: tick_text(value / size, high / size, log=False))
