"""What a run will apply, and for how long, before it starts."""

from typing import Any

import pyqtgraph as pg

from labctl.gui import theme
from labctl.gui.bench.inspection import Duration
from labctl.gui.measure.waveform import Outline
from labctl.gui.plots.canvas import Canvas
from labctl.gui.widgets import tip
from labctl.gui.words import time_text

_LABELLED_UP_TO = 7


class Preview(Canvas):
    def __init__(self) -> None:
        super().__init__()
        self.outline: Outline | None = None
        self._lines: list[Any] = []
        self.graph.setToolTip(tip("Each kind of step is drawn once, above its true length."))
        self.x_axis.setHeight(self.fontMetrics().height() + 10)
        self.y_axis.describe("voltage", "V")
        self.y_axis.setStyle(maxTickLevel=0)
        self.item.showGrid(False, True, 0.15)
        self.recolour()

    def present(self, outline: Outline | None) -> None:
        self.outline = outline
        lines, durations = outline or ({}, [])
        while len(self._lines) < len(lines):
            self._lines.append(pg.PlotCurveItem())
            self.box.addItem(self._lines[-1])
        for item in self._lines:
            item.clear()
        colours = theme.current().curves
        for item, colour, (times, volts) in zip(self._lines, colours, lines.values(), strict=False):
            item.setData(
                times,
                volts,
                pen=pg.mkPen(colour, width=1.4 * self.devicePixelRatioF()),
                antialias=True,
            )
        shown = durations if len(durations) <= _LABELLED_UP_TO else []
        self.x_axis.setTicks([[(n + 0.5, time_text(length)) for n, length in enumerate(shown)]])
        on = f" on {next(iter(lines))}" if len(lines) == 1 else ""
        self.name("Waveform" + (": none declared" if outline and not lines else on))
        key = [("▬", colour, name) for colour, name in zip(colours, lines, strict=False)]
        self.write_key(key if len(key) > 1 else [])
        self.item.setVisible(bool(lines))
        if lines:
            self.fit()

    def fit(self) -> None:
        self.box.autoRange(padding=0.05)

    def state_duration(self, duration: Duration | None, runs: int) -> None:
        if duration is None:
            self.readout.say("The duration is not known yet.")
            return
        about = "roughly" if duration.extrapolated else "about"
        each = f", for the first of {runs} runs" if runs > 1 else ""
        self.readout.say(f"Estimated bench time: {about} {time_text(duration.on_hardware)}{each}.")

    def recolour(self) -> None:
        super().recolour()
        self.present(self.outline)
