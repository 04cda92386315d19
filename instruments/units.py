"""Values with SI prefixes, as people type and read them."""

import math
import numbers
import re
import unicodedata

from instruments.errors import Refused

# NFKC turns the micro sign into Greek mu, and the ohm sign into Greek omega.
_EXPONENTS = {"f": -15, "p": -12, "n": -9, "u": -6, "μ": -6, "m": -3, "": 0, "k": 3, "M": 6, "G": 9}
_PREFIXES = {-15: "f", -12: "p", -9: "n", -6: "µ", -3: "m", 0: "", 3: "k", 6: "M", 9: "G"}
_SPELLINGS = {"ohm": ("ohm", "ohms", "Ohm", "Ω"), "degC": ("degC", "°C", "C"), "V": ("V", "v")}
_MULTIPLES = {"s": {"min": 60.0, "h": 3600.0, "d": 86400.0}, "": {"%": 0.01}}
_SYMBOLS = {"ohm": "Ω", "degC": "°C"}
_QUANTITY = re.compile(r"([+-]?(?:\d+\.?\d*|\.\d+))(?:[eE]([+-]?\d{1,4}))?\s*(.*)", re.ASCII)
_RAISED_DIGIT = re.compile(r"\d\s*[⁰¹²³⁴-⁹]")  # NFKC would read 10⁶ as 106


def parse_quantity(value: object, unit: str) -> float:
    """A finite number in `unit`, from a number or from text such as `100ns` or `50 uA`."""
    if isinstance(value, str):
        number = _parse_text(value, unit)
    elif isinstance(value, numbers.Real) and not isinstance(value, bool):
        try:
            number = float(value)
        except OverflowError:
            number = math.inf
    else:
        raise Refused(f"{value!r} is not a number.")
    if not math.isfinite(number):
        raise Refused(f"{value!r} is not a finite number.")
    return number


def _parse_text(text: str, unit: str) -> float:
    match = _QUANTITY.fullmatch(unicodedata.normalize("NFKC", text).replace("−", "-").strip())
    if match is None or _RAISED_DIGIT.search(text):
        raise Refused(f"'{text}' is not a number. Write it like {f'1.5 {unit}'.strip()}.")
    digits, exponent, suffix = match[1], int(match[2] or 0), match[3]
    if suffix.startswith(","):
        raise Refused(f"'{text}' has a comma. Write decimals with a point, and no separators.")
    if suffix in _MULTIPLES.get(unit, {}):
        return float(f"{digits}e{exponent}") * _MULTIPLES[unit][suffix]
    for spelling in (*_SPELLINGS.get(unit, (unit,)), ""):
        if suffix.endswith(spelling) and (prefix := suffix.removesuffix(spelling)) in _EXPONENTS:
            # Shifting the exponent in text keeps 100 ns exactly equal to 1e-7.
            return float(f"{digits}e{exponent + _EXPONENTS[prefix]}")
    wanted = f"in {unit}, with an optional SI prefix" if unit else "with no unit"
    raise Refused(f"'{text}' has the wrong unit. Give a value {wanted}.")


def format_quantity(value: float, unit: str, digits: int = 4) -> str:
    """Text such as `1.5 µA`, which `parse_quantity` reads back."""
    symbol = _SYMBOLS.get(unit, unit)
    if unit in ("", "degC") or value == 0 or not math.isfinite(value):
        return f"{value:.{digits}g} {symbol}".strip()
    if unit == "s" and value >= 1000:
        return f"{value / 3600:.{digits}g} h"
    decade = int(f"{value:.{digits - 1}e}".split("e")[1])
    exponent = min(max(decade // 3 * 3, -15), 9)
    return f"{value / 10.0**exponent:.{digits}g} {_PREFIXES[exponent]}{symbol}"
