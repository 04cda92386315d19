"""Draws a twin over its data, with the residuals."""

from collections.abc import Sequence

import numpy as np

from instruments.core.units import value_text
from labctl.analysis.core.results import SHARE
from labctl.plotting import Axis, Figure, Panel
from labctl.twins.data.traces import NoiseLevel
from labctl.twins.twin import RetentionFit, Twin, TwinAgreement
from labctl.twins.variability import noise_terms

_MOST_PANELS = 4
_MOST_REPEATS = 50


def overlay_figure(twin: Twin, noise: Sequence[NoiseLevel], title: str) -> Figure:
    pairs = [_comparison(each) for each in twin.comparisons[:_MOST_PANELS]]
    pairs += [_noise(twin, noise)] if noise else []
    pairs += [_retention(twin.retention)] if twin.retention else []
    above, below = zip(*pairs, strict=True)
    return Figure(title, *above, *below, across=len(above))


def _residuals(x: Axis, units: str) -> Panel:
    return Panel(x, Axis("data − twin", units), height=0.55).horizontal(0)


def _title(fit: TwinAgreement | RetentionFit, units: str) -> str:
    title = "poor fit: " * fit.is_poor + f"misfit {value_text(fit.misfit, units, 2)}"
    return title + f", scatter {value_text(fit.scatter, units, 2)}" * bool(fit.scatter)


def _comparison(comparison: TwinAgreement) -> tuple[Panel, Panel]:
    trace, curve = comparison
    x, across, units = trace.voltage, Axis("voltage", "V"), "decades"
    if trace.is_pulsed:
        x, across, units = trace.pulses.cumsum(), Axis("pulse", whole=True), SHARE
        up = Axis("conductance", "S")
    else:
        if trace.kind == "transfer":
            is_output = np.count_nonzero(np.diff(trace.bias)) > np.count_nonzero(np.diff(x))
            x = trace.bias if is_output else x
            across = Axis("drain voltage" if is_output else "gate voltage", "V")
        largest = float(np.nanmax(np.abs(trace.readings)))
        up = Axis("current", "A", log=True, limits=(trace.scale / 10, 3 * largest))
    title = _title(comparison, units)
    repeats = trace.readings[:: 1 + len(trace.readings) // (_MOST_REPEATS + 1)]
    every, middle = np.tile(x, len(repeats)), "mean" if trace.is_pulsed else "median"
    above, below = Panel(across, up, title), _residuals(across, units)
    above.points(every, repeats.ravel(), f"data, {len(trace.readings)} ×", "background")
    above.line(x, trace.mean_curve, f"{middle} of the data")
    above.line(x, curve, "twin (simulated)", "finding")
    misses = trace.compared(repeats) - trace.compared(curve)
    below.points(every, misses.ravel(), role="background").line(x, comparison.residuals)
    return above, below


def _retention(fit: RetentionFit) -> tuple[Panel, Panel]:
    title = _title(fit, SHARE)
    above = Panel(Axis("time after programming", "s", log=True), Axis("conductance", "S"), title)
    below = _residuals(above.x, SHARE)
    temperatures = sorted({each.celsius for each in fit.curves})
    for curve, fitted in zip(fit.curves, fit.fitted, strict=True):
        colour = temperatures.index(curve.celsius)
        above.points(curve.time, curve.conductance, f"data, {curve.celsius:g} °C", colour=colour)
        above.line(curve.time, fitted, "twin (simulated)", "finding")
        below.points(curve.time, 1 - fitted / curve.conductance, colour=colour)
    return above, below


def _noise(twin: Twin, noise: Sequence[NoiseLevel]) -> tuple[Panel, Panel]:
    above = Panel(Axis("voltage", "V"), Axis("noise density", "A²/Hz", log=True))
    below = _residuals(above.x, "decades")
    for colour, (term, label) in enumerate((("flicker", "1/f at 1 Hz"), ("white", "white"))):
        if shown := [each for each in noise if np.isfinite(getattr(each, term))]:
            volts = [each.voltage for each in shown]
            measured = np.array([getattr(each, term) for each in shown])
            modelled = above.y.shown(noise_terms(shown, term, twin.model))
            above.points(volts, measured, f"{label}, data", colour=colour)
            above.marker(volts, modelled, f"{label}, twin (simulated)", colour=colour)
            below.points(volts, np.log10(measured / modelled), colour=colour)
    return above, below
