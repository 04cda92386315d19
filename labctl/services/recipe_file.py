"""The recipe that is open in the window: its file, its steps in words, and where it is to run."""

import re
from collections.abc import Mapping
from pathlib import Path

from instruments.core.errors import Refused
from labctl.benches.toml_files import read_text, save_text
from labctl.campaigns.device_lists import DeviceRow, read_devices
from labctl.campaigns.device_names import next_device
from labctl.campaigns.plan_draft import Block, PlanDraft
from labctl.campaigns.plan_file import PlanFile
from labctl.campaigns.running import counted_from, plan_in
from labctl.plugins.procedures import all_procedures
from labctl.services.jobs import QueuedRun, settings_in_words
from labctl.services.queued_recipe import QueuedRecipe
from labctl.storage.labels import Labels

CONDITIONS = {
    "always": "Always",
    "alive": "Unless dead or shorted",
    "pristine": "Only if pristine",
}


class RecipeFile:
    def __init__(self, text: str = "", path: Path | None = None, saved_text: str = "") -> None:
        self.draft = PlanDraft(text, path or "The recipe")
        self.path, self.saved_text = path, saved_text

    @classmethod
    def read(cls, path: Path) -> "RecipeFile":
        return cls(text := read_text(path), path.resolve(), text)

    @property
    def name(self) -> str:
        return self.path.stem if self.path else "Untitled"

    @property
    def folder(self) -> Path:
        """Files that it names are found from here."""
        return self.path.parent if self.path else Path()

    @property
    def has_changes(self) -> bool:
        return self.draft.text() != self.saved_text

    def plan(self) -> PlanFile:
        if not self.draft.top.steps:
            raise Refused("The recipe has no steps yet.")
        return plan_in(self.draft.text(), "the recipe", self.folder)

    def save(self, path: Path) -> None:
        """Only a plan that `labctl plan` can read is saved. It finds its files from anywhere."""
        plan, path, draft = self.plan(), path.resolve(), self.draft.copy()
        if path == self.path and path.exists() and read_text(path) != self.saved_text:
            raise Refused(
                f"{path.name} was changed by another program. Open it again, or save this under "
                "another name."
            )
        if path.parent != self.folder.resolve():
            if any(row.get("preset", "").lower().endswith(".toml") for row in plan.devices):
                set_devices(draft.top, plan.devices)
            elif isinstance(listed := draft.top.get("devices"), str):
                draft.top.set("devices", name_from(path.parent, self.folder / listed))
            draft.top.set("bench", plan.bench and counted_from(self.folder, plan.bench))
        save_text(path, text := draft.text(), replace=True)
        if text != self.draft.text():
            self.draft = draft
        self.path, self.saved_text = path, text

    def listed_devices(self) -> list[DeviceRow]:
        """Even while the rest of the recipe is faulty."""
        given = self.draft.top.get("devices", [])
        if isinstance(given, str):
            return read_devices(self.folder / given)
        rows = given if isinstance(given, list) else [given]
        return [row if isinstance(row, dict) else {"device": row} for row in rows]

    def device_after(self, name: str) -> str:
        """The next in its list, or else the name counted up."""
        names = [str(row.get("device", "")) for row in self.listed_devices()]
        if name in names[:-1]:
            return names[names.index(name) + 1]
        return names[0] if names and not name else next_device(name or "D")

    def for_its_devices(self, typed: Labels) -> QueuedRecipe:
        """`typed` are the window's labels. They fill in what the recipe leaves open."""
        plan, draft = self.plan(), self.draft.copy()
        if not plan.devices:
            return self.for_one_device(typed)
        for name in ("sample", "operator"):
            draft.top.set(name, getattr(plan, name) or getattr(typed, name) or None)
        if "area" in typed.fields and not any(
            "area" in row for row in [plan.labels, *plan.devices]
        ):
            draft.top.set_within("labels", "area", typed.fields["area"])
        return self._queued(draft)

    def for_one_device(self, typed: Labels) -> QueuedRecipe:
        """The one that the window names. If the recipe lists it, it has its labels from there."""
        plan, draft = self.plan(), self.draft.copy()
        for name in ("sample", "operator"):
            draft.top.set(name, getattr(typed, name) or getattr(plan, name) or None)
        if "area" in typed.fields:
            draft.top.set_within("labels", "area", typed.fields["area"])
        sample, name = typed.sample or plan.sample, typed.device.strip()
        own = (row for row in plan.devices if row.get("sample", sample) == sample or not sample)
        row = next((row for row in own if row["device"] == name), {"device": name})
        set_devices(draft.top, [row] if name else [])
        return self._queued(draft)

    def _queued(self, draft: PlanDraft) -> QueuedRecipe:
        plan = plan_in(text := draft.text(), "the recipe", self.folder)
        return QueuedRecipe(self.name, text, plan.devices, plan.sample)


def set_devices(top: Block, rows: list[DeviceRow]) -> None:
    top.set("devices", [row if len(row) > 1 else row["device"] for row in rows] or None)


def name_from(folder: Path, file: Path) -> str:
    """Relative if it lies within the folder, so that both can be moved together."""
    file = file.resolve()
    return (file.relative_to(folder) if file.is_relative_to(folder) else file).as_posix()


def for_the_file(text: str) -> int | str:
    """A whole number is written without quotes."""
    return int(text) if re.fullmatch(r"0|[1-9][0-9]{0,14}", text) else text


def new_step(procedure: str, values: Mapping[str, str] | None = None) -> Block:
    """A cell is formed only once."""
    when = "pristine" if procedure == "forming" else None
    parameters = {name: for_the_file(text) for name, text in (values or {}).items()}
    return Block.of({"procedure": procedure, "when": when, "parameters": parameters or None})


def steps_from(jobs: list[QueuedRun]) -> list[Block]:
    """Runs that differ in one value alone, as those of a sweep do, become one step."""
    first, names = jobs[0], {name for job in jobs for name in job.values}
    differing = [name for name in names if len({job.values.get(name) for job in jobs}) > 1]
    is_alike = all(job.kind is first.kind and job.values.keys() == names for job in jobs)
    if not (is_alike and len(differing) == 1):
        return [new_step(job.kind.name, job.values) for job in jobs]
    step, name = new_step(first.kind.name, first.values), differing[0]
    step.set_within("parameters", name, None)
    step.set_within("grid", name, [for_the_file(job.values[name]) for job in jobs])
    return [step]


def title_of_procedure(name: str) -> str:
    kind = all_procedures().get(name)
    return kind.presented().title if kind else f"{name} (not loaded)"


def step_in_words(step: Block) -> tuple[str, str]:
    """Its title, and what sets it apart."""
    if step.steps:
        return f"Repeat {step.get('repeat')} times", "the steps below, in turn"
    name, when = str(step.get("procedure", "")), str(step.get("when", "always"))
    varied = step.get("grid", {}) | step.get("each_round", {})
    kind = all_procedures().get(name)
    settings = settings_in_words(kind, step.get("parameters", {}), varied) if kind else ""
    parts = [CONDITIONS.get(when, when) * (when != "always"), settings or "Defaults"]
    times = f" × {step.get('repeat')}" * bool(step.get("repeat"))
    return title_of_procedure(name) + times, " · ".join(filter(None, parts))
