"""What an axis measures, and how its label and its ticks read."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from instruments.core.roles import Floats
from instruments.core.units import prefixed

_RAISED = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
_LARGEST = 1e100  # the arithmetic of an axis overflows far beyond any reading
_LONGEST_TEXT = 60
_WIDEST_PREFIXED = 100  # a logarithmic axis that spans more shows powers of ten


@dataclass(frozen=True)
class Axis:
    """One axis of a panel. Values are given in `unit`, which gets its SI prefix when it is drawn.

    A `log` axis shows magnitudes. A `whole` one has ticks at whole numbers only, and one with
    `names` has those at `places`, or else at 0, 1, 2 and so on.
    Without `limits`, it shows everything.
    """

    quantity: str
    unit: str = ""
    log: bool = False
    whole: bool = False
    limits: tuple[float, float] | None = None
    names: tuple[str, ...] = ()
    places: tuple[float, ...] = ()

    @property
    def named_ticks(self) -> list[tuple[float, str]]:
        places = self.places or range(len(self.names))
        return list(zip(places, map(printable, self.names), strict=True))

    def shown(self, values: ArrayLike) -> Floats:
        """Where values go on this axis, with NaN for those that have no place on it."""
        floats = np.asarray(values, float)
        size = np.abs(floats)
        if self.log:
            return np.where((size > 0) & (size < _LARGEST), size, np.nan)
        return np.where(size < _LARGEST, floats, np.nan)

    def wording(self, low: float, high: float) -> tuple[str, Callable[[float], str]]:
        """With this range on show: the label, such as `current (µA)`, and the text of a tick."""
        unit, size = prefixed(self.unit, 0.0)
        smallest, largest = sorted((abs(low), abs(high)))
        if not self.log:
            unit, size = prefixed(self.unit, largest)
        elif self.unit == "m2" or largest < _WIDEST_PREFIXED * smallest:
            unit, size = prefixed(self.unit, math.sqrt(smallest * largest) * 3)
        least, most = (smallest / size, 1e4) if self.log else (largest / size, 1e6)
        is_plain = least >= 1e-3 and largest / size < most

        def tick(value: float) -> str:
            if not self.log and abs(value) <= 1e-12 * largest:
                return "0"
            text = f"{value / size:.10g}" if is_plain else _power_text(value / size)
            return text.replace("-", "−")

        return printable(self.quantity) + (f" ({printable(unit)})" if unit else ""), tick


def _power_text(value: float) -> str:
    """Such as 10⁻⁶ or 2×10³, as plain text."""
    factor, _, exponent = f"{value:.9e}".partition("e")
    power = "10" + str(int(exponent)).translate(_RAISED)
    return power if float(factor) == 1 else f"{float(factor):.10g}×{power}"


def spoken(name: str) -> str:
    return name.replace("_", " ")


def printable(text: str) -> str:
    """Short enough for a figure, and without the control characters that SVG cannot hold."""
    text = text if len(text) <= _LONGEST_TEXT else text[: _LONGEST_TEXT - 1] + "…"
    return "".join(each if each.isprintable() or each == "\n" else " " for each in text)
