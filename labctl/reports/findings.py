"""What the runs of one procedure say together: key numbers, and the figures that compare them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from instruments.core.errors import Refused
from labctl.analysis.wording import origin
from labctl.comparing.comparisons import FigureRequest, compare_members
from labctl.comparing.drawings import listed
from labctl.comparing.factors import ORIGIN, conditions_of, shared_conditions
from labctl.comparing.groups import MOST_COLOURS, Group, grouped
from labctl.comparing.members import LeftOut, Member
from labctl.comparing.observations import LIFE
from labctl.comparing.result_names import PAIRS, key_results, results_in, usual_results
from labctl.comparing.series import Series, counted, devices_of, series_of
from labctl.reports.exhibits import Exhibit, comparison_exhibit

_MOST_OVERLAID = 24  # runs, but for loops, which have their median
_MOST_MAPS = 4
_FEWEST_IN_A_DISTRIBUTION = 3


class Statistics(NamedTuple):
    """One result of one group, in words. What is not known is empty."""

    median: str
    quartiles: str
    variation: str
    weibull: str
    support: str


class GroupRow(NamedTuple):
    label: str
    results: dict[str, Statistics]  # by the result's name in words
    support: str  # that most of its results rest on
    without: str  # how many of its runs gave no key result


class GroupFinding:
    """Runs are pooled only within a group, whose conditions are all the same."""

    def __init__(self, members: list[Member]) -> None:
        self.members, self.test = members, members[0].test
        self.conditions = conditions_of(members)
        self.grouping = grouped(members, self.conditions)
        self.key_results = key_results(members)
        self.origins = sorted({each.listed.simulated for each in members})

    @property
    def opening(self) -> str:
        """What was measured, and what was varied."""
        text = f"{counted(len(self.members), 'run')} of {devices_of(self.members)}"
        text += "".join(f", {each}" for each in shared_conditions(self.members, self.conditions))
        varied = [*self.grouping.factors, *self.grouping.alongside]
        if words := [each.words for each in varied if each.name != "bench" or len(varied) == 1]:
            text += f". They differ in {listed(words)}"
        return f"{text}."

    @property
    def left_out(self) -> LeftOut:
        reasons = ((e.name, e.observed.why_no_more) for e in self._without_results(self.members))
        usual = "it has none of the key results" * bool(self.key_results)
        return [(name, why or usual) for name, why in reasons if why or usual]

    @cached_property
    def settings(self) -> list[tuple[str, str]]:
        """Those that all the runs share."""
        levels = [(each, each.levels(self.members)) for each in self.conditions]
        shared = [(e.words, e.text(its[0])) for e, its in levels if len(its) == 1]
        return [each for each in shared if each[0] != ORIGIN]

    @cached_property
    def key_rows(self) -> list[GroupRow]:
        return [self._row(each, self.key_results) for each in self.grouping.groups]

    @property
    def key_columns(self) -> list[str]:
        return list(dict.fromkeys(name for row in self.key_rows for name in row.results))

    @property
    def all_rows(self) -> list[GroupRow]:
        return [self._row(each, list(results_in(each.members))) for each in self.grouping.groups]

    @cached_property
    def exhibits(self) -> list[Exhibit]:
        found = []
        about = [("data", " and ".join(map(origin, self.origins))), *self.settings]
        for name, request in self._requests():
            with suppress(Refused):  # these runs do not lend themselves to it
                comparison = compare_members(self.members, request, [])
                found.append(comparison_exhibit(name, comparison, about))
        return found

    def _row(self, group: Group, names: Sequence[str]) -> GroupRow:
        every = [each for name in names for each in series_of(group.members, name)]
        results = {each.words: _statistics(each) for each in every}
        supports = Counter(each.support for each in results.values()).most_common(1)
        without = len(self._without_results(group.members))
        return GroupRow(
            self.grouping.full_label(group),
            results,
            supports[0][0] if supports else "",
            f"{counted(without, 'run')} gave none" * bool(without),
        )

    def _without_results(self, members: list[Member]) -> list[Member]:
        return [each for each in members if not each.observed.by_name.keys() & self.key_results]

    def _requests(self) -> Iterator[tuple[str, FigureRequest]]:
        """Each figure that a researcher would want of these runs, with a name for its file."""
        members, groups = self.members, self.grouping.groups
        if len(members) > 1:
            yield from self._of_results()
        elif self.test != "iv" or "on_resistance" not in self.key_results:  # it has its own
            return
        if len(groups) <= MOST_COLOURS if self.test == "iv" else len(members) <= _MOST_OVERLAID:
            yield "loops" if self.test == "iv" else "curves", FigureRequest(("overlay",))
        if len(members) == 1:
            yield from self._of_results()
        elif len(groups) <= _MOST_MAPS:
            yield "map", FigureRequest(("map",))

    def _of_results(self) -> Iterator[tuple[str, FigureRequest]]:
        had, groups = results_in(self.members), self.grouping.groups
        numeric = (each for each in self.grouping.factors if each.is_numeric)
        along = max(numeric, key=lambda each: len(each.levels(self.members)), default=None)
        if along and len(along.levels(self.members)) < _FEWEST_IN_A_DISTRIBUTION:
            along = None
        shown = {name: each for name, each in PAIRS.items() if each in had and LIFE not in had}
        if not shown:
            first = usual_results(self.members, "arrhenius" if along else "cdf")[:1]
            shown = {each: each for each in first}
        for name, result in shown.items():
            sizes = [len(e.values) for group in groups for e in series_of(group.members, result)]
            if along:
                yield f"{name} against {along.name}", FigureRequest(x=along.name, y=(name,))
            elif max(sizes) >= _FEWEST_IN_A_DISTRIBUTION:
                kind = "cdf" if len(groups) <= MOST_COLOURS else "box"
                yield f"{name} {kind}", FigureRequest((kind,), y=(name,))


def _statistics(series: Series) -> Statistics:
    lower, median, upper = map(series.text, series.quartiles)
    has_spread = len(series.values) >= _FEWEST_IN_A_DISTRIBUTION
    fit = series.weibull if has_spread else None
    return Statistics(
        median,
        f"{lower} to {upper}" * has_spread,
        series.variation_text,
        f"shape {fit.shape:.3g}, scale {series.text(fit.scale)}" if fit else "",
        series.support,
    )
