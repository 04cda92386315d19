"""What every kind of comparison gives, and the wording that they share."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from labctl.comparing.groups import Group, Grouping
from labctl.comparing.series import Series, series_of
from labctl.plotting import Heatmap, Panel
from labctl.plotting.marks import Symbol

_MOST_LISTED = 8
_HOLLOW = ("on_resistance",)  # as papers tell the LRS from the HRS


class Drawing(NamedTuple):
    panel: Panel | Heatmap
    caption: str
    series: Sequence[tuple[str, Series]] = ()  # the values behind it, by the name of their group


class DrawnSeries(NamedTuple):
    """A series, as it stands in a panel and its key."""

    group: Group
    series: Series
    label: str
    colour: int | float
    symbol: Symbol
    hollow: bool


def entries_of(grouping: Grouping, names: Sequence[str]) -> list[DrawnSeries]:
    """Colour tells the groups apart, or the results if there is one group."""
    found = [
        (group, series)
        for group in grouping.groups
        for name in names
        for series in series_of(group.members, name)
    ]
    results = list(dict.fromkeys(series.words for _, series in found))
    entries = []
    for group, series in found:
        place = results.index(series.words)
        label = ", ".join(filter(None, (group.label, series.words * (len(results) > 1))))
        if len(grouping.groups) > 1:
            look = group.colour, group.symbol, place % 2 == 1
        else:
            look = place, group.symbol, series.name in _HOLLOW and len(results) > 1
        entries.append(DrawnSeries(group, series, label, *look))
    return entries


def behind(grouping: Grouping, entries: Sequence[DrawnSeries]) -> list[tuple[str, Series]]:
    return [(grouping.full_label(each.group), each.series) for each in entries]


def resting_on(supports: Sequence[tuple[str, str]]) -> str:
    """A sentence that gives each name's count of cycles and devices."""
    counts = list(dict.fromkeys(support for _, support in supports))
    if len(counts) == 1:
        return f"{'Each' if len(supports) > 1 else 'It'} rests on {counts[0]}."
    if len(counts) > _MOST_LISTED or len(supports) > 3 * _MOST_LISTED:
        counts.sort(key=lambda text: int(text.split()[0].replace(",", "")))
        return f"They rest on from {counts[0]} to {counts[-1]}."
    names = {count: [name for name, each in supports if each == count] for count in counts}
    endings = {name.rpartition(", ")[2] for name, _ in supports}
    usual = max(counts, key=lambda count: len(names[count]))
    if len(names[usual]) > len(supports) / 2 and len(supports) > 2:
        others = (f"{_joined(names[n], endings)} ({n})" for n in counts if n != usual)
        return f"Each rests on {usual}, except for {listed(others)}."
    parts = (f"{count} ({_joined(names[count], endings)})" for count in counts)
    return f"They rest on {', and '.join(parts)}."


def _joined(names: list[str], every_ending: set[str]) -> str:
    """`A, HRS` and `A, LRS` give `A: HRS, LRS`, or just `A` if there are no other endings."""
    endings = defaultdict(list)
    for name in names:
        start, _, end = name.rpartition(", ")
        endings[start].append(end)
    return "; ".join(
        start
        if start and set(ends) == every_ending
        else f"{start}: " * bool(start) + ", ".join(ends)
        for start, ends in endings.items()
    )


def with_error(value: float, error: float) -> str:
    """Such as `1.10 ± 0.03`, with as many digits as the error leaves."""
    if not (math.isfinite(error) and error > 0):
        return f"{value:.3g}".replace("-", "−")
    places = min(max(-math.floor(math.log10(error / 2)), 0), 3)
    return f"{value:z.{places}f} ± {max(error, 10**-places):.{places}f}".replace("-", "−")


def listed(words: Iterator[str] | Sequence[str]) -> str:
    *others, last = dict.fromkeys(words)
    return f"{', '.join(others)} and {last}" if others else last
