"""Values with SI prefixes, as people type and read them, and units as other programs write them."""

import math
import numbers
import re
import unicodedata
from typing import NamedTuple

from instruments.core.errors import Refused

ZERO_CELSIUS = 273.15
ROOM = (18.0, 30.0)  # °C, where a sample that is left alone may lie
SI_UNITS = ("V", "A", "S", "s", "ohm", "Hz", "F", "C", "J", "W", "degC")

_PREFIXES = dict(zip(range(-15, 13, 3), [*"fpnµm", "", *"kMGT"], strict=True))
_PREFIXED = {*SI_UNITS, "Ω", "m", "m2"} - {"degC"}
# NFKC turns the micro sign into Greek mu, and the ohm sign into Greek omega.
_EXPONENTS = {prefix: exponent for exponent, prefix in _PREFIXES.items()} | {"u": -6, "μ": -6}
_EXPONENTS |= {"pico": -12, "nano": -9, "micro": -6, "milli": -3, "kilo": 3}
_SPELLINGS = {
    "V": ("V", "v", "volt", "volts"),
    "A": ("A", "amp", "amps", "ampere", "amperes"),
    "S": ("S", "siemens"),
    "s": ("s", "sec", "secs", "second", "seconds"),
    "ohm": ("ohm", "ohms", "Ohm", "Ω"),
    "Hz": ("Hz", "hertz"),
    "F": ("F", "farad", "farads"),
    "degC": ("degC", "°C", "C", "celsius"),
}
_YEAR = 365.25 * 86400
_MULTIPLES = {
    "s": {"min": 60.0, "minutes": 60.0, "h": 3600.0, "hours": 3600.0, "d": 86400.0, "y": _YEAR},
    "deg": {"°": 1.0, "degree": 1.0, "degrees": 1.0, "rad": 180 / math.pi},
    "": {"%": 0.01},
}
_OTHER_UNIT = {"s": "S", "S": "s"}
_KELVINS = {"K": 0, "k": 0, "°K": 0, "kelvin": 0, "Kelvin": 0, "mK": -3}
_LENGTHS = {"m": 0, "cm": -2, "mm": -3, "um": -6, "μm": -6, "nm": -9}
SYMBOLS = {"ohm": "Ω", "degC": "°C", "share": "%", "m2": "m²", "ohm·cm²": "Ω·cm²"}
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
    if multiple := _MULTIPLES.get(unit, {}).get(suffix.lower()):
        return float(f"{digits}e{exponent}") * multiple
    if unit in ("m", "m2") and suffix:  # a bare m is a metre here, and a prefix is squared too
        if scale := scale_to(unit, suffix):
            return float(f"{digits}e{exponent + round(math.log10(scale.factor))}")
        raise Refused(f"'{text}' has the wrong unit. Give a value in {unit}, or such as u{unit}.")
    if unit == "degC" and suffix in _KELVINS:
        return round(float(f"{digits}e{exponent + _KELVINS[suffix]}") - ZERO_CELSIUS, 9)
    prefix = suffix if suffix in _EXPONENTS else _prefix_of(suffix, unit)
    if prefix is None:
        prefix = _prefix_in_wrong_case(suffix, unit)
    if prefix is not None:
        # Shifting the exponent in text keeps 100 ns exactly equal to 1e-7.
        return float(f"{digits}e{exponent + _EXPONENTS[prefix]}")
    wanted = f"in {unit}, with an optional SI prefix" if unit else "with no unit"
    wanted = "in °C or in K" if unit == "degC" else wanted
    raise Refused(f"'{text}' has the wrong unit. Give a value {wanted}.")


def _prefix_in_wrong_case(written: str, unit: str) -> str | None:
    """For `ua` or `KOHM`. None where the case could change the meaning.

    That is so for `us` and `uS`, and for m and M: `Ma` may be mA, and `mhz` may be MHz.
    """
    for spelling in (*_SPELLINGS.get(unit, (unit,)), ""):
        prefix, ending = written[: len(written) - len(spelling)], written[-len(spelling) :]
        is_another_unit = ending == _OTHER_UNIT.get(unit) and prefix in _EXPONENTS
        if spelling and (ending.lower() != spelling.lower() or is_another_unit):
            continue
        if prefix in ("m", "M"):
            # Beside a unit in the wrong case, only the prefix that such values have is believed.
            return prefix if (prefix == "M") == (unit in ("ohm", "Hz")) else None
        known = [each for each in _EXPONENTS if each.lower() == prefix.lower()]
        if known and (spelling or prefix == "K"):  # a bare F or N may be meant as a unit
            return known[0] if spelling or unit in ("", "ohm", "Hz") else None
    return None


class Scale(NamedTuple):
    factor: float
    offset: float = 0.0


def scale_to(unit: str, written: str) -> Scale | None:
    """What turns a column whose heading says `written` into `unit`. None if nothing does.

    Programs write units in capitals or without, so case counts only where it must.
    """
    written = unicodedata.normalize("NFKC", written).strip().replace(" ", "")
    if multiple := _MULTIPLES.get(unit, {}).get(written.lower()):
        return Scale(multiple)
    if not written or not unit:
        return Scale(1.0)
    if unit == "degC" and written.lower() in ("k", "kelvin"):
        return Scale(1.0, -ZERO_CELSIUS)
    if unit.endswith(("m", "m2")) and unit != "ohm":
        return _scale_with_length(unit, written)
    prefix = _prefix_of(written, unit, any_case=True)
    if prefix is None or written == "mhz":  # which has lost what tells mHz from MHz
        return None
    return Scale(float(f"1e{_EXPONENTS[prefix]}"))


def _scale_with_length(unit: str, written: str) -> Scale | None:
    """For a length or an area, or a unit divided by one, as in µC/cm² and MV/cm."""
    above, _, length = unit.rpartition("/")
    written = re.sub(r"[.·*]?([cmuμn]?m)[-−]1?(2?)$", r"/\1\2", written.replace("^", ""))
    written_above, _, written_length = written.rpartition("/")
    power = 2 if length == "m2" else 1
    exponents = {name + length[1:]: each * power for name, each in _LENGTHS.items()}
    if (exponent := exponents.get(written_length.lower())) is None:
        return None
    if not above:
        return None if written_above else Scale(float(f"1e{exponent}"))
    prefix = _prefix_of(written_above, above) or _prefix_of(written_above, above, any_case=True)
    return None if prefix is None else Scale(float(f"1e{_EXPONENTS[prefix] - exponent}"))


def base_of(written: str) -> str:
    """`A` for `mA`. Empty if it is no unit that labctl knows."""
    if written.strip().lower() in ("", "d"):  # in a heading, d is the drain and not days
        return ""
    bases = [unit for unit in _SPELLINGS if scale_to(unit, written)]
    return "s" if "s" in bases and not written.endswith("S") else next(iter(bases), "")


def _prefix_of(written: str, unit: str, any_case: bool = False) -> str | None:
    """The prefix before a spelling of the unit. None if the text is not made of those two."""
    for spelling in _SPELLINGS.get(unit, (unit,)):
        prefix, ending = written[: -len(spelling)], written[-len(spelling) :]
        if any_case and ending.lower() == spelling.lower():
            # No device passes megaamperes, so MA is mA in capitals. MΩ and MHz are as they seem.
            is_mega = prefix == "M" and unit in ("ohm", "Hz")
            prefix, ending = prefix if is_mega else prefix.lower().replace("g", "G"), spelling
        if ending == spelling and prefix in _EXPONENTS:
            return prefix
    return None


def format_quantity(value: float, unit: str, digits: int = 4) -> str:
    """Text such as `1.5 µA`, which `parse_quantity` reads back."""
    symbol = SYMBOLS.get(unit, unit)
    if unit in ("", "degC") or value == 0 or not math.isfinite(value):
        return f"{value:.{digits}g} {symbol}".strip()
    if unit == "s" and value >= 1000:
        return f"{value / 3600:.{digits}g} h"
    decade = int(f"{value:.{digits - 1}e}".split("e")[1])
    exponent = min(max(decade // 3 * 3, -15), 12)
    return f"{value / 10.0**exponent:.{digits}g} {_PREFIXES[exponent]}{symbol}"


def typed_quantity(value: float, unit: str, digits: int = 4) -> str:
    """Text such as `1.5uA`, as it is typed on a command line."""
    return format_quantity(value, unit, digits).replace(" ", "").replace("µ", "u")


def prefixed(unit: str, typical: float) -> tuple[str, float]:
    """The unit as it is printed for values of about this size, and what one of it is worth."""
    symbol, power = SYMBOLS.get(unit, unit), 2 if unit == "m2" else 1
    ordinary = 0.1 <= typical < (math.inf if unit == "s" else 1000)
    if unit not in _PREFIXED or ordinary or not 0 < typical < math.inf:
        return symbol, 0.01 if unit == "share" else 1.0
    decade = math.log10(typical) + (2 if unit == "m2" else 0) + 1e-9  # 0.25 µm², not 250,000 nm²
    exponent = min(max(math.floor(decade / 3 / power) * 3, -15), 12)
    if unit == "m2" and 1e-8 <= typical < 1e-7:  # as a 100 µm pad is known
        exponent = -6
    return _PREFIXES[exponent] + symbol, 10.0 ** (exponent * power)


def value_text(value: float, unit: str, digits: int = 4) -> str:
    """A value as a paper prints it, in any unit: `1.5 µA`, `25 µm²`, `12 %` or `10,000 cycles`."""
    if unit == "s" and value >= 1000:
        unit = "y" if value >= 0.999 * _YEAR else "d" if value >= 2 * 86400 else "h"
        value /= {"y": _YEAR, "d": 86400, "h": 3600}[unit]
    if unit in SI_UNITS:
        return format_quantity(value, unit, digits)
    symbol, size = prefixed("m2" if unit == "m²" else unit, abs(value))
    number = value / size
    is_whole = (isinstance(value, int) and size == 1) or 999.5 <= abs(number) < 1e9
    return f"{number:{',.0f' if is_whole else f'.{digits}g'}} {symbol}".strip()
