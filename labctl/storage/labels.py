"""What the user says about a run. A label is kept as typed, and read as a number later."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from instruments.core.errors import Refused
from instruments.core.units import ZERO_CELSIUS, parse_quantity, scale_to

TEXT_LABELS = ("sample", "device", "operator", "notes")
"""These are always text, even where they look like numbers."""

MEASURED_LABELS = {"area": "m2", "thickness": "m", "temperature": "degC"}
"""Analyses use these, so each must be a number in its unit."""

FACTS_OF_A_RUN = ("file", "procedure", "status", "simulated", "start_time", "bench", "parent")

_TAKEN = (*FACTS_OF_A_RUN, "date", "area_m2", "thickness_m", "temperature_degC")
_LONGEST = 100_000  # characters
_LARGEST = {"area": (0.1, "25 um2"), "thickness": (0.01, "10 nm")}
_UNITS = ("m", "m2", "V", "A", "s", "ohm", "Hz", "S", "degC", "F", "W", "J")
_NUMBER = re.compile(r"([+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d{1,2})?)(\s*)(\S{0,16})", re.ASCII)
_RECTANGLE = re.compile(r"([\d.]+)\s*([^\W\dx]*)\s*[x×]\s*([\d.]+)\s*([^\W\d_²]+)")


class Amount(NamedTuple):
    number: float
    unit: str


@dataclass(frozen=True, init=False)
class Labels:
    """What the user says about a run: its sample, device, operator and notes.

    Any other keyword is a field: `area="25 um2"`, `temperature="85 C"`, `position="3, 4"`, or one
    of your own, such as `anneal="400 C"`.
    """

    sample: str
    device: str
    operator: str
    notes: str
    fields: Mapping[str, str]

    def __init__(
        self,
        /,
        sample: object = "",
        device: object = "",
        operator: object = "",
        notes: object = "",
        **fields: object,
    ) -> None:
        given = dict(zip(TEXT_LABELS, (sample, device, operator, notes), strict=True))
        texts = checked_labels(given | fields)
        for name in TEXT_LABELS:
            object.__setattr__(self, name, texts.pop(name))
        object.__setattr__(self, "fields", {name: text for name, text in texts.items() if text})

    def texts(self) -> dict[str, str]:
        """Every label that is set, by name."""
        own = {name: getattr(self, name) for name in TEXT_LABELS}
        return {name: text for name, text in own.items() if text} | dict(self.fields)

    def having(self, changes: Mapping[str, object]) -> "Labels":
        """The same with these added or replaced. Empty text removes one."""
        return Labels(**self.texts() | checked_labels(changes))


def checked_labels(given: Mapping[str, object]) -> dict[str, str]:
    """As text, with `position` parted into `x` and `y`. Refuses one that cannot be read."""
    texts = {name: "" if value is None else str(value) for name, value in given.items()}
    if (position := texts.pop("position", None)) is not None:
        texts |= _coordinates(position)
    for name, text in texts.items():
        if len(text) > _LONGEST:
            raise Refused(f"The label {name} is longer than {_LONGEST:,} characters. Shorten it.")
        if name not in TEXT_LABELS:
            texts[name] = text = text.strip()
            _check_field(name, text)
    return texts


@lru_cache(maxsize=4096)
def amount_of(name: str, text: str) -> Amount | None:
    """The number that a label gives, in SI units where labctl knows the unit. None for words."""
    if name in TEXT_LABELS or not text:
        return None
    if name in MEASURED_LABELS:
        return Amount(_measured(name, text), MEASURED_LABELS[name])
    match = _NUMBER.fullmatch(text.replace("−", "-"))
    if not match or re.match(r"0\d", text):  # 007 is a name
        return None
    number, space, written = float(match[1]), match[2], match[3]
    if not written:
        return Amount(number, "")
    for unit in _UNITS:
        with suppress(Refused):
            if scale_to(unit, written):
                return Amount(number_in(text, unit), unit)
    is_a_unit = written == "%" or (space and re.match(r"[^\W\d]", written))
    return Amount(number, written) if is_a_unit else None


def number_in(text: str, unit: str) -> float:
    """Like `parse_quantity`, and a temperature may be in kelvin."""
    if unit == "degC" and (kelvin := re.fullmatch(r"(.*\d)\s*K", text.strip())):
        return round(parse_quantity(kelvin[1], "") - ZERO_CELSIUS, 9)
    return parse_quantity(text, unit)


def _measured(name: str, text: str) -> float:
    if name == "area" and (sides := _RECTANGLE.fullmatch(text)):
        width = parse_quantity(f"{sides[1]} {sides[2] or sides[4]}", "m")
        return float(f"{width * parse_quantity(f'{sides[3]} {sides[4]}', 'm'):.12g}")
    return number_in(text, MEASURED_LABELS[name])


def _check_field(name: str, text: str) -> None:
    if name in _TAKEN or name.lower() in {*TEXT_LABELS, *MEASURED_LABELS} - {name}:
        raise Refused(f"'{name}' cannot name a label, as labctl uses it. Choose another name.")
    if not re.fullmatch(r"[^\W\d]\w{0,62}", name):
        raise Refused(f"'{name}' cannot name a label. Use one word that starts with a letter.")
    try:
        amount = amount_of(name, text)
    except Refused as refusal:
        raise Refused(f"{name}: {refusal}") from None
    if text and name in ("x", "y") and (amount is None or amount.unit not in ("", "m")):
        raise Refused(f"{name}: '{text}' is no position. Give a number, or such as 1.5 mm.")
    if amount and name == "temperature" and amount.number <= -ZERO_CELSIUS:
        raise Refused(f"temperature: {text} is below absolute zero.")
    if amount and name in _LARGEST and not 0 < amount.number <= _LARGEST[name][0]:
        raise Refused(
            f"{name}: no device has {amount.number:g} {amount.unit}. Give the value with its "
            f"unit, as in {_LARGEST[name][1]}."
        )


def _coordinates(position: str) -> dict[str, str]:
    parts = [part.strip(" '") for part in re.split("[,;]", position.strip("()[] "))]
    if position and len(parts) != 2:
        raise Refused(f"position: '{position}' is not two numbers. Write it like 3,4.")
    return {"x": parts[0], "y": parts[-1]}
