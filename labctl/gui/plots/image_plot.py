"""Maps, tables of counts and rows of images."""

import math
from typing import Any

import numpy as np
import pyqtgraph as pg
from PyQt6.QtCore import QRectF

from instruments.core.roles import Floats
from instruments.core.units import value_text
from labctl.gui import theme
from labctl.gui.plots.axis import AxisView
from labctl.gui.plots.panel_canvas import PanelCanvas
from labctl.gui.widgets import timer
from labctl.plotting.axes import Axis
from labctl.plotting.rasters import COLOUR_MAP, Gallery, Heatmap, colour_range

_MOST_ACROSS = 1024  # cells drawn; of more, an even sample is, as no screen shows them all
_PITCH = (1.1, 1.35)  # of images whose side is 1


class ImagePlot(PanelCanvas):
    adjustable = ("scale",)

    def __init__(self, view_box: Any = None) -> None:
        super().__init__(view_box)
        self.panel: Heatmap | Gallery | None = None
        self.values: Floats = np.empty((0, 0))  # of a map
        self._images: list[Any] = []
        self._texts: list[Any] = []
        self._extent, self._scale_shown = QRectF(), Axis("")
        self.box.invertY()
        self._settled = timer(self, 80, self._paint_map, once=True)
        self.box.sigRangeChanged.connect(self._view_moved)
        self._scale_axis = AxisView("right", maxTickLength=3)
        self._scale_axis.setStyle(maxTickLevel=1)
        self._scale_box = pg.ViewBox(enableMouse=False, enableMenu=False)
        self._scale_box.setFixedWidth(12)
        self._scale = pg.ImageItem(np.linspace(0, 1, 256)[None, :])
        self._scale_box.addItem(self._scale)
        self._scale_axis.linkToView(self._scale_box)
        self.item.layout.setColumnFixedWidth(3, 8)
        self.item.layout.addItem(self._scale_box, 2, 4)
        self.item.layout.addItem(self._scale_axis, 2, 5)
        self.recolour()

    def present(self, panel: Heatmap | Gallery, fresh: bool = True) -> None:
        """Unless `fresh`, a zoom stays."""
        self.panel = panel
        if fresh:
            self._extent = QRectF()
            self.readout.say("")
        self.redraw()

    def redraw(self) -> None:
        if self.panel and isinstance(panel := self.as_chosen(), Gallery | Heatmap):
            self._scale_shown = panel.scale
            self._draw_gallery(panel) if isinstance(panel, Gallery) else self._draw_map(panel)

    def rescale(self) -> None:
        self.redraw()

    def _draw_map(self, panel: Heatmap) -> None:
        self.values = panel.values
        self.x_axis.describe(panel.x)
        self.y_axis.describe(panel.y)
        self.item.showAxes((True, False, False, True))
        self.box.setAspectLocked(panel.square)
        self._cover(QRectF(-0.5, -0.5, self.values.shape[1], self.values.shape[0]))
        self._paint_map()
        self._write(list(panel.numbers()))

    def fit(self) -> None:
        if not self._extent.isEmpty():
            self.box.setRange(self._extent, padding=0)

    def hover(self, x: float, y: float) -> None:
        row, column = round(y), round(x)
        rows, columns = self.values.shape
        if isinstance(panel := self.panel, Heatmap) and 0 <= row < rows and 0 <= column < columns:
            value = self.values[row, column]
            text = value_text(value, panel.scale.unit) if math.isfinite(value) else "not read"
            if panel.scale.names and math.isfinite(value):
                text = panel.scale.names[int(value)]
            places = (panel.y, row), (panel.x, column)
            place = ", ".join(f"{a.quantity} {a.names[n] if a.names else n}" for a, n in places)
            self.readout.say(f"{place}: {panel.scale.quantity} {text}")

    def recolour(self) -> None:
        super().recolour()
        self._scale_axis.setPen(theme.current().faint)
        self._scale_axis.setTextPen(theme.current().text)
        self.redraw()

    def _view_moved(self) -> None:
        if max(self.values.shape) > _MOST_ACROSS:
            self._settled.start()

    def _paint_map(self) -> None:
        rows, columns = map(_drawn_part, self.values.shape, self.box.viewRange()[::-1])
        image = self.values[rows, columns]
        size = image.shape[1] * columns.step, image.shape[0] * rows.step
        self._paint(
            [(image, QRectF(columns.start - 0.5, rows.start - 0.5, *size))], self._scale_shown
        )

    def _cover(self, extent: QRectF) -> None:
        if extent != self._extent:
            self._extent = extent
            self.fit()

    def _draw_gallery(self, panel: Gallery) -> None:
        self.values = np.empty((0, 0))
        self._settled.stop()
        self.item.showAxes(False)
        self.box.setAspectLocked(True)
        placed, captions, extent = [], [], QRectF()
        for number, (caption, image) in enumerate(panel.images):
            x, y = _PITCH[0] * (number % panel.across), _PITCH[1] * (number // panel.across)
            placed.append((image, QRectF(x, y, 1, 1)))
            captions.append((f"{caption:.6g}", x + 0.5, y - 0.15, theme.current().text))
            extent |= QRectF(x, y - 0.3, 1, 1.3)
        self._paint(placed, panel.scale)
        self._cover(extent)
        self._write(captions)
        self.readout.say(f"Above each image: {panel.caption}")

    def _paint(self, placed: list[tuple[Floats, QRectF]], scale: Axis) -> None:
        placed = [(scale.shown(image), area) for image, area in placed if image.size]
        ends = colour_range([image for image, _ in placed], scale)
        known, (low, high) = ends is not None, ends or (1, 10)
        if scale.log:
            placed, (low, high) = [(np.log10(i), area) for i, area in placed], np.log10([low, high])
        colours = pg.colormap.get(COLOUR_MAP).getLookupTable(nPts=len(scale.names) or 255)
        while len(self._images) < len(placed):
            self._images.append(pg.ImageItem(axisOrder="row-major"))
            self.box.addItem(self._images[-1])
        for item in self._images:
            item.hide()
        for item, (image, area) in zip(self._images, placed if known else [], strict=False):
            item.setImage(image.astype(np.float32), levels=(low, high), lut=colours, rect=area)
            item.show()
        self._scale_axis.describe(scale)
        for part in (self._scale_box, self._scale_axis):
            part.setVisible(known)
        if known:
            self._scale.setLookupTable(colours)
            self._scale.setRect(0, low, 1, high - low)
            self._scale_box.setRange(xRange=(0, 1), yRange=(low, high), padding=0)

    def _write(self, texts: list[tuple[str, float, float, str]]) -> None:
        while len(self._texts) < len(texts):
            self._texts.append(pg.TextItem(anchor=(0.5, 0.5)))
            font = self.font()
            font.setPointSizeF(0.75 * font.pointSizeF())
            self._texts[-1].setFont(font)
            self.box.addItem(self._texts[-1])
        for item in self._texts:
            item.hide()
        for item, (text, x, y, colour) in zip(self._texts, texts, strict=False):
            item.setText(text, colour)
            item.setPos(x, y)
            item.setZValue(1)
            item.show()


def _drawn_part(cells: int, on_show: tuple[float, float]) -> slice:
    if cells <= _MOST_ACROSS:
        return slice(0, cells, 1)
    first, end = (round(min(max(edge, 0), cells)) for edge in (on_show[0], on_show[1] + 1))
    return slice(first, end, (end - first) // _MOST_ACROSS + 1)
