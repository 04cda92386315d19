"""Panels that show values as colours."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from instruments.core.roles import Floats
from labctl.plotting.axes import Axis

COLOUR_MAP = "viridis"

_NUMBERED_UP_TO = 12  # cells across


@dataclass(eq=False)
class Heatmap:
    """A table of values as coloured cells, with row 0 at the top. NaN leaves a cell blank."""

    x: Axis
    y: Axis
    scale: Axis
    values: Floats
    title: str = ""
    numbered: bool = False
    square: bool = False  # cells, as the dies of a wafer are
    crossed: Sequence[tuple[int, int]] = ()  # the column and row of cells that gave no value

    def numbers(self) -> Iterator[tuple[str, float, float, str]]:
        """What is written in the cells: the text, its column and row, and its colour."""
        yield from (("×", column, row, "grey") for column, row in self.crossed)
        if not self.numbered or max(self.values.shape) > _NUMBERED_UP_TO:
            return
        shown = self.scale.shown(self.values)
        low, high = colour_range([shown], self.scale) or (1, 1)
        light = low**0.4 * high**0.6 if self.scale.log else 0.4 * low + 0.6 * high
        is_count = not self.scale.unit and not np.nansum(shown % 1)
        for (row, column), value in np.ndenumerate(shown):
            if math.isfinite(value):
                text = f"{value:.6g}" if is_count else _brief(value, self.scale, low, high)
                yield text, column, row, "black" if value > light else "white"


def _brief(value: float, scale: Axis, low: float, high: float) -> str:
    """In the unit of the colour scale, with as many digits as fit in a cell."""
    return scale.wording(low, high)[1](float(f"{value:.{2 if high > 10 * low > 0 else 3}g}"))


@dataclass(eq=False)
class Gallery:
    """Images side by side on one colour scale, each with its value of the quantity `caption`."""

    caption: str
    scale: Axis
    images: Sequence[tuple[float, Floats]]
    title: str = ""

    @property
    def across(self) -> int:
        return min(math.ceil(math.sqrt(1.5 * len(self.images))), len(self.images))


def colour_range(images: Sequence[Floats], scale: Axis) -> tuple[float, float] | None:
    """The ends of the colour scale for images as `scale` shows them. None if all are blank."""
    low = min((np.fmin.reduce(i, axis=None, initial=np.inf) for i in images), default=np.inf)
    high = max((np.fmax.reduce(i, axis=None, initial=-np.inf) for i in images), default=-np.inf)
    if low > high:
        return None
    room = 0 if low < high else 0.1 * abs(low) or 0.5
    given = np.array(scale.limits or (np.nan, np.nan))  # NaN leaves an end open
    low, high = np.where(np.isnan(given), (low - room, high + room), given).tolist()
    return (low, high) if low < high else (min(low, high), low + (0.1 * abs(low) or 0.5))
