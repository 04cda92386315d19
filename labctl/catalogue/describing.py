"""Works out what the catalogue keeps of a run."""

import json
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from instruments.core.errors import Refused
from labctl.analysis.core.results import Result
from labctl.analysis.tables.dimensions import area_of, thickness_of
from labctl.analysis.tables.temperature import temperature_of
from labctl.catalogue.listed_runs import Description
from labctl.plugins.procedures import find_procedure
from labctl.running.migration import current_parameters
from labctl.storage.csv_tables import flattened
from labctl.storage.labels import FACTS_OF_A_RUN, TEXT_LABELS
from labctl.storage.reader import Run, load, load_outline

_KEPT_AS_FACTS = ("area_m2", "thickness_m", "temperature_degC")
_OF_A_PLANNED_RUN = ("run", "device", "cell", "procedure", "status", "reason", "file")


def describe_file(path: Path) -> Description:
    run = load_outline(path)
    # An import's temperature may be one of its columns.
    return describe(load(path) if run.procedure == "import" else run)


def describe(run: Run) -> Description:
    facts = {name: getattr(run, name) for name in (*FACTS_OF_A_RUN[1:], *TEXT_LABELS)}
    measured = _number(area_of(run)), _number(thickness_of(run)), temperature_of(run)
    facts |= dict(zip(_KEPT_AS_FACTS, measured, strict=True))
    facts |= {"fields": run.fields, "cost": run.cost}
    settings = {key: value for key, value in flattened(_parameters(run)) if value is not None}
    results = {key: value for key, value in flattened(run.summary) if key not in _KEPT_AS_FACTS}
    if run.procedure == "plan":
        rows = run.summary.get("runs", ())
        results["runs"] = [{k: row[k] for k in _OF_A_PLANNED_RUN if k in row} for row in rows]
    result_units = {key: unit for key in results if (unit := _unit_of_result(key))}
    units = [_setting_units(run.procedure), result_units]
    return Description(
        *(json.dumps(part, default=str) for part in (facts, settings, results, units))
    )


def _parameters(run: Run) -> dict[str, Any]:
    with suppress(Refused):
        return current_parameters(run)
    return run.parameters


def _number(value: object) -> float | None:
    """A user's own parameter may hold anything."""
    return value if isinstance(value, int | float) else None


@cache
def _setting_units(procedure: str) -> dict[str, str]:
    with suppress(Refused):
        declared = find_procedure(procedure).declared()
        return {name: each.units for name, each in declared.items() if each.units}
    return {}


@cache
def _unit_of_result(key: str) -> str:
    return str(getattr(Result.from_summary({key: 0.0})[key], "unit", ""))
