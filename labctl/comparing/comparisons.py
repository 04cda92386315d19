"""From runs and a request to the figure that compares them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from string import ascii_lowercase
from typing import NamedTuple

from instruments.core.errors import Refused, unknown
from labctl.catalogue.selecting import RunSelection
from labctl.comparing import distributions, overlays, trends
from labctl.comparing.drawings import Drawing, listed
from labctl.comparing.factors import (
    ORIGIN,
    TEMPERATURE,
    Factor,
    conditions_of,
    factor_named,
    shared_conditions,
)
from labctl.comparing.groups import MOST_COLOURS, Grouping, grouped, parted
from labctl.comparing.loops import loops
from labctl.comparing.members import LeftOut, Member, distinct, members_by_test
from labctl.comparing.result_names import results_called, results_in, usual_results
from labctl.comparing.series import Series, counted, series_of, words_for
from labctl.comparing.wafer_maps import wafer_maps
from labctl.plotting import Figure

KINDS = ("overlay", "trend", "arrhenius", "cdf", "weibull", "box", "map")

_DISTRIBUTIONS = {"cdf": distributions.cdf, "weibull": distributions.weibull}
_DISTRIBUTIONS |= {"box": distributions.box}
_DENSITY = "current_density"
_MOST_PANELS = 24
_FEWEST_FOR_A_TREND = 3


@dataclass(frozen=True)
class FigureRequest:
    """What to draw. Whatever is empty gets chosen from the runs."""

    kind: tuple[str, ...] = ()  # a panel for each
    x: str = ""
    y: tuple[str, ...] = ()
    by: tuple[str, ...] = ()  # a colour for each value
    panels: tuple[str, ...] = ()  # a panel for each value
    pool: tuple[str, ...] = ()  # conditions that may differ within a group


class Comparison(NamedTuple):
    figure: Figure
    series: list[tuple[str, Series]]  # the values behind it, where it shows results
    left_out: LeftOut


def compare(runs: RunSelection, request: FigureRequest) -> Comparison:
    """Of runs of several procedures, it takes the commonest that has what is asked for."""
    left_out = list(runs.required("plot").left_out)
    tests = sorted(members_by_test(runs, left_out).items(), key=lambda each: -len(each[1]))
    refusals = []
    for test, members in tests:
        own = list(left_out)
        try:
            found = compare_members(distinct(members, own), request, own)
        except Refused as refusal:
            refusals.append(refusal)
            continue
        for other, rest in tests:
            if other != test:
                why = f"the figure is of {test}. Name their files, or add a condition, to draw them"
                own.append((f"{counted(len(rest), 'run')} of {other}", why))
        return found._replace(left_out=list(dict.fromkeys(own)))
    raise refusals[0]


def compare_members(members: list[Member], request: FigureRequest, left_out: LeftOut) -> Comparison:
    """The members are of one test."""
    if not members:
        raise Refused(f"There are no runs to plot. {left_out[-1][1]}")
    for kind in set(request.kind) - set(KINDS):
        raise unknown("kind of figure", kind, KINDS)
    drawings = []
    panel_factors = [factor_named(members, name) for name in request.panels]
    for kind in request.kind or ("",):
        for values, part in parted(members, panel_factors).items():
            title = ", ".join(map(Factor.called, panel_factors, values))
            for drawing in _Drafter(part, request, left_out).drawings(kind):
                drawing.panel.title = ", ".join(filter(None, (title, drawing.panel.title)))
                drawings.append(drawing)
    if len(drawings) > _MOST_PANELS:
        raise Refused(f"That is {len(drawings)} panels. Choose runs or results for {_MOST_PANELS}.")
    captions = [each.caption[:1].upper() + each.caption[1:] for each in drawings]
    origins = {each.listed.simulated for each in members}
    title = captions[0].partition(". ")[0].partition(":")[0].partition(", with")[0].rstrip(".")
    figure = Figure(title, *(each.panel for each in drawings), simulated=True in origins)
    figure.partly_measured = len(origins) > 1
    if len(captions) > 1:
        captions = [
            f"({letter}) {each}" for letter, each in zip(ascii_lowercase, captions, strict=False)
        ]
    if shared := shared_conditions(members, conditions_of(members)):
        captions.append(f"Conditions: {', '.join(shared)}.")
    captions += [f"The data are {figure.origin}."] * figure.simulated
    figure.caption = " ".join(captions)
    is_all_results = all(each.series for each in drawings)
    series = [series for each in drawings for series in each.series if is_all_results]
    return Comparison(figure, series, left_out)


class _Drafter:
    """Makes the panels of some members, and fills in what the request leaves open."""

    def __init__(self, members: list[Member], request: FigureRequest, left_out: LeftOut) -> None:
        self.members, self.request, self.left_out = members, request, left_out
        self.test = members[0].test
        pooled = [factor_named(members, name) for name in request.pool]
        if any(each.name == ORIGIN for each in pooled):
            raise Refused("Simulated and measured runs are never pooled. Leave that out of pool.")
        self.pooled = [each for each in pooled if len(each.levels(members)) > 1]
        names = {each.name for each in pooled}
        names |= {"bench"} if names else set()  # it follows a simulated sample or area
        self.conditions = [each for each in conditions_of(members) if each.name not in names]
        self.by = [factor_named(members, name) for name in request.by]

    def drawings(self, kind: str) -> list[Drawing]:
        x = self.request.x
        if not kind:
            kind, x = self._usual_kind()
        if kind == "overlay" and not self._asks_for_results():
            return [self._overlay()]
        names = self._results(kind)
        if kind == "map":
            return [each for name in names for each in self._maps(name)]
        by_unit, units = defaultdict(list), results_in(self.members, tallies=True)
        for name in names:
            by_unit[units[name] or name].append(name)
        return [self._of_results(kind, x, each) for each in by_unit.values()]

    def _usual_kind(self) -> tuple[str, str]:
        x, y = self.request.x, self.request.y
        varied = grouped(self.members, self.conditions, self.by).factors[len(self.by) :]
        if not x and (self.test == "iv" or self._asks_for_results()):
            x = next((each.name for each in varied if self._is_a_series(each)), "")
            x = x if y or len(varied) == 1 or len(self.members) > MOST_COLOURS else ""
        if x and self._is_a_column(x) and not self._asks_for_results():
            return "overlay", x
        if x:
            names, units = self._results("arrhenius"), results_in(self.members, tallies=True)
            is_activated = all(units[name] in trends.ACTIVATED for name in names)
            return "arrhenius" if x.startswith(TEMPERATURE) and is_activated else "trend", x
        if y and not self._asks_for_results():
            return "overlay", x
        if y:  # a distribution of one value says nothing
            return ("trend", varied[0].name) if varied and self._has_lone_values() else ("cdf", x)
        is_a_population = len({each.identity for each in self.members}) > MOST_COLOURS
        is_spread = self.test == "endurance" or (self.test == "iv" and (varied or self.by))
        return "cdf" if is_a_population and is_spread and results_in(self.members) else "overlay", x

    def _has_lone_values(self) -> bool:
        groups, names = grouped(self.members, self.conditions, self.by).groups, self._results("cdf")
        every = (each for g in groups for name in names for each in series_of(g.members, name))
        return all(len(each.values) == 1 for each in every)

    def _is_a_series(self, factor: Factor) -> bool:
        return factor.is_numeric and len(factor.levels(self.members)) >= _FEWEST_FOR_A_TREND

    def _asks_for_results(self) -> bool:
        return any(results_called(self.members, name) for name in self.request.y)

    def _is_a_column(self, name: str) -> bool:
        """Of the readings. A condition that was varied comes first."""
        if any(name == e.name and len(e.levels(self.members)) > 1 for e in self.conditions):
            return False
        is_usual = self.test == "iv" and name == "voltage"
        return is_usual or name in overlays.columns_of(self.members[0].load())

    def _results(self, kind: str) -> list[str]:
        had = results_in(self.members)
        names = [] if self.request.y else usual_results(self.members, kind)
        for name in self.request.y if had else ():
            if not (found := results_called(self.members, name)):
                raise unknown(f"result of {self.test} named", name, had)
            names += found
        if not names:
            why = next(filter(None, (each.observed.why_no_more for each in self.members)), "")
            raise Refused(f"These runs have no result to compare{f' ({why})' * bool(why)}.")
        return list(dict.fromkeys(names))

    def _overlay(self) -> Drawing:
        x, y = self.request.x, self.request.y
        grouping = self._each_device_if_few(self.members)
        is_swept = self.test in ("iv", "forming") and x in ("", "voltage")
        if is_swept and y in ((), ("current",), (_DENSITY,)):
            drawing = loops(grouping, self.left_out, density=y == (_DENSITY,))
        elif self.test == "endurance" and x in ("", "cycle") and not y:
            drawing = overlays.endurance(grouping, self.left_out)
        elif self.test == "retention" and x in ("", "time") and y in ((), ("conductance",)):
            drawing = overlays.retention(grouping, self.left_out)
        elif self.test in overlays.ANALYSED and not (x or y):
            drawing = overlays.analysed(grouping, self.left_out, self.test)
        else:
            drawing = overlays.declared(grouping, self.left_out, x, y)
        return self._with_notes(drawing, grouping)

    def _each_device_if_few(self, members: list[Member], most: int = MOST_COLOURS) -> Grouping:
        grouping = grouped(members, self.conditions, self.by)
        is_free = not (self.by or grouping.factors or "device" in self.request.pool)
        if is_free and len({each.identity for each in members}) <= most:
            return grouped(members, self.conditions, [factor_named(members, "device")])
        return grouping

    def _of_results(self, kind: str, x: str, names: list[str]) -> Drawing:
        members = self._having(names)
        is_a_result = bool(x) and results_called(members, x) and not self._is_a_condition(x)
        if kind == "overlay" or (kind == "trend" and (x == "cycle" or is_a_result)):
            other = results_called(members, x)[0] if is_a_result else "cycle"
            grouping = self._each_device_if_few(members)
            return self._with_notes(trends.correlation(grouping, names, other), grouping)
        if kind in _DISTRIBUTIONS and not (kind == "box" and x):
            is_by_cycle = members[0].observed.by_name.get(names[0], None)
            most = 40 if kind == "box" and is_by_cycle and is_by_cycle.cycles is not None else 0
            grouping = self._each_device_if_few(members, most)
            return self._with_notes(_DISTRIBUTIONS[kind](grouping, names), grouping)
        factor = factor_named(
            self.members, TEMPERATURE if kind == "arrhenius" else x or self._varied()
        )
        if kind == "box" or (
            kind == "trend" and not factor.is_numeric and any(factor.values.values())
        ):
            grouping = grouped(members, self.conditions, [factor, *self.by])
            return self._with_notes(distributions.box(grouping, names), grouping)
        grouping = grouped(self._placed(members, factor), self.conditions, self.by, factor)
        draw = trends.arrhenius if kind == "arrhenius" else trends.trend
        return self._with_notes(draw(grouping, names, factor), grouping)

    def _is_a_condition(self, name: str) -> bool:
        """`set_voltage` is a setting if that was varied, and else the result."""
        varied = (each for each in self.conditions if len(each.levels(self.members)) > 1)
        return name.startswith(TEMPERATURE) or any(each.name == name for each in varied)

    def _varied(self) -> str:
        varied = grouped(self.members, self.conditions, self.by).factors[len(self.by) :]
        if not varied:
            raise Refused("No setting or label differs between these runs. Name one with x=.")
        return max(varied, key=lambda e: (e.is_numeric, len(e.levels(self.members)))).name

    def _maps(self, name: str) -> list[Drawing]:
        if not any({"x", "y"} <= each.listed.fields.keys() for each in self.members):
            raise Refused("No run has a position. `labctl label` adds one, as in position=3,4.")
        x, y = (factor_named(self.members, each) for each in "xy")
        if not (x.is_numeric and y.is_numeric):
            raise Refused("Some positions are numbers of dies, and others lengths. Use one kind.")
        members = self._placed(self._placed(self.members, x), y)
        grouping = grouped(members, self.conditions, self.by)
        if not any(name in each.observed.by_name for each in members):
            raise Refused(f"No run with a position has a value of {name}. Choose another y.")
        return [self._with_notes(each, grouping) for each in wafer_maps(grouping, name, x, y)]

    def _having(self, names: Sequence[str]) -> list[Member]:
        kept = []
        for member in self.members:
            if member.observed.by_name.keys() & set(names):
                kept.append(member)
            else:
                why = (
                    member.observed.why_no_more
                    or f"it has no {listed(list(map(words_for, names)))}"
                )
                self.left_out.append((member.name, why))
        return kept

    def _placed(self, members: list[Member], factor: Factor) -> list[Member]:
        unplaced = [each for each in members if factor.values[each] is None]
        if len(unplaced) == len(members):
            raise Refused(f"No run has a value of {factor.name}. `labctl label` can add one.")
        self.left_out += [(each.name, f"it has no {factor.name}") for each in unplaced]
        return [each for each in members if factor.values[each] is not None]

    def _with_notes(self, drawing: Drawing, grouping: Grouping) -> Drawing:
        notes = [drawing.caption]
        if others := [each.words for each in grouping.alongside if each.name != "bench"]:
            notes.append(f"The runs also differ in {listed(others)}.")
        if self.pooled:
            notes.append(
                f"Runs that differ in {listed([e.words for e in self.pooled])} are pooled."
            )
        return drawing._replace(caption=" ".join(notes))
