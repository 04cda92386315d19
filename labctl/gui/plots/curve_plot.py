"""Curves and points, live or stored, with a cursor."""

from typing import Any

import numpy as np
import pyqtgraph as pg
from PyQt6.QtCore import pyqtSignal

from instruments.core.roles import Floats
from instruments.core.units import value_text
from labctl.gui import theme
from labctl.gui.plots.mark_items import MarkItems, on_screen
from labctl.gui.plots.panel_canvas import PanelCanvas, subject_of
from labctl.gui.widgets import timer
from labctl.plotting import Panel
from labctl.plotting.looks import placed
from labctl.plotting.marks import Mark

_HEADROOM = 0.3  # of a growing axis, which then need not be drawn anew in every frame


class CurvePlot(PanelCanvas):
    adjustable = ("x", "y")
    zoomed = pyqtSignal(object)  # the span of x on show, or None for everything

    def __init__(self) -> None:
        super().__init__()
        self.panel: Panel | None = None
        self._marks: list[Mark] = []  # in the axes' coordinates
        self._items = MarkItems(self.box, self.devicePixelRatioF)
        self._rows = 0
        self._live = False
        self._following = True
        self._fitted = False
        self._cursor, self._pin = (pg.TargetItem(size=12, movable=False) for _ in range(2))
        for target in (self._cursor, self._pin):
            self.item.addItem(target, ignoreBounds=True)
            target.setZValue(10)
        self.item.showGrid(True, True, 0.15)
        self._note_due = timer(self, 250, self._write_note, once=True)  # not in every frame
        self._settled = timer(self, 300, self._announce_zoom, once=True)
        self.box.sigRangeChangedManually.connect(self._moved_by_hand)
        self.graph.scene().sigMouseClicked.connect(lambda _: self.pin())
        self.recolour()

    @property
    def drawn(self) -> list[tuple[Floats, Floats]]:
        """The points of each curve, in the axes' coordinates."""
        return [(each.x, each.y) for each in self._marks if not each.is_guide]

    def present(self, panel: Panel, rows: int = 0, live: bool = False, fresh: bool = True) -> None:
        """`rows` is how many lie behind it. Unless `fresh`, a zoom stays."""
        before, self.panel, self._rows, self._live = self.panel, panel, rows, live
        if fresh or not before or subject_of(before) != subject_of(panel):
            self.rescale()
        else:
            self.redraw()

    def redraw(self) -> None:
        if self.panel is None:
            return
        panel = self.as_chosen()
        assert isinstance(panel, Panel)
        x_axis, y_axis, marks = placed(panel)
        if (x_axis.log, y_axis.log) != (self.x_axis.logMode, self.y_axis.logMode):
            self._fitted = False
        self.x_axis.describe(x_axis)
        self.y_axis.describe(y_axis)
        self._marks = [on_screen(each, x_axis, y_axis) for each in marks]
        self._items.draw(self._marks, self._live)
        self.item.setVisible(bool(self._marks))  # empty axes would show a made-up range
        self.write_key(self._items.key, panel.key_title)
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
        here, units = self._value_at(self._cursor), (self.x_axis.axis.unit, self.y_axis.axis.unit)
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
        if self.panel and not self._pin.isVisible():
            self._cursor.hide()
            self._write_note()

    def recolour(self) -> None:
        super().recolour()
        colours = theme.current()
        for target in (self._cursor, self._pin):
            target.setPen(pg.mkPen(colours.text))
            target.setBrush(pg.mkBrush(None))
        self.redraw()

    def rescale(self) -> None:
        self._cursor.hide()
        self._pin.hide()
        self._following, self._fitted = True, False
        self.redraw()
        if self._has_typed_span():  # its rows may have been thinned
            self._settled.start()

    def _follow(self) -> None:
        if not self._marks:
            return
        xs, ys = [each.x for each in self._marks], list[Floats]()
        for mark in self._marks:
            drawn = slice(None) if mark.is_guide else np.isfinite(mark.x)
            ys += [part[drawn] for part in (mark.y, mark.low, mark.high) if part is not None]
        for axis, (view, parts) in enumerate(((self.x_axis, xs), (self.y_axis, ys))):
            ends = np.array(view.axis.limits or (np.nan, np.nan))  # NaN leaves an end open
            ends = np.log10(view.axis.shown(ends)) if view.logMode else ends
            values = np.concatenate(parts)
            if not (values := values[np.isfinite(values)]).size:
                return
            low, high = float(values.min()), float(values.max())
            shown_low, shown_high = self.box.viewRange()[axis]
            is_open = np.isnan(ends)
            if self._fitted and not (is_open & (low < shown_low, high > shown_high)).any():
                continue
            span = high - low or abs(high) or 1.0
            growing = self._live and self._fitted
            below = _HEADROOM if growing and low < shown_low else 0.04
            above = _HEADROOM if growing and high > shown_high else 0.04
            ends = np.where(is_open, (low - below * span, high + above * span), ends)
            self.box.setRange(**{"yRange" if axis else "xRange": tuple(ends)}, padding=0)
        self._fitted = sum(len(x) for x, _ in self.drawn) > 2

    def _has_typed_span(self) -> bool:
        return "x" in self.fields and any(self.fields["x"].choice()[:2])

    def _write_note(self) -> None:
        if self.panel and not self._cursor.isVisible():
            notes = f"{self._rows:,} rows" * bool(self._rows), self.panel.note
            self.readout.say(", ".join(filter(None, notes)))

    def _value_at(self, target: Any) -> Floats:
        point = zip(target.pos(), (self.x_axis, self.y_axis), strict=True)
        return np.array([10**value if axis.logMode else value for value, axis in point])

    def _moved_by_hand(self) -> None:
        self._following = False
        self._settled.start()

    def _announce_zoom(self) -> None:
        span = np.array(self.box.viewRange()[0])
        self.zoomed.emit(tuple(10 ** span.clip(max=300) if self.x_axis.logMode else span))
