"""Analyses each device, temperature or trace of an import by itself, and gathers the results."""

import copy
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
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


class SideBySide(Refused):
    """Curves that stand side by side in one table, and that must not be joined end to end."""

    def __init__(self, run: Run) -> None:
        super().__init__(f"{run.path} holds several devices side by side. Name the columns of one.")


def separately(run: Run, analysis: Callable[[Run], Found], by_temperature: bool) -> Found:
    """What the analysis gives, or a part for each group of records that must not be pooled."""
    groups: dict[str, list[str]] = defaultdict(list)
    for name, stream in run.streams.items():
        if (source := stream.source) and source.quantities and stream.rows:
            stated = source.quantities.get("temperature", "") * by_temperature
            label = source.device, stated * stated.endswith(" degC")
            groups[" at ".join(filter(None, label))].append(name)
    parts = {title: _narrowed(run, names) for title, names in groups.items()}
    if len(groups.keys() - {""}) < 2:
        try:
            return analysis(run)
        except SeveralClocks as several:
            parts = {name: _narrowed(run, [name]) for name in several.records}
        except SideBySide:
            parts = dict(_each_curve(run))
    result, refusals = Result(), []
    for title, own in parts.items():
        try:
            found = separately(own, analysis, by_temperature)
        except Refused as reason:
            refusals.append(reason)
            result.add(Missing(title or "no label", str(reason)))
        else:
            found = found if isinstance(found, Result) else Result.from_summary(plain(found))
            result.add(Part(title or "no label", found))
    if len(refusals) == len(parts):
        raise refusals[0]
    result.figure = partial(_figure, [each for each in result.values() if isinstance(each, Part)])
    return result


def _narrowed(run: Run, records: list[str]) -> Run:
    return replace(run, streams={name: run.streams[name] for name in records})


def _each_curve(run: Run) -> Iterator[tuple[str, Run]]:
    for name, stream in run.streams.items():
        if not (source := stream.source) or not source.beside:
            continue
        for number in range(min(map(len, source.beside.values()))):
            own = copy.copy(stream)
            columns = {quantity: each[number] for quantity, each in source.beside.items()}
            own.source = replace(source, quantities=source.quantities | columns, beside={})
            if stream.flags is not None:
                own.flags = stream.flags[:, [min(number, stream.flags.shape[1] - 1)]]
            title = f"{name} " * (len(run.streams) > 1) + f"curve {number + 1}"
            yield title, replace(run, streams={name: own})


def _figure(parts: list[Part]) -> Figure | None:
    panels = []
    for part in parts[:_MOST_DRAWN]:
        if figure := part.result.figure:
            first = figure.panels[0]
            title = f"{part.name}. {figure.title}"
            panels.append(replace(first, title=title) if isinstance(first, Panel) else first)
    return Figure(f"{len(panels)} of {len(parts)}, each by itself", *panels) if panels else None
