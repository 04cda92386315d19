"""The device as it is now and as it has been: its resistance, its sweeps and its history."""

import math
from dataclasses import replace

from PyQt6.QtCore import Qt
from PyQt6.QtWidgets import QLabel, QWidget

from instruments.core.roles import Floats
from instruments.core.units import format_quantity
from labctl.gui.plots.curve_plot import CurvePlot
from labctl.gui.widgets import column, label, restyle, row
from labctl.plotting import Axis, Panel
from labctl.services.device_history import HistoryStep, Reading

_CURVES_KEPT = 12
_FADING = 0.6  # of its strength, which a curve keeps as the next of its kind comes
_COLOURS = {"set": 0, "reset": 1, "form": 2, "other": 5, "": 7}  # places in the palette
_NAMES = {"set": "set", "reset": "reset", "form": "forming", "other": "another run"}
_OUTCOMES = {
    "in contact": "The probes are in contact.",
    "shorted": "Shorted: the read reached its compliance.",
    "no current": "No current: a probe has not landed, or an unformed cell leaks too little.",
    "formed": "The cell has formed.",
    "did not form": "The cell did not form.",
}
_FIGURES = ("LRS", "HRS", "On/off ratio")
_GOOD = ("in contact", "formed")


class DeviceView(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.resistance, self.origin, self.outcome = (
            label(),
            label("", "faint", wrap=True),
            label(wrap=True),
        )
        self.figures = {name: label() for name in _FIGURES}
        _enlarge(self.resistance, 4, "< 888 MΩ ")
        figures = row()
        for name, figure in self.figures.items():
            _enlarge(figure, 1.8, "8.88 MΩ   ")
            figures.addLayout(own := column(None, label(name, "faint"), figure, None))
            own.setSpacing(0)
        self.curves, self.history = CurvePlot(), CurvePlot()
        for plot in (self.curves, self.history):
            plot.graph.setFocusPolicy(Qt.FocusPolicy.NoFocus)  # a click there leaves the keys on
        words = column(None, self.origin, self.outcome, None)
        words.setSpacing(1)
        plots = row()
        plots.addWidget(self.curves, 1)
        plots.addWidget(self.history, 1)
        self.setLayout(column(row(self.resistance, words, figures, grow=words), plots, grow=plots))
        self._steps: list[HistoryStep] = []
        self._suffix = ""

    def present(self, steps: list[HistoryStep], simulated: bool) -> None:
        self._steps, self._suffix = steps, " (simulated)" * simulated
        reads = _reads(steps)
        self._write(reads)
        self._draw_history(reads)
        self.draw_curves()

    def draw_curves(self, growing: tuple[Floats, Floats] | None = None, change: str = "") -> None:
        """`growing` is the sweep under way."""
        curves = [(step.change, step.curve) for step in self._steps if step.curve]
        curves = (curves + ([(change, growing)] if growing else []))[-_CURVES_KEPT:]
        if any(way != "form" for way, _ in curves[2:]):  # its leakage would squeeze the loops
            curves = [each for each in curves if each[0] != "form"]
        panel = Panel(Axis("voltage", "V"), Axis("current", "A", log=True))
        newest = {way: place for place, (way, _) in enumerate(curves)}
        for place, (way, curve) in enumerate(curves):
            is_newest = newest[way] == place
            panel.line(*curve, _NAMES.get(way, "") if is_newest else "", colour=_COLOURS[way])
            strength = _FADING ** sum(later == way for later, _ in curves[place + 1 :])
            panel.marks[-1] = replace(panel.marks[-1], shape="steps", strength=max(strength, 0.15))
        self.curves.name(f"Sweeps{self._suffix}")
        self.curves.present(panel, live=bool(growing), fresh=not growing)
        if not curves:
            self.curves.readout.say("Form, Set and Reset draw their sweeps here.")

    def _write(self, reads: list[tuple[str, Reading]]) -> None:
        last = self._steps[-1].outcome if self._steps else ""
        self.outcome.setText(_OUTCOMES.get(last, ""))
        restyle(self.outcome, "objectName", "title" if last in _GOOD else "problem")
        since = ""  # what has been done since the last read
        for step in self._steps:
            since = "" if step.reading else step.change or since
        restyle(self.resistance, "objectName", "faint" if since or not reads else "")
        for figure, text in zip(self.figures.values(), _window(reads), strict=True):
            figure.setText(text)
        if not reads:
            self.resistance.setText("– Ω")
            self.origin.setText("Not read yet. Press R to read.")
            return
        after, reading = reads[-1]
        self.resistance.setText(_resistance_text(reading))
        if since:
            self.origin.setText(
                f"Read before the last {_NAMES[since].split()[-1]}. Press R to read."
            )
            return
        parts = [f"Read at {format_quantity(reading.voltage, 'V')}"]
        parts += [f"after {_NAMES[after]}"] if after else []
        if reading.bound == "<":
            parts.append("at the limit of its current")
        elif not _is_exact(reading):
            parts.append("with the current lost in the noise")
        else:
            parts.append(format_quantity(1 / reading.resistance, "S", 3))
        self.origin.setText(", ".join(parts[:-1]) + f"\n{parts[-1]}{self._suffix}")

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
        if not points:
            self.history.readout.say("Each read adds a point here.")


def _enlarge(text: QLabel, times: float, widest: str) -> None:
    font = text.font()
    font.setPointSizeF(times * font.pointSizeF())
    font.setBold(True)
    text.setFont(font)
    text.setMinimumWidth(text.fontMetrics().horizontalAdvance(widest))


def _reads(steps: list[HistoryStep]) -> list[tuple[str, Reading]]:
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


def _window(reads: list[tuple[str, Reading]]) -> tuple[str, str, str]:
    """The last read after a set, the last after a reset, and their ratio."""
    low, high = (dict(reads).get(way) for way in ("set", "reset"))
    ratio = "–"
    if low and high and _is_exact(low) and _is_exact(high) and low.voltage == high.voltage:
        ratio = f"{float(f'{high.resistance / low.resistance:.3g}'):,g}"
    return _resistance_text(low) if low else "–", _resistance_text(high) if high else "–", ratio
