"""What an axis measures, and how its label and its ticks read."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from instruments.core.roles import Floats
from instruments.core.units import SI_UNITS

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

    def heading(self, largest: float = 1.0) -> tuple[str, float]:
        """The label, such as `current (µA)`, and the size of that unit, such as 1e-6.

        `largest` is the greatest magnitude on show.
        """
        unit, size = _SYMBOLS.get(self.unit, self.unit), 0.01 if self.unit == "share" else 1.0
        ordinary = 0.1 <= largest < (math.inf if self.unit == "s" else 1000)
        if self.unit in _PREFIXED and not (self.log or ordinary) and 0 < largest < math.inf:
            exponent = min(max(math.floor(math.log10(largest) / 3) * 3, -15), 12)
            unit, size = _PREFIXES[exponent] + unit, 10.0**exponent
        return printable(self.quantity) + (f" ({printable(unit)})" if unit else ""), size


def power_text(value: float) -> str:
    """Such as 10⁻⁶ or 2×10³, as plain text."""
    factor, _, exponent = f"{value:.4e}".partition("e")
    power = "10" + str(int(exponent)).translate(_RAISED)
    return power if float(factor) == 1 else f"{float(factor):g}×{power}"


def tick_text(value: float, largest: float, log: bool) -> str:
    """Plain numbers, unless those on this axis would be long."""
    if value == 0 or (not log and abs(value) < 1e-12 * largest):
        return "0"
    plain = 1e-3 <= largest < 1e6 and not (log and (abs(value) < 1e-3 or largest >= 1e4))
    return (f"{value:.10g}" if plain else power_text(value)).replace("-", "−")


def spoken(name: str) -> str:
    return name.replace("_", " ")


def printable(text: str) -> str:
    """Short enough for a figure, and without the control characters that SVG cannot hold."""
    text = text if len(text) <= _LONGEST_TEXT else text[: _LONGEST_TEXT - 1] + "…"
    return "".join(each if each.isprintable() or each == "\n" else " " for each in text)
