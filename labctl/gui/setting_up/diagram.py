"""The cables of a bench, drawn from its instruments' channels to the device's terminals."""

from collections.abc import Iterator

from PyQt6.QtCore import QPointF, QRectF, Qt
from PyQt6.QtGui import QColor, QPainter, QPen
from PyQt6.QtWidgets import QWidget

from instruments.core.wiring import Terminal
from labctl.benches.setting_up.draft import BenchDraft
from labctl.benches.setting_up.entries import PULSE_ENTRIES, limit_entries
from labctl.gui import theme

_ROW, _GAP, _TITLE = 28, 10, 26  # heights in pixels
_SOURCE, _PART, _DEVICE = 190, 130, 210  # widths
_WIDEST = 1000


def channels_of(terminal: Terminal) -> list[str]:
    channels = (("SMU", terminal.smu), ("Pulse channel", terminal.pulser), ("CMU", terminal.cmu))
    return [f"{kind} {channel}" for kind, channel in channels if channel]


def parts_between(draft: BenchDraft, name: str, terminal: Terminal) -> Iterator[str]:
    """What lies on the way from a terminal's channels to its probe."""
    if terminal.selector is not None:
        yield f"Selector port {terminal.selector}"
    if terminal.input:
        yield f"Matrix input {terminal.input}"
    if name == draft.terminal_for("drive") and (ohms := PULSE_ENTRIES[1].text_in(draft)):
        yield f"{ohms} in series"


class Diagram(QWidget):
    def __init__(self, draft: BenchDraft) -> None:
        super().__init__()
        self._draft = draft
        self.setMaximumWidth(_WIDEST)
        self.setMinimumWidth(_SOURCE + 3 * _PART + _DEVICE + 100)
        self.refresh()

    def refresh(self) -> None:
        self._terminals = self._draft.terminals()
        self._titles = {each.name: each.title for each in self._draft.sources()}
        self._bands: dict[str, QRectF] = {}
        self._frames: list[tuple[str, QRectF]] = []  # one around neighbours of one instrument
        top, owner = float(_TITLE), None
        for name, terminal in self._terminals.items():
            if (is_new := terminal.instrument != owner) and self._bands:
                top += _TITLE if terminal.instrument else _GAP
            owner = terminal.instrument
            band = QRectF(1, top, _SOURCE, max(len(channels_of(terminal)), 1.5) * _ROW)
            if owner and is_new:
                self._frames.append((owner, band.adjusted(0, 2 - _TITLE, 0, 0)))
            if owner:
                self._frames[-1][1].setBottom(band.bottom() + 4)
            self._bands[name], top = band, band.bottom() + _GAP
        self.setFixedHeight(round(top))
        self.update()

    def paintEvent(self, event: object) -> None:  # noqa: N802
        colours = theme.current()
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            device = QRectF(self.width() - _DEVICE - 1, 2, _DEVICE, self.height() - _GAP + 2)
            frames = [(self._titles.get(name, name), frame) for name, frame in self._frames]
            kind = "Array" if self._draft.get("array") else self._draft.get("device", "name")
            for title, frame in [*frames, (str(kind or "Device"), device)]:
                _box(painter, frame, "", colours.base, colours.faint)
                _write(painter, QRectF(frame.x(), frame.y(), frame.width(), _TITLE), title, True)
            for name, terminal in self._terminals.items():
                self._draw_lead(painter, name, terminal, device.left())

    def _draw_lead(self, painter: QPainter, name: str, terminal: Terminal, end: float) -> None:
        colours, band = theme.current(), self._bands[name]
        y, channels = band.center().y(), channels_of(terminal)
        is_wired = terminal.has_source or terminal.ground
        colour = colours.accent if terminal.has_source else colours.text
        wire = QPen(QColor(colour if is_wired else colours.error), 2)
        joint = band.right() + 30 if terminal.has_source else end - 110
        for number, channel in enumerate(channels):
            level = y + (number - (len(channels) - 1) / 2) * _ROW
            painter.setPen(wire)
            corners = (band.right() - 12, level), (joint, level), (joint, y)
            painter.drawPolyline(*(QPointF(*each) for each in corners))
            port = QRectF(band.left() + 12, level - 11, band.width() - 24, 22)
            _box(painter, port, channel, colours.window, colour)
        painter.setPen(wire)
        painter.drawLine(QPointF(joint, y), QPointF(end, y))
        if terminal.ground:
            painter.drawLine(QPointF(joint, y), QPointF(joint, y + 8))
            for step, half in enumerate((11, 7, 3)):
                level = y + 8 + 4 * step
                painter.drawLine(QPointF(joint - half, level), QPointF(joint + half, level))
        if not terminal.has_source:
            words = "Ground" if terminal.ground else "Not wired"
            _write(painter, QRectF(joint - 95, y - 11, 90, 22), words)
        for number, part in enumerate(parts_between(self._draft, name, terminal)):
            if terminal.has_source:
                box = QRectF(joint + 18 + number * (_PART + 14), y - 12, _PART, 24)
                _box(painter, box, part, colours.base, colour)
        painter.setPen(wire)
        painter.setBrush(wire.color())
        painter.drawEllipse(QPointF(end, y), 4, 4)
        low, high, current = (entry.text_in(self._draft) for entry in limit_entries(name))
        limits = f"{low} to {high}, {current}" if low and high and current else "limits not stated"
        if name == self._draft.terminal_for("reference"):
            limits = "held at 0 V"
        elif name not in map(self._draft.terminal_for, ("drive", "gate")) and not current:
            limits = ""
        _write(painter, QRectF(end, y - 18, _DEVICE, 18), name)
        _write(painter, QRectF(end, y, _DEVICE, 18), limits, colour=colours.faint)


def _box(painter: QPainter, box: QRectF, text: str, fill: str, edge: str) -> None:
    painter.setPen(QPen(QColor(edge), 1.2))
    painter.setBrush(QColor(fill))
    painter.drawRoundedRect(box, 4, 4)
    _write(painter, box, text)


def _write(painter: QPainter, box: QRectF, text: str, bold: bool = False, colour: str = "") -> None:
    font = painter.font()
    font.setBold(bold)
    painter.setFont(font)
    painter.setPen(QColor(colour or theme.current().text))
    text = painter.fontMetrics().elidedText(text, Qt.TextElideMode.ElideRight, int(box.width()) - 8)
    painter.drawText(box, Qt.AlignmentFlag.AlignCenter, text)
