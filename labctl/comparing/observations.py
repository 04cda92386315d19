"""The numbers that one device's run gives: one for each cycle where it has them, or else one."""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from instruments.core.errors import Refused
from instruments.core.roles import Floats
from labctl.analysis.core.registry import analyse, result_of
from labctl.analysis.core.results import Result, Value
from labctl.analysis.default_analyses import usual_result
from labctl.analysis.reliability.both_states import states_by_cycle
from labctl.analysis.reliability.endurance import OUTLIVED_THE_TEST, Fate
from labctl.analysis.switching.cycles import CYCLE_UNITS, SwitchingMode, cycles_of
from labctl.analysis.switching.medians import beyond_reach, values_of
from labctl.catalogue.variables import BY_AREA
from labctl.storage.reader import Run

LIFE = "endurance"

_CM2_IN_A_M2 = 1e4
_CONDITIONS = ("temperature", "final_temperature", "read_voltage")
_OF_RETENTION = re.compile("retention|extrapolat|stretch")
_OUTLASTED = {"last_measured_after": ["fatigued_after", "broken_by"]}


class Observation(NamedTuple):
    """A value that noise or compliance hid is infinite, and so keeps its rank. NaN is none."""

    name: str
    unit: str
    values: Floats
    cycles: Floats | None = None  # the number of each value's cycle
    censored: bool = False  # a lower bound, as of a device that was still working
    is_tally: bool = False  # shown only on request, as a count of points or cycles is
    extrapolated: bool = False  # from a fitted law, beyond the last reading

    @property
    def key(self) -> str:
        return Value(self.name, 0.0, self.unit).key


class Observed(NamedTuple):
    by_name: dict[str, Observation]
    why_no_more: str  # the reason for a result that other runs have and this one lacks


def observe(run: Run, test: str, area: float | None) -> Observed:
    """`test` is the procedure that the run is, or that an imported one is like."""
    try:
        if test == "endurance":  # one that was cut off is a survivor so far
            found, why = _of_endurance(run)
        elif run.status != "finished":
            found, why = [], f"its status is {run.status}"
        elif test == "iv":
            found, why = _of_sweeps(run)
        else:
            found, why = list(_singles(_result(run))), ""
    except Refused as refusal:
        found, why = [], str(refusal)
    found += _by_area(found, area)
    return Observed({each.name: each for each in found if not np.isnan(each.values).all()}, why)


def _result(run: Run) -> Result:
    if run.procedure == "import":
        return usual_result(run)[1]
    summary = run.summary
    if run.procedure == "retention":  # an earlier release stored no bound for a state that lasted
        with suppress(Refused):
            others = {key: value for key, value in summary.items() if not _OF_RETENTION.match(key)}
            summary = others | analyse(run, "retention")
    return Result.from_summary(summary)


def _by_area(found: list[Observation], area: float | None) -> list[Observation]:
    """Current densities, and resistances times the area. They are shown only on request."""
    return [
        each._replace(
            name=each.name + ending,
            unit=derived,
            values=each.values * (area * _CM2_IN_A_M2) ** power,
            is_tally=True,
        )
        for each in found
        for ending, (unit, derived, power) in BY_AREA.items()
        if area and each.unit == unit
    ]


def _singles(result: Result) -> Iterator[Observation]:
    for each in result.flat():
        if isinstance(each, Value) and each.is_single and math.isfinite(each.number):
            is_tally = isinstance(each.number, int) or each.name in _CONDITIONS
            is_tally |= each.name.endswith("_at_least")
            is_later = each.name == "retention_time" and each.number > result.number("last_read_s")
            values = np.array([each.number], float)
            yield Observation(each.name, each.unit, values, None, False, is_tally, is_later)
    yield from _bounds(result)


def _bounds(result: Result) -> Iterator[Observation]:
    """A device with only a bound still counts. Without it, a median would be that of the worst."""
    numbers = {e.name: e for e in result.flat() if isinstance(e, Value) and e.is_single}
    for name, each in numbers.items():
        for bounded in _OUTLASTED.get(name, [name.removesuffix("_at_least")]):
            if bounded not in numbers:
                yield Observation(bounded, each.unit, np.array([each.number], float), censored=True)
        if name.endswith("retention_time_at_most"):  # it was lost before the second read
            yield Observation(name.removesuffix("_at_most"), "s", np.array([-np.inf]))


def _of_sweeps(run: Run) -> tuple[list[Observation], str]:
    cycles = cycles_of(run)
    stored = result_of(run, "resistance") if run.procedure == "import" else None
    units, numbers = CYCLE_UNITS | {"read_current": "A"}, np.arange(1.0, len(cycles) + 1)
    found = [e for e in _singles(stored or Result.from_summary(run.summary)) if e.name not in units]
    has_switched = any(each.mode != SwitchingMode.NONE for each in cycles)
    if has_switched:
        del units["read_current"]
    for name, unit in units.items():
        beyond = beyond_reach(cycles, name)
        values = np.where(beyond == 0, values_of(cycles, name), np.copysign(np.inf, beyond))
        if np.isfinite(values).any() or has_switched:
            found.append(Observation(name, unit, values, numbers))
    return found, "" if has_switched else SwitchingMode.NONE


def _of_endurance(run: Run) -> tuple[list[Observation], str]:
    result, table = result_of(run, "endurance"), states_by_cycle(run)
    found = list(_singles(result))
    if not math.isnan(life := result.number(f"{LIFE}_cycles")):
        survived = result.verdict("endurance", Fate) in OUTLIVED_THE_TEST
        found.append(Observation(LIFE, "cycles", np.array([life]), censored=survived))
        working = table.where((table["cycle"] <= life) & (table["status"] == 0))
        for state in ("on", "off") if table.units["on"] == "S" else ():
            with np.errstate(divide="ignore"):
                ohms = 1 / np.maximum(working[state], 0.0)
            found.append(Observation(f"{state}_resistance", "ohm", ohms, working["cycle"]))
    return found, Fate.DID_NOT_SWITCH if math.isnan(life) else ""
