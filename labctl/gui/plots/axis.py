"""A plot's axis, linear or logarithmic."""

import html
from typing import Any

import numpy as np
import pyqtgraph as pg

from instruments.core.units import format_quantity
from labctl.gui.words import PREFIXED, spoken


class AxisView(pg.AxisItem):  # type: ignore[misc]
    """Each tick carries its own SI prefix, so no factor hides in the label."""

    prefixed = False
    whole = False

    def describe(self, name: str, units: str = "", log: bool = False, whole: bool = False) -> None:
        self.prefixed, self.whole, self.logMode = units in PREFIXED, whole, log
        self.setLabel(html.escape(spoken(name) + (f" ({units})" if units else "")))

    def updateAutoSIPrefix(self) -> None:  # noqa: N802
        self._updateLabel()

    def tickValues(self, low: float, high: float, size: float) -> Any:  # noqa: N802
        if self.logMode:
            room = size / (60 if self.orientation == "bottom" else 32)
            return [(1.0, _log_ticks(min(low, high), max(low, high), max(int(room), 2)))]
        levels = super().tickValues(low, high, size)
        if self.whole:
            return [(step, [v for v in values if v == round(v)]) for step, values in levels]
        return levels

    def tickStrings(self, values: list[float], scale: float, spacing: float | None) -> list[str]:  # noqa: N802
        if self.logMode:
            return [self._text(10.0**value, 5, 10.0**value) for value in values]
        assert spacing
        largest = max(map(abs, values), default=0) or spacing
        digits = int(np.clip(np.log10(largest / spacing) + 3, 3, 12))
        return [self._text(round(value / spacing) * spacing, digits, largest) for value in values]

    def _text(self, value: float, digits: int, largest: float) -> str:
        ordinary = 0.1 <= largest < 1000
        if self.prefixed and not ordinary and 0.999e-15 <= abs(value) < 1e12:
            return format_quantity(value, "A", digits).removesuffix("A").replace(" ", "")
        return f"{value:.{max(digits, 5)}g}"


def _log_ticks(low: float, high: float, most: int) -> list[float]:
    """Decades, or as many round values between them as there is room for."""
    low, high = np.clip((low, high), -300, 300)
    decades = np.arange(np.floor(low), np.ceil(high) + 1)
    if high - low < 0.7:
        span = 10**high - 10**low or 1.0
        steps = 10 ** np.floor(np.log10(span / most)) * np.array([1, 2, 5, 10])
        step = steps[np.argmax(span / steps <= most)]
        ticks = np.log10(step * (np.ceil(10**low / step) + np.arange(most + 1)))
    elif 3 * (high - low) <= most:
        ticks = np.add.outer(decades, np.log10([1, 2, 5])).ravel()
    else:
        ticks = decades[decades % np.ceil((high - low) / most) == 0]
    return [float(tick) for tick in ticks if low <= tick <= high]
