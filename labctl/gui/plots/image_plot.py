"""Maps, tables of counts and rows of images."""

import math
from typing import Any

import numpy as np
import pyqtgraph as pg
from PyQt6.QtCore import QRectF

from instruments.core.roles import Floats
from labctl.gui import theme
from labctl.gui.plots.axis import AxisView
from labctl.gui.plots.canvas import Canvas
from labctl.gui.plots.sketches import Grid, Images
from labctl.gui.widgets import timer
from labctl.gui.words import spoken, value_text

_NUMBERED_UP_TO = 12  # classes
_MOST_ACROSS = 1024  # cells drawn; of more, an even sample is, as no screen shows them all
_PITCH = (1.1, 1.35)  # of images whose side is 1


class ImagePlot(Canvas):
    def __init__(self, view_box: Any = None) -> None:
        super().__init__(view_box)
        self.sketch: Grid | Images | None = None
        self.values: Floats = np.empty((0, 0))  # of a map
        self._names = ("", "", "")
        self._units = ""
        self._log = False
        self._images: list[Any] = []
        self._texts: list[Any] = []
        self._extent = QRectF()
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

    def present(self, sketch: Grid | Images) -> None:
        self.sketch, self._extent = sketch, QRectF()
        self.readout.say("")
        self.redraw()

    def redraw(self) -> None:
        if (sketch := self.sketch) is None:
            return
        plot = sketch.plot
        name, units = plot.y[0], sketch.units[plot.y[0]]
        if isinstance(sketch, Images):
            self._draw_images(sketch)
        elif plot.kind == "map":
            self.draw_map(sketch.values, (plot.x, str(plot.split), name), units, plot.log_y)
        else:
            self.draw_map(sketch.values, (plot.x, name, "count"), "", log=True)
            self._number_cells(sketch.values)

    def draw_map(self, values: Floats, names: tuple[str, str, str], units: str, log: bool) -> None:
        """`names` are those of the columns, the rows and the values."""
        self.values, self._names, self._units, self._log = values, names, units, log
        self.x_axis.describe(names[0], whole=True)
        self.y_axis.describe(names[1], whole=True)
        self.item.showAxes((True, False, False, True))
        self.box.setAspectLocked(False)
        self._cover(QRectF(-0.5, -0.5, values.shape[1], values.shape[0]))
        self._paint_map()
        self._write([])

    def fit(self) -> None:
        if not self._extent.isEmpty():
            self.box.setRange(self._extent, padding=0)

    def hover(self, x: float, y: float) -> None:
        row, column = round(y), round(x)
        if 0 <= row < self.values.shape[0] and 0 <= column < self.values.shape[1]:
            across, down, name = map(spoken, self._names)
            value = self.values[row, column]
            text = value_text(value, self._units) if math.isfinite(value) else "not read"
            self.readout.say(f"{down} {row}, {across} {column}: {name} {text}")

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
        self._paint([(image, QRectF(columns.start - 0.5, rows.start - 0.5, *size))], self._log)

    def _cover(self, extent: QRectF) -> None:
        if extent != self._extent:
            self._extent = extent
            self.fit()

    def _draw_images(self, sketch: Images) -> None:
        plot = sketch.plot
        self.values = np.empty((0, 0))
        self._settled.stop()
        self._names, self._units = ("", "", plot.y[0]), sketch.units[plot.y[0]]
        self.item.showAxes(False)
        self.box.setAspectLocked(True)
        across = min(math.ceil(math.sqrt(1.5 * len(sketch.images))), len(sketch.images))
        placed, captions, extent = [], [], QRectF()
        for number, (caption, image) in enumerate(sketch.images.values()):
            x, y = _PITCH[0] * (number % across), _PITCH[1] * (number // across)
            placed.append((np.atleast_2d(image), QRectF(x, y, 1, 1)))
            captions.append((f"{caption:.3g}", x + 0.5, y - 0.15, theme.current().text))
            extent |= QRectF(x, y - 0.3, 1, 1.3)
        self._paint(placed, plot.log_y)
        self._cover(extent)
        self._write(captions)
        self.readout.say(f"Above each image: {spoken(plot.x)}")

    def _number_cells(self, counts: Floats) -> None:
        if len(counts) <= _NUMBERED_UP_TO:
            light = counts.max(initial=0) ** 0.6
            self._write(
                [
                    (f"{count:.0f}", column, row, "black" if count > light else "white")
                    for (row, column), count in np.ndenumerate(counts)
                    if count
                ]
            )

    def _paint(self, placed: list[tuple[Floats, QRectF]], log: bool) -> None:
        placed = [(image, area) for image, area in placed if image.size]
        if log:
            placed = [(np.log10(np.abs(np.where(i == 0, np.nan, i))), area) for i, area in placed]
        low = min((np.fmin.reduce(i, axis=None, initial=np.inf) for i, _ in placed), default=np.inf)
        high = max((np.fmax.reduce(i, axis=None, initial=-np.inf) for i, _ in placed), default=0)
        known = math.isfinite(low) and math.isfinite(high)
        if known and low == high:
            low, high = low - (0.1 * abs(low) or 0.5), high + (0.1 * abs(high) or 0.5)
        colours = pg.colormap.get("viridis").getLookupTable(nPts=255)
        while len(self._images) < len(placed):
            self._images.append(pg.ImageItem(axisOrder="row-major"))
            self.box.addItem(self._images[-1])
        for item in self._images:
            item.hide()
        for item, (image, area) in zip(self._images, placed if known else [], strict=False):
            item.setImage(image.astype(np.float32), levels=(low, high), lut=colours, rect=area)
            item.show()
        self._scale_axis.describe(self._names[2], self._units, log)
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
