"""The values of a bench file that a form can show, each with its name in plain words."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from instruments.core.errors import Refused
from instruments.core.profile import STEP_UNITS
from instruments.core.units import format_quantity, parse_quantity, value_text
from labctl.benches.operators import BY_HAND
from labctl.benches.setting_up.draft import BenchDraft, ListedInstrument
from labctl.benches.setting_up.toml_edits import Place

_MISTAKE = " ?"  # after a value, so that no bare 100 is ever read as 100 A
_DIGITS = 12  # so that what was typed is not rounded
STEP_COLUMNS = {
    "voltage": "DC voltage",
    "compliance": "Compliance",
    "amplitude": "Pulse height",
    "width": "Pulse width",
    "time": "Read time",
    "gate": "Gate voltage",
}
STEPS = {
    "read": ("voltage", "compliance", "time", "gate"),
    "set": ("voltage", "compliance", "amplitude", "width", "gate"),
    "reset": ("voltage", "compliance", "amplitude", "width", "gate"),
    "forming": ("voltage", "compliance", "gate"),
}
_OPTION_CAPTIONS = {
    "binary": "Binary transfers",
    "four_wire": "Four-wire sensing",
    "line_frequency": "Mains frequency",
    "range": "Temperature range",
    "wgfmu current_sign": "WGFMU current sign",
    "wgfmu library": "WGFMU library",
    "wgfmu slots": "WGFMU slots",
}


@dataclass(frozen=True)
class Entry:
    """One value. As text, empty means that the file does not give it."""

    place: Place
    caption: str
    unit: str = ""
    form: Literal["value", "words", "list"] = "value"
    end: int | None = None  # which of a pair [lowest, highest] it is
    choices: Mapping[str, object] = field(default_factory=dict)  # values, by their text
    default: str = ""

    @property
    def key(self) -> str:
        """As a message about the file names it."""
        return ".".join(self.place) + ("" if self.end is None else f".{self.end}")

    def text_in(self, draft: BenchDraft) -> str:
        value = draft.get(*self.place)
        if self.end is not None:
            value = value[self.end] if isinstance(value, list) and len(value) == 2 else None
        return self.text_of(value)

    def text_of(self, value: object) -> str:
        if isinstance(value, list | tuple):
            return ", ".join(map(self.text_of, value))
        if isinstance(value, bool):
            return "yes" if value else "no"
        if isinstance(value, str) and value.endswith(_MISTAKE):
            return value.removesuffix(_MISTAKE)
        if self.unit and value is not None:
            with suppress(Refused):
                printed = value_text if self.unit == "m2" else format_quantity
                return printed(parse_quantity(value, self.unit), self.unit, _DIGITS)
        return "" if value is None else f"{value:g}" if isinstance(value, float) else str(value)

    def enter(self, draft: BenchDraft, text: str) -> None:
        """A mistake goes in as it was typed, so that the file cannot be saved with the old value
        while the form shows another."""
        value = self._value_of(text.strip()) if text.strip() else None
        if self.end is not None:
            old = draft.get(*self.place)
            pair = list(old) if isinstance(old, list) and len(old) == 2 else ["", ""]
            pair[self.end] = value or ""
            value = None if pair == ["", ""] else pair
        draft.put(self.place, value)

    def mistake_in(self, text: str) -> str:
        try:
            if self.unit and text.strip():
                self._quantity(text)
        except Refused as refusal:
            return str(refusal)
        return ""

    def _quantity(self, text: str) -> float:
        number = parse_quantity(text, self.unit)
        if self.unit in ("A", "s", "m2") and number >= 1 and re.fullmatch(r"[\d.+\s]+", text):
            example = {"A": "µA", "s": "µs", "m2": "µm²"}[self.unit]
            raise Refused(f"Give the unit, as in {text.strip()} {example}.")
        return number

    def _value_of(self, text: str) -> object:
        if self.form == "list":
            return [replace(self, form="value")._value_of(each.strip()) for each in text.split(",")]
        if self.form == "words" or text in self.choices:
            return self.choices.get(text, text)
        if self.unit:
            try:
                number = self._quantity(text)
            except Refused:
                return text + _MISTAKE
            return number if self.unit == "m2" else format_quantity(number, self.unit, _DIGITS)
        return int(text) if re.fullmatch(r"[-+]?[0-9]{1,18}", text) else text


def limit_entries(terminal: str) -> list[Entry]:
    place = ("device", "limits", terminal)
    return [
        Entry((*place, "voltage"), f"Lowest voltage on '{terminal}'", "V", end=0),
        Entry((*place, "voltage"), f"Highest voltage on '{terminal}'", "V", end=1),
        Entry((*place, "current"), f"Largest current in '{terminal}'", "A"),
    ]


def limited_terminals(draft: BenchDraft) -> list[str]:
    stated = draft.get("device", "limits")
    names = [draft.terminal_for("drive"), draft.terminal_for("gate")]
    return list(
        filter(None, dict.fromkeys([*names, *(stated if isinstance(stated, dict) else ())]))
    )


def step_entry(step: str, key: str) -> Entry:
    words = {"voltage": "voltage", "time": "time"}.get(key, STEP_COLUMNS[key].lower())
    return Entry(("device", step, key), f"{step.capitalize()} {words}", STEP_UNITS[key])


def option_entries(instrument: ListedInstrument) -> list[Entry]:
    """Its address, and the options that its driver's spec declares."""
    if instrument.kind is None:
        return []
    entries = list(_fields_of(instrument.kind, instrument.place, ()))
    return [each for each in entries if each.default != BY_HAND]


def _fields_of(model: type[BaseModel], table: Place, within: Place) -> Iterator[Entry]:
    for key, declared in model.model_fields.items():
        kind: Any = declared.annotation
        kinds = (kind, *get_args(kind))
        if inner := [each for each in kinds if BaseModel in getattr(each, "__mro__", ())]:
            yield from _fields_of(inner[0], table, (*within, key))
            continue
        words = " ".join((*within, key))
        caption = _OPTION_CAPTIONS.get(words, words.replace("_", " ").capitalize())
        entry = Entry((*table, *within, key), caption, form="words" if kind is str else "value")
        if get_origin(kind) in (tuple, list):
            entry = replace(entry, form="list")
        elif kind is bool or get_origin(kind) is Literal:
            values = get_args(kind) or (False, True)
            entry = replace(entry, choices={entry.text_of(each): each for each in values})
        default = None if declared.is_required() else declared.default
        yield replace(entry, default=replace(entry, unit=_unit_of(declared)).text_of(default))


def _unit_of(declared: FieldInfo) -> str:
    """The one that `measured_in` gave it."""
    parsers = (getattr(each, "func", None) for each in declared.metadata)
    return next((str(each.keywords["unit"]) for each in parsers if isinstance(each, partial)), "")


_YES = {"yes": True}
PULSE_ENTRIES = [
    Entry(("pulses", "voltage_limit"), "Highest pulse", "V"),
    Entry(("pulses", "series_resistor"), "Series resistor", "ohm"),
    Entry(("pulses", "series_transistor"), "A series transistor limits it", choices=_YES),
    Entry(("pulses", "unlimited_current"), "Nothing limits it: I accept that", choices=_YES),
]
DEVICE_ENTRIES = [
    Entry(("device", "name"), "Kind of device", form="words"),
    Entry(("device", "conductance"), "HRS conductance", "S", end=0),
    Entry(("device", "conductance"), "LRS conductance", "S", end=1),
    Entry(("device", "area"), "Area", "m2"),
    Entry(("device", "pulse_budget"), "Most pulses in a run"),
]
VISA_LIBRARY = Entry(("visa_library",), "VISA library", form="words", default="automatic")


def all_entries(draft: BenchDraft) -> list[Entry]:
    return [
        *(each for name in limited_terminals(draft) for each in limit_entries(name)),
        *(step_entry(step, key) for step, keys in STEPS.items() for key in keys),
        *(each for instrument in draft.instruments() for each in option_entries(instrument)),
        *PULSE_ENTRIES,
        *DEVICE_ENTRIES,
    ]
