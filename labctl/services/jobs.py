"""One run as the user typed it, and sweeps of such runs."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, Self
from uuid import uuid4

from instruments.core.errors import Refused
from labctl.plugins.procedures import find_procedure
from labctl.running.plain_words import in_plain_words
from labctl.storage.labels import Labels
from procedures.framework.parameters import (
    Choice,
    Count,
    Flag,
    OptionalQuantity,
    Parameter,
    Quantities,
    Quantity,
)
from procedures.framework.procedure import Procedure

LONGEST_SWEEP = 10_000
_MOST_IN_WORDS = 12

State = Literal["paused", "checking", "waiting", "running", "finished", "aborted", "failed"]


@dataclass(eq=False)
class QueuedRun:
    kind: type[Procedure]
    values: dict[str, str]
    labels: Labels = field(default_factory=Labels)
    state: State = "paused"
    expected: float | None = None  # seconds on the wall clock
    path: Path | None = None
    problem: str = ""
    resumes: Path | None = None  # the run that this one goes on from
    identity: str = field(default_factory=lambda: uuid4().hex, init=False)

    @classmethod
    def from_saved(cls, saved: Mapping[str, Any]) -> Self:
        job = cls(find_procedure(saved["procedure"]), saved["values"], Labels(**saved["labels"]))
        job.identity = saved["identity"]
        job.resumes = Path(saved["resumes"]) if saved.get("resumes") else None
        return job

    def saved(self) -> dict[str, Any]:
        """As plain values, for a queue that is kept."""
        labels, name = self.labels.texts(), self.kind.name
        return {
            "identity": self.identity,
            "procedure": name,
            "values": self.values,
            "labels": labels,
            "resumes": str(self.resumes or ""),
        }

    def __getstate__(self) -> dict[str, Any]:
        """Another process finds the procedure by its name, as it may come from a plug-in."""
        return vars(self) | {"kind": self.kind.name}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, kind=find_procedure(state["kind"]))

    @property
    def title(self) -> str:
        return self.kind.presented().title

    @property
    def place(self) -> str:
        return f"{self.labels.sample} {self.labels.device}".strip()

    @property
    def pending(self) -> bool:
        return self.state in ("paused", "checking", "waiting")

    @property
    def default_bench(self) -> str:
        """It can depend on the values, as when a network needs a larger array."""
        return self.kind(None, **self.values).default_bench

    def given(self, name: str, value: str) -> Self:
        return replace(self, values=self.values | {name: value})

    def reworded(self, text: str) -> str:
        """A message about this run, with each setting called what the form calls it."""
        return in_plain_words(text, captions_of([self.kind]))


def captions_of(kinds: Iterable[type[Procedure]]) -> dict[str, str]:
    return {name: kind.presented().caption(name) for kind in kinds for name in kind.declared()}


def swept(job: QueuedRun, name: str, text: str) -> list[QueuedRun]:
    """One job for each value of a parameter."""
    parameter = job.kind.declared()[name]
    if not text.strip():
        raise Refused("Type the values to step through beside Vary, or vary nothing.")
    return [job.given(name, value) for value in listed_values(parameter, text)]


def listed_values(parameter: Parameter[Any], text: str) -> list[str]:
    """From a list, or from FIRST:LAST:COUNT. Values that are lists or text have ; between them."""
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
    return values


def list_text(parameter: Parameter[Any] | None, values: list[str]) -> str:
    """As `listed_values` reads it."""
    is_one_word = isinstance(parameter, Quantity | OptionalQuantity | Count | Choice | Flag)
    return (", " if is_one_word else "; ").join(values)


def typed(kind: type[Procedure], values: Mapping[str, Any]) -> dict[str, str]:
    """Stored or completed values as a user would type them."""
    return {
        name: parameter.text(values[name])
        for name, parameter in kind.declared().items()
        if values.get(name) is not None
    }


def as_typed(parameter: Parameter[Any] | None, value: object) -> str:
    """A value of a plan file as a user would type it, even if it is wrong."""
    if parameter and (isinstance(parameter, Choice | Flag) or not isinstance(value, str)):
        with suppress(Refused):
            if (converted := parameter.convert(value)) is not None:
                return parameter.text(converted)
    return "" if value is None else str(value)


def settings_in_words(
    kind: type[Procedure], values: Mapping[str, Any], lists: Mapping[str, Any] | None = None
) -> str:
    """Such as `Stop 2 V · Compliance 100 µA`. `lists` holds settings that have several values."""
    declared, caption = kind.declared(), kind.presented().caption
    every = dict(lists or {}) | {name: [value] for name, value in values.items()}
    parts = []
    for name, given in every.items():
        parameter, listed = declared.get(name), given if isinstance(given, list) else [given]
        texts = [_as_printed(parameter, value) for value in listed[:_MOST_IN_WORDS]]
        more = ["…"] * (len(listed) > _MOST_IN_WORDS)
        parts.append(f"{caption(name)} {list_text(parameter, texts + more)}")
    return " · ".join(parts)


def _as_printed(parameter: Parameter[Any] | None, value: object) -> str:
    if isinstance(parameter, Quantity | OptionalQuantity):
        with suppress(Refused):
            value = parameter.convert(value) or value
    return as_typed(parameter, value)
