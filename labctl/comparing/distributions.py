"""How results are spread: cumulative distributions, Weibull plots and box plots."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from instruments.core.errors import Refused
from instruments.core.roles import Floats
from labctl.analysis.core.distributions import kaplan_meier
from labctl.analysis.core.results import SHARE
from labctl.comparing.drawings import (
    Drawing,
    DrawnSeries,
    behind,
    entries_of,
    listed,
    resting_on,
    with_error,
)
from labctl.comparing.groups import Grouping
from labctl.comparing.observations import LIFE
from labctl.comparing.series import Series, axis_for
from labctl.plotting import Axis, Panel

_MOST_NAMED = 40  # boxes
_MOST_DOTTED = 100  # values behind a box
_WHOLE = (-0.03, 1.03)


def cdf(grouping: Grouping, names: Sequence[str]) -> Drawing:
    entries = entries_of(grouping, names)
    has_bounds = any(each.series.censored.any() for each in entries)
    is_life = names[0] == LIFE
    share = Axis("devices failed" if is_life else "cumulative probability", SHARE, limits=_WHOLE)
    panel = Panel(axis_for([each.series for each in entries], is_life or None), share)
    panel.key_title = grouping.key_title
    for entry in entries:
        if is_life or has_bounds:
            _add_failures(panel, entry)
            continue
        values = np.sort(entry.series.values)
        values = values[::-1] if panel.x.log and entry.series.median < 0 else values  # magnitudes
        below = (np.arange(len(values)) + 0.5) / len(values)
        known = np.isfinite(values)
        spread = entry.series.variation_text
        label = f"{entry.label} ({spread})" if entry.label and spread else entry.label or spread
        _add_points(panel, values[known], below[known], label, entry)
    what = f"Cumulative distribution of {_results(entries)}"
    what = "Share of devices that have failed" if is_life else what
    what += ", by Kaplan-Meier" * (is_life or has_bounds)
    what += f"; triangles mark {'those still working' if is_life else 'lower bounds'}" * has_bounds
    return _drawing(panel, f"{what}.", grouping, entries)


def _add_failures(panel: Panel, entry: DrawnSeries) -> None:
    cycles, censored = entry.series.values, entry.series.censored
    if not (known := cycles[np.isfinite(cycles)]).size:
        return
    cycles = cycles.clip(known.min() / 4, known.max())  # those beyond reach keep their rank
    value, surviving = kaplan_meier(cycles, censored)
    failed = 1 - np.r_[1.0, surviving]
    edges = np.r_[known.min() / 4, value, cycles.max()]
    panel.steps(edges, failed, entry.label, colour=entry.colour)
    heights = failed[np.searchsorted(value, cycles[censored], side="right")]
    panel.points(cycles[censored], heights, colour=entry.colour, symbol="triangle", hollow=True)


def weibull(grouping: Grouping, names: Sequence[str]) -> Drawing:
    entries = entries_of(grouping, names)
    panel = Panel(axis_for([each.series for each in entries], True), Axis("ln(−ln(1 − F))"))
    panel.key_title = grouping.key_title
    for entry in entries:
        values, share = _median_ranks(entry.series)
        label = entry.label
        if fit := entry.series.weibull:
            shape = f"β = {with_error(fit.shape, fit.shape_error)}"
            label = f"{label} ({shape})" if label else shape
            heights = np.log(-np.log1p(-share[[0, -1]])) + np.array([-0.3, 0.3])
            along = np.linspace(heights[0], heights[1], 30)
            panel.line(fit.scale * np.exp(along / fit.shape), along, "", "fit", colour=entry.colour)
        signed = np.copysign(values, np.nan_to_num(entry.series.median, nan=1))
        _add_points(panel, signed, np.log(-np.log1p(-share)), label, entry)
    if not any(each.series.weibull for each in entries):
        raise Refused(
            "A Weibull plot needs three different values of one sign in a group, and for endurance "
            "three failures. Use kind=cdf."
        )
    what = f"Weibull plot of {_results(entries)}, with maximum-likelihood fits of slope β."
    return _drawing(panel, what, grouping, entries)


def _median_ranks(series: Series) -> tuple[Floats, Floats]:
    """The known magnitudes, and F for each by Bernard's formula. Survivors shift later ranks."""
    sizes = series.values * (-1 if series.median < 0 else 1)
    order = np.lexsort((series.censored, sizes))
    failed, count = ~series.censored[order], len(sizes)
    left = count - np.flatnonzero(failed)
    ranks = (count + 1) * (1 - np.cumprod(left / (left + 1)))  # Johnson's adjusted ranks
    values = sizes[order][failed]
    known = np.isfinite(values)
    return values[known], ((ranks - 0.3) / (count + 0.4))[known]


def box(grouping: Grouping, names: Sequence[str]) -> Drawing:
    entries = entries_of(grouping, names)
    if any(each.series.censored.any() for each in entries):
        raise Refused("Some values are lower bounds, which a box cannot show. Use kind=cdf.")
    groups = grouping.groups
    labels = tuple(each.label.replace(", ", "\n") or "all" for each in groups)
    across = Axis(listed([f.words for f in grouping.factors] or [""]), whole=True)
    across = replace(
        across, limits=(-0.6, len(groups) - 0.4), names=labels * (len(groups) <= _MOST_NAMED)
    )
    panel = Panel(across, axis_for([each.series for each in entries]))
    results = list(dict.fromkeys(each.series.words for each in entries))
    places = {id(group): place for place, group in enumerate(groups)}
    is_dotted = all(len(each.series.values) <= _MOST_DOTTED for each in entries)
    for colour, result in enumerate(results):
        boxes: list[Floats] = [np.empty(0)] * len(groups)
        for entry in (each for each in entries if each.series.words == result):
            place, values = places[id(entry.group)], entry.series.values
            if (known := values[np.isfinite(values)]).size:
                boxes[place] = values.clip(known.min(), known.max())
            if is_dotted:
                aside = 0.4 * (np.arange(len(known)) * 0.618 % 1 - 0.5) * (len(known) > 1)
                panel.points(place + aside, known, role="background", colour=colour)
        panel.boxes(boxes, result * (len(results) > 1), colour=colour)
        if is_dotted:
            panel.marks.pop()  # the outliers are among the dots
    what = (
        f"Box plot of {_results(entries)}: median, quartiles, and whiskers to the furthest value "
        "within 1.5 times the box's height."
    )
    if any(each.series.beyond_reach for each in entries):
        what += " Values beyond reach count as the furthest that was measured."
    return _drawing(panel, what, grouping, entries)


def _add_points(panel: Panel, x: Floats, y: Floats, label: str, entry: DrawnSeries) -> None:
    panel.points(x, y, label, colour=entry.colour, symbol=entry.symbol, hollow=entry.hollow)


def _results(entries: Sequence[DrawnSeries]) -> str:
    return listed([each.series.words for each in entries])


def _drawing(
    panel: Panel, what: str, grouping: Grouping, entries: Sequence[DrawnSeries]
) -> Drawing:
    supports = resting_on([(each.label, each.series.support) for each in entries])
    return Drawing(panel, f"{what} {supports}", behind(grouping, entries))
