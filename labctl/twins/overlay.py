"""Draws a twin over its data, with the residuals."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from labctl.reports.finishing import finish
from labctl.twins.traces import NoiseLevel
from labctl.twins.twin import Comparison, Twin
from labctl.twins.variability import noise_terms

_MOST_PANELS = 4
_MOST_REPEATS = 50
_DATA, _MEAN, _TWIN = "0.7", "C0", "C3"


def draw_overlay(twin: Twin, noise: Sequence[NoiseLevel], title: str) -> Figure:
    shown = twin.comparisons[:_MOST_PANELS]
    across = len(shown) + bool(noise)
    figure = Figure(figsize=(1 + 5.4 * across, 5.6), layout="constrained")
    panels = figure.subplots(2, across, sharex="col", height_ratios=(3, 1), squeeze=False).T
    for (above, below), comparison in zip(panels, shown, strict=False):
        _draw_comparison(above, below, comparison)
    if noise:
        _draw_noise(panels[-1][0], panels[-1][1], twin, noise)
    for above, below in panels:
        above.legend(fontsize=8)
        below.axhline(0, color=_TWIN, linewidth=0.8)
        above.grid(alpha=0.3)
    return finish(figure, title)


def _draw_comparison(above: Axes, below: Axes, comparison: Comparison) -> None:
    trace, curve = comparison
    shown = np.asarray if trace.is_pulsed else np.abs
    x, name, units = trace.voltage, "voltage (V)", "decades"
    if trace.is_pulsed:
        x, name, units = trace.pulses.cumsum(), "pulse", "of the range"
        above.set_ylabel("conductance (S)")
        above.yaxis.set_major_formatter(EngFormatter(sep=""))
    else:
        if trace.kind == "transfer":
            is_output = np.count_nonzero(np.diff(trace.bias)) > np.count_nonzero(np.diff(x))
            x, name = (trace.bias, "drain voltage (V)") if is_output else (x, "gate voltage (V)")
        largest = float(np.nanmax(np.abs(trace.readings)))
        above.set(ylabel="|current| (A)", yscale="log", ylim=(trace.scale / 10, 3 * largest))
    repeats = trace.readings[:: 1 + len(trace.readings) // (_MOST_REPEATS + 1)]
    dots: dict[str, Any] = {
        "color": _DATA,
        "marker": ".",
        "markersize": 2,
        "linestyle": "",
        "rasterized": True,
    }
    every = np.tile(x, len(repeats))
    above.plot(every, shown(repeats).ravel(), label=f"data, {len(trace.readings)} ×", **dots)
    middle = "mean" if trace.is_pulsed else "median"
    above.plot(x, shown(trace.mean_curve), _MEAN, linewidth=1, label=f"{middle} of the data")
    above.plot(x, shown(curve), _TWIN, linewidth=1.4, label="twin (simulated)")
    verdict = "poor fit: " if comparison.is_poor else ""
    sizes = f"misfit {comparison.misfit:.2g} {units}"
    sizes += f", scatter {comparison.scatter:.2g}" if comparison.scatter else ""
    above.set_title(verdict + sizes, fontsize=9)
    below.plot(every, (trace.compared(repeats) - trace.compared(curve)).ravel(), **dots)
    below.plot(x, comparison.residuals, _MEAN, linewidth=1)
    below.set(xlabel=name, ylabel=f"data − twin\n({units})")


def _draw_noise(above: Axes, below: Axes, twin: Twin, noise: Sequence[NoiseLevel]) -> None:
    for term, label, marker in (("flicker", "1/f at 1 Hz", "o"), ("white", "white", "s")):
        if shown := [each for each in noise if np.isfinite(getattr(each, term))]:
            volts = [each.voltage for each in shown]
            measured = np.array([getattr(each, term) for each in shown])
            modelled = np.ma.masked_equal(noise_terms(shown, term, twin.model), 0)
            above.plot(volts, measured, marker, color=_MEAN, label=f"{label}, data")
            style: dict[str, Any] = {"color": _TWIN, "markersize": 10, "fillstyle": "none"}
            above.plot(volts, modelled, marker, label=f"{label}, twin (simulated)", **style)
            below.plot(volts, np.log10(measured / modelled), marker, color=_MEAN)
    above.set(ylabel="noise density (A²/Hz)", yscale="log")
    below.set(xlabel="voltage (V)", ylabel="data − twin\n(decades)")
