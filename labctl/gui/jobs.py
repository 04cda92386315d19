"""One run as the user typed it, sweeps of such runs, and the same as a command or a script."""

import re
import shlex
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, Self

from instruments.errors import Refused
from labctl.plugins import LOADED
from labctl.registry import NETWORKS
from labctl.storage.create import Labels
from procedures.base import Procedure
from procedures.parameters import Choice, Count, Flag, OptionalQuantity, Quantities, Quantity

LONGEST_SWEEP = 10_000

State = Literal["paused", "checking", "waiting", "running", "finished", "aborted", "failed"]


@dataclass(eq=False)
class Job:
    kind: type[Procedure]
    values: dict[str, str]
    labels: Labels = field(default_factory=Labels)
    state: State = "paused"
    expected: float | None = None  # seconds on the wall clock
    path: Path | None = None
    problem: str = ""

    @property
    def pending(self) -> bool:
        return self.state in ("paused", "checking", "waiting")

    def given(self, name: str, value: str) -> Self:
        return replace(self, values=self.values | {name: value})

    def assignments(self) -> list[str]:
        return [f"{name}={value}" for name, value in self.values.items()]

    def settings_text(self) -> str:
        return " ".join(f"{name}={shlex.quote(value)}" for name, value in self.values.items())


def swept(job: Job, name: str, text: str) -> list[Job]:
    """One job for each value of a parameter."""
    parameter = job.kind.declared()[name]
    if not text.strip():
        raise Refused(f"Give the values of {name} to sweep over, or choose no sweep.")
    if isinstance(parameter, Quantity | OptionalQuantity | Count):
        numbers = Quantities("", parameter.units).parse(text)
        values = [parameter.text(parameter.convert(number)) for number in numbers]
    else:
        separator = "[,;]" if isinstance(parameter, Choice | Flag) else ";"
        values = [value.strip() for value in re.split(separator, text) if value.strip()]
        for value in values:
            parameter.convert(value)
    if not 1 <= len(values) <= LONGEST_SWEEP:
        raise Refused(f"A sweep holds 1 to {LONGEST_SWEEP:,} runs, not {len(values):,}.")
    return [job.given(name, value) for value in values]


def typed(kind: type[Procedure], values: Mapping[str, Any]) -> dict[str, str]:
    """Stored or completed values as a user would type them."""
    return {
        name: parameter.text(values[name])
        for name, parameter in kind.declared().items()
        if values.get(name) is not None
    }


def next_device(name: str) -> str:
    """Adds one to the last number, and keeps its leading zeros."""
    if (match := re.search(r"(\d+)(\D*)$", name)) is None:
        return f"{name}1"
    return f"{name[: match.start()]}{int(match[1]) + 1:0{len(match[1])}d}{match[2]}"


def _plugin_of(job: Job) -> str:
    path = getattr(sys.modules.get(job.kind.__module__), "__file__", None) or ""
    return path if Path(path) in LOADED else ""


def as_command(jobs: list[Job], bench: str) -> str:
    join = subprocess.list2cmdline if sys.platform == "win32" else shlex.join
    lines = []
    for job in jobs:
        verb = "train" if job.kind.name in NETWORKS else "run"
        given = {"bench": bench, "plugin": _plugin_of(job), **vars(job.labels)}
        options = [f"--{name}={text}" for name, text in given.items() if text]
        lines.append(join(["labctl", verb, job.kind.name, *job.assignments(), *options]))
    return "\n".join(lines)


def as_python(jobs: list[Job], bench: str) -> str:
    lines = ["import labctl", ""]
    lines += [f"labctl.load_plugin({path!r})"] if (path := _plugin_of(jobs[0])) else []
    lines.append(f"with labctl.open_bench({bench!r}) as bench:")
    for job in jobs:
        given = job.values | {name: text for name, text in vars(job.labels).items() if text}
        keywords = "".join(f", {name}={text!r}" for name, text in given.items())
        lines.append(f"    run = labctl.run({job.kind.name!r}, bench{keywords})")
    return "\n".join(lines) + "\n"
