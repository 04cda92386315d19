"""Draws a Figure with matplotlib, for files and pages."""

import io
import textwrap
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import matplotlib
import matplotlib.axis
import matplotlib.figure
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize
from matplotlib.gridspec import SubplotSpec
from matplotlib.ticker import LogFormatter, LogLocator, MaxNLocator, NullFormatter, NullLocator

from instruments.core.errors import Refused
from instruments.core.roles import Floats
from labctl.plotting.axes import Axis, printable
from labctl.plotting.colours import ON_WHITE
from labctl.plotting.figures import Figure, Panel
from labctl.plotting.looks import SHADING, Look, label_side, looks, placed
from labctl.plotting.marks import Mark
from labctl.plotting.rasters import COLOUR_MAP, Gallery, Heatmap, colour_range
from labctl.storage.drafts import draft_of, unwritable

_MOST_VECTOR_MARKS = 2000  # lines always stay vectors, as filling them in as pixels is far slower
_MOST_IN_KEY = 24
_LETTERS_ACROSS = 45  # a panel
_WIDEST_SUBDIVIDED = 1e5  # a logarithmic axis that spans more has ticks at decades only
# Labels come from users' files, so none is read as mathematics. Text stays editable.
_STYLE: Any = {"text.parse_math": False, "text.usetex": False, "font.size": 9}
_STYLE |= {"svg.fonttype": "none", "pdf.fonttype": 42}


def kind_of(path: Path) -> str:
    if (kind := path.suffix.lower()[1:]) not in ("png", "svg", "pdf"):
        raise Refused(f"The name of a figure ends in .png, .svg or .pdf, unlike {path.name}.")
    return kind


def save(figure: Figure, path: Path) -> Path:
    kind = kind_of(path)
    image = image_of(figure, kind, dpi=200 if kind == "png" else 600)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with draft_of(path, replace=True) as draft:
            draft.write_bytes(image)
    except OSError as error:
        raise unwritable(path, error) from None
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
    heights = [getattr(each, "height", 1.0) for each in figure.panels[:: figure.across]]
    width, height = (4.8, 3.4) if figure.across == 1 else (3.9, 3.0)
    with matplotlib.rc_context(_STYLE):
        size = width * figure.across, 0.2 + height * sum(heights)
        sheet = matplotlib.figure.Figure(figsize=size, layout="constrained")
        sheet.suptitle(textwrap.fill(figure.heading, _LETTERS_ACROSS * figure.across), fontsize=10)
        grid = sheet.add_gridspec(len(heights), figure.across, height_ratios=heights)
        for place, panel in enumerate(figure.panels):
            if isinstance(panel, Gallery):
                _draw_gallery(sheet, grid[place], panel)
                continue
            axes = sheet.add_subplot(grid[place])
            if panel.title:
                axes.set_title(_title_of(panel), fontsize=9, loc="left")
            if isinstance(panel, Heatmap):
                _draw_heatmap(axes, panel)
            else:
                _draw_panel(axes, panel)
    return sheet


def _title_of(panel: Panel | Heatmap) -> str:
    """A long one leaves its last line to the note."""
    title, note = printable(panel.title), panel.note if isinstance(panel, Panel) else ""
    is_crowded = bool(note) and len(title + note) > _LETTERS_ACROSS
    return textwrap.fill(title, _LETTERS_ACROSS) + "\n" * is_crowded


def _draw_heatmap(axes: Axes, panel: Heatmap) -> None:
    _paint([axes], [panel.values], panel.scale)
    _describe(axes.xaxis, panel.x)
    _describe(axes.yaxis, panel.y)
    for text, column, row, colour in panel.numbers():
        axes.text(column, row, text, ha="center", va="center", fontsize=7, color=colour)


def _draw_gallery(sheet: matplotlib.figure.Figure, room: SubplotSpec, panel: Gallery) -> None:
    grid = room.subgridspec(-(-len(panel.images) // panel.across), panel.across)
    frames = [sheet.add_subplot(grid[place]) for place in range(len(panel.images))]
    _paint(frames, [image for _, image in panel.images], panel.scale)
    for axes, (value, _) in zip(frames, panel.images, strict=True):
        axes.set_title(printable(f"{panel.caption} {value:.6g}"), fontsize=8)
        axes.set_box_aspect(1)
        axes.set_axis_off()


def _paint(frames: list[Axes], images: list[Floats], scale: Axis) -> None:
    images = [scale.shown(each) for each in images]
    ends = colour_range(images, scale)
    norm = (LogNorm if scale.log else Normalize)(*ends or (1, 10))
    for axes, image in zip(frames, images, strict=True):
        drawn = axes.imshow(image, COLOUR_MAP, norm, aspect="auto", interpolation="nearest")
    if ends:
        _describe(axes.figure.colorbar(drawn, ax=frames).ax.yaxis, scale)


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
    if panel.note:
        axes.set_title(printable(panel.note), fontsize=7, loc="right")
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
    left, below = label_side(mark, *(axes.transScale + axes.transLimits).transform(at))
    axes.annotate(
        look.label,
        at,
        (-5 if left else 5, -4 if below else 4),
        textcoords="offset points",
        ha="right" if left else "left",
        va="top" if below else "bottom",
        color=look.text_colour,
        fontsize=8,
        zorder=9,
        bbox={"facecolor": ON_WHITE.paper, "alpha": 0.7, "linewidth": 0, "pad": 0.5},
    ).set_in_layout(False)


class _Decades(LogFormatter):
    """As plain text. Typesetting them as mathematics takes most of a figure's time."""

    def __init__(self, text: Callable[[float], str]) -> None:
        super().__init__()
        self._text = text

    def __call__(self, x: float, pos: int | None = None) -> str:
        return super().__call__(x, pos) and self._text(x)


def _describe(drawn: matplotlib.axis.Axis, axis: Axis) -> None:
    low, high = sorted(drawn.get_view_interval())
    label, text = axis.wording(low, high)
    drawn.set_label_text(label)
    is_across = isinstance(drawn, matplotlib.axis.XAxis)
    if axis.names:
        names = [printable(name) for name in axis.names]
        crowded = is_across and sum(map(len, names)) > 35
        size = min(8, 260 / len(names))
        drawn.set_ticks(range(len(names)), names, rotation=90 * crowded, fontsize=size)
    elif axis.log and high > 3 * low:
        drawn.set_major_formatter(_Decades(text))
        drawn.set_minor_formatter(_Decades(text))
        if high / _WIDEST_SUBDIVIDED > low:
            drawn.set_minor_locator(NullLocator())
        elif high < 30 * low:  # one decade's label alone would give no scale
            drawn.set_major_locator(LogLocator(subs=(1, 2, 5)))
            drawn.set_major_formatter(lambda value, _: text(value))
            drawn.set_minor_formatter(NullFormatter())
    else:
        is_long = is_across and max(len(text(float(f"{end:.2g}"))) for end in (low, high)) > 5
        most: Any = 4 if is_long else "auto"
        steps = [1, 2, 5, 10]
        drawn.set_major_locator(MaxNLocator(most, steps=steps, integer=axis.whole, min_n_ticks=1))
        drawn.set_major_formatter(lambda value, _: text(value))
        drawn.set_minor_locator(NullLocator())
