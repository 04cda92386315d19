"""What a declared plot shows, gathered block by block in bounded memory."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from instruments.core.errors import Refused, unknown
from instruments.core.roles import Floats
from labctl.plotting.axes import Axis, spoken
from labctl.plotting.figures import AnyPanel
from labctl.plotting.rasters import Gallery, Heatmap
from procedures.framework.streams import Plot

_MOST_IMAGES = 8
_MOST_CELLS = 10**8

Block = Mapping[str, NDArray[Any]]
Units = Mapping[str, str]


def plotted_columns(plot: Plot, units: Units) -> list[str]:
    names = dict.fromkeys((plot.split, plot.x, *plot.y, "status"))
    return [name for name in names if name and name in units]


class Sketch:
    """Raises Refused for columns that do not suit the plot, which may be a user's own."""

    def __init__(self, plot: Plot, units: Units) -> None:
        self._named = list(filter(None, (plot.x, *plot.y, plot.split)))
        for name in self._named:
            if name not in units:
                raise unknown(f"column for the plot '{plot.title}' named", name, units)
        self.plot = plot
        self.units = units
        self.rows = 0
        self._whole: set[str] = set()

    @property
    def is_blank(self) -> bool:
        return not self.rows

    def add(self, block: Block) -> None:
        if not (rows := len(block[self.plot.x])):
            return
        if not self.rows:
            self._check(block)
        self._add(block)
        self.rows += rows

    def panel(self) -> AnyPanel:
        """What there is to show so far."""
        raise NotImplementedError

    def axis(self, column: str, log: bool = False) -> Axis:
        unit = self.units[column]
        # The name of an imported column may end in its unit already.
        name = re.sub(rf"(?<=\S)[ _/(\[]+{re.escape(unit)}[)\]]?$", "", column) if unit else column
        return Axis(spoken(name), unit, log, whole=column in self._whole)

    def _check(self, block: Block) -> None:
        for name in self._named:
            if block[name].dtype.kind not in "fiub":
                raise Refused(f"The column '{name}' does not hold numbers.")
            if name in (self.plot.x, self.plot.split) and block[name].ndim > 1:
                raise Refused(f"The column '{name}' holds more than one number in each row.")
        self._whole = {name for name in self._named if block[name].dtype.kind in "iu"}

    def _add(self, block: Block) -> None:
        raise NotImplementedError


class Grid(Sketch):
    """A map of one column over two others, or how often each x met each y."""

    def __init__(self, plot: Plot, units: Units) -> None:
        super().__init__(plot, units)
        if plot.kind == "map" and not plot.split:
            raise Refused(f"The map '{plot.title}' needs a column of rows as its `split`.")
        self._down = plot.y[0] if plot.kind == "counts" else str(plot.split)
        self.classes: tuple[str, ...] = ()  # that the values 0, 1, 2 and so on stand for
        self.values: Floats = np.empty((0, 0))
        self._room = self.values  # grows by halves, as a copy for each block would be quadratic

    def panel(self) -> Heatmap:
        x, y = (replace(self.axis(name), whole=True) for name in (self.plot.x, self._down))
        if self.plot.kind == "counts":
            return Heatmap(x, y, Axis("count", log=True), self.values, numbered=True)
        if self.classes:
            scale = Axis(self.plot.y[0], limits=(-0.5, len(self.classes) - 0.5), names=self.classes)
            return Heatmap(x, y, scale, self.values)
        return Heatmap(x, y, self.axis(self.plot.y[0], self.plot.log_y), self.values)

    def _add(self, block: Block) -> None:
        plot, counting = self.plot, self.plot.kind == "counts"
        places = block[self._down], block[plot.x]
        if block[plot.y[0]].ndim > 1 or not all(map(_are_places, places)):
            raise Refused(f"A plot of the kind '{plot.kind}' needs two columns of whole numbers.")
        rows, columns = (each.astype(np.intp) for each in places)
        shape = np.array([rows.max(), columns.max()]) + 1
        shape = np.maximum(shape.max() if counting else shape, self.values.shape)
        if shape.prod() > _MOST_CELLS:
            raise Refused(f"The plot '{plot.title}' would have over {_MOST_CELLS:,} cells.")
        if (outgrown := shape > self._room.shape).any():
            room = np.maximum(shape, np.where(outgrown, 1.5, 1) * self._room.shape).astype(np.intp)
            self._room = np.full(room, 0.0 if counting else np.nan)
            self._room[: self.values.shape[0], : self.values.shape[1]] = self.values
        self.values = self._room[: shape[0], : shape[1]]
        if counting:
            np.add.at(self.values, (rows, columns), 1)
        else:
            self.values[rows, columns] = block[plot.y[0]]


def _are_places(values: NDArray[Any]) -> bool:
    in_range = values.min() >= 0 and values.max() < _MOST_CELLS
    return bool(in_range and (values.dtype.kind != "f" or not (values % 1).any()))


class Images(Sketch):
    """Evenly spaced rows of a two-dimensional column, and the latest."""

    def __init__(self, plot: Plot, units: Units) -> None:
        super().__init__(plot, units)
        self.images: dict[int, tuple[float, Floats]] = {}  # caption and image, by row
        self._stride = 1

    def _add(self, block: Block) -> None:
        captions, images = block[self.plot.x], block[self.plot.y[0]]
        if images.ndim not in (2, 3):
            raise Refused(f"The column '{self.plot.y[0]}' does not hold an image in each row.")
        images = images[:, None] if images.ndim == 2 else images
        last = self.rows + len(captions) - 1
        while last > (_MOST_IMAGES - 1) * self._stride:
            self._stride *= 2
        self.images = {
            row: self.images.get(row)
            or (float(captions[row - self.rows]), images[row - self.rows].astype(float))
            for row in (*range(0, last, self._stride), last)
        }

    def panel(self) -> Gallery:
        scale = self.axis(self.plot.y[0], self.plot.log_y)
        return Gallery(self.axis(self.plot.x).quantity, scale, list(self.images.values()))
