"""A plot's axis, linear or logarithmic."""

import html
from collections.abc import Callable
from typing import Any

import numpy as np
import pyqtgraph as pg
from PyQt6.QtGui import QFont, QFontMetricsF

from labctl.plotting.axes import Axis

_SMALLEST_TYPE = 0.7  # of the usual size


class AxisView(pg.AxisItem):  # type: ignore[misc]
    """The unit's prefix follows the range on show."""

    axis = Axis("")
    labelText: str  # noqa: N815

    def describe(self, axis: Axis) -> None:
        if axis != self.axis:
            self.axis, self.logMode = axis, axis.log
            self.setTicks([axis.named_ticks] if axis.names else None)
            self.updateAutoSIPrefix()

    def updateAutoSIPrefix(self) -> None:  # noqa: N802
        if (text := html.escape(self._wording()[0])) != self.labelText:
            self.labelText = text
            self.label.setVisible(bool(text))
            self._updateLabel()
            self.resizeEvent()
        self.picture = None
        self.update()

    def resizeEvent(self, event: object = None) -> None:  # noqa: N802
        """A name that is longer than its axis gets smaller type."""
        if self.label is not None and self.orientation == "left":
            font = QFont()
            length = QFontMetricsF(font).horizontalAdvance(html.unescape(self.labelText)) or 1.0
            share = np.clip(self.size().height() / length, _SMALLEST_TYPE, 1.0)
            font.setPointSizeF(font.pointSizeF() * float(share))
            self.label.setFont(font)
        super().resizeEvent(event)

    def _wording(self) -> tuple[str, Callable[[float], str]]:
        ends = 10.0 ** np.clip(self.range, -300, 300) if self.logMode else self.range
        return self.axis.wording(*ends)

    def tickValues(self, low: float, high: float, size: float) -> Any:  # noqa: N802
        if self.logMode:
            room = size / (60 if self.orientation == "bottom" else 32)
            return [(1.0, _log_ticks(min(low, high), max(low, high), max(int(room), 2)))]
        levels = super().tickValues(low, high, size)
        if self.axis.whole:
            return [(step, [v for v in values if v == round(v)]) for step, values in levels]
        return levels

    def tickStrings(self, values: list[float], scale: float, spacing: float | None) -> list[str]:  # noqa: N802
        _, text = self._wording()
        return [text(10.0**value if self.logMode else value) for value in values]


def _log_ticks(low: float, high: float, most: int) -> list[float]:
    """Decades, or as many round values between them as there is room for."""
    low, high = np.clip((low, high), -300, 300)
    decades = np.arange(np.floor(low), np.ceil(high) + 1)
    if high - low < 0.7:
        span = 10**high - 10**low or 1.0
        steps = 10 ** np.floor(np.log10(span / most)) * np.array([1, 2, 5, 10])
        step = steps[np.argmax(span / steps <= most)]
        ticks = np.log10(step * (np.ceil(10**low / step) + np.arange(most + 1)))
    elif high - low < 2 and 3 * (high - low) <= most:
        ticks = np.add.outer(decades, np.log10([1, 2, 5])).ravel()
    else:
        ticks = decades[decades % np.ceil((high - low) / most) == 0]
    return [float(tick) for tick in ticks if low <= tick <= high]
