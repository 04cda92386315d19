"""What the name of a column says that it holds."""

import re
from collections.abc import Collection
from functools import lru_cache
from typing import NamedTuple

from instruments.core.units import base_of, scale_to
from labctl.analysis.tables.quantities import QUANTITIES, bare, split_heading

GATE = r"(?:b|t|back|top)?(?:gs?|gate)(?:source)?"
DRAIN = r"(?:ds?|drain)(?:source)?"

_TERMINAL = (
    rf"(?:{GATE}|{DRAIN}|[a-cefs]|te|be|top|bot|bottom|source|src|sub|bulk|anode|cathode|hi|lo"
    r"|meas|measured|force|app|appl|applied|bias|read|set|reset|out|dut|dev|cell|sweep|list"
    r"|cycle|loop|run|curve|device"
    r"|smu|port|pmu|fwd|forward|rev|reverse|back|pos|neg|up|down)?(?:ch)?\d*"
)
_UP, _DOWN = "set|up|pot|potentiation|ltp", "reset|down|dep|depression|ltd"
_NOT_A_READING = r"err|std|sigma|limit|compl|range|density|offset|norm|noise|log|sqrt|step|fraction"
# As in "Current x 1e6", "ln Current" and "Current A/cm2", whose values are not in amperes.
_WORKED_OUT = r"(?i)[*×^]|x ?1[0e]|\de[-+]?\d|area|[cmuμn]m2|(?<![a-z])(?:ln|per)(?![a-z])"
_NUMBERED = r"\(\d+\)$|(?:\[\d+\])+$"  # as in "DrainI(2)" and "Smu1.V[1][1]"
_DENSITY = r"(?:abs)?(?:j|i|(?:leakage)?current(?:density)?)(?:abs)?"
_PATTERNS = {
    "time": r"t|xaxis|sec(?:ond)?s?|(?:drain|gate|source)t"
    r"|(?:elapsed|rel|relative|meas|smu\d)?time(?:stamp|output|list)?s?\d*",
    "cycle": r"(?:cycle|loop|sweep|iteration|repeat)s?(?:no|nr|num|number|index|count)?",
    "pulse": rf"(?:n|no|number|numberof)?pulses?(?:no|nr|num|number|index|count)?|p(?:{_UP})",
    "potentiation": rf"(?:g|conductance)(?:{_UP})|(?:{_UP})(?:g|conductance)|up|potentiation|ltp",
    "depression": rf"(?:g|conductance)(?:{_DOWN})|(?:{_DOWN})(?:g|conductance)|down|depression|ltd",
    "conductance": r"g(?:prog|program|write|erase)?|(?:read)?conductance",
    "on_current": r"ilrs|lrscurrent",
    "off_current": r"ihrs|hrscurrent",
    "resistance": r"(?:smu\d)?r|res|(?:read|smu\d)?resistance\d*",
    "on_resistance": r"(?:r?lrs|ron|lrsresistance)\d*",
    "off_resistance": r"(?:r?hrs|roff|hrsresistance)\d*",
    "on_conductance": r"glrs|gon",
    "off_conductance": r"ghrs|goff",
    "frequency": r"f|freq",
    "temperature": r"t|temp",
    "amplitude": r"pulse(?:amplitude|voltage|height|v)|vpulse",
    "width": r"pw|pulse(?:width|duration|length)",
    "capacitance": r"c[ps]?(?:ab)?|cap",
    "polarisation": r"p\d?|pr|(?:measured|remanent)?polari[sz]ation\d?",
    "charge": r"q\d?",
    "field": r"e|electricfield",
}
# Primes and signs matter in these, so they are matched with their punctuation.
_IMAGINARY = r"""(?:z(?:''|"|′′|_?im(?:ag)?)|im(?:ag)?\(?z\)?)"""
_IMPEDANCES = {
    "resistance": r"z(?:'|′|_?re(?:al)?)|re(?:al)?\(?z\)?",
    "reactance": _IMAGINARY,
    "negative_reactance": f"[-−]{_IMAGINARY}",
    "impedance": r"\|z\||z_?(?:mod|mag|abs)",
    "phase": r"(?:phase|theta)(?:\(z\))?(?:_deg)?|z_?(?:phz|phase)",
}
_ELECTRICAL = {
    "voltage": rf"[vu]({_TERMINAL})|({_TERMINAL})(?:wfm)?v"
    r"|(.*?)(?:volt(?:age)?s?|potential)(.*)|bias",
    "current": rf"(?!ide$)i({_TERMINAL})|({_TERMINAL})(?:wfm)?i"
    r"|(.*?)(?:curr(?:ent)?s?|^amps)(.*)",
}


class Meaning(NamedTuple):
    quantity: str = ""
    terminal: str = ""
    is_second_best: bool = False  # a magnitude, or a T that may not be the time


@lru_cache(maxsize=4096)
def meaning_of(heading: str, units: str = "") -> Meaning:
    """`units` are those given apart from the heading, if any."""
    label, own = split_heading(re.sub(_NUMBERED, "", heading))
    units, word = units or own, bare(label)
    if units and re.fullmatch(_DENSITY, word) and scale_to("A/m2", units):
        return Meaning("current_density", is_second_best="abs" in word)
    if units and word in ("q", "charge", "d") and scale_to("C/m2", units):
        return Meaning("polarisation")
    if re.search(_NOT_A_READING, word) or re.search(_WORKED_OUT, label):
        return Meaning()
    for quantity, pattern in _IMPEDANCES.items():
        is_named = re.fullmatch(pattern, label.lower().replace(" ", ""))
        if is_named and scale_to(QUANTITIES[quantity], units):
            return Meaning(quantity)
    for quantity, base in QUANTITIES.items():
        named = word == bare(quantity) or re.fullmatch(_PATTERNS.get(quantity, "(?!)"), word)
        has_terminal = re.fullmatch("(?:gate_|drain_)?(?:voltage|current)|bias", quantity)
        if named and not has_terminal and quantity != "phase" and scale_to(base, units):
            # With no unit, it may be °C or K, and C/m² or µC/cm².
            is_unsure = quantity in ("temperature", "polarisation", "field") and not units
            is_unsure |= word == "c" and not units
            return Meaning() if is_unsure else Meaning(quantity, is_second_best=word == "t")
    signed = re.sub("^abs|abs$", "", word)
    for quantity, pattern in _ELECTRICAL.items():
        if (match := re.fullmatch(pattern, signed)) and scale_to(QUANTITIES[quantity], units):
            terminal = "".join(filter(None, match.groups()))
            return Meaning(quantity, terminal, signed != word or "|" in label)
    by_units = {"V": "voltage", "A": "current", "s": "time", "S": "conductance"}
    if word in ("reading", "xvalue"):  # a meter's or LabVIEW's name for any quantity
        by_units |= {"ohm": "resistance", "Hz": "frequency"}
    return Meaning(by_units.get(base_of(units), ""), word or "?")


def twinned_meanings(headings: Collection[str]) -> dict[str, Meaning]:
    """Where no heading is known, `Vex` and `Iex` still tell of each other."""
    if any(meaning_of(each).quantity in _ELECTRICAL for each in headings):
        return {}
    endings = [each[1:] for each in headings if each[:1] == "V" and f"I{each[1:]}" in headings]
    return {
        letter + ending: Meaning(quantity, bare(ending))
        for ending in endings
        for letter, quantity in (("V", "voltage"), ("I", "current"))
        if not re.search(_NOT_A_READING, ending.lower())
    }


def is_quantity(heading: str) -> bool:
    return bool(meaning_of(heading).quantity)
