"""What many runs say together: each device's values, and which runs were left out."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from instruments.errors import Refused
from labctl.analysis.catalogue import analyse
from labctl.analysis.switching import NO_SWITCH, QUANTITIES, cycles_of
from labctl.storage.reader import Run
from labctl.tabulating import flattened

_SWEEPS = ("iv", "forming", "import")


class Value(NamedTuple):
    device: str
    source: str
    value: float
    censored: bool = False  # the device was still working


@dataclass
class Population:
    """Only runs made under the same conditions are pooled."""

    title: str
    simulated: bool
    conditions: dict[str, object]
    quantities: dict[str, list[Value]] = field(default_factory=lambda: defaultdict(list))


def populations(runs: Sequence[Run]) -> tuple[list[Population], list[tuple[str, str]]]:
    """The populations, and the name of each run that is in none with the reason."""
    found: dict[str, Population] = {}
    left_out = []
    continued = {run.parent for run in runs}
    for run in runs:
        try:
            if str(run.path.resolve()) in continued:
                raise Refused("a later run continues it")
            values = _values(run)
        except Refused as refusal:
            left_out.append((run.path.name, str(refusal)))
            continue
        conditions = {} if run.procedure == "import" else run.parameters
        conditions = {name: value for name, value in conditions.items() if name != "cell"}
        key = repr((run.procedure, run.simulated, conditions))
        population = found.setdefault(key, Population(run.procedure, run.simulated, conditions))
        for name, each in values.items():
            population.quantities[name] += each
    _name_by_what_differs(list(found.values()))
    return list(found.values()), left_out


def _values(run: Run) -> dict[str, list[Value]]:
    device, source = (
        " ".join(filter(None, (run.sample, run.device))) or run.path.stem,
        run.path.name,
    )
    if run.procedure == "endurance":  # one that was cut off is a survivor so far
        result = analyse(run, "endurance")
        if "endurance_cycles" not in result:
            raise Refused(NO_SWITCH)
        life = Value(device, source, result["endurance_cycles"], result["endurance"] == "survived")
        return {"endurance_cycles": [life]}
    if run.status != "finished":
        raise Refused(f"its status is {run.status}")
    numbers: dict[str, list[float]] = {}
    if run.procedure in ("iv", "import"):
        cycles = cycles_of(run)
        numbers = {
            name + unit: [getattr(c, name) for c in cycles] for name, unit in QUANTITIES.items()
        }
        numbers["resistance_ohm"] = [run.summary.get("resistance_ohm", math.nan)]
    else:
        for name, value in flattened(run.summary):
            if isinstance(value, float) and "error" not in name and name != "temperature_degC":
                numbers[name] = [value]
    values = {
        n: [Value(device, source, v) for v in each if math.isfinite(v)]
        for n, each in numbers.items()
    }
    if not any(values.values()):
        raise Refused(NO_SWITCH if run.procedure in _SWEEPS else "it has no result to pool")
    return {name: each for name, each in values.items() if each}


def _name_by_what_differs(found: list[Population]) -> None:
    kinds = defaultdict(list)
    for population in found:
        kinds[population.title].append(population)
    for kin in kinds.values():
        differing = [
            n
            for n, value in kin[0].conditions.items()
            if any(p.conditions.get(n) != value for p in kin)
        ]
        for population in kin:
            population.title += "".join(
                f", {name}={population.conditions.get(name)}" for name in differing
            )
