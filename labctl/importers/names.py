"""What the name of a column says that it holds."""

import re
from collections.abc import Collection
from functools import lru_cache
from typing import NamedTuple

from instruments.core.units import base_of, scale_to
from labctl.analysis.tables.quantities import QUANTITIES, bare, split_heading, state_named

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
    r"|(?:elapsed|retention|rel|relative|meas|smu\d)?time(?:stamp|output|list)?s?\d*",
    "cycle": r"(?:n|no|noof|numberof|endurance|switching)?(?:cycle|loop|sweep|iteration|repeat)s?"
    r"(?:no|nr|num|number|index|count)?",
    "pulse": rf"(?:n|no|number|numberof)?pulses?(?:no|nr|num|number|index|count)?|p(?:{_UP})",
    "potentiation": rf"(?:g|conductance)(?:{_UP})|(?:{_UP})(?:g|conductance)|up|potentiation|ltp",
    "depression": rf"(?:g|conductance)(?:{_DOWN})|(?:{_DOWN})(?:g|conductance)|down|depression|ltd",
    "conductance": r"g(?:prog|program|write|erase)?|(?:read)?conductance",
    "resistance": r"(?:smu\d)?r|res|(?:read|smu\d)?resistance\d*",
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
_SIZES = {"resistance": "r|res|resistance", "current": "i|current", "conductance": "g|conductance"}
_SIZE = rf"(?:read)?({'|'.join(_SIZES.values())})?"
_STATE = re.compile(
    rf"{_SIZE}(?:after|at|in)?(lrs|hrs|on|off|low|high|set|reset)(?:state)?{_SIZE}(?:state)?\d*"
)
_IN_ENGLISH = {
    word: english
    for english, words in {
        "time": "zeit temps tiempo tempo время 时间 時間 시간",
        "voltage": "spannung tension voltaje tensione tensão напряжение 电压 電壓 電圧 전압",
        "current": "strom courant corriente corrente ток 电流 電流 전류",
        "resistance": "widerstand résistance resistencia сопротивление 电阻 電阻 抵抗 저항",
        "conductance": "leitwert conductancia 电导 電導",
        "cycle": "zyklus ciclo ciclos цикл 循环 循环次数",
    }.items()
    for word in words.split()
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
    units, word = units or own, _IN_ENGLISH.get(bare(label), bare(label))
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
    if (state := state_in(heading, units)) and "set" not in word:
        return Meaning(state)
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


def state_in(heading: str, units: str = "") -> str:
    """The quantity of a heading such as `R_on`, `LRS (A)` or `Current after reset`. Else empty."""
    label, own = split_heading(heading)
    if not (match := _STATE.fullmatch(bare(label))):
        return ""
    letter, state, units = match[1] or match[3], match[2], units or own
    fitting = [
        size
        for size, words in _SIZES.items()
        if (not letter or re.fullmatch(words, letter)) and scale_to(QUANTITIES[size], units)
    ]
    if not fitting or not (letter or units or state in ("lrs", "hrs")):
        return ""
    if state in ("low", "high"):  # I_low and I_high may be those of any two terminals
        is_named = fitting[0] == "resistance"
        return f"{'on' if state == 'low' else 'off'}_resistance" * is_named
    return f"{state_named(state)}_{fitting[0]}"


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
