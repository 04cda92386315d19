"""A conductance map on which cells are chosen with the mouse."""

from typing import Any

import numpy as np
import pyqtgraph as pg
from numpy.typing import NDArray
from PyQt6.QtCore import QPointF, Qt, pyqtSignal

from instruments.core.roles import Indices
from labctl.gui.plots.image_plot import ImagePlot

_OUTLINE = "#ff3ca0"


class _Picker(pg.ViewBox):  # type: ignore[misc]
    """The left button chooses, so panning is left to the middle one."""

    picked = pyqtSignal(QPointF, QPointF, bool)

    def mouseClickEvent(self, event: Any) -> None:  # noqa: N802
        if event.button() == Qt.MouseButton.LeftButton:
            self._pick(event, event.pos())

    def mouseDragEvent(self, event: Any, axis: int | None = None) -> None:  # noqa: N802
        if event.button() != Qt.MouseButton.LeftButton or axis is not None:
            super().mouseDragEvent(event, axis)
        elif event.isFinish():
            self.rbScaleBox.hide()
            self._pick(event, event.buttonDownPos())
        else:
            event.accept()
            self.updateScaleBox(event.buttonDownPos(), event.pos())

    def _pick(self, event: Any, start: QPointF) -> None:
        event.accept()
        adding = bool(event.modifiers() & Qt.KeyboardModifier.ControlModifier)
        self.picked.emit(self.mapToView(start), self.mapToView(event.pos()), adding)


class ArrayPicture(ImagePlot):
    picked = pyqtSignal(slice, slice, bool)  # rows, columns, and whether to add to the choice

    def __init__(self) -> None:
        super().__init__(_Picker(enableMenu=False))
        self.box.picked.connect(self._picked)
        self._chosen = pg.PlotCurveItem(pen=pg.mkPen(_OUTLINE, width=2), connect="pairs")
        self._chosen.setZValue(1)
        self.box.addItem(self._chosen)

    def mark(self, chosen: NDArray[np.bool_]) -> None:
        """Outlines the chosen cells, and so leaves their colours to be seen."""
        framed = np.pad(chosen, 1)
        rows, columns = _places(framed[1:, 1:-1] != framed[:-1, 1:-1])
        level = np.column_stack([columns, rows, columns + 1, rows])
        rows, columns = _places(framed[1:-1, 1:] != framed[1:-1, :-1])
        upright = np.column_stack([columns, rows, columns, rows + 1])
        x, y = np.concatenate([level, upright]).reshape(-1, 2).T - 0.5
        self._chosen.setData(x, y, connect="pairs")

    def _picked(self, start: QPointF, end: QPointF, adding: bool) -> None:
        def between(one: float, other: float) -> slice:
            low, high = sorted((round(one), round(other)))
            return slice(max(low, 0), max(high + 1, 0))

        self.picked.emit(between(start.y(), end.y()), between(start.x(), end.x()), adding)


def _places(mask: NDArray[np.bool_]) -> tuple[Indices, Indices]:
    """As np.nonzero, which is many times slower on a table."""
    return np.divmod(np.flatnonzero(mask), mask.shape[1])
