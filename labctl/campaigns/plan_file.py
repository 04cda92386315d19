"""What a plan file may say, and how it is read and saved.

docs/how-to/run-a-campaign.md describes it.
"""

from collections import Counter
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import tomli_w
from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveInt, model_validator

from instruments.core.settings import Celsius, Ohms, Settings, validate
from labctl.benches.toml_files import parse_toml, read_text, save_text
from labctl.campaigns.device_lists import DeviceRow, read_devices
from labctl.storage.labels import Labels, checked_labels


def _device_row(given: object) -> DeviceRow:
    row = dict(given) if isinstance(given, dict) else {"device": given}
    name = row.get("device")
    # Nobody would be asked to move the probes to a device with no name.
    if name == "" or not isinstance(name, str | int | float):
        raise ValueError('give it a name of at least 1 character, as "A1" or { device = "A1" }')
    return checked_labels(row)


class Step(Settings):
    """One procedure, or with `step` a loop of several that is gone through `repeat` times."""

    procedure: str = ""
    parameters: dict[str, Any] = Field(default_factory=dict)
    grid: dict[str, list[Any]] = Field(default_factory=dict)
    each_round: dict[str, list[Any]] = Field(default_factory=dict)
    when: Literal["always", "alive", "pristine"] = "always"
    fresh_device: bool = False
    repeat: PositiveInt | None = None
    step: list["Step"] = Field(default_factory=list)

    @property
    def parts(self) -> list["Step"]:
        return self.step or [self]

    @property
    def names(self) -> list[str]:
        """Of the parameters that it sets."""
        return [*self.parameters, *self.grid, *self.each_round]

    @model_validator(mode="after")
    def _has_a_sound_grid(self) -> Self:
        for name, values in self.grid.items():
            if not values or name in self.parameters:
                raise ValueError(f"grid.{name} needs a value or more, and none under parameters")
        for name in self.each_round:
            if self.names.count(name) > 1:
                raise ValueError(f"{name} is under each_round, so leave it out elsewhere")
        return self

    @model_validator(mode="after")
    def _is_a_procedure_or_a_loop(self) -> Self:
        if not self.step and not self.procedure:
            raise ValueError("procedure is missing")
        if self.step and (self.procedure or self.names or self.when != "always"):
            raise ValueError("a loop has only repeat and its steps. Put the rest in those")
        if self.step and (self.fresh_device or not self.repeat):
            raise ValueError("a loop needs repeat = N, and takes no fresh_device")
        if any(each.step or each.repeat for each in self.step):
            raise ValueError("a step inside a loop cannot repeat. Give it a grid")
        return self


class PlanFile(Settings):
    """A campaign: what to run on which devices. Its keys are those of a plan file."""

    description: str = ""
    bench: str | None = None
    seed: NonNegativeInt | None = None
    sample: str = ""
    operator: str = ""
    labels: dict[str, Any] = Field(default_factory=dict)
    devices: list[Annotated[DeviceRow, BeforeValidator(_device_row)]] = Field(default_factory=list)
    cells: list[NonNegativeInt] | Literal["all"] = Field(default_factory=list)
    temperatures: list[Celsius] = Field(default_factory=list)
    probe_hot: bool = False  # leave the temperature as it is while the probes are moved
    outer_loop: Literal["device", "temperature"] = "device"
    pristine_resistance: Ohms = 10e6
    open_resistance: Ohms | None = None
    step: list[Step] = Field(min_length=1)

    @property
    def steps(self) -> list[Step]:
        """Those that run a procedure, with loops opened. Messages count these from 1."""
        return [part for step in self.step for part in step.parts]

    @cached_property
    def has_several_samples(self) -> bool:
        return len({row.get("sample", self.sample) for row in self.devices}) > 1

    def labels_of(self, device: DeviceRow) -> Labels:
        """What a device says goes before what the plan says of all."""
        own = {name: text for name, text in device.items() if name != "preset"}
        common = Labels(self.sample, "", self.operator, self.description).having(self.labels)
        return common.having(own)

    @model_validator(mode="after")
    def _names_each_device_once(self) -> Self:
        self.labels_of({})
        names = Counter((row.get("sample", self.sample), row["device"]) for row in self.devices)
        for (_, name), count in names.most_common(1):
            if count > 1:
                raise ValueError(f"device '{name}' is listed twice")
        return self

    @model_validator(mode="after")
    def _sets_each_value_once(self) -> Self:
        for number, step in enumerate(self.steps, 1):
            for name in ("cell", "temperature"):
                if getattr(self, f"{name}s") and name in step.names:
                    raise ValueError(f"step {number} sets {name}, and so does {name}s. Remove one")
        return self

    @model_validator(mode="after")
    def _has_a_value_for_each_round(self) -> Self:
        for loop in self.step:
            for name, values in (pair for part in loop.parts for pair in part.each_round.items()):
                if len(values) != loop.repeat:
                    raise ValueError(
                        f"each_round.{name} has {len(values)} values, so it needs "
                        f"repeat = {len(values)}"
                    )
        return self

    @model_validator(mode="after")
    def _may_probe_hot(self) -> Self:
        if self.outer_loop == "temperature" and not (self.probe_hot and self.temperatures):
            raise ValueError(
                'outer_loop = "temperature" has the probes moved on a hot sample. It needs '
                "temperatures, and probe_hot = true"
            )
        return self


def read_plan(path: str | Path) -> PlanFile:
    """Read a plan file, together with any list of devices that it names."""
    return parse_plan(read_text(Path(path)), path, Path(path).parent)


def parse_plan(text: str, source: object, devices: Path | list[DeviceRow] = Path()) -> PlanFile:
    """`devices` is the folder to find a list of devices from, or what that list once held."""
    table = parse_toml(text, source)
    if isinstance(name := table.get("devices"), str):
        table["devices"] = devices if isinstance(devices, list) else read_devices(devices / name)
    return make_plan(table, source)


def make_plan(table: dict[str, Any], source: object = "the plan") -> PlanFile:
    """A plan from a dict with the keys of a plan file. Refuses a faulty one in a sentence."""
    return validate(PlanFile, table, source)


def plan_text(plan: PlanFile) -> str:
    """The plan as TOML, with its devices written out. Defaults are left out."""
    table = plan.model_dump(exclude_defaults=True)
    if plan.devices:
        table["devices"] = [row if len(row) > 1 else row["device"] for row in plan.devices]
    return tomli_w.dumps(table)


def save_plan(plan: PlanFile, path: str | Path, *, replace: bool = False) -> None:
    """Write a plan file, whole or not at all. Only with `replace` may one of that name exist."""
    save_text(Path(path), plan_text(plan), replace=replace)
