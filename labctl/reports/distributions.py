"""Figures and statistics of one quantity over many devices."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cbook import boxplot_stats
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from labctl.analysis.core.distributions import fit_weibull, kaplan_meier
from labctl.analysis.core.results import Missing, Result, Value
from labctl.analysis.wording import label_of, simulated_suffix, symbol_of
from labctl.reports.finishing import finish, printable
from labctl.reports.population import LIFE, Observation

_MOST_NAMED = 30
# The corners of a box's strokes: across its place, and up to one of its statistics.
_LIFT = (np.nan, "")
_MEDIAN = [(-0.3, "med"), (0.3, "med"), _LIFT]
_BOX = [
    *((0, "whislo"), (0, "q1"), (-0.3, "q1"), (-0.3, "q3"), (0, "q3"), (0, "whishi"), _LIFT),
    *((0, "q1"), (0.3, "q1"), (0.3, "q3"), (0, "q3"), _LIFT),
]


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


def draw_distribution(name: str, values: list[Observation], simulated: bool) -> Figure:
    words, unit = label_of(values[0].found), symbol_of(values[0].found)
    label = words + (f" ({unit})" if unit else "")
    if name == LIFE:
        figure = Figure(figsize=(4.8, 3.6), layout="constrained")
        _draw_survival(figure.subplots(), values)
    else:
        figure = Figure(figsize=(7.2, 3.2), layout="constrained")
        left, right = figure.subplots(1, 2, sharey=True, width_ratios=(1, 2))
        numbers = np.array([each.value for each in values])
        left.ecdf(numbers, orientation="horizontal")
        spans_decades = numbers.min() > 0 and numbers.max() > 10 * numbers.min()
        left.set(xlabel="cumulative share", yscale="log" if spans_decades else "linear")
        left.set_ylabel(label)
        if unit and not spans_decades and not 0.1 <= np.abs(numbers).max() < 1e4:
            left.yaxis.set_major_formatter(EngFormatter(sep=""))
        _draw_boxes(right, values)
    for axes in figure.axes:
        axes.grid(alpha=0.3)
    return finish(figure, words.capitalize(), simulated_suffix(simulated))


def _draw_boxes(axes: Axes, values: list[Observation]) -> None:
    """One box for each device over its cycles, or one over all devices if each has one value."""
    by_device: dict[str, list[float]] = {}
    for each in values:
        by_device.setdefault(each.device, []).append(each.value)
    if len(by_device) == len(values):
        by_device = {f"{len(values)} devices": [each.value for each in values]}
    boxes, places = boxplot_stats(list(by_device.values())), np.arange(len(by_device)) + 1
    # Three lines in all. Matplotlib's own box plot has seven for each box, and takes seconds.
    width = 1.0 if len(boxes) <= _MOST_NAMED else 0.4
    for outline, colour in ((_BOX, "black"), (_MEDIAN, "C1")):
        x = np.add.outer(places, [across for across, _ in outline])
        y = [[box.get(key, np.nan) for _, key in outline] for box in boxes]
        axes.plot(x.ravel(), np.ravel(y), color=colour, linewidth=width)
    outliers = [box["fliers"] for box in boxes]
    x = np.repeat(places, list(map(len, outliers)))
    axes.plot(x, np.hstack(outliers), "ko", markersize=3 * width, fillstyle="none")
    axes.set(xlabel="device", xlim=(0.4, len(by_device) + 0.6))
    if len(by_device) <= _MOST_NAMED:
        names = [printable(name if len(name) <= 20 else f"…{name[-19:]}") for name in by_device]
        crowded = sum(map(len, names)) > 45
        axes.set_xticks(places, names, rotation=90 * crowded, fontsize=8, parse_math=False)


def _draw_survival(axes: Axes, values: list[Observation]) -> None:
    cycles, censored = np.array([(each.value, each.censored) for each in values]).T
    survival = kaplan_meier(cycles, censored > 0)
    steps = np.concatenate([[cycles.min() / 2], survival.value, [cycles.max()]])
    shares = np.concatenate([[1.0], survival.surviving])
    axes.stairs(shares, steps, baseline=None, linewidth=1.5, label="Kaplan-Meier")
    survivors = cycles[censored > 0]
    heights = shares[np.searchsorted(survival.value, survivors, side="right")]
    axes.plot(survivors, heights, "k+", label=f"{len(survivors)} still working")
    axes.set(xscale="log", xlabel="cycles", ylabel="share of devices working", ylim=(-0.03, 1.05))
    axes.legend(fontsize=8)
