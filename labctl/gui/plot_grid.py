"""All the plots of a run, side by side."""

import time
from collections.abc import Sequence

from PyQt6.QtCore import Qt, pyqtSignal
from PyQt6.QtGui import QResizeEvent
from PyQt6.QtWidgets import QFrame, QGridLayout, QScrollArea, QWidget

from labctl.gui.curve_plot import CurvePlot
from labctl.gui.image_plot import ImagePlot
from labctl.gui.sketches import Curves, Grid, Images, Sketch
from labctl.gui.widgets import label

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
        self.hint = label(hint, "faint", wrap=True)
        self.hint.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self._sheet = QWidget()
        self._grid = QGridLayout(self._sheet)
        self._grid.setContentsMargins(0, 0, 0, 0)
        self._grid.addWidget(self.hint, 0, 0)
        self.setWidget(self._sheet)
        self.setWidgetResizable(True)
        self.setFrameShape(QFrame.Shape.NoFrame)

    def present(
        self, overlays: Sequence[Overlay], suffix: str, live: bool = False, fresh: bool = True
    ) -> None:
        """`suffix` ends each title, so that an exported image still says where it came from."""
        before, self.shown = [canvas for canvas, _ in self.shown], []
        for overlay in overlays:
            name, sketch = overlay[0]
            canvas: CurvePlot | ImagePlot
            if isinstance(sketch, Grid | Images):
                canvas = self._spare_image_plot()
                canvas.present(sketch)
                canvas.name(f"{sketch.plot.title}{f', {name}' if name else ''}{suffix}")
            else:
                canvas = self._spare_curve_plot()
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

    def _spare_curve_plot(self) -> CurvePlot:
        used = sum(isinstance(canvas, CurvePlot) for canvas, _ in self.shown)
        if used == len(self._curve_plots):
            canvas = CurvePlot()
            canvas.zoomed.connect(lambda span: self.zoomed.emit(canvas, span))
            self._curve_plots.append(canvas)
        return self._curve_plots[used]

    def _spare_image_plot(self) -> ImagePlot:
        used = sum(isinstance(canvas, ImagePlot) for canvas, _ in self.shown)
        if used == len(self._image_plots):
            self._image_plots.append(ImagePlot())
        return self._image_plots[used]
