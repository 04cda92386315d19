"""The quantities that analyses ask for, and the units that other programs write them in."""

import re
import unicodedata
from typing import NamedTuple

from labctl.analysis.core.constants import ZERO_CELSIUS

_BY_UNIT = {
    "V": "voltage gate_voltage drain_voltage amplitude bias",
    "A": "current gate_current drain_current",
    "s": "time width delay interval",
    "S": "conductance on_conductance off_conductance potentiation depression target",
    "ohm": "resistance on_resistance off_resistance reactance",
    "Hz": "frequency",
    "degC": "temperature",
    "": "cycle pulse change facilitation",
}
QUANTITIES = {name: unit for unit, names in _BY_UNIT.items() for name in names.split()}

_SPELLINGS = {
    "V": "v|volts?",
    "A": "a|amps?|amperes?",
    "S": "s|siemens",
    "s": "s|secs?|seconds?",
    "ohm": "ω|ohms?",
    "Hz": "hz|hertz",
    "F": "f|farads?",
    "degC": "°c|c|degc|celsius",
}
_PREFIXES = {
    "": 1.0,
    "f": 1e-15,
    "p": 1e-12,
    "n": 1e-9,
    "u": 1e-6,
    "μ": 1e-6,
    "m": 1e-3,
    "k": 1e3,
    "g": 1e9,
    "pico": 1e-12,
    "nano": 1e-9,
    "micro": 1e-6,
    "milli": 1e-3,
    "kilo": 1e3,
}
_LONG_TIMES = {"min": 60.0, "minutes": 60.0, "h": 3600.0, "hours": 3600.0}
_BRACKETED = re.compile(r"(.*?)\s*[(\[{]\s*([^()\[\]{}]+?)\s*[)\]}]", re.DOTALL)
_TRAILING = re.compile(r"(.+?)(?:\s+in\s+|\s*[/_, ]\s*)([^\W_]+)", re.DOTALL)
_EMBEDDED = re.compile(  # as in "I (mA) ch1", "I_mA_ch1" and "CurrentmA"
    r"[ _(\[]+([pnuμm][AVsS])[ _)\]]+|(?i:(?<=current)([pnuμm]a)|(?<=voltage)([uμm]v))$"
)
_SPELT_OUT = ("time", "voltage", "current", "conductance")
_LONGEST_HEADING = 200


class Scale(NamedTuple):
    factor: float
    offset: float = 0.0


def scale_to(base: str, units: str) -> Scale | None:
    """What turns `units` into `base`, or None if they measure different things."""
    units = unicodedata.normalize("NFKC", units).strip()
    lower = units.lower().replace(" ", "")
    if not units or not base:
        return Scale(1.0)
    if base == "s" and lower in _LONG_TIMES:
        return Scale(_LONG_TIMES[lower])
    if base == "degC" and lower in ("k", "kelvin"):
        return Scale(1.0, -ZERO_CELSIUS)
    match = re.fullmatch(f"({'|'.join(_PREFIXES)})(?:{_SPELLINGS[base]})", lower)
    if match is None:
        return None
    # No device passes megaamperes, so MA is mA in capitals.
    is_mega = match[1] == "m" and (base == "Hz" or (base == "ohm" and units[0] == "M"))
    return Scale(1e6 if is_mega else _PREFIXES[match[1]])


def base_of(units: str) -> str:
    """`A` for `mA`. Empty if the units are none that an analysis uses."""
    bases = [base for base in _SPELLINGS if units.strip() and scale_to(base, units)]
    return "s" if "s" in bases and not units.endswith("S") else next(iter(bases), "")


def split_heading(heading: str) -> tuple[str, str]:
    """The label and the units of `I (mA)`, `I [mA]`, `I/mA` or `I_mA`."""
    heading = unicodedata.normalize("NFKC", heading[:_LONGEST_HEADING]).strip()
    if (match := _BRACKETED.fullmatch(heading)) and not match[2].isdigit():
        if match[1].lower() in ("abs", "log", "ln", "sqrt"):
            return heading, ""
        return match[1], match[2]
    if match := _EMBEDDED.search(heading):
        return heading[: match.start()] + heading[match.end() :], match[match.lastindex or 0]
    if not ((match := _TRAILING.fullmatch(heading)) and base_of(match[2])):
        return heading, ""
    # In V_S, I_A or Gate V, one letter names a terminal or the quantity itself.
    is_unit = len(match[2]) > 1 or "/" in heading or bare(match[1]).endswith(_SPELT_OUT)
    return (match[1], match[2]) if is_unit else (heading, "")


def heading_of(name: str, units: str) -> str:
    return f"{name} ({units})" if units and split_heading(name)[1] != units else name


def bare(label: str) -> str:
    """Letters and digits only, in lower case."""
    return re.sub(r"[\W_]", "", label.lower())
