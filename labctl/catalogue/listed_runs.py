"""What the catalogue knows of one run: all but its readings."""

import json
from datetime import datetime
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from labctl.storage.labels import MEASURED_LABELS, TEXT_LABELS, Amount, amount_of

if TYPE_CHECKING:
    from labctl.storage.reader import Run


class Description(NamedTuple):
    """As the index keeps it. Each part is JSON, and is parsed only if somebody asks for it."""

    facts: str
    settings: str
    results: str
    units: str


class ListedRun:
    """A stored run without its readings, which `load` reads.

    `facts` has its procedure, status, start time, labels, area, temperature and cost. `settings`
    and `results` are in SI units, which `setting_units` and `result_units` name.
    """

    def __init__(self, file: str, description: Description, held: "Run | None" = None) -> None:
        self.file, self._description, self._held = file, description, held
        self.facts: dict[str, Any] = json.loads(description.facts)
        self.fields: dict[str, str] = self.facts.pop("fields")  # as they were typed
        self.cost: dict[str, Any] = self.facts.pop("cost")
        self.facts["file"] = file
        self.procedure: str = self.facts["procedure"]
        self.status: str = self.facts["status"]
        self.simulated: bool = self.facts["simulated"]
        self.start_time: str = self.facts["start_time"]
        self.sample: str = self.facts["sample"]
        self.device: str = self.facts["device"]
        self.area: float | None = self.facts["area_m2"]
        self.temperature: float | None = self.facts["temperature_degC"]

    @cached_property
    def path(self) -> Path:
        return Path(self.file)

    @property
    def started(self) -> datetime:
        """What runs are ordered by, as `start_time` is by a clock that may have been put back."""
        return datetime.fromisoformat(self.start_time)

    @cached_property
    def settings(self) -> dict[str, Any]:
        """Those that have a value, under today's names."""
        return dict(json.loads(self._description.settings))

    @cached_property
    def results(self) -> dict[str, Any]:
        """The summary, flattened, without its long lists and its descriptions of methods."""
        return dict(json.loads(self._description.results))

    @property
    def setting_units(self) -> dict[str, str]:
        return _units(self._description.units)[0]

    @property
    def result_units(self) -> dict[str, str]:
        return _units(self._description.units)[1]

    @property
    def labels(self) -> dict[str, str]:
        """Those that are set, as they were typed."""
        return {name: self.facts[name] for name in TEXT_LABELS if self.facts[name]} | self.fields

    def amount(self, field: str) -> Amount | None:
        """A field as a number. An area or a temperature need not have come from a label."""
        if unit := MEASURED_LABELS.get(field):
            number = self.facts[f"{field}_{unit}"]
            return None if number is None else Amount(number, unit)
        return amount_of(field, self.fields.get(field, ""))

    def load(self) -> "Run":
        """The whole run, with its readings."""
        from labctl.storage.reader import load  # a search that finds nothing new does without

        return self._held if self._held and self._held.streams else load(self.path)

    def __fspath__(self) -> str:
        return self.file

    def __repr__(self) -> str:
        return f"<ListedRun {self.procedure} {self.file}>"


@lru_cache(maxsize=256)
def _units(text: str) -> list[dict[str, str]]:
    return list(json.loads(text))
