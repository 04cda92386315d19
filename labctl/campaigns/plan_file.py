"""What a plan file may say, and the runs that it comes to. docs/campaigns.md describes it."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import Field, NonNegativeInt, model_validator

from instruments.bench import Bench
from instruments.core.errors import Refused
from instruments.core.settings import Celsius, Ohms, Settings, validate
from labctl.benches.toml_files import parse_toml

_MOST_RUNS = 100_000

# Nobody would be asked to move the probes to a device with no name.
DeviceName = Annotated[str, Field(min_length=1, coerce_numbers_to_str=True)]


class Step(Settings):
    procedure: str
    parameters: dict[str, Any] = Field(default_factory=dict)
    grid: dict[str, list[Any]] = Field(default_factory=dict)
    when: Literal["always", "alive", "pristine"] = "always"
    fresh_device: bool = False

    @model_validator(mode="after")
    def _has_a_sound_grid(self) -> Self:
        for name, values in self.grid.items():
            if not values or name in self.parameters:
                raise ValueError(f"grid.{name} needs a value or more, and none under parameters")
        return self


class PlanFile(Settings):
    description: str = ""
    bench: str | None = None
    seed: NonNegativeInt | None = None
    sample: str = ""
    operator: str = ""
    devices: list[DeviceName] = Field(default_factory=list)
    cells: list[NonNegativeInt] | Literal["all"] = Field(default_factory=list)
    temperatures: list[Celsius] = Field(default_factory=list)
    probe_hot: bool = False  # leave the temperature as it is while the probes are moved
    pristine_resistance: Ohms = 10e6
    open_resistance: Ohms = 1e12
    step: list[Step] = Field(min_length=1)

    @model_validator(mode="after")
    def _names_each_device_once(self) -> Self:
        for name, count in Counter(self.devices).most_common(1):
            if count > 1:
                raise ValueError(f"device '{name}' is listed twice")
        return self

    @model_validator(mode="after")
    def _sets_each_value_once(self) -> Self:
        for number, step in enumerate(self.step, 1):
            for name in ("cell", "temperature"):
                if getattr(self, f"{name}s") and name in step.parameters | step.grid:
                    raise ValueError(f"step {number} sets {name}, and so does {name}s. Remove one")
        return self


class Item(NamedTuple):
    """One run."""

    number: int
    step: Step
    varied: dict[str, Any]

    @property
    def values(self) -> dict[str, Any]:
        return self.step.parameters | self.varied

    def cell_on(self, bench: Bench) -> int | None:
        """Whether the plan's `cells` chose it, or the step's own parameters or grid."""
        return bench.cell_number(str(self.values["cell"])) if "cell" in self.values else None


class Job(NamedTuple):
    """Runs that share a device, and so must keep their order."""

    number: int
    device: str
    items: list[Item]


def parse_plan(text: str, source: object) -> PlanFile:
    return validate(PlanFile, parse_toml(text, source), source)


def jobs_of(plan: PlanFile, array_size: int) -> list[Job]:
    """For each device: each temperature, each cell, each step, each point of its grid."""
    cells = range(array_size) if plan.cells == "all" else plan.cells
    points = sum(math.prod(map(len, step.grid.values())) for step in plan.step)
    runs = points * math.prod(len(each) or 1 for each in (plan.devices, plan.temperatures, cells))
    if runs > _MOST_RUNS:
        raise Refused(
            f"This plan comes to {runs:,} runs. Split it into plans of up to {_MOST_RUNS:,}."
        )
    numbers, groups = itertools.count(1), []
    for device in plan.devices or [""]:
        items = [Item(next(numbers), *each) for each in _runs(plan, list(cells))]
        groups.append((device, [item for item in items if not item.step.fresh_device]))
        groups += [(device, [item]) for item in items if item.step.fresh_device]
    return [Job(n, device, items) for n, (device, items) in enumerate(groups, 1) if items]


def _runs(plan: PlanFile, cells: list[int]) -> Iterator[tuple[Step, dict[str, Any]]]:
    temperatures: Sequence[float | None] = plan.temperatures
    places: Sequence[int | None] = cells
    for temperature, cell, step in itertools.product(
        temperatures or [None], places or [None], plan.step
    ):
        setting = {"cell": cell, "temperature": temperature}
        given = {name: value for name, value in setting.items() if value is not None}
        for point in itertools.product(*step.grid.values()):
            yield step, given | dict(zip(step.grid, point, strict=True))
