"""Lays out the panels of a figure, and writes it as a file."""

import io
import textwrap
import warnings
from collections.abc import Sequence
from pathlib import Path
from string import ascii_lowercase
from typing import Any

import matplotlib
import matplotlib.figure
from matplotlib.axes import Axes

from instruments.core.errors import Refused
from labctl.plotting.axes import printable
from labctl.plotting.figures import Figure, Panel
from labctl.plotting.print_style import PrintStyle
from labctl.plotting.printing.curves import draw_panel
from labctl.plotting.printing.images import draw_gallery, draw_heatmap
from labctl.plotting.printing.lettering import literal, settings_for, small_size
from labctl.plotting.rasters import Gallery, Heatmap
from labctl.storage.drafts import draft_of, unwritable

_LETTERS_ACROSS = 45  # a panel
_NOTE_COLOUR = "#555555"


class PrintedFigure(matplotlib.figure.Figure):
    """A matplotlib figure that keeps its fonts and sizes whenever it is saved."""

    settings: Any = None
    caption = ""
    left_out: Sequence[tuple[str, str]] = ()  # the runs that it does not show, with the reasons

    def savefig(self, *arguments: Any, **options: Any) -> None:
        with matplotlib.rc_context(self.settings):
            super().savefig(*arguments, **options)

    def _repr_png_(self) -> bytes:
        """What a notebook shows."""
        self.savefig(image := io.BytesIO(), format="png", dpi=150)
        return image.getvalue()


def kind_of(path: Path) -> str:
    if (kind := path.suffix.lower()[1:]) not in ("png", "svg", "pdf"):
        raise Refused(f"The name of a figure ends in .png, .svg or .pdf, unlike {path.name}.")
    return kind


def save(figure: Figure, path: Path, style: PrintStyle | None = None) -> Path:
    kind = kind_of(path)
    image = image_of(figure, kind, 200 if kind == "png" and not style else 600, style)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with draft_of(path, replace=True) as draft:
            draft.write_bytes(image)
    except OSError as error:
        raise unwritable(path, error) from None
    return path


def image_of(figure: Figure, kind: str, dpi: int, style: PrintStyle | None = None) -> bytes:
    """The contents of a file. In SVG and PDF, `dpi` is that of images and of crowded points."""
    image = io.BytesIO()
    with warnings.catch_warnings():
        if kind == "svg":  # whatever shows the file brings its own fonts
            warnings.filterwarnings("ignore", "Glyph .* missing")
        metadata = {"Date": None} if kind == "svg" else None
        draw(figure, style).savefig(image, format=kind, dpi=dpi, metadata=metadata)
    return image.getvalue()


def draw(figure: Figure, style: PrintStyle | None = None) -> PrintedFigure:
    """For a page, under its title, or with a `style` for a journal."""
    heights = [getattr(each, "height", 1.0) for each in figure.panels[:: figure.across]]
    with matplotlib.rc_context(settings := settings_for(style)):
        sheet = PrintedFigure(
            figsize=_size(figure.across, sum(heights), style), layout="constrained"
        )
        sheet.settings = settings
        if not style:
            heading = textwrap.fill(figure.heading, _LETTERS_ACROSS * figure.across)
            sheet.suptitle(heading, fontsize=10)
        grid = sheet.add_gridspec(len(heights), figure.across, height_ratios=heights)
        below = [0.0] * len(heights)  # the room that keys need under each row
        for place, panel in enumerate(figure.panels):
            if isinstance(panel, Gallery):
                draw_gallery(sheet, grid[place], panel)
                if style and figure.simulated:
                    sheet.suptitle(figure.origin, x=0.99, ha="right", fontsize=small_size())
                continue
            axes = sheet.add_subplot(grid[place])
            if isinstance(panel, Heatmap):
                draw_heatmap(axes, panel)
            else:
                row = place // figure.across
                below[row] = max(below[row], draw_panel(axes, panel))
            # In print every panel says that it is simulated, since panels get cut out.
            _write_heading(axes, panel, figure.origin if style else "")
            if style and 1 < len(figure.panels) <= len(ascii_lowercase):
                _write_letter(axes, ascii_lowercase[place], style.font_size + 1)
        if style and not style.height:
            sheet.set_figheight(sheet.get_figheight() + sum(below))
    return sheet


def _size(across: int, rows: float, style: PrintStyle | None) -> tuple[float, float]:
    if style is None:
        width, height = (4.8, 3.4) if across == 1 else (3.9, 3.0)
        return width * across, 0.2 + height * rows
    width, given = style.inches(across)
    return width, given or rows * (0.62 * width / across + 0.065 * style.font_size)


def _write_heading(axes: Axes, panel: Panel | Heatmap, origin: str) -> None:
    """A long title leaves its last line to the note."""
    title = printable(panel.title)
    note = ", ".join(filter(None, (printable(getattr(panel, "note", "")), origin)))
    letters = int(min(_LETTERS_ACROSS, 1.6 * axes.bbox.width / axes.figure.dpi * 72 / 8))
    if title:
        is_crowded = bool(note) and len(title + note) > letters
        axes.set_title(literal(textwrap.fill(title, letters)) + "\n" * is_crowded, loc="left")
    if note:
        size = matplotlib.rcParams["font.size"] - 1.5
        axes.set_title(literal(note), loc="right", fontsize=size, color=_NOTE_COLOUR)


def _write_letter(axes: Axes, letter: str, size: float) -> None:
    """In bold, above the label of the y axis."""
    corner: Any = {"xy": (0, 1), "xycoords": (axes.yaxis.label, axes.transAxes)}
    offset: Any = {"xytext": (0, 3), "textcoords": "offset points", "annotation_clip": False}
    axes.annotate(letter, **corner, **offset, fontsize=size, fontweight="bold")
