"""Curves and points, live or stored, with a cursor."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyqtgraph as pg
from PyQt6.QtCore import pyqtSignal

from instruments.core.roles import Floats
from labctl.gui import theme
from labctl.gui.plots.canvas import Canvas
from labctl.gui.plots.series import Series, series_of
from labctl.gui.plots.sketches import Curves
from labctl.gui.widgets import timer
from labctl.gui.words import spoken, value_text

_MARKED_UP_TO = 150
_SMOOTH_UP_TO = 100  # lengths of the y axis; wide, smoothed lines are slow to draw
_SIGNS = {"line": "▬", "points": "●", "marks": "✖"}
_HEADROOM = 0.3  # of a growing axis, which then need not be drawn anew in every frame


class CurvePlot(Canvas):
    zoomed = pyqtSignal(object)  # the span of x on show, or None for everything

    def __init__(self) -> None:
        super().__init__()
        self.sources: Sequence[tuple[str, Curves]] = []
        self.drawn: list[tuple[Floats, Floats]] = []  # in the axes' coordinates
        self._live = False
        self._following = True
        self._fitted = False
        self._looks: list[tuple[Any, ...]] = []
        # Items are kept for reuse: Qt objects must not be left to another thread's collector.
        self._lines: list[Any] = []
        self._dots: list[Any] = []
        self._cursor, self._pin = (pg.TargetItem(size=12, movable=False) for _ in range(2))
        for target in (self._cursor, self._pin):
            self.item.addItem(target, ignoreBounds=True)
        self.log = self.tool("Log", "Show the magnitude on a logarithmic axis")
        self.tools.insertWidget(1, self.log)
        self.log.setCheckable(True)
        self.log.clicked.connect(self._rescale)
        self.item.showGrid(True, True, 0.15)
        self._note_due = timer(self, 250, self._write_note, once=True)  # not in every frame
        self._settled = timer(self, 300, self._announce_zoom, once=True)
        self.box.sigRangeChangedManually.connect(self._moved_by_hand)
        self.graph.scene().sigMouseClicked.connect(lambda _: self.pin())
        self.recolour()

    def present(
        self, sources: Sequence[tuple[str, Curves]], live: bool = False, fresh: bool = True
    ) -> None:
        """Several sources, each with its name, are overlaid. Unless `fresh`, a zoom stays."""
        plot = sources[0][1].plot
        if other := not self.sources or self.sources[0][1].plot != plot:
            self.log.setChecked(plot.log_y)
        self.sources, self._live = sources, live
        if fresh or other:
            self._rescale()
        else:
            self.redraw()

    def redraw(self) -> None:
        series = series_of(self.sources, self._live)
        self.drawn = [self._placed(each) for each in series]
        count = sum(len(x) for x, _ in self.drawn)
        smooth = count <= _MARKED_UP_TO or (not self._live and _ink(self.drawn) <= _SMOOTH_UP_TO)
        looks = [
            (each.name, each.colour, each.style, smooth, count <= _MARKED_UP_TO) for each in series
        ]
        if looks != self._looks:
            self._looks = looks
            self._restyle(series, smooth, count <= _MARKED_UP_TO)
        for (x, y), line, dots in zip(self.drawn, self._lines, self._dots, strict=False):
            if line.isVisible():
                line.setData(x, y, connect="finite", antialias=smooth)
            if dots.isVisible():
                finite = np.isfinite(x + y)
                dots.setData(x[finite], y[finite])
        if self._following:
            self._follow()
        if not self._live:
            self._write_note()
        elif not self._note_due.isActive():
            self._note_due.start()

    def fit(self) -> None:
        self._following, self._fitted = True, False
        self._follow()
        self.zoomed.emit(None)

    def hover(self, x: float, y: float) -> None:
        if not self.drawn:
            return
        xs, ys = (np.concatenate(part) for part in zip(*self.drawn, strict=True))
        width, height = self.box.viewPixelSize()
        distance = np.hypot((xs - x) / width, (ys - y) / height)
        if not np.isfinite(distance).any():
            return
        nearest = np.nanargmin(distance)
        self._cursor.setPos(xs[nearest], ys[nearest])
        self._cursor.show()
        here, units = self._value_at(self._cursor), self._units()
        text = ", ".join(map(value_text, here, units))
        if self._pin.isVisible():
            change = here - self._value_at(self._pin)
            self.readout.say(f"{text}    Δ {', '.join(map(value_text, change, units))}")
        else:
            self.readout.say(f"{text}    Click to measure from here")

    def pin(self) -> None:
        self._pin.setVisible(self._cursor.isVisible() and not self._pin.isVisible())
        self._pin.setPos(self._cursor.pos())

    def leaveEvent(self, event: object) -> None:  # noqa: N802
        if self.sources and not self._pin.isVisible():
            self._cursor.hide()
            self._write_note()

    def recolour(self) -> None:
        super().recolour()
        colours = theme.current()
        for target in (self._cursor, self._pin):
            target.setPen(pg.mkPen(colours.text))
            target.setBrush(pg.mkBrush(None))
        self._looks = []
        if self.sources:
            self.redraw()

    def _rescale(self) -> None:
        plot, (x_units, y_units) = self.sources[0][1].plot, self._units()
        # Several columns are named in the key, so the axis takes the word that they end in.
        endings = {spoken(name).split()[-1] for name in plot.y}
        y_name = plot.y[0] if len(plot.y) == 1 else endings.pop() if len(endings) == 1 else ""
        y_name = y_name or (plot.title.lower() if len(plot.title) <= 16 else "value")
        log = self.log.isChecked()
        self.x_axis.describe(plot.x, x_units, plot.log_x, self.sources[0][1].whole_x)
        self.y_axis.describe(
            f"|{y_name}|" if log and y_units in ("A", "V") else y_name, y_units, log
        )
        self._cursor.hide()
        self._pin.hide()
        self._following, self._fitted = True, False
        self.redraw()

    def _units(self) -> tuple[str, str]:
        sketch = self.sources[0][1]
        return sketch.units[sketch.plot.x], sketch.units[sketch.plot.y[0]]

    def _placed(self, series: Series) -> tuple[Floats, Floats]:
        return (
            _logarithm(series.x) if self.x_axis.logMode else series.x,
            _logarithm(np.abs(series.y)) if self.y_axis.logMode else series.y,
        )

    def _restyle(self, series: list[Series], smooth: bool, sparse: bool) -> None:
        while len(self._lines) < len(series):
            for items, item in (
                (self._lines, pg.PlotCurveItem()),
                (self._dots, pg.ScatterPlotItem()),
            ):
                items.append(item)
                self.box.addItem(item)
        for item in self._lines[len(series) :] + self._dots[len(series) :]:
            item.hide()
        key: dict[str, tuple[str, str, str]] = {}
        for each, line, dots in zip(series, self._lines, self._dots, strict=False):
            line.setPen(
                pg.mkPen(each.colour, width=1.5 * self.devicePixelRatioF() if smooth else 1)
            )
            line.setVisible(each.style == "line")
            dots.opts.update(
                pen=pg.mkPen(None),
                brush=pg.mkBrush(each.colour),
                symbol="x" if each.style == "marks" else "o",
                size=8 if each.style == "marks" else 5 if sparse else 3,
            )
            dots.setVisible(sparse or each.style != "line")
            if each.name:
                key.setdefault(each.name, (_SIGNS[each.style], each.colour, each.name))
        self.write_key(sorted(key.values(), key=lambda entry: entry[0] == _SIGNS["marks"]))

    def _follow(self) -> None:
        if not self.drawn:
            return
        for axis, parts in enumerate(zip(*self.drawn, strict=True)):
            values = np.concatenate(parts)
            if not (values := values[np.isfinite(values)]).size:
                return
            low, high = float(values.min()), float(values.max())
            shown_low, shown_high = self.box.viewRange()[axis]
            if self._fitted and shown_low <= low and high <= shown_high:
                continue
            span = high - low or abs(high) or 1.0
            growing = self._live and self._fitted
            below = _HEADROOM if growing and low < shown_low else 0.04
            above = _HEADROOM if growing and high > shown_high else 0.04
            wanted = {"yRange" if axis else "xRange": (low - below * span, high + above * span)}
            self.box.setRange(**wanted, padding=0)
        self._fitted = sum(len(x) for x, _ in self.drawn) > 2

    def _write_note(self) -> None:
        if self._cursor.isVisible():
            return
        sketch = self.sources[0][1]
        notes = [f"Rows: {sum(each.rows for _, each in self.sources):,}"]
        if len(sketch.groups) < sketch.groups_seen:
            notes.append(f"{len(sketch.groups)} of {sketch.groups_seen:,} curves drawn")
        self.readout.say(", ".join(notes + ["thinned for drawing"] * sketch.thinned))

    def _value_at(self, target: Any) -> Floats:
        point = zip(target.pos(), (self.x_axis, self.y_axis), strict=True)
        return np.array([10**value if axis.logMode else value for value, axis in point])

    def _moved_by_hand(self) -> None:
        self._following = False
        self._settled.start()

    def _announce_zoom(self) -> None:
        span = np.array(self.box.viewRange()[0])
        self.zoomed.emit(tuple(10 ** span.clip(max=300) if self.x_axis.logMode else span))


def _logarithm(values: Floats) -> Floats:
    return np.log10(np.where(values > 0, values, np.nan))


def _ink(curves: list[tuple[Floats, Floats]]) -> float:
    """How far the pen travels up and down, in heights of the plot, and a little for each point."""
    y = np.concatenate([y[np.isfinite(y)] for _, y in curves])
    return float(np.abs(np.diff(y)).sum() / (np.ptp(y) or 1) + len(y) / 200) if len(y) else 0.0
