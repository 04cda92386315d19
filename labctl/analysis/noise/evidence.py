"""The figure of the noise analysis: each spectrum with its fit, and each trace with its levels."""

import math
from contextlib import suppress

import numpy as np

from instruments.core.errors import Refused
from instruments.core.units import format_quantity
from labctl.analysis.noise.conditions import NoiseCondition
from labctl.plotting import Axis, Figure, Panel

_MOST_DRAWN = 8
_TRACE_POINTS = 2000


def noise_figure(conditions: list[NoiseCondition]) -> Figure:
    spectra = Panel(
        Axis("frequency", "Hz", log=True), Axis("density of the samples", "A²/Hz", True)
    )
    traces = Panel(Axis("sample"), Axis("current about its mean", "A"))
    shown = conditions[:: math.ceil(len(conditions) / _MOST_DRAWN)]
    if len(shown) < len(conditions):
        spectra.note = f"{len(shown)} of {len(conditions)} conditions"
    for colour, each in enumerate(shown):
        known = ((each.voltage, "V"), (np.round(each.temperature), "degC"))
        label = ", ".join(format_quantity(*pair) for pair in known if not math.isnan(pair[0]))
        with suppress(Refused):  # the result says why there is no more to draw
            _draw_trace(traces, each, colour)
            _draw_spectrum(spectra, each, label, colour)
    return Figure("Noise", spectra, traces)


def _draw_trace(panel: Panel, condition: NoiseCondition, colour: int) -> None:
    """The first samples of each condition, side by side."""
    capture = condition.biased
    table, first = capture.samples.table, capture.samples.records[0][:_TRACE_POINTS]
    rows = slice(first.start, first.stop)
    current = table.read("current", rows)[table.read("status", rows) == 0]
    if not current.size:
        return
    mean = float(current.mean())
    places = colour * _TRACE_POINTS + np.arange(len(current))
    panel.line(places, current - mean, colour=colour)
    for level in capture.telegraph.levels if capture.telegraph else ():
        panel.line(places[[0, -1]], level - mean, role="fit")


def _draw_spectrum(panel: Panel, condition: NoiseCondition, label: str, colour: int) -> None:
    capture = condition.biased
    panel.points(*capture.welch.bands[:2], label, colour=colour)
    if roll_off := capture.chain.roll_off:
        panel.vertical(roll_off.corner, "" if colour else "filter")
    frequency = capture.bands.frequency
    if condition.reference:
        panel.line(frequency, condition.floor, "floor", "background")
    fitted = capture.chain.sampler(frequency)(condition.fit.terms) + condition.floor
    panel.line(frequency, fitted, "fit", "fit")
