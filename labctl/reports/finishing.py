"""What every figure gets last: plain text, quick logarithmic axes, and its file format."""

import warnings
from pathlib import Path
from typing import BinaryIO

import matplotlib
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatter, NullLocator

_LONGEST_LABEL = 60
_WIDEST_SUBDIVIDED = 1e5  # a logarithmic axis that spans more has ticks at decades only
_RAISED = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


class _PowersOfTen(LogFormatter):
    """As plain text. Typesetting them as mathematics takes most of a figure's time."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        if not super().__call__(x, pos):
            return ""
        factor, _, exponent = f"{x:.3e}".partition("e")
        power = "10" + str(int(exponent)).translate(_RAISED)
        return power if float(factor) == 1 else f"{float(factor):g}×{power}"


def finish(figure: Figure, title: str, remark: str = "") -> Figure:
    """Labels come from users' files, so none is read as mathematics. `remark` is never cut."""
    figure.suptitle(printable(title) + remark, fontsize=10, parse_math=False)
    for axes in figure.axes:
        texts = [axes.title, axes.xaxis.label, axes.yaxis.label]
        if legend := axes.get_legend():
            legend.set_in_layout(False)
            texts += legend.get_texts()
        for text in texts:
            text.set(text=printable(text.get_text()), parse_math=False)
        for axis in (axes.xaxis, axes.yaxis):
            if axis.get_scale() == "log":
                _label_powers(axis)
    return figure


def printable(text: str) -> str:
    """Short enough for a figure, and without the control characters that SVG cannot hold."""
    text = text if len(text) <= _LONGEST_LABEL else text[: _LONGEST_LABEL - 1] + "…"
    return "".join(each if each.isprintable() or each == "\n" else " " for each in text)


def _label_powers(axis: Axis) -> None:
    axis.set_major_formatter(_PowersOfTen())
    axis.set_minor_formatter(_PowersOfTen())
    low, high = sorted(axis.get_view_interval())
    if high / _WIDEST_SUBDIVIDED > low:
        axis.set_minor_locator(NullLocator())


def save(figure: Figure, target: Path | BinaryIO, kind: str, dpi: int) -> None:
    """`dpi` is that of images, and of marks too many to keep as vectors."""
    text_stays_text = matplotlib.rc_context({"svg.fonttype": "none", "pdf.fonttype": 42})
    with text_stays_text, warnings.catch_warnings():
        if kind == "svg":  # whatever shows the file brings its own fonts
            warnings.filterwarnings("ignore", "Glyph .* missing")
        metadata = {"Date": None} if kind == "svg" else None
        figure.savefig(target, format=kind, dpi=dpi, metadata=metadata)
