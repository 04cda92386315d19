"""Names for what differs from run to run: a label, a setting, a result or a cost.

A name is looked for in that order, except that a result comes before a setting of the very same
name. That setting is then `NAME_setting`. A unit at the end of a name may be added or left out.
`NAME_density` is a current for each cm² of the device, and `NAME_area` a resistance times its area.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from instruments.core.errors import Refused, unknown
from labctl.catalogue.listed_runs import ListedRun
from labctl.storage.labels import FACTS_OF_A_RUN, MEASURED_LABELS, TEXT_LABELS

Group = Literal["fact", "label", "setting", "result", "cost"]

_MEASURED = {f"{name}_{unit}": name for name, unit in MEASURED_LABELS.items()}
BY_AREA = {"_density": ("A", "A/cm²", -1), "_area": ("ohm", "ohm·cm²", 1)}  # with the area's power
_COST_UNITS = {"wall_s": "s", "bench_s": "s", "energy_J": "J"}


class Variable(NamedTuple):
    """One value for each run, or None where a run has none. Numbers are in `unit`."""

    name: str  # its heading in `labctl.table`
    group: Group
    unit: str
    values: list[Any]

    @property
    def quantity(self) -> str:
        """The name without its unit, as `area` for `area_m2`."""
        name = self.name.removesuffix("_setting") if self.group == "setting" else self.name
        return name.removesuffix(_ending(self.unit)) if self.group != "setting" else name

    @property
    def is_numeric(self) -> bool:
        return all(type(value) in (int, float) for value in self.values if value is not None)

    @property
    def varies(self) -> bool:
        return len({repr(value) for value in self.values if value is not None}) > 1


def variable(runs: Sequence[ListedRun], name: str) -> Variable:
    """Refuses a name that none of the runs has."""
    if name in (*FACTS_OF_A_RUN, *TEXT_LABELS, "date"):
        return _fact(runs, name)
    if name in MEASURED_LABELS or name in _MEASURED:
        return _field(runs, _MEASURED.get(name, name))
    if any(name in run.fields for run in runs):
        return _field(runs, name)
    if any(name in run.results for run in runs):
        return _result(runs, name)
    if any(name in run.settings for run in runs):
        return _setting(runs, name, name)
    if any(name in run.cost for run in runs):
        return _cost(runs, name)
    every = list(variables(runs))
    for each in every:
        if name in (each.name, each.quantity, each.quantity + _ending(each.unit)) or (
            each.group == "setting" and name == f"{each.name}_setting"
        ):
            return each
    for ending, (base_unit, unit, power) in BY_AREA.items():
        base = name.removesuffix(_ending(unit))
        if base.endswith(ending):
            found = variable(runs, base.removesuffix(ending))
            if found.unit == base_unit and found.is_numeric:
                return _by_area(runs, found._replace(name=base + _ending(unit), unit=unit), power)
    refusal = unknown("label, setting or result", name, (each.name for each in every))
    raise Refused(str(refusal))


def variables(runs: Sequence[ListedRun]) -> Iterator[Variable]:
    """All that these runs have, each under a name of its own."""
    fields = dict.fromkeys([*MEASURED_LABELS, *(name for run in runs for name in run.fields)])
    labels = [_field(runs, name) for name in fields]
    yield from (_fact(runs, name) for name in (*FACTS_OF_A_RUN, *TEXT_LABELS))
    yield from labels
    taken = {*FACTS_OF_A_RUN, *TEXT_LABELS, "date", *fields, *(each.name for each in labels)}
    results = dict.fromkeys(name for run in runs for name in run.results)
    costs = dict.fromkeys(name for run in runs for name in run.cost)
    settings = dict.fromkeys(name for run in runs for name in run.settings)
    for name in settings:
        yield _setting(runs, name, name + "_setting" * (name in taken or name in results))
    for name in results:
        yield _result(runs, name)._replace(name=name + "_result" * (name in taken))
    for name in costs:
        is_taken = name in taken or name in results or name in settings
        yield _cost(runs, name)._replace(name=name + "_cost" * is_taken)


def _fact(runs: Sequence[ListedRun], name: str) -> Variable:
    if name == "date":
        return Variable(name, "fact", "", [run.start_time[:10] for run in runs])
    group: Group = "label" if name in TEXT_LABELS else "fact"
    return Variable(name, group, "", [run.facts[name] for run in runs])


def _field(runs: Sequence[ListedRun], name: str) -> Variable:
    """Numbers if every run gives one in the same unit, and else the text as it was typed."""
    amounts = [run.amount(name) for run in runs]
    given = zip(runs, amounts, strict=True)
    units = {amount.unit if amount else None for run, amount in given if name in run.fields}
    if name not in MEASURED_LABELS and (len(units) > 1 or None in units):
        return Variable(name, "label", "", [run.fields.get(name) for run in runs])
    unit = MEASURED_LABELS.get(name) or units.pop() or ""
    numbers = [amount.number if amount else None for amount in amounts]
    return Variable(name + _ending(unit), "label", unit.replace("m2", "m²"), numbers)


def _setting(runs: Sequence[ListedRun], name: str, heading: str) -> Variable:
    unit = next((run.setting_units[name] for run in runs if name in run.setting_units), "")
    return Variable(heading, "setting", unit, [run.settings.get(name) for run in runs])


def _result(runs: Sequence[ListedRun], name: str) -> Variable:
    unit = next((run.result_units[name] for run in runs if name in run.result_units), "")
    return Variable(name, "result", unit, [run.results.get(name) for run in runs])


def _by_area(runs: Sequence[ListedRun], found: Variable, power: int) -> Variable:
    if not any(run.area for run in runs):
        raise Refused(f'{found.name} needs an area. Give one with `labctl label area="25 um2"`.')
    values = [
        value * (run.area * 1e4) ** power if run.area and value is not None else None
        for run, value in zip(runs, found.values, strict=True)
    ]
    return found._replace(group="result", values=values)


def _cost(runs: Sequence[ListedRun], name: str) -> Variable:
    return Variable(name, "cost", _COST_UNITS.get(name, ""), [run.cost.get(name) for run in runs])


@lru_cache
def _ending(unit: str) -> str:
    """As a result's key spells it: `_uC_per_cm2` for µC/cm²."""
    spelt = unit.replace("µ", "u").replace("²", "2").replace("/", "_per_").removeprefix("1_")
    spelt = spelt.replace("·", "_")
    return f"_{spelt.replace('%', 'percent')}" if unit else ""
