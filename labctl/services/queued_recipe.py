"""A recipe as an entry of the queue, and what the window is told while it runs."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Self
from uuid import uuid4

from labctl.campaigns.plan_file import PlanFile
from labctl.campaigns.running import stored_plan
from labctl.services.jobs import QueuedRun, State
from labctl.storage.labels import Labels

_MOST_NAMED = 6  # devices


@dataclass(eq=False)
class QueuedRecipe:
    """It holds the whole plan, so a later edit of any file cannot change what was confirmed."""

    name: str
    text: str
    devices: list[dict[str, str]]
    sample: str
    resumes: Path | None = None  # its plan.h5, from the moment that it has one
    state: State = "paused"
    expected: float | None = None
    problem: str = ""
    runs_done: int = 0
    runs_planned: int = 0
    identity: str = field(default_factory=lambda: uuid4().hex)

    @classmethod
    def from_saved(cls, saved: Mapping[str, Any]) -> Self:
        resumes = Path(saved["resumes"]) if saved["resumes"] else None
        name, text, devices, sample = (saved[k] for k in ("recipe", "text", "devices", "sample"))
        return cls(name, text, devices, sample, resumes, identity=saved["identity"])

    def saved(self) -> dict[str, Any]:
        """As plain values, for a queue that is kept."""
        own = {key: getattr(self, key) for key in ("identity", "text", "devices", "sample")}
        return own | {"recipe": self.name, "resumes": str(self.resumes or "")}

    def again(self) -> Self:
        """A new entry that goes on with the same campaign."""
        return type(self)(self.name, self.text, self.devices, self.sample, self.resumes)

    def plan(self) -> PlanFile:
        return stored_plan(self.text, self.devices, self.name)

    @property
    def title(self) -> str:
        return f"Recipe “{self.name}”"

    @property
    def progress(self) -> str:
        return f"{self.runs_done:,} of {self.runs_planned:,} runs done" * bool(self.runs_planned)

    @property
    def labels(self) -> Labels:
        """With all its devices in the place of one."""
        names = [each["device"] for each in self.devices]
        if len(names) > _MOST_NAMED:
            names = [f"{names[0]} to {names[-1]} ({len(names):,} devices)"]
        samples = dict.fromkeys(each.get("sample", self.sample) for each in self.devices)
        return Labels(", ".join(samples) or self.sample, ", ".join(names))

    @property
    def place(self) -> str:
        return f"{self.labels.sample} {self.labels.device}".strip()

    @property
    def pending(self) -> bool:
        return self.state in ("paused", "checking", "waiting")


Queued = QueuedRun | QueuedRecipe


class StepBegan(NamedTuple):
    job: QueuedRun


class StepEnded(NamedTuple):
    state: State
    problem: str
