"""Analyses each device, temperature or trace of an import by itself, and gathers the results."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from instruments.core.errors import Refused
from labctl.analysis.core.results import Missing, Part, Result
from labctl.analysis.tables.imported_records import SeveralClocks
from labctl.plotting import Figure, Panel
from labctl.storage.layout import plain
from labctl.storage.reader import Run

Found = Result | Mapping[str, Any]

_MOST_DRAWN = 9


def separately(run: Run, analysis: Callable[[Run], Found], by_temperature: bool) -> Found:
    """What the analysis gives, or a part for each group of records that must not be pooled."""
    groups: dict[str, list[str]] = defaultdict(list)
    for name, stream in run.streams.items():
        if (source := stream.source) and source.quantities and stream.rows:
            stated = source.quantities.get("temperature", "") * by_temperature
            label = source.device, stated * stated.endswith(" degC")
            groups[" at ".join(filter(None, label))].append(name)
    if len(groups.keys() - {""}) < 2:
        try:
            return analysis(run)
        except SeveralClocks as several:
            groups = {name: [name] for name in several.records}
    result, refusals = Result(), []
    for title, names in groups.items():
        own = replace(run, streams={name: run.streams[name] for name in names})
        try:
            found = separately(own, analysis, by_temperature)
        except Refused as reason:
            refusals.append(reason)
            result.add(Missing(title or "no label", str(reason)))
        else:
            found = found if isinstance(found, Result) else Result.from_summary(plain(found))
            result.add(Part(title or "no label", found))
    if len(refusals) == len(groups):
        raise refusals[0]
    result.figure = partial(_figure, [each for each in result.values() if isinstance(each, Part)])
    return result


def _figure(parts: list[Part]) -> Figure | None:
    panels = []
    for part in parts[:_MOST_DRAWN]:
        if figure := part.result.figure:
            first = figure.panels[0]
            title = f"{part.name}. {figure.title}"
            panels.append(replace(first, title=title) if isinstance(first, Panel) else first)
    return Figure(f"{len(panels)} of {len(parts)}, each by itself", *panels) if panels else None
