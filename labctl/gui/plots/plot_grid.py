"""All the plots of a run, side by side."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from PyQt6.QtCore import Qt, pyqtSignal
from PyQt6.QtGui import QResizeEvent
from PyQt6.QtWidgets import QFrame, QGridLayout, QScrollArea, QWidget

from labctl.gui.plots.curve_plot import CurvePlot
from labctl.gui.plots.image_plot import ImagePlot
from labctl.gui.widgets import label, timer
from labctl.plotting.figures import AnyPanel, Figure, Panel, simulated_suffix
from labctl.plotting.sketches import Sketch

_IMAGE_INTERVAL = 0.5  # seconds between two drawings of a growing map
_LEAST_HEIGHT = 255
_LEAST_WIDTH = 335


@dataclass(eq=False)
class Titled:
    """A panel on show. The title of simulated data says so, as an exported image then does."""

    title: str
    panel: AnyPanel
    sketch: Sketch | None = None  # that the panel was made from, which may grow
    rows: int = 0  # that lie behind the panel

    @classmethod
    def of(cls, sketch: Sketch, suffix: str) -> "Titled":
        return cls(sketch.plot.title + suffix, sketch.panel(), sketch, sketch.rows)

    @classmethod
    def panels_of(cls, figure: Figure) -> list["Titled"]:
        suffix = simulated_suffix(figure.simulated)
        return [
            cls(": ".join(filter(None, (figure.title, each.title))) + suffix, each)
            for each in figure.panels
        ]


class PlotGrid(QScrollArea):
    zoomed = pyqtSignal(CurvePlot, object)

    def __init__(self, hint: str) -> None:
        super().__init__()
        self.shown: list[tuple[CurvePlot | ImagePlot, Sketch | None]] = []
        self._contents: list[Titled] = []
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

    def when_ready(self, contents: Sequence[Titled], then: Callable[[], object]) -> None:
        """Makes the canvases that `present` needs, one at each turn, as each takes a while."""
        curves = sum(isinstance(each.panel, Panel) for each in contents)
        if len(self._curve_plots) < curves:
            self._curve_plots.append(canvas := CurvePlot())
            canvas.zoomed.connect(lambda span: self.zoomed.emit(canvas, span))
        elif len(self._image_plots) < len(contents) - curves:
            self._image_plots.append(ImagePlot())
        else:
            self._waiting = lambda: None
            then()
            return
        self._waiting = lambda: self.when_ready(contents, then)
        self._next_turn.start()

    def present(self, contents: Sequence[Titled], live: bool = False, fresh: bool = True) -> None:
        """What is on show already stays as it is, with its zoom."""
        before, self.shown = [canvas for canvas, _ in self.shown], []
        held, self._contents = dict(zip(before, self._contents, strict=True)), list(contents)
        curve_plots, image_plots = iter(self._curve_plots), iter(self._image_plots)
        for each in contents:
            canvas = next(curve_plots) if isinstance(each.panel, Panel) else next(image_plots)
            if held.get(canvas) is not each:
                self._draw(canvas, each, live, fresh)
                canvas.name(each.title)
            self.shown.append((canvas, each.sketch))
        self.hint.setVisible(not self.shown)
        if before != [canvas for canvas, _ in self.shown]:
            self._arrange(before)

    def refresh(self) -> None:
        """Draw what has grown."""
        images_due = time.monotonic() > self._images_due
        for (canvas, sketch), content in zip(self.shown, self._contents, strict=True):
            if sketch and sketch.rows != content.rows:
                if isinstance(canvas, ImagePlot):
                    if not images_due:
                        continue
                    self._images_due = time.monotonic() + _IMAGE_INTERVAL
                content.panel, content.rows = sketch.panel(), sketch.rows
                self._draw(canvas, content, live=True, fresh=False)

    def _draw(
        self, canvas: CurvePlot | ImagePlot, content: Titled, live: bool, fresh: bool
    ) -> None:
        if isinstance(canvas, CurvePlot) and isinstance(content.panel, Panel):
            canvas.present(content.panel, content.rows, live, fresh)
        elif isinstance(canvas, ImagePlot) and not isinstance(content.panel, Panel):
            canvas.present(content.panel, fresh)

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
