"""All the plots of a run, side by side."""

import time
from collections.abc import Callable, Sequence

from PyQt6.QtCore import Qt, pyqtSignal
from PyQt6.QtGui import QResizeEvent
from PyQt6.QtWidgets import QFrame, QGridLayout, QScrollArea, QWidget

from labctl.gui.plots.curve_plot import CurvePlot
from labctl.gui.plots.image_plot import ImagePlot
from labctl.gui.plots.sketches import Curves, Grid, Images, Sketch
from labctl.gui.widgets import label, timer

_IMAGE_INTERVAL = 0.5  # seconds between two drawings of a growing map
_LEAST_HEIGHT = 255
_LEAST_WIDTH = 335

Overlay = Sequence[tuple[str, Sketch]]
"""The same plot of one or more runs, each with its name."""


class PlotGrid(QScrollArea):
    zoomed = pyqtSignal(CurvePlot, object)

    def __init__(self, hint: str) -> None:
        super().__init__()
        self.shown: list[tuple[CurvePlot | ImagePlot, Sketch]] = []
        self._rows_drawn: list[int] = []
        self._images_due = 0.0
        self._across = 2
        self._curve_plots: list[CurvePlot] = []
        self._image_plots: list[ImagePlot] = []
        self._waiting: Callable[[], object] = lambda: None
        self._next_turn = timer(self, 1, lambda: self._waiting(), once=True)
        self.hint = label(hint, "faint", wrap=True)
        self.hint.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self._sheet = QWidget()
        self._grid = QGridLayout(self._sheet)
        self._grid.setContentsMargins(0, 0, 0, 0)
        self._grid.addWidget(self.hint, 0, 0)
        self.setWidget(self._sheet)
        self.setWidgetResizable(True)
        self.setFrameShape(QFrame.Shape.NoFrame)

    def when_ready(self, overlays: Sequence[Overlay], then: Callable[[], object]) -> None:
        """Makes the canvases that `present` needs, one at each turn, as each takes a while."""
        curves = sum(isinstance(overlay[0][1], Curves) for overlay in overlays)
        if len(self._curve_plots) < curves:
            self._curve_plots.append(canvas := CurvePlot())
            canvas.zoomed.connect(lambda span: self.zoomed.emit(canvas, span))
        elif len(self._image_plots) < len(overlays) - curves:
            self._image_plots.append(ImagePlot())
        else:
            self._waiting = lambda: None
            then()
            return
        self._waiting = lambda: self.when_ready(overlays, then)
        self._next_turn.start()

    def present(
        self, overlays: Sequence[Overlay], suffix: str, live: bool = False, fresh: bool = True
    ) -> None:
        """`suffix` ends each title, so that an exported image still says where it came from."""
        before, self.shown = [canvas for canvas, _ in self.shown], []
        curve_plots, image_plots = iter(self._curve_plots), iter(self._image_plots)
        for overlay in overlays:
            name, sketch = overlay[0]
            canvas: CurvePlot | ImagePlot
            if isinstance(sketch, Grid | Images):
                canvas = next(image_plots)
                canvas.present(sketch)
                canvas.name(f"{sketch.plot.title}{f', {name}' if name else ''}{suffix}")
            else:
                canvas = next(curve_plots)
                canvas.present([(n, s) for n, s in overlay if isinstance(s, Curves)], live, fresh)
                canvas.name(sketch.plot.title + suffix)
            self.shown.append((canvas, sketch))
        self._rows_drawn = [sketch.rows for _, sketch in self.shown]
        self.hint.setVisible(not self.shown)
        if before != [canvas for canvas, _ in self.shown]:
            self._arrange(before)

    def refresh(self) -> None:
        """Draw what has grown."""
        images_due = time.monotonic() > self._images_due
        for place, (canvas, sketch) in enumerate(self.shown):
            if sketch.rows != self._rows_drawn[place]:
                if isinstance(canvas, ImagePlot):
                    if not images_due:
                        continue
                    self._images_due = time.monotonic() + _IMAGE_INTERVAL
                self._rows_drawn[place] = sketch.rows
                canvas.redraw()

    def resizeEvent(self, event: QResizeEvent | None) -> None:  # noqa: N802
        super().resizeEvent(event)
        if (across := max(self.width() // _LEAST_WIDTH, 2)) != self._across:
            self._across = across
            self._arrange([canvas for canvas, _ in self.shown])

    def _arrange(self, before: list[CurvePlot | ImagePlot]) -> None:
        for canvas in before:
            self._grid.removeWidget(canvas)
            canvas.hide()
        count = len(self.shown)
        across = 2 if count == 4 else max(min(count, self._across), 1)
        for place, (canvas, _) in enumerate(self.shown):
            canvas.setMinimumHeight(_LEAST_HEIGHT if count > across else 0)
            self._grid.addWidget(canvas, *divmod(place, across))
            canvas.show()
        for line in range(self._grid.rowCount()):
            self._grid.setRowStretch(line, int(across * line < count))
        for line in range(self._grid.columnCount()):
            self._grid.setColumnStretch(line, int(line < across))
