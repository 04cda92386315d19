"""The quantities that analyses ask for, each with its SI unit, and headings that give a unit."""

import re
import unicodedata

import numpy as np

from instruments.core.roles import Floats
from instruments.core.units import base_of

_BY_UNIT = {
    "V": "voltage gate_voltage drain_voltage amplitude bias",
    "A": "current gate_current drain_current on_current off_current",
    "s": "time width delay interval",
    "S": "conductance on_conductance off_conductance potentiation depression target",
    "ohm": "resistance on_resistance off_resistance reactance negative_reactance impedance",
    "Hz": "frequency",
    "degC": "temperature",
    "C/m2": "polarisation",
    "C": "charge",
    "F": "capacitance",
    "A/m2": "current_density",
    "deg": "phase",
    "V/m": "field",
    "": "cycle pulse change facilitation switched",
}
QUANTITIES = {name: unit for unit, names in _BY_UNIT.items() for name in names.split()}

_BRACKETED = re.compile(r"(.*?)\s*[(\[{]\s*([^()\[\]{}]+?)\s*[)\]}]", re.DOTALL)
_TRAILING = re.compile(r"(.+?)(?:\s+in\s+|\s*[/_, ]\s*)([^\W_]+)", re.DOTALL)
_EMBEDDED = re.compile(  # as in "I (mA) ch1", "I_mA_ch1" and "CurrentmA"
    r"[ _(\[]+([pnuμm][AVsS])[ _)\]]+|(?i:(?<=current)([pnuμm]a)|(?<=voltage)([uμm]v))$"
)
# As in "Id_Vg=-1.5V", "Id (Vg = 2 V)" and "I @ 0.2V"
CONDITION = re.compile(
    r"(?:[ _,(\[]*@ ?(?:([A-Za-z_]+) ?= ?)?|[ _,(\[]+([A-Za-z]+(?:_[a-zA-Z]{1,2})?) ?= ?)"
    r"([-+]?[\d.]+ ?[^\W\d_]*)[)\]]?"
)
_STATES = {
    "on": re.compile(r"(?i)lrs|(?<![a-z])[rig]?(?:on|set)(?![a-z])"),
    "off": re.compile(r"(?i)hrs|(?<![a-z])[rig]?(?:off|reset)(?![a-z])"),
}
_SPELT_OUT = ("time", "voltage", "current", "conductance")
_LONGEST_HEADING = 200
_MOST_AMPERES = 10.0


def split_heading(heading: str) -> tuple[str, str]:
    """The label and the units of `I (mA)`, `I [mA]`, `I/mA` or `I_mA`."""
    heading = unicodedata.normalize("NFKC", heading[:_LONGEST_HEADING]).strip()
    heading = CONDITION.sub("", heading) if "=" in heading or "@" in heading else heading
    if (match := _BRACKETED.fullmatch(heading)) and not match[2].isdigit():
        if match[1].lower() in ("abs", "log", "ln", "sqrt", "re", "im", "-im"):
            return heading, ""
        return match[1], match[2]
    if match := _EMBEDDED.search(heading):
        return heading[: match.start()] + heading[match.end() :], match[match.lastindex or 0]
    if not ((match := _TRAILING.fullmatch(heading)) and base_of(match[2])):
        return heading, ""
    # In V_S, I_A or Gate V, one letter names a terminal or the quantity itself.
    is_word = len(match[2]) > 1 and (match[2] != "min" or bare(match[1]) == "t")  # or a minimum
    is_unit = is_word or "/" in heading or bare(match[1]).endswith(_SPELT_OUT)
    return (match[1], match[2]) if is_unit else (heading, "")


def heading_of(name: str, units: str) -> str:
    return f"{name} ({units})" if units and split_heading(name)[1] != units else name


def bare(label: str) -> str:
    """Letters and digits only, in lower case."""
    return re.sub(r"[\W_]", "", label.lower())


def state_named(name: str) -> str:
    """`on` for a name such as `R_LRS` or `after set`, and `off` for its opposite. Else empty."""
    found = [state for state, words in _STATES.items() if words.search(name)]
    return found[0] if len(found) == 1 else ""


def is_beyond_amperes(current: Floats) -> bool:
    """Whether many readings are more than a source meter gives, and so must be in mA or µA."""
    size = np.abs(current[np.isfinite(current)])
    return bool(size.size and np.quantile(size, 0.9) > _MOST_AMPERES)
