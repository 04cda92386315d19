"""What a campaign has found so far, device by device."""

import math
import statistics
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from instruments.core.units import value_text
from labctl.analysis.core.results import COUNTED_IN, SHARE, Result, Value
from labctl.analysis.key_results import key_results_in, name_of
from labctl.campaigns.journal import WORTH_ANOTHER_TRY, Journal, Row
from labctl.campaigns.plan_file import PlanFile
from labctl.campaigns.schedule import Job
from labctl.plotting.colours import ON_WHITE
from labctl.storage.labels import Labels, amount_of

_YES_OR_NO = "yes or no"  # the unit of a result whose number is 1 or 0
_shade = cache(ON_WHITE._replace(shades=(0.0, 1.0)).shade)
_MOST_ACROSS = 500


class Stage(NamedTuple):
    """A step with one set of values. Only runs of the same stage are compared."""

    position: int
    procedure: str
    varied: tuple[tuple[str, str], ...]


class MapScale(NamedTuple):
    low: float
    high: float
    is_log: bool

    def colour(self, value: float) -> str:
        low, at, high = map(math.log if self.is_log else float, (self.low, value, self.high))
        return _shade(round((at - low) / (high - low), 2) if high > low else 0.5)


class MappedResult(NamedTuple):
    """A result that runs give, such as the HRS."""

    words: str
    unit: str

    def text(self, value: float) -> str:
        if self.unit == _YES_OR_NO:
            return {0.0: "no", 1.0: "yes"}.get(value, "at times")
        is_counted = self.unit in COUNTED_IN and self.unit != SHARE
        unit = "" if is_counted else self.unit.removeprefix("1")
        return value_text(value, unit, 3).replace("-", "−")

    def scale_for(self, values: list[float]) -> MapScale:
        """Logarithmic where they span more than a decade."""
        known = [each for each in values if not math.isnan(each)] or [0.0]
        low, high = (0.0, 1.0) if self.unit == _YES_OR_NO else (min(known), max(known))
        return MapScale(low, high, 0 < 10 * low < high)


@dataclass(eq=False)
class Site:
    """A device, or one cell of it."""

    name: str
    labels: Labels
    runs: dict[int, Stage] = field(default_factory=dict)  # by their numbers


class Outcomes:
    def __init__(self, plan: PlanFile, jobs: list[Job], folder: Path, simulated: bool) -> None:
        self.folder, self.simulated = folder, simulated
        self.rows: dict[int, Row] = {}
        self.site_of: dict[int, Site] = {}  # by the number of the run
        self.findings: dict[Stage, dict[MappedResult, None]] = {}  # each in order, with no repeats
        self._numbers: dict[int, dict[MappedResult, float]] = {}
        positions = {id(step): position for position, step in enumerate(plan.steps, 1)}
        sites: dict[str, Site] = {}
        for job in jobs:
            device = f"{job.labels.sample * plan.has_several_samples} {job.device}"
            for item in job.items:
                cell = f" cell {item.varied['cell']}" if "cell" in item.varied else ""
                name = (device + cell).strip() or "Device"
                site = self.site_of[item.number] = sites.setdefault(name, Site(name, job.labels))
                varied = tuple((key, str(v)) for key, v in item.varied.items() if key != "cell")
                stage = Stage(positions[id(item.step)], item.step.procedure, varied)
                site.runs[item.number] = stage
                self.findings.setdefault(stage, {})
            for row in Journal(lambda: folder, job.number).rows.values():
                self.note(row)
        self.sites = list(sites.values())

    def note(self, row: Row) -> None:
        run = row["run"]
        self.rows[run], self._numbers[run] = row, dict(_numbers_in(row.get("summary", {})))
        self.findings[self.site_of[run].runs[run]] |= dict.fromkeys(self._numbers[run])

    def statuses(self, runs: Iterable[int]) -> Counter[str]:
        """A run that has not ended is `waiting`."""
        return Counter(self.rows[run]["status"] if run in self.rows else "waiting" for run in runs)

    @property
    def left_to_do(self) -> int:
        statuses = self.statuses(self.site_of)
        return sum(statuses[each] for each in ("waiting", *WORTH_ANOTHER_TRY))

    def key_result(self, stages: list[Stage]) -> tuple[Stage, MappedResult] | None:
        """What a researcher would look at first, in the last stage that has given anything."""
        return next(((s, each) for s in reversed(stages) for each in self.findings[s]), None)

    def files_of(self, stage: Stage) -> list[Path]:
        rows = (row for run, row in self.rows.items() if self.site_of[run].runs[run] == stage)
        return [self.folder / row["file"] for row in rows if row.get("file")]

    def value(self, site: Site, stage: Stage, finding: MappedResult) -> float:
        """The median over the rounds that gave one, or NaN."""
        runs = (self._numbers.get(run, {}) for run, own in site.runs.items() if own == stage)
        numbers = [each[finding] for each in runs if finding in each]
        return statistics.median(numbers) if numbers else math.nan


def places_of(sites: list[Site]) -> list[tuple[int, int]] | None:
    """The column and row of each from the top left, if each has a position of its own."""
    axes = []
    for name, sign in (("x", 1), ("y", -1)):
        amounts = [amount_of(name, site.labels.fields.get(name, "")) for site in sites]
        if not (numbers := [sign * each.number for each in amounts if each]) or None in amounts:
            return None
        levels = sorted(set(numbers))
        if not any(each % 1 for each in levels) and levels[-1] - levels[0] < _MOST_ACROSS:
            axes.append([int(each - levels[0]) for each in numbers])  # numbered dies keep gaps
        else:
            ranks = {level: rank for rank, level in enumerate(levels)}
            axes.append([ranks[each] for each in numbers])
    places = list(zip(*axes, strict=True))
    return places if len(set(places)) == len(places) else None


def _numbers_in(summary: dict[str, Any]) -> Iterable[tuple[MappedResult, float]]:
    """Key results come first."""
    ranks = {each.key: rank for rank, each in enumerate(key_results_in(summary))}
    entries = Result.from_summary(summary).flat()
    for entry in sorted(entries, key=lambda each: ranks.get(each.key, len(ranks))):
        if isinstance(entry.stored, bool):
            yield MappedResult(name_of(entry), _YES_OR_NO), float(entry.stored)
        elif isinstance(entry, Value) and entry.is_single and math.isfinite(entry.number):
            yield MappedResult(name_of(entry), entry.unit), float(entry.number)
