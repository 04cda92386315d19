"""Fonts, and the labels and ticks of an axis."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import matplotlib
import matplotlib.axis
import numpy as np
from matplotlib.font_manager import fontManager
from matplotlib.ticker import (
    AutoMinorLocator,
    FixedLocator,
    Formatter,
    Locator,
    LogFormatter,
    LogLocator,
    MaxNLocator,
    NullFormatter,
    NullLocator,
)

from instruments.core.errors import unknown
from labctl.plotting.axes import Axis
from labctl.plotting.print_style import PrintStyle

_WIDEST_SUBDIVIDED = 1e5  # a logarithmic axis that spans more has ticks at decades only
_WIDEST_SUBDIVIDED_IN_PRINT = 1e8
_MULTIPLES = ((1, 2, 3, 4, 5, 6, 8), (1, 2, 5), (1, 3))  # of a decade, from dense to sparse
_DIGIT = 0.64  # its width, as a share of the font's size
_SANS = ("Arial", "Helvetica", "Liberation Sans", "DejaVu Sans")  # matplotlib brings the last
_RAISED = re.compile("(?<=10)[⁻⁰¹²³⁴-⁹]+|⁻[⁰¹²³⁴-⁹]+")
_LOWERED = str.maketrans("⁻⁰¹²³⁴⁵⁶⁷⁸⁹", "-0123456789")
# Text stays editable. On a page none is read as mathematics, which takes most of a figure's time.
_ON_A_PAGE: dict[str, Any] = {"text.parse_math": False, "text.usetex": False, "font.size": 9}
_ON_A_PAGE |= {"svg.fonttype": "none", "pdf.fonttype": 42, "axes.titlesize": "medium"}
_ON_A_PAGE |= {"axes.grid": True, "grid.alpha": 0.25, "axes.axisbelow": True}
_ON_A_PAGE |= {"legend.fontsize": "small", "legend.title_fontsize": "small"}
_TICKS = {"direction": "in", "major.size": 3, "minor.size": 1.6, "major.width": 0.6}
_TICKS |= {"minor.width": 0.45, "major.pad": 3}
_IN_PRINT = {f"{axis}tick.{name}": each for axis in "xy" for name, each in _TICKS.items()}
_IN_PRINT |= {"xtick.top": True, "ytick.right": True, "axes.linewidth": 0.6, "axes.grid": False}
_IN_PRINT |= {"axes.axisbelow": False, "axes.labelpad": 3, "axes.titlepad": 3}
_IN_PRINT |= {"legend.frameon": False, "legend.handlelength": 1.4, "legend.labelspacing": 0.25}
_IN_PRINT |= {"legend.handletextpad": 0.4, "legend.columnspacing": 1, "legend.borderpad": 0.2}
_IN_PRINT |= {"text.parse_math": True, "savefig.dpi": 600, "axes.ymargin": 0.07}


def settings_for(style: PrintStyle | None) -> Any:
    """matplotlib's own settings, for a journal or else for a page."""
    if style is None:
        return _ON_A_PAGE
    installed = {each.name for each in fontManager.ttflist}
    font = style.font or next(each for each in _SANS if each in installed)
    if font not in installed:
        raise unknown("installed font", font, installed)
    small = style.font_size - 1
    sizes = dict.fromkeys(("xtick.labelsize", "ytick.labelsize", "legend.fontsize"), small)
    sizes["legend.title_fontsize"] = small
    fonts = {"font.family": [font, _SANS[-1]], "font.size": style.font_size}
    return _ON_A_PAGE | _IN_PRINT | sizes | fonts


def is_for_print() -> bool:
    return bool(matplotlib.rcParams["text.parse_math"])


def small_size() -> Any:
    return matplotlib.rcParams["legend.fontsize"]


def literal(text: str) -> str:
    """Labels come from users' files, so none is read as mathematics.

    Arial lacks most raised and lowered characters, so in print those alone are set as such.
    """
    if not is_for_print():
        return text
    text = text.replace("$", r"\$").replace("ₐ", r"$\mathdefault{_a}$")
    return _RAISED.sub(lambda run: rf"$\mathdefault{{^{{{run[0].translate(_LOWERED)}}}}}$", text)


class _Aligned(Formatter):
    """With as many decimals on each tick, but for 0."""

    def __init__(self, text: Callable[[float], str]) -> None:
        self._text = text

    def __call__(self, x: float, pos: int | None = None) -> str:
        return self._text(x)

    def format_ticks(self, values: Sequence[float]) -> list[str]:
        texts = list(map(self._text, values))
        if any("$" in each for each in texts):
            return texts
        most = max((len(each.partition(".")[2]) for each in texts), default=0)
        numbers = (float(each.replace("−", "-")) for each in texts)
        return [f"{each:.{most if each else 0}f}".replace("-", "−") for each in numbers]


class _Decades(LogFormatter):
    """matplotlib chooses which ticks get a label, and the axis words it."""

    def __init__(self, text: Callable[[float], str]) -> None:
        super().__init__()
        self._text = text

    def __call__(self, x: float, pos: int | None = None) -> str:
        return super().__call__(x, pos) and self._text(x)


class _Uncrowded(Locator):
    """The first of several choices of ticks whose labels have room, once the panel has its size."""

    def __init__(
        self, drawn: matplotlib.axis.Axis, text: Callable[[float], str], choices: Sequence[Locator]
    ) -> None:
        self._drawn, self._text, self._choices = drawn, text, choices
        self._letter = _DIGIT * float(drawn.get_major_ticks(1)[0].label1.get_fontsize())
        for each in choices:
            each.set_axis(drawn)

    def __call__(self) -> Sequence[float]:
        return next(filter(self._has_room, (each() for each in self._choices)), self._choices[-1]())

    def nonsingular(self, v0: float, v1: float) -> tuple[float, float]:
        return self._choices[0].nonsingular(v0, v1)

    def _has_room(self, ticks: Sequence[float]) -> bool:
        drawn = self._drawn
        if not isinstance(drawn, matplotlib.axis.XAxis):
            return True
        low, high = sorted(drawn.get_view_interval())
        shown = [each for each in ticks if low <= each <= high]
        places = drawn.axes.transData.transform(np.c_[shown, np.ones(len(shown))])[:, 0]
        letters = np.array([len(self._text(each)) for each in shown])
        needed = self._letter * ((letters[1:] + letters[:-1]) / 2 + 1)
        return bool((np.abs(np.diff(places)) * 72 / drawn.figure.dpi >= needed).all())


def describe(drawn: matplotlib.axis.Axis, axis: Axis) -> None:
    """Give an axis its label and its ticks, for the range on show."""
    low, high = sorted(drawn.get_view_interval())
    label, plain = axis.wording(low, high)
    in_print = is_for_print()

    def text(value: float, _: object = None) -> str:
        return literal(plain(value))

    if in_print:
        label = re.sub(r"^\|?[a-z](?=[a-z]{2}|n[ /])", lambda start: start[0].upper(), label)
    drawn.set_label_text(literal(label))
    is_across = isinstance(drawn, matplotlib.axis.XAxis)
    if axis.names:
        _name_ticks(drawn, axis, is_across)
    elif axis.log and high > 3 * low:
        drawn.set_major_formatter(_Decades(text))
        drawn.set_minor_formatter(NullFormatter())
        if high / (_WIDEST_SUBDIVIDED_IN_PRINT if in_print else _WIDEST_SUBDIVIDED) > low:
            drawn.set_minor_locator(NullLocator())
        elif high < 100 * low:  # one decade's label alone would give no scale
            choices = [LogLocator(subs=each) for each in _MULTIPLES[1 if high > 6 * low else 0 :]]
            drawn.set_major_locator(_Uncrowded(drawn, plain, choices))
            drawn.set_major_formatter(text)
    else:
        rounded = partial(MaxNLocator, integer=axis.whole, min_n_ticks=1 if axis.whole else 2)
        usual = rounded(7 if in_print else "auto", steps=[1, 2, 5, 10])
        fewer = [rounded(most, steps=[1, 2, 3, 5, 10]) for most in (4, 3, 2)]
        drawn.set_major_locator(_Uncrowded(drawn, plain, [usual, *fewer]))
        drawn.set_major_formatter(_Aligned(text) if in_print else text)
        is_halved = in_print and not (axis.whole or axis.log)
        drawn.set_minor_locator(AutoMinorLocator(2) if is_halved else NullLocator())


def _name_ticks(drawn: matplotlib.axis.Axis, axis: Axis, is_across: bool) -> None:
    places, names = zip(*axis.named_ticks, strict=True)
    assert drawn.axes
    room = drawn.axes.bbox.size[0 if is_across else 1] * 72 / drawn.axes.figure.dpi / len(names)
    size = min(matplotlib.rcParams["font.size"] - 1, 0.95 * room)
    longest = max(len(line) for name in names for line in name.split("\n"))
    is_crowded = is_across and not axis.places and 0.55 * size * longest > room
    if is_crowded:
        names = tuple(name.replace("\n", ", ") for name in names)
    drawn.set_major_locator(FixedLocator(places))
    drawn.set_ticklabels(list(map(literal, names)), rotation=90 * is_crowded, fontsize=size)
    drawn.set_minor_locator(NullLocator())
