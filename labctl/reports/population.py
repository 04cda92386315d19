"""What many runs say together: each device's values, and which runs were left out."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath, PureWindowsPath
from typing import NamedTuple

from instruments.core.errors import Refused
from labctl.analysis.core.registry import result_of
from labctl.analysis.core.results import Result, Value
from labctl.analysis.reliability.endurance import OUTLIVED_THE_TEST, Fate
from labctl.analysis.switching.cycles import CYCLE_UNITS, SwitchingMode, cycles_of
from labctl.analysis.tables.columns import holds
from labctl.analysis.tables.temperature import nominal_temperatures, temperature_of
from labctl.importers.devices import each_device
from labctl.reports.selection import LeftOut, named, with_rows
from labctl.running.migration import current_parameters
from labctl.storage.reader import Run

LIFE = "endurance_cycles"

_SWEEPS = ("iv", "forming", "import")
_CONDITIONS = ("temperature_degC", "final_temperature_degC")
_COMPARED_ROWS = 10_000


class Observation(NamedTuple):
    device: str
    source: str
    found: Value
    censored: bool = False  # the device was still working

    @property
    def value(self) -> float:
        number: float = self.found.number
        return number


class _Member(NamedTuple):
    """What one device's run adds to a population."""

    celsius: float | None
    observations: list[Observation]


@dataclass
class Population:
    """Only runs made under the same conditions are pooled."""

    title: str
    simulated: bool
    conditions: dict[str, object]
    quantities: dict[str, list[Observation]] = field(default_factory=lambda: defaultdict(list))

    @property
    def distributions(self) -> dict[str, list[Observation]]:
        """Quantities with several values. A median over both polarities would describe no cell."""
        found: dict[str, list[Observation]] = {}
        for name, values in self.quantities.items():
            negative = [each for each in values if each.value < 0]
            if name == LIFE:
                found[name] = _lives(values)
            elif values[0].found.name in CYCLE_UNITS and 0 < len(negative) < len(values):
                positive = [each for each in values if each.value >= 0]
                for side, own in (("negative", negative), ("positive", positive)):
                    found[f"{side}_{name}"] = [_renamed(each, side) for each in own]
            else:
                found[name] = values
        return {name: values for name, values in found.items() if len(values) > 1}


def _renamed(each: Observation, side: str) -> Observation:
    return each._replace(found=replace(each.found, name=f"{side}_{each.found.name}"))


def _lives(values: list[Observation]) -> list[Observation]:
    """A device that was cycled in several runs has one life: their sum."""
    lives: dict[str, Observation] = {}
    for each in values:
        if before := lives.get(each.device):
            sources, cycles = f"{before.source} + {each.source}", before.value + each.value
            life = replace(each.found, number=cycles)
            each = Observation(each.device, sources, life, before.censored and each.censored)
        lives[each.device] = each
    return list(lives.values())


def worth_pooling(runs: Sequence[Run]) -> bool:
    """A lone run has its results in its summary, unless it was imported."""
    procedures = [run.procedure for run in runs]
    return len(set(procedures)) < len(procedures) or "import" in procedures


def populations(runs: Sequence[Run]) -> tuple[list[Population], LeftOut]:
    """The populations, and the name of each run that is in none with the reason."""
    kinds: dict[str, tuple[Population, list[_Member]]] = {}
    left_out = []
    seen: dict[object, str] = {}
    # By name and seed, which stay the same when a folder is moved to another computer.
    continued = {(PureWindowsPath(run.parent).name, run.seed) for run in runs}
    for name, whole in named(runs):
        if whole.status != "finished" and (whole.path.name, whole.seed) in continued:
            left_out.append((name, "a later run continues it"))
            continue
        conditions = _conditions(whole)
        key = repr((whole.procedure, whole.simulated, conditions))
        for run in (devices := each_device(with_rows(whole))):
            device = _device_of(run, name)
            try:
                values, celsius = list(_values(run)), temperature_of(run)
                labelled = key, celsius, run.sample, run.device, _fingerprint(run)
                if labelled in seen:
                    raise Refused(f"it holds the same readings as {seen[labelled]}")
                seen[labelled] = name
            except Refused as refusal:
                left_out.append((f"{name}, {device}" if len(devices) > 1 else name, str(refusal)))
                continue
            kind = Population(run.procedure, run.simulated, conditions)
            member = _Member(celsius, [Observation(device, name, *each) for each in values])
            kinds.setdefault(key, (kind, []))[1].append(member)
    found = [each for kind in kinds.values() for each in _by_temperature(*kind)]
    _name_by_what_differs(found)
    return found, left_out


def _by_temperature(kind: Population, members: list[_Member]) -> list[Population]:
    nominal = nominal_temperatures(each.celsius for each in members if each.celsius is not None)
    found: dict[object, Population] = {}
    for member in members:
        celsius = "unknown" if member.celsius is None else nominal[member.celsius]
        if celsius not in found:
            conditions = kind.conditions | {"temperature": celsius}
            found[celsius] = Population(kind.title, kind.simulated, conditions)
        for each in member.observations:
            found[celsius].quantities[each.found.key].append(each)
    return list(found.values())


def _conditions(run: Run) -> dict[str, object]:
    """All but the temperature at the start. A simulated bench is the device too."""
    if run.procedure == "import":
        return {}
    own = {
        name: value
        for name, value in current_parameters(run).items()
        if name not in ("cell", "temperature")
    }
    if (final := run.summary.get("final_temperature_degC")) is not None:  # so it was not steady
        own["final_temperature"] = round(final)
    return own | ({"bench": run.bench} if run.simulated else {})


def _device_of(run: Run, name: str) -> str:
    """Each run without a device label is another device, and so is each cell of an array."""
    label = run.device or str(PurePosixPath(name).with_suffix(""))
    if (cell := run.parameters.get("cell")) is not None and "cell " not in label:
        label += f" cell {cell}"
    return f"{run.sample} {label}".strip()


def _fingerprint(run: Run) -> bytes:
    """The same for a copy of a run, and for a file that was imported twice."""
    digest = hashlib.sha256()
    for stream in run.streams.values():
        for name in stream:
            values = stream.read(name, slice(None, None, stream.rows // _COMPARED_ROWS + 1))
            digest.update(b"" if values.dtype == object else values.tobytes())
    return digest.digest()


def _values(run: Run) -> Iterator[tuple[Value, bool]]:
    """Each single number that the run gives, and whether it is censored."""
    if _is_endurance(run):  # one that was cut off is a survivor so far
        result = result_of(run, "endurance")
        if not isinstance(life := result.get(LIFE), Value):
            raise Refused(Fate.DID_NOT_SWITCH)
        yield life, result.verdict("endurance", Fate) in OUTLIVED_THE_TEST
        return
    if run.status != "finished":
        raise Refused(f"its status is {run.status}")
    if not (numbers := [each for each in _numbers(run) if math.isfinite(each.number)]):
        raise Refused(
            SwitchingMode.NONE if run.procedure in _SWEEPS else "it has no result to pool"
        )
    yield from ((each, False) for each in numbers)


def _is_endurance(run: Run) -> bool:
    if run.procedure == "import":
        return holds(run, "cycle", "on_conductance", "off_conductance")
    return run.procedure == "endurance"


def _numbers(run: Run) -> Iterator[Value]:
    stored = Result.from_summary(run.summary)
    if run.procedure in ("iv", "import"):
        cycles = cycles_of(run)
        for name, unit in CYCLE_UNITS.items():
            yield from (Value(name, getattr(cycle, name), unit) for cycle in cycles)
        yield Value("resistance", stored.number("resistance_ohm"), "ohm")
        return
    for each in stored.flat():  # a whole number is a tally, and no measure of the device
        if (
            isinstance(each, Value)
            and isinstance(each.number, float)
            and each.key not in _CONDITIONS
        ):
            yield each


def _name_by_what_differs(found: list[Population]) -> None:
    kinds = defaultdict(list)
    for population in found:
        kinds[population.title, population.simulated].append(population)
    for kin in kinds.values():
        names = dict.fromkeys(name for each in kin for name in each.conditions)
        differing = [
            n for n in names if any(p.conditions.get(n) != kin[0].conditions.get(n) for p in kin)
        ]
        for population in kin:
            population.title += "".join(
                f", {name}={population.conditions.get(name)}"
                for name in differing
                if name in population.conditions
            )
