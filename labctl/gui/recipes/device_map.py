"""Devices as tiles, each in its place and its colour, over a key."""

import math
from typing import NamedTuple

from PyQt6.QtCore import QEvent, QPointF, QRectF, Qt, pyqtSignal
from PyQt6.QtGui import QColor, QHelpEvent, QKeyEvent, QLinearGradient, QMouseEvent, QPainter, QPen
from PyQt6.QtWidgets import QToolTip, QWidget

from labctl.gui import theme
from labctl.gui.widgets import tip
from labctl.plotting.colours import GRADIENT

_WIDEST, _HIGHEST, _SHAPE = 220.0, 140.0, 1.5  # of a tile: pixels, and width over height
_BAR = 220  # pixels
_STEPS = {Qt.Key.Key_Left: -1, Qt.Key.Key_Up: -1, Qt.Key.Key_Right: 1, Qt.Key.Key_Down: 1}
_CENTRED = Qt.AlignmentFlag.AlignCenter


class DeviceTile(NamedTuple):
    name: str
    text: str
    colour: str = ""  # none leaves it empty


class Key(NamedTuple):
    """The ends of a gradient, and what it shows."""

    low: str
    high: str
    title: str


class DeviceMap(QWidget):
    chosen = pyqtSignal(int)

    def __init__(self) -> None:
        super().__init__()
        self.tiles: list[DeviceTile] = []
        self.key: Key | None = None
        self.selected = self.probed = -1
        self._places: list[tuple[int, int]] | None = None
        self.setAccessibleName("Map of devices")
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setMinimumHeight(120)

    def present(
        self, tiles: list[DeviceTile], places: list[tuple[int, int]] | None, key: Key | None
    ) -> None:
        """Without `places`, they fill rows in their order."""
        self.tiles, self._places, self.key = tiles, places, key
        self.update()

    def areas(self) -> list[QRectF]:
        if not self.tiles:
            return []
        width, height = self.width() - 8, self.height() - 8 - 3 * self.fontMetrics().height()
        across = math.ceil(math.sqrt(len(self.tiles) * width / max(height, 1) / _SHAPE))
        across = max(across, int(width / _WIDEST * 1.7), 1)
        places = self._places or [(n % across, n // across) for n in range(len(self.tiles))]
        columns, rows = (max(each) + 1 for each in zip(*places, strict=True))
        high = min(height / rows, width / columns, _HIGHEST)
        wide = min(width / columns, _WIDEST, 2.5 * high)
        left, top = (self.width() - columns * wide) / 2, 4 + (height - rows * high) / 2
        gap = min(high / 20, 2)
        boxes = (QRectF(left + x * wide, top + y * high, wide, high) for x, y in places)
        return [box.adjusted(gap, gap, -gap, -gap) for box in boxes]

    def paintEvent(self, event: object) -> None:  # noqa: N802
        colours = theme.current()
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.fillRect(self.rect(), QColor(colours.base))
            areas = self.areas()
            for tile, area in zip(self.tiles, areas, strict=True):
                self._draw(painter, tile, area)
            painter.setBrush(Qt.BrushStyle.NoBrush)
            for place, colour in ((self.selected, colours.text), (self.probed, "#ff922b")):
                if 0 <= place < len(areas):
                    painter.setPen(QPen(QColor(colour), 3))
                    painter.drawRoundedRect(areas[place], 3, 3)
            if self.key:
                self._draw_key(painter, self.key)

    def mousePressEvent(self, event: QMouseEvent | None) -> None:  # noqa: N802
        if event and (place := self._at(event.position())) is not None:
            self.chosen.emit(place)

    def keyPressEvent(self, event: QKeyEvent | None) -> None:  # noqa: N802
        assert event
        if self.tiles and (step := _STEPS.get(Qt.Key(event.key()))):
            self.chosen.emit((self.selected + step) % len(self.tiles))
        else:
            event.ignore()

    def event(self, event: QEvent | None) -> bool:
        if isinstance(event, QHelpEvent) and (place := self._at(QPointF(event.pos()))) is not None:
            QToolTip.showText(event.globalPos(), tip("\n".join(self.tiles[place][:2])), self)
            return True
        return super().event(event)

    def _at(self, point: QPointF) -> int | None:
        return next((n for n, area in enumerate(self.areas()) if area.contains(point)), None)

    def _draw(self, painter: QPainter, tile: DeviceTile, area: QRectF) -> None:
        colours, metrics = theme.current(), self.fontMetrics()
        fill = QColor(tile.colour or colours.window)
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(fill)
        painter.drawRoundedRect(area, 3, 3)
        if area.height() < metrics.height():
            return
        is_light = 0.3 * fill.redF() + 0.59 * fill.greenF() + 0.11 * fill.blueF() > 0.5
        painter.setPen(QColor(("black" if is_light else "white") if tile.colour else colours.faint))
        name = metrics.elidedText(tile.name, Qt.TextElideMode.ElideLeft, int(area.width()) - 2)
        fits = metrics.horizontalAdvance(tile.text) < area.width()
        has_room = fits and area.height() >= 2 * metrics.height()
        painter.drawText(area, _CENTRED, f"{name}\n{tile.text}" if has_room else name)

    def _draw_key(self, painter: QPainter, key: Key) -> None:
        line = self.fontMetrics().height()
        bar = QRectF((self.width() - _BAR) / 2, self.height() - 2.6 * line, _BAR, line)
        gradient = QLinearGradient(bar.topLeft(), bar.topRight())
        for place, colour in enumerate(GRADIENT):
            gradient.setColorAt(place / (len(GRADIENT) - 1), QColor(colour))
        painter.fillRect(bar, gradient)
        painter.setPen(QColor(theme.current().text))
        painter.drawText(bar.translated(-_BAR - 6, 0), Qt.AlignmentFlag.AlignRight, key.low)
        painter.drawText(bar.translated(_BAR + 6, 0), Qt.AlignmentFlag.AlignLeft, key.high)
        painter.drawText(QRectF(0, bar.bottom() + 2, self.width(), line), _CENTRED, key.title)
