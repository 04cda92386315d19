"""The device as it is now and as it has been: its resistance, its sweeps and its history."""

import math
from dataclasses import replace

from PyQt6.QtCore import Qt
from PyQt6.QtWidgets import QWidget

from instruments.core.roles import Floats
from instruments.core.units import format_quantity
from labctl.gui.plots.curve_plot import CurvePlot
from labctl.gui.widgets import Line, column, label, restyle, row
from labctl.plotting import Axis, Panel
from labctl.services.device_history import Reading, Step

_CURVES_KEPT = 12
_FADING = 0.72  # of its strength, which a curve keeps as the next comes
_COLOURS = {"set": 0, "reset": 1, "form": 2, "other": 5, "": 7}  # places in the palette
_NAMES = {"set": "set", "reset": "reset", "form": "forming", "other": "another run"}
_OUTCOMES = {
    "in contact": "The probes are in contact.",
    "shorted": "Shorted: the read reached its compliance.",
    "no current": "No current: a probe has not landed, or an unformed cell leaks too little.",
    "formed": "The cell has formed.",
    "did not form": "The cell did not form.",
}
_GOOD = ("in contact", "formed")


class DeviceView(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.resistance, self.origin, self.outcome = label(), Line("faint"), label(wrap=True)
        self.ratio = Line()
        font = self.resistance.font()
        font.setPointSizeF(4 * font.pointSizeF())
        font.setBold(True)
        self.resistance.setFont(font)
        self.resistance.setMinimumWidth(
            self.resistance.fontMetrics().horizontalAdvance("< 888 MΩ ")
        )
        self.curves, self.history = CurvePlot(), CurvePlot()
        for plot in (self.curves, self.history):
            plot.graph.setFocusPolicy(Qt.FocusPolicy.NoFocus)  # a click there leaves the keys on
        words = column(None, self.origin, self.ratio, self.outcome, None)
        words.setSpacing(1)
        plots = row()
        plots.addWidget(self.curves, 1)
        plots.addWidget(self.history, 1)
        self.setLayout(column(row(self.resistance, words, grow=words), plots, grow=plots))
        self._steps: list[Step] = []
        self._suffix = ""

    def present(self, steps: list[Step], simulated: bool) -> None:
        self._steps, self._suffix = steps, " (simulated)" * simulated
        reads = _reads(steps)
        self._write(reads)
        self._draw_history(reads)
        self.draw_curves()

    def draw_curves(self, growing: tuple[Floats, Floats] | None = None, change: str = "") -> None:
        """`growing` is the sweep under way."""
        curves = [(step.change, step.curve) for step in self._steps if step.curve]
        curves = (curves + ([(change, growing)] if growing else []))[-_CURVES_KEPT:]
        panel = Panel(Axis("voltage", "V"), Axis("current", "A", log=True))
        newest = {way: place for place, (way, _) in enumerate(curves)}
        for place, (way, curve) in enumerate(curves):
            is_newest = newest[way] == place
            panel.line(*curve, _NAMES.get(way, "") if is_newest else "", colour=_COLOURS[way])
            strength = _FADING ** (len(curves) - 1 - place)
            panel.marks[-1] = replace(panel.marks[-1], shape="steps", strength=max(strength, 0.15))
        self.curves.name(f"Sweeps{self._suffix}")
        self.curves.present(panel, live=bool(growing), fresh=not growing)

    def _write(self, reads: list[tuple[str, Reading]]) -> None:
        last = self._steps[-1].outcome if self._steps else ""
        self.outcome.setText(_OUTCOMES.get(last, ""))
        restyle(self.outcome, "objectName", "title" if last in _GOOD else "problem")
        since = ""  # what has been done since the last read
        for step in self._steps:
            since = "" if step.reading else step.change or since
        restyle(self.resistance, "objectName", "faint" if since or not reads else "")
        self.ratio.say(_window_text(reads))
        if not reads:
            self.resistance.setText("– Ω")
            self.origin.say("Not read yet. Press R to read.")
            return
        after, reading = reads[-1]
        self.resistance.setText(_resistance_text(reading))
        if since:
            self.origin.say(f"Read before the last {_NAMES[since].split()[-1]}. Press R to read.")
            return
        parts = [f"Read at {format_quantity(reading.voltage, 'V')}"]
        parts += [f"after {_NAMES[after]}"] if after else []
        if reading.bound == "<":
            parts.append("at the limit of its current")
        elif not _is_exact(reading):
            parts.append("with the current lost in the noise")
        else:
            parts.append(format_quantity(1 / reading.resistance, "S", 3))
        self.origin.say(", ".join(parts) + self._suffix)

    def _draw_history(self, reads: list[tuple[str, Reading]]) -> None:
        panel = Panel(Axis("read", whole=True), Axis("resistance", "ohm", log=True))
        points = [
            (number, reading.resistance, "flagged" if reading.bound else after)
            for number, (after, reading) in enumerate(reads, 1)
            if math.isfinite(reading.resistance)
        ]
        if points:
            numbers, ohms, _ = zip(*points, strict=True)
            panel.line(numbers, ohms, role="background")
        for after in dict.fromkeys(point[2] for point in points):
            numbers, ohms, _ = zip(*(each for each in points if each[2] == after), strict=True)
            if after == "flagged":
                panel.points(numbers, ohms, "only a bound", "flagged")
            else:
                name = f"after {_NAMES[after]}" if after else "as found"
                panel.points(numbers, ohms, name, colour=_COLOURS[after])
        self.history.name(f"Resistance history{self._suffix}")
        self.history.present(panel)


def _reads(steps: list[Step]) -> list[tuple[str, Reading]]:
    """Each reading, with the last change that came before it."""
    reads, after = [], ""
    for step in steps:
        after = step.change or after
        if step.reading:
            reads.append((after, step.reading))
    return reads


def _is_exact(reading: Reading) -> bool:
    return math.isfinite(reading.resistance) and not reading.bound


def _resistance_text(reading: Reading) -> str:
    if math.isinf(reading.resistance):
        return "– Ω"
    return f"{reading.bound} {format_quantity(reading.resistance, 'ohm', 3)}".strip()


def _window_text(reads: list[tuple[str, Reading]]) -> str:
    latest = dict(reads)
    pair = [latest[way] for way in ("set", "reset") if way in latest]
    if len(pair) < 2 or not all(map(_is_exact, pair)):
        return ""
    low, high = pair
    if low.voltage != high.voltage:
        return ""
    ratio = float(f"{high.resistance / low.resistance:.3g}")
    return f"LRS {_resistance_text(low)}    HRS {_resistance_text(high)}    On/off ratio {ratio:,g}"
