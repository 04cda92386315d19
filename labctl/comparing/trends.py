"""A result against a setting, a label, the temperature or another result."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from instruments.core.errors import Refused
from instruments.core.roles import Floats
from instruments.core.units import ZERO_CELSIUS
from labctl.analysis.core.fitting import fit_line
from labctl.analysis.switching.arrhenius import fit_arrhenius
from labctl.comparing.drawings import (
    Drawing,
    DrawnSeries,
    entries_of,
    listed,
    resting_on,
    with_error,
)
from labctl.comparing.factors import AREA, Factor
from labctl.comparing.groups import Grouping, parted
from labctl.comparing.observations import LIFE
from labctl.comparing.series import Series, axis_for, series_of
from labctl.plotting import Axis, Panel

ACTIVATED = {"s": 1, "ohm": 1, "cycles": 1, "A": -1, "S": -1, "Hz": -1}
"""Units of what may be thermally activated: 1 if that falls with heat, and -1 if it rises."""

_FEWEST_FOR_A_SLOPE = 3
_MOST_NAMED_TEMPERATURES = 7


class _Course(NamedTuple):
    """One entry of the key, at each of its values of x."""

    entry: DrawnSeries
    x: Floats
    series: list[Series]

    @property
    def known(self) -> tuple[Floats, Floats]:
        """x and the median, where that has a logarithm."""
        medians = np.array([each.median for each in self.series])
        known = np.abs(medians) > 0
        return self.x[known], medians[known]


def trend(grouping: Grouping, names: Sequence[str], factor: Factor) -> Drawing:
    courses = list(_courses(grouping, names, factor))
    x = np.concatenate([each.x for each in courses])
    is_scaling = factor.name == AREA or factor.name.endswith("compliance")
    is_log = bool(x.min() > 0 and (is_scaling or x.max() > 20 * x.min()) and factor.unit != "degC")
    every = [series for each in courses for series in each.series]
    is_a_power = is_log and every[0].unit in ACTIVATED
    panel = Panel(factor.axis(is_log), axis_for(every, is_a_power or None))
    has_fits = False
    for course in courses:
        (x, medians), label, colour = course.known, course.entry.label, course.entry.colour
        if is_a_power and len(x) >= _FEWEST_FOR_A_SLOPE:
            fit, has_fits = fit_line(np.log(x), np.log(np.abs(medians))), True
            along = np.geomspace(x.min(), x.max(), 30)
            fitted = np.exp(fit.intercept + fit.slope * np.log(along))
            panel.line(along, np.copysign(fitted, medians[0]), "", "fit", colour=colour)
            label = _with_finding(label, f"slope {with_error(fit.slope, fit.slope_error)}")
        else:
            panel.line(
                course.x, [each.median for each in course.series], "", "background", colour=colour
            )
        _add_medians(panel, course, course.x, label)
    what = f"{listed([each.words for each in every])} against {factor.words}.{_spread(every)}"
    what += " Dashed lines are power laws, fitted to the points." * has_fits
    return _drawing(panel, what, grouping, courses, factor)


def arrhenius(grouping: Grouping, names: Sequence[str], temperature: Factor) -> Drawing:
    courses = list(_courses(grouping, names, temperature))
    if all(len(each.known[0]) < 2 for each in courses):
        raise Refused(
            "An Arrhenius plot needs a result at two or more temperatures, over 2 °C apart, from "
            "runs that are otherwise alike. `labctl label` can add a temperature to a run."
        )
    every = [series for each in courses for series in each.series]
    panel = Panel(Axis("1000/T", "K⁻¹"), axis_for(every, True))
    for course in courses:
        (celsius, medians), label = course.known, course.entry.label
        if len(celsius) > 1:
            fit = fit_arrhenius(celsius, medians)
            along = np.linspace(celsius.min(), celsius.max(), 30)
            fitted = np.copysign(list(map(fit.at, along)), medians[0])
            panel.line(_coldness(along), fitted, "", "fit", colour=course.entry.colour)
            energy = with_error(ACTIVATED.get(every[0].unit, 1) * fit.energy, fit.energy_error)
            label = _with_finding(label, f"Eₐ = {energy} eV")
        _add_medians(panel, course, _coldness(course.x), label)
    named = np.unique(np.concatenate([each.x for each in courses]).round())
    named = named[:: 1 + (len(named) - 1) // _MOST_NAMED_TEMPERATURES]
    ticks = tuple(f"{each:z.0f}".replace("-", "−") for each in named)
    panel.above = Axis("temperature", "degC", names=ticks, places=tuple(_coldness(named)))
    what = f"Arrhenius plot of {listed([each.words for each in every])}.{_spread(every)}"
    what += " Dashed lines are least-squares fits to the points."
    return _drawing(panel, what, grouping, courses, temperature)


def correlation(grouping: Grouping, names: Sequence[str], other: str) -> Drawing:
    """Results against another result, or with "cycle" against the cycle: a point for each value."""
    entries, across = entries_of(grouping, names), series_of(grouping.members, other)
    panel = Panel(
        axis_for(across) if across else Axis("cycle", whole=True),
        axis_for([e.series for e in entries]),
    )
    panel.key_title = grouping.key_title
    for entry in entries:
        pairs = [np.empty((2, 0))]
        for member, found in entry.series.parts:
            if not across and found.cycles is not None:
                pairs.append(np.array([found.cycles, found.values]))
            elif (beside := member.observed.by_name.get(other)) and not (
                found.censored or beside.censored
            ):
                x = beside.values
                if found.cycles is not None and beside.cycles is not None:
                    by_cycle = dict(zip(beside.cycles.tolist(), x.tolist(), strict=True))
                    x = np.array([by_cycle.get(each, np.nan) for each in found.cycles.tolist()])
                pairs.append(np.array(np.broadcast_arrays(x, found.values)))
        x, y = np.hstack(pairs)
        panel.points(
            x, y, entry.label, colour=entry.colour, symbol=entry.symbol, hollow=entry.hollow
        )
    if not any(len(each.x) for each in panel.marks):
        raise Refused(f"No run has both {other} and {names[0]}. Choose another x.")
    what = f"{listed([each.series.words for each in entries])} against {panel.x.quantity}."
    return Drawing(panel, f"{what} {resting_on([(e.label, e.series.support) for e in entries])}")


def _courses(grouping: Grouping, names: Sequence[str], factor: Factor) -> Iterator[_Course]:
    for entry in entries_of(grouping, names):
        places, found = [], []
        for (x,), members in parted(entry.group.members, [factor]).items():
            parts = [part for part in entry.series.parts if part[0] in set(members)]
            if entry.series.name == LIFE:  # lives add up only at one value of x
                parts = [part for each in series_of(members, LIFE) for part in each.parts]
            if parts:
                places.append(x)
                found.append(replace(entry.series, parts=parts))
        yield _Course(entry, np.array(places, float), found)


def _add_medians(panel: Panel, course: _Course, x: Floats, label: str) -> None:
    entry = course.entry
    counts = [len(each.values) for each in course.series]
    places, values = np.repeat(x, counts), np.concatenate([e.values for e in course.series])
    bounds = np.concatenate([each.censored for each in course.series])
    if max(counts) > 1:
        panel.points(places[~bounds], values[~bounds], role="background", colour=entry.colour)
    if bounds.any():
        look: Any = {"colour": entry.colour, "symbol": "triangle", "hollow": True}
        panel.points(places[bounds], values[bounds], "lower bound", **look)
    lower, medians, upper = np.array([each.quartiles for each in course.series]).T
    panel.points(
        x,
        medians,
        label,
        colour=entry.colour,
        between=(lower, upper),
        symbol=entry.symbol,
        hollow=entry.hollow,
    )


def _spread(every: Sequence[Series]) -> str:
    has_spread = any(len(each.values) > 1 for each in every)
    return " Points are medians, bars span the quartiles, and faint dots are values." * has_spread


def _with_finding(label: str, finding: str) -> str:
    return f"{label} ({finding})" if label else finding


def _coldness(celsius: Floats) -> Floats:
    return 1000 / (celsius + ZERO_CELSIUS)


def _drawing(
    panel: Panel, what: str, grouping: Grouping, courses: list[_Course], factor: Factor
) -> Drawing:
    panel.key_title = grouping.key_title
    behind = [
        (", ".join(filter(None, (grouping.full_label(course.entry.group), factor.called(x)))), each)
        for course in courses
        for x, each in zip(course.x.tolist(), course.series, strict=True)
    ]
    supports = resting_on([(f"{name}, {each.words}", each.support) for name, each in behind])
    return Drawing(panel, f"{what} {supports}", behind)
