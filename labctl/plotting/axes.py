"""What an axis measures, and how its label and its ticks read."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from instruments.core.roles import Floats
from instruments.core.units import SI_UNITS, format_quantity

_PREFIXES = dict(zip(range(-15, 13, 3), [*"fpnµm", "", *"kMGT"], strict=True))
_SYMBOLS = {"ohm": "Ω", "degC": "°C", "share": "%"}
_PREFIXED = {*SI_UNITS, "Ω", "m"} - {"degC"}
_RAISED = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
_LARGEST = 1e100  # the arithmetic of an axis overflows far beyond any reading
_LONGEST_TEXT = 60


@dataclass(frozen=True)
class Axis:
    """One axis of a panel. Values are given in `unit`, which gets its SI prefix when it is drawn.

    A `log` axis shows magnitudes. A `whole` one has ticks at whole numbers only, and one with
    `names` has those at 0, 1, 2 and so on. Without `limits`, it shows everything.
    """

    quantity: str
    unit: str = ""
    log: bool = False
    whole: bool = False
    limits: tuple[float, float] | None = None
    names: tuple[str, ...] = ()

    def shown(self, values: ArrayLike) -> Floats:
        """Where values go on this axis, with NaN for those that have no place on it."""
        floats = np.asarray(values, float)
        size = np.abs(floats)
        if self.log:
            return np.where((size > 0) & (size < _LARGEST), size, np.nan)
        return np.where(size < _LARGEST, floats, np.nan)

    def wording(self, low: float, high: float) -> tuple[str, Callable[[float], str]]:
        """With this range on show: the label, such as `current (µA)`, and the text of a tick."""
        unit, size = _SYMBOLS.get(self.unit, self.unit), 0.01 if self.unit == "share" else 1.0
        smallest, largest = sorted((abs(low), abs(high)))
        ordinary = 0.1 <= largest < (math.inf if self.unit == "s" else 1000)
        if self.unit in _PREFIXED and not (self.log or ordinary) and 0 < largest < math.inf:
            exponent = min(max(math.floor(math.log10(largest) / 3) * 3, -15), 12)
            unit, size = _PREFIXES[exponent] + unit, 10.0**exponent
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


def value_text(value: float, unit: str) -> str:
    if unit in SI_UNITS:
        return format_quantity(value, unit)
    return f"{100 * value:.4g} %" if unit == "share" else f"{value:.6g} {unit}".strip()


def spoken(name: str) -> str:
    return name.replace("_", " ")


def printable(text: str) -> str:
    """Short enough for a figure, and without the control characters that SVG cannot hold."""
    text = text if len(text) <= _LONGEST_TEXT else text[: _LONGEST_TEXT - 1] + "…"
    return "".join(each if each.isprintable() or each == "\n" else " " for each in text)
