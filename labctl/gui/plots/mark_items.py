"""Draws the marks of a panel with pyqtgraph."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pyqtgraph as pg
from PyQt6.QtCore import QPointF, QRectF, Qt
from PyQt6.QtGui import QColor
from PyQt6.QtWidgets import QGraphicsPathItem

from instruments.core.roles import Floats
from labctl.gui import theme
from labctl.plotting.axes import Axis
from labctl.plotting.looks import SHADING, Look, label_side, looks
from labctl.plotting.marks import Mark

_PIXELS_IN_A_POINT = 1.45
_SMOOTH_UP_TO = 100  # lengths of the y axis; wide, smoothed lines are slow to draw
_ALWAYS_SMOOTH = 150  # points
_SYMBOLS = {  # pyqtgraph's name, and the signs in the key: filled and hollow
    "circle": ("o", "●○"),
    "square": ("s", "■□"),
    "triangle": ("t1", "▲△"),
    "diamond": ("d", "◆◇"),
    "cross": ("x", "✖✖"),
    "": ("", "▒▒"),
}

KeyEntry = tuple[str, str, str]
"""A sign, its colour and its meaning."""


def on_screen(mark: Mark, x_axis: Axis, y_axis: Axis) -> Mark:
    """In pyqtgraph's coordinates, where a logarithmic axis holds the logarithms."""
    if x_axis.log:
        mark = replace(mark, x=np.log10(mark.x))
    if y_axis.log:
        low, high = (None if each is None else np.log10(each) for each in (mark.low, mark.high))
        mark = replace(mark, y=np.log10(mark.y), low=low, high=high)
    return mark


class MarkItems:
    """Items are kept for reuse: Qt objects must not be left to another thread's collector."""

    def __init__(self, box: Any, pixel_ratio: Callable[[], float]) -> None:
        self.key: list[KeyEntry] = []
        self._box, self._pixel_ratio = box, pixel_ratio
        self._made: dict[Callable[[], Any], list[Any]] = defaultdict(list)
        self._used: dict[Callable[[], Any], int] = defaultdict(int)
        self._style: object = None
        self._growing: list[tuple[Any, Any]] = []  # the line and the dots of each mark
        self._labels: list[tuple[Any, Mark]] = []
        self._heads: list[tuple[Any, Mark]] = []  # of arrows
        box.sigRangeChanged.connect(lambda: self._place_labels())
        box.sigResized.connect(lambda: self._place_labels())

    def draw(self, marks: list[Mark], live: bool = False) -> None:
        """Live, only the points of lines and dots are renewed, unless the look has changed."""
        styles, count = looks(marks, theme.current().plots), sum(len(each.x) for each in marks)
        smooth = count <= _ALWAYS_SMOOTH or (not live and _ink(marks) <= _SMOOTH_UP_TO)
        if not live or (styles, smooth) != self._style:
            self._style = styles, smooth
            self._restyle(marks, styles, smooth)
        for mark, (line, dots) in zip(marks, self._growing, strict=True):
            if line is not None:
                line.setData(mark.x, mark.y, connect="finite", antialias=smooth)
            if dots is not None:
                finite = np.isfinite(mark.x + mark.y)
                dots.setData(mark.x[finite], mark.y[finite])

    def _restyle(self, marks: list[Mark], styles: list[Look], smooth: bool) -> None:
        self._used.clear()
        self._growing, self._labels, self._heads = [], [], []
        key: dict[str, KeyEntry] = {}
        for mark, look in zip(marks, styles, strict=True):
            self._growing.append(self._items_of(mark, look, smooth))
            if look.label and mark.is_labelled_in_place:
                self._label(mark, look)
            elif look.label:
                sign = _SYMBOLS[look.symbol][1][look.hollow]
                sign = ("┅" if look.dashed else "▬") if look.width else sign
                key.setdefault(look.label, (sign, look.colour, look.label))
        for kind, items in self._made.items():
            for item in items[self._used[kind] :]:
                item.hide()
        self.key = list(key.values())
        self._place_labels()

    def _items_of(self, mark: Mark, look: Look, smooth: bool) -> tuple[Any, Any]:
        width = max(look.width * 1.25 * self._pixel_ratio(), 1) if smooth else 1
        dashes = Qt.PenStyle.DashLine if look.dashed else Qt.PenStyle.SolidLine
        pen, shading = pg.mkPen(look.colour, width=width, style=dashes), QColor(look.colour)
        shading.setAlphaF(SHADING)
        if mark.is_guide:
            self._guide(mark, look, pen, shading)
            return None, None
        if mark.low is not None and mark.high is not None:
            self._reach(mark.x, mark.low, mark.high, look, shading)
        if mark.shape == "arrow":
            head = self._take(pg.ArrowItem, look.depth)
            head.setStyle(headLen=8, pen=None, brush=look.colour)
            self._heads.append((head, mark))
        line = dots = None
        if look.width:
            (line := self._take(pg.PlotCurveItem, look.depth)).setPen(pen)
        if look.symbol:
            (dots := self._take(pg.ScatterPlotItem, look.depth)).opts.update(
                pen=pg.mkPen(look.colour, width=1.6) if look.hollow else pg.mkPen(None),
                brush=pg.mkBrush(None if look.hollow else look.colour),
                symbol=_SYMBOLS[look.symbol][0],
                size=round(look.size * _PIXELS_IN_A_POINT + 2 * (look.symbol == "cross")),
            )
        return line, dots

    def _guide(self, mark: Mark, look: Look, pen: Any, shading: QColor) -> None:
        is_upright = mark.shape == "vertical"
        ends = (mark.x if is_upright else mark.y).tolist()
        if look.width:
            line = self._take(pg.InfiniteLine, look.depth)
            line.setAngle(90 * is_upright)
            line.setPen(pen)
            line.setValue(ends[0])
        else:
            span = self._take(_upright_span if is_upright else _level_span, look.depth)
            span.setRegion(ends)
            span.setBrush(shading)

    def _reach(self, x: Floats, low: Floats, high: Floats, look: Look, shading: QColor) -> None:
        """Error bars, or a band."""
        known = np.isfinite(x + low + high)
        x, low, high = x[known], low[known], high[known]
        if look.symbol:
            bars = self._take(pg.PlotCurveItem, look.depth)
            bars.setData(x.repeat(2), np.c_[low, high].ravel(), connect="pairs", pen=look.colour)
        else:
            band = self._take(QGraphicsPathItem, look.depth)
            band.setPath(pg.arrayToQPath(np.r_[x, x[::-1]], np.r_[low, high[::-1]]))
            band.setPen(pg.mkPen(None))
            band.setBrush(shading)

    def _label(self, mark: Mark, look: Look) -> None:
        text, paper = self._take(pg.TextItem, 9), QColor(theme.current().plots.paper)
        paper.setAlphaF(0.7)
        text.fill = pg.mkBrush(paper)
        text.textItem.document().setDocumentMargin(1)
        text.setText(look.label, look.text_colour)
        self._labels.append((text, mark))

    def _place_labels(self) -> None:
        (left, right), (foot, top) = self._box.viewRange()
        width, height, taken = self._box.width(), self._box.height(), list[QRectF]()
        for text, mark in self._labels:
            x, y = (*mark.x, right)[0], (*mark.y, top)[0]
            across, up = (x - left) / (right - left), (y - foot) / (top - foot)
            size = text.textItem.boundingRect().size()
            place = QPointF(across * width, (1 - up) * height)
            areas = {
                (a, b): QRectF(place - QPointF(a * size.width(), b * size.height()), size)
                for a, b in _anchors(mark, across, up)
            }
            inside = [e for e, area in areas.items() if QRectF(0, 0, width, height).contains(area)]
            free = (e for e in inside if not any(map(areas[e].intersects, taken)))
            anchor = next(free, next(iter(areas)))
            taken.append(areas[anchor])
            text.setAnchor(anchor)
            text.setPos(x, y)
        for head, mark in self._heads:
            across = (mark.x[1] - mark.x[0]) / (right - left) * self._box.width()
            up = (mark.y[1] - mark.y[0]) / (top - foot) * self._box.height()
            head.setStyle(angle=180 - np.degrees(np.arctan2(up, across)))
            head.setPos(mark.x[1], mark.y[1])

    def _take(self, kind: Callable[[], Any], depth: int) -> Any:
        if self._used[kind] == len(self._made[kind]):
            self._made[kind].append(kind())
            self._box.addItem(self._made[kind][-1])
        item = self._made[kind][self._used[kind]]
        self._used[kind] += 1
        item.setZValue(depth)
        item.show()
        return item


def _anchors(mark: Mark, across: float, up: float) -> list[tuple[float, float]]:
    """Where a label may lie against its place, the best first. Later ones dodge other labels."""
    if mark.shape == "text":
        return [(0.5, 0.5)]
    before, below = label_side(mark, across, up)
    sides = (1.06, -0.06) if before else (-0.06, 1.06)
    lines = (-0.15, 1.15) if below else (1.15, -0.15)
    return [(side, line) for line in (*lines, -1.2, 2.2, -2.25, -3.3) for side in sides]


def _upright_span() -> Any:
    return pg.LinearRegionItem(orientation="vertical", movable=False, pen=pg.mkPen(None))


def _level_span() -> Any:
    return pg.LinearRegionItem(orientation="horizontal", movable=False, pen=pg.mkPen(None))


def _ink(marks: list[Mark]) -> float:
    """How far the pen travels up and down, in heights of the plot, and a little for each point."""
    y = np.concatenate([each.y[np.isfinite(each.y)] for each in marks])
    return float(np.abs(np.diff(y)).sum() / (np.ptp(y) or 1) + len(y) / 200) if len(y) else 0.0
