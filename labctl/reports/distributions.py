"""Figures and statistics of one quantity over many devices."""

from functools import partial

import numpy as np

from labctl.analysis.core.distributions import fit_weibull, kaplan_meier
from labctl.analysis.core.results import SHARE, Missing, Result, Value
from labctl.analysis.wording import label_of, symbol_of
from labctl.plotting import Axis, Figure, Panel
from labctl.reports.population import LIFE, Observation

_MOST_NAMED = 30


def statistics(name: str, values: list[Observation]) -> Result:
    numbers, censored = np.array([(each.value, each.censored) for each in values]).T
    measure = partial(Value, unit=symbol_of(values[0].found), count=len(values))
    result = Result(Value("devices", len({e.device for e in values})), Value("values", len(values)))
    if name == LIFE:
        median = kaplan_meier(numbers, censored > 0).median
        result.add(Value("survivors", int(censored.sum())))
        result.add(
            Missing("median", "not reached") if np.isnan(median) else measure("median", median)
        )
    else:
        names = ("median", "lower_quartile", "upper_quartile")
        result.add(*map(measure, names, np.percentile(numbers, [50, 25, 75]).tolist()))
    # The fit is to magnitudes, which mean nothing where the signs differ.
    if not numbers.min() < 0 < numbers.max() and (weibull := fit_weibull(numbers, censored > 0)):
        result.add(Value("Weibull_shape", weibull.shape), measure("Weibull_scale", weibull.scale))
    return result


def distribution_figure(name: str, values: list[Observation], simulated: bool) -> Figure:
    words = label_of(values[0].found)
    if name == LIFE:
        return Figure(words.capitalize(), _survival(values), simulated=simulated)
    numbers = np.array([each.value for each in values])
    spans_decades = numbers.min() > 0 and numbers.max() > 10 * numbers.min()
    unit = values[0].found.unit
    axis = Axis(words, unit if unit == SHARE else symbol_of(values[0].found), bool(spans_decades))
    cdf = Panel(axis, Axis("cumulative share")).cdf(numbers)
    return Figure(words.capitalize(), cdf, _boxes(axis, values), simulated=simulated)


def _boxes(axis: Axis, values: list[Observation]) -> Panel:
    """One box for each device over its cycles, or one over all devices if each has one value."""
    by_device: dict[str, list[float]] = {}
    for each in values:
        by_device.setdefault(each.device, []).append(each.value)
    if len(by_device) == len(values):
        by_device = {f"{len(values)} devices": [each.value for each in values]}
    named = by_device if len(by_device) <= _MOST_NAMED else {}
    names = tuple(name if len(name) <= 20 else f"…{name[-19:]}" for name in named)
    devices = Axis("device", whole=True, limits=(-0.6, len(by_device) - 0.4), names=names)
    return Panel(devices, axis).boxes(list(by_device.values()))


def _survival(values: list[Observation]) -> Panel:
    cycles, censored = np.array([(each.value, each.censored) for each in values]).T
    survival = kaplan_meier(cycles, censored > 0)
    edges = np.concatenate([[cycles.min() / 2], survival.value, [cycles.max()]])
    shares = np.concatenate([[1.0], survival.surviving])
    survivors = cycles[censored > 0]
    heights = shares[np.searchsorted(survival.value, survivors, side="right")]
    panel = Panel(Axis("cycles", log=True), Axis("devices working", SHARE, limits=(-0.03, 1.05)))
    panel.steps(edges, shares, "Kaplan-Meier")
    return panel.points(survivors, heights, f"{len(survivors)} still working", "finding")
