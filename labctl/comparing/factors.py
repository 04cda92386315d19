"""What may differ between runs, such as the sample, the area or a setting."""

import re
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import PureWindowsPath
from typing import Any

from instruments.core.units import value_text
from labctl.analysis.tables.temperature import nominal_temperatures
from labctl.catalogue.variables import Variable, variable, variables
from labctl.comparing.members import Member
from labctl.plotting.axes import Axis, spoken

ORIGIN, TEMPERATURE, AREA = "origin", "temperature", "area"

# These tell which device it was, or for how long it was measured, and not under what conditions.
_NO_CONDITIONS = ("device", "operator", "notes", "x", "y", "cell", "cycles", "duration")
_FIRST = (ORIGIN, "sample", TEMPERATURE, AREA)
_STATED = {"sample": "sample", TEMPERATURE: "held at", AREA: "area", "read_voltage": "read at"}
_PLAIN = (*_FIRST, "device", "procedure", "file", "date", "bench")  # their values need no name


@dataclass(frozen=True)
class Factor:
    """A value for each member, or None where that is not known."""

    name: str
    unit: str
    values: dict[Member, Any]

    @property
    def is_numeric(self) -> bool:
        known = [each for each in self.values.values() if each is not None]
        return bool(known) and all(type(each) in (int, float) for each in known)

    @property
    def words(self) -> str:
        return spoken(self.name.removesuffix("_setting"))

    @property
    def needs_naming(self) -> bool:
        return self.name not in _PLAIN

    def levels(self, members: Sequence[Member]) -> list[Any]:
        """The values that these members have, in order."""
        return sorted({self.values[each] for each in members}, key=in_order)

    def text(self, value: Any) -> str:
        if value is None:
            return "not given" if self.needs_naming else f"no {self.words} given"
        return value_text(value, self.unit) if self.is_numeric else str(value)

    def called(self, value: Any) -> str:
        """With the factor's name, unless the value speaks for itself."""
        return f"{self.words} " * self.needs_naming + self.text(value)

    def axis(self, log: bool = False) -> Axis:
        is_whole = all(type(each) is not float for each in self.values.values())
        return Axis(self.words, self.unit, log, whole=is_whole)


def in_order(value: Any) -> tuple[int, Any]:
    """Numbers, then text with 2 before 10, then what is not known."""
    if type(value) in (int, float):
        return 0, value
    parts = re.split(r"(\d{1,18})", str(value).lower())
    return 1 + (value is None), [int(e) if n % 2 else e for n, e in enumerate(parts)]


def factor_named(members: Sequence[Member], name: str) -> Factor:
    """Any label, setting or result. Refuses a name that none of the runs has."""
    if name == "device":
        return Factor(name, "", {each: each.device for each in members})
    if name in (ORIGIN, "simulated"):
        origins = {e: "simulated" if e.listed.simulated else "measured" for e in members}
        return Factor(ORIGIN, "", origins)
    if name == "file":
        return Factor(name, "", {each: each.name for each in members})
    if name == "compliance" and all("set_compliance" in e.listed.settings for e in members):
        name = "set_compliance"
    return _factor(members, variable([each.listed for each in members], name))


def conditions_of(members: Sequence[Member]) -> list[Factor]:
    """All that keeps runs from being pooled, the most telling first."""
    found = {each.name: each for each in _conditions(members)}
    found = {name: found[name] for name in _FIRST} | found
    return [each for each in found.values() if set(each.values.values()) != {None}]


def shared_conditions(members: Sequence[Member], conditions: Sequence[Factor]) -> list[str]:
    """Those that a paper would state and that all the members have, such as `at 85 °C`."""
    known = (e for e in conditions if e.name in _STATED and e.values[members[0]] is not None)
    shared = (each for each in known if len(each.levels(members)) == 1)
    return [f"{_STATED[each.name]} {each.text(each.values[members[0]])}" for each in shared]


def _conditions(members: Sequence[Member]) -> Iterator[Factor]:
    yield from (factor_named(members, name) for name in (ORIGIN, "procedure"))
    own = [each for each in members if each.listed.procedure != "import"]
    settings = {name for each in own for name in each.listed.settings}
    for each in variables([member.listed for member in members]):
        # An import's settings say how its file was read. The temperature is among the labels.
        is_setting = each.group == "setting" and each.quantity in settings - {TEMPERATURE}
        if (each.group == "label" or is_setting) and each.quantity not in _NO_CONDITIONS:
            if each.quantity == "compliance" and "set_compliance" in settings:
                each = _unless_repeated(each, members)
            yield _factor(members, each)
        elif each.name == "final_temperature_degC":  # so it was not steady
            yield _factor(members, each._replace(values=[v and round(v) for v in each.values]))
    # A simulated bench is the device too.
    benches = {e: _brief(e.listed.facts["bench"]) if e.listed.simulated else None for e in members}
    yield Factor("bench", "", benches)


def _unless_repeated(compliance: Variable, members: Sequence[Member]) -> Variable:
    """A loop's `compliance` is in its `set_compliance` and `reset_compliance` already."""
    repeated = ("set_compliance" in each.listed.settings for each in members)
    values = [None if r else v for r, v in zip(repeated, compliance.values, strict=True)]
    return compliance._replace(values=values)


def _brief(bench: str) -> str:
    *instrument, device = bench.split(":", 2) if bench.startswith("sim:") else [bench]
    return ":".join((*instrument, PureWindowsPath(device).name))


def _factor(members: Sequence[Member], found: Variable) -> Factor:
    are_single = all(len(each) == 1 for each in found.values if isinstance(each, list | tuple))
    values = [None if each == "" else _hashable(each, are_single) for each in found.values]
    if found.quantity == TEMPERATURE:
        nominal = nominal_temperatures(each for each in values if isinstance(each, int | float))
        values = [None if each is None else nominal[each] for each in values]
    name = found.name if found.group == "setting" else found.quantity
    return Factor(
        name, "m2" if found.unit == "m²" else found.unit, dict(zip(members, values, strict=True))
    )


def _hashable(value: Any, is_single: bool) -> Any:
    """A setting that takes a list is a number like any other, if every run gave it just one."""
    if is_single and isinstance(value, list | tuple):
        (value,) = value
    return value if isinstance(value, Hashable) else ", ".join(map(str, value))
