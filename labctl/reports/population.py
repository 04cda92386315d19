"""What many runs say together: each device's values, and which runs were left out."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import PurePosixPath, PureWindowsPath
from typing import NamedTuple

from instruments.errors import Refused
from labctl.analysis.core.columns import find_stream
from labctl.analysis.core.registry import analyse
from labctl.analysis.switching.cycles import NO_SWITCH, QUANTITIES, cycles_of
from labctl.importers.devices import each_device
from labctl.reports.selection import LeftOut, named, with_rows
from labctl.storage.reader import Run
from labctl.tabulating import flattened

LIFE = "endurance_cycles"

_SWEEPS = ("iv", "forming", "import")
_COMPARED_ROWS = 10_000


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

    @property
    def distributions(self) -> dict[str, list[Value]]:
        """Quantities with several values. A median over both polarities would describe no cell."""
        found: dict[str, list[Value]] = {}
        for name, values in self.quantities.items():
            negative = [each for each in values if each.value < 0]
            if name == LIFE:
                found[name] = _lives(values)
            elif name.removesuffix("_V") in QUANTITIES and 0 < len(negative) < len(values):
                found[f"negative_{name}"] = negative
                found[f"positive_{name}"] = [each for each in values if each.value >= 0]
            else:
                found[name] = values
        return {name: values for name, values in found.items() if len(values) > 1}


def _lives(values: list[Value]) -> list[Value]:
    """A device that was cycled in several runs has one life: their sum."""
    lives: dict[str, Value] = {}
    for each in values:
        if before := lives.get(each.device):
            sources, cycles = f"{before.source} + {each.source}", before.value + each.value
            each = Value(each.device, sources, cycles, before.censored and each.censored)
        lives[each.device] = each
    return list(lives.values())


def worth_pooling(runs: Sequence[Run]) -> bool:
    """A lone run has its results in its summary, unless it was imported."""
    procedures = [run.procedure for run in runs]
    return len(set(procedures)) < len(procedures) or "import" in procedures


def populations(runs: Sequence[Run]) -> tuple[list[Population], LeftOut]:
    """The populations, and the name of each run that is in none with the reason."""
    found: dict[str, Population] = {}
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
                values = list(_values(run))
                labelled = key, run.sample, run.device, _fingerprint(run)
                if labelled in seen:
                    raise Refused(f"it holds the same readings as {seen[labelled]}")
                seen[labelled] = name
            except Refused as refusal:
                left_out.append((f"{name}, {device}" if len(devices) > 1 else name, str(refusal)))
                continue
            population = found.setdefault(key, Population(run.procedure, run.simulated, conditions))
            for quantity, value, censored in values:
                population.quantities[quantity].append(Value(device, name, value, censored))
    _name_by_what_differs(list(found.values()))
    return list(found.values()), left_out


def _conditions(run: Run) -> dict[str, object]:
    """A simulated bench is the device too."""
    if run.procedure == "import":
        return {}
    own = {name: value for name, value in run.parameters.items() if name != "cell"}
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


def _values(run: Run) -> Iterator[tuple[str, float, bool]]:
    """Each quantity's name, a value of it, and whether that is censored."""
    if _is_endurance(run):  # one that was cut off is a survivor so far
        result = analyse(run, "endurance")
        if LIFE not in result:
            raise Refused(NO_SWITCH)
        yield LIFE, result[LIFE], result["endurance"] == "survived"
        return
    if run.status != "finished":
        raise Refused(f"its status is {run.status}")
    if not (numbers := [(name, value) for name, value in _numbers(run) if math.isfinite(value)]):
        raise Refused(NO_SWITCH if run.procedure in _SWEEPS else "it has no result to pool")
    yield from ((name, value, False) for name, value in numbers)


def _is_endurance(run: Run) -> bool:
    with suppress(Refused):
        if run.procedure == "import":
            return bool(find_stream(run, "cycle", "on_conductance", "off_conductance"))
    return run.procedure == "endurance"


def _numbers(run: Run) -> Iterator[tuple[str, float]]:
    if run.procedure in ("iv", "import"):
        cycles = cycles_of(run)
        for name, unit in QUANTITIES.items():
            yield from ((name + unit, getattr(cycle, name)) for cycle in cycles)
        yield "resistance_ohm", run.summary.get("resistance_ohm") or math.nan
        return
    for name, value in flattened(run.summary):
        if isinstance(value, float) and "error" not in name and name != "temperature_degC":
            yield name, value


def _name_by_what_differs(found: list[Population]) -> None:
    kinds = defaultdict(list)
    for population in found:
        kinds[population.title, population.simulated].append(population)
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
