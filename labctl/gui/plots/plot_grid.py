"""One plot that fills the room, or several side by side."""

import time
from collections.abc import Callable, Sequence
from functools import partial

from PyQt6.QtCore import Qt, pyqtSignal
from PyQt6.QtGui import QResizeEvent
from PyQt6.QtWidgets import QFrame, QGridLayout, QScrollArea, QWidget

from labctl.gui.plots.curve_plot import CurvePlot
from labctl.gui.plots.image_plot import ImagePlot
from labctl.gui.plots.panel_canvas import Choices
from labctl.gui.plots.saving import Saver
from labctl.gui.widgets import label, timer
from labctl.plotting.figures import Panel
from labctl.services.viewing.titled_panels import Titled

_IMAGE_INTERVAL = 0.5  # seconds between two drawings of a growing map
_LEAST_HEIGHT = 255
_LEAST_WIDTH = 360

AnyCanvas = CurvePlot | ImagePlot


class PlotGrid(QScrollArea):
    """It makes or draws one canvas at each turn of the event loop, as each takes a while."""

    zoomed = pyqtSignal(CurvePlot, object)

    def __init__(self, hint: str, saver: Saver) -> None:
        super().__init__()
        self.shown: dict[AnyCanvas, Titled] = {}
        self.choices: Choices = {}
        self._saver = saver
        self._drawn: dict[AnyCanvas, Titled] = {}
        self._images_due = 0.0
        self._across = 2
        self._canvases: dict[type[AnyCanvas], list[AnyCanvas]] = {CurvePlot: [], ImagePlot: []}
        self._waiting: Callable[[], object] = lambda: None
        self.next_turn = timer(self, 1, lambda: self._waiting(), once=True)
        self.hint = label(hint, "faint", wrap=True)
        self.hint.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self._sheet = QWidget()
        self._grid = QGridLayout(self._sheet)
        self._grid.setContentsMargins(0, 0, 0, 0)
        self._grid.addWidget(self.hint, 0, 0)
        self.setWidget(self._sheet)
        self.setWidgetResizable(True)
        self.setFrameShape(QFrame.Shape.NoFrame)

    def present(self, contents: Sequence[Titled], fresh: bool = True) -> None:
        """What is on show already stays as it is. Unless `fresh`, so does a zoom."""
        free, shown = {kind: iter(each) for kind, each in self._canvases.items()}, {}
        self._waiting = partial(self.present, contents, fresh)
        self.next_turn.start()
        for each in contents:
            kind = CurvePlot if isinstance(each.panel, Panel) else ImagePlot
            if (canvas := next(free[kind], None)) is None:
                self._canvases[kind].append(self._new_canvas(kind))
                return
            shown[canvas] = each
            if self._drawn.get(canvas) is not each:
                self._draw(canvas, each, fresh)
                if len(contents) > 1:
                    return
        self.next_turn.stop()
        before, self.shown = list(self.shown), shown
        self.hint.setVisible(not shown)
        if before != list(shown):
            self._arrange(before)

    def refresh(self) -> None:
        """Draw what has grown."""
        images_due = time.monotonic() > self._images_due
        for canvas, content in () if self.next_turn.isActive() else self.shown.items():
            if content.growing and content.growing.rows != content.rows:
                if isinstance(canvas, ImagePlot):
                    if not images_due:
                        continue
                    self._images_due = time.monotonic() + _IMAGE_INTERVAL
                content.panel, content.rows = content.growing.panel(), content.growing.rows
                self._draw(canvas, content, fresh=False)

    def resizeEvent(self, event: QResizeEvent | None) -> None:  # noqa: N802
        super().resizeEvent(event)
        if (across := max(self.width() // _LEAST_WIDTH, 2)) != self._across:
            self._across = across
            self._arrange(list(self.shown))

    def _new_canvas(self, kind: type[AnyCanvas]) -> AnyCanvas:
        canvas = kind()
        canvas.setParent(self._sheet)
        canvas.choices = self.choices
        self._saver.serve(canvas, lambda: self._drawn[canvas])
        if isinstance(canvas, CurvePlot):
            canvas.zoomed.connect(partial(self.zoomed.emit, canvas))
        return canvas

    def _draw(self, canvas: AnyCanvas, content: Titled, fresh: bool) -> None:
        self._drawn[canvas] = content
        if isinstance(canvas, CurvePlot) and isinstance(content.panel, Panel):
            canvas.present(content.panel, content.rows, content.growing is not None, fresh)
        elif isinstance(canvas, ImagePlot) and not isinstance(content.panel, Panel):
            canvas.present(content.panel, fresh)
        canvas.name(content.title)

    def _arrange(self, before: list[AnyCanvas]) -> None:
        for canvas in before:
            self._grid.removeWidget(canvas)
            canvas.hide()
        count = len(self.shown)
        across = 2 if count == 4 else max(min(count, self._across), 1)
        for place, canvas in enumerate(self.shown):
            canvas.setMinimumHeight(_LEAST_HEIGHT if count > across else 0)
            self._grid.addWidget(canvas, *divmod(place, across))
            canvas.show()
        for line in range(self._grid.rowCount()):
            self._grid.setRowStretch(line, int(across * line < max(count, 1)))
        for line in range(self._grid.columnCount()):
            self._grid.setColumnStretch(line, int(line < across))
