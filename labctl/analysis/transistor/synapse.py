"""Synaptic behaviour: postsynaptic current, paired-pulse facilitation and the STDP window."""

from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np

from instruments.core.errors import Refused
from instruments.core.roles import Floats
from labctl.analysis.core.fitting import CurveFit, NoFit
from labctl.analysis.core.registry import register_analysis
from labctl.analysis.core.results import (
    Method,
    Missing,
    Remark,
    Result,
    ResultEntry,
    Value,
)
from labctl.analysis.core.series import check_forwards
from labctl.analysis.curves import scatter
from labctl.analysis.tables.columns import table_with
from labctl.analysis.tables.table import Table
from labctl.analysis.transistor.exponentials import (
    SIGNIFICANT,
    curve_of,
    determined,
    fit_exponentials,
    fitted_values,
    wanders,
)
from labctl.analysis.transistor.gate_pulses import gate_is_swept, with_clean_gate
from labctl.plotting import Axis, Figure, Panel
from labctl.storage.reader import Run
from procedures.synaptic.spikes import Spikes, find_spikes

_FEWEST_POINTS = 5  # with fewer, a fit that fails says nothing about the device
_LAST_SHARE = 0.1  # of the time after the pulses, which gives the current that remains
_OTHER_LEVEL = 6.0  # standard errors
_PER_CENT = 20.0  # a facilitation above this is no ratio


@register_analysis("epsc")
def epsc(run: Run) -> Result:
    """The drain current at the end of the first and last gate pulse, and what remains of it.

    A peak includes the baseline. Its error is the scatter of single readings of the baseline.
    """
    trace = table_with(run, "time", "gate_voltage", "current", optional=("pulse",))
    if gate_is_swept(trace):
        raise Refused(f"The gate in {run.path} is swept, not pulsed. Analyse it with transfer.")
    if np.any(np.diff(trace.get("pulse", [0])) < 0):
        raise Refused(f"{run.path} holds several bursts, not one train. Analyse pairs with ppf.")
    check_forwards(run, trace["time"])
    spikes = find_spikes(trace := with_clean_gate(trace))
    result = Result(
        Method("epsc_method", "mean current over the last tenth of each pulse"),
        Value("pulses_found", pulses := len(spikes.peak)),
        figure=partial(_epsc_figure, trace, spikes),
    )
    if not pulses:
        return result.add(Missing("epsc", "no gate pulse found"))
    result.add(Value("achieved_width", np.mean(spikes.end - spikes.start), "s", count=pulses))
    if gaps := len(spikes.intervals):
        result.add(
            Value("achieved_interval", spikes.intervals.mean(), "s", count=gaps),
            Value("achieved_interval_spread", spikes.intervals.std(), "s", count=gaps),
        )
    peaks = np.where(spikes.status == 0, spikes.peak, np.nan)
    if np.isnan([spikes.baseline, peaks[0], peaks[-1]]).any():
        reason = "the baseline, first peak or last peak is flagged or missing"
        return result.add(Missing("epsc", reason))
    good = trace.unflagged()
    before = good["current"][(good["time"] < spikes.start[0]) & (good["gate_voltage"] == 0)]
    if is_unsettled := _is_moving(before, np.abs(peaks[[0, -1]] - spikes.baseline).max()):
        spikes = spikes._replace(baseline=float(np.median(before[-3:])), scatter=scatter(before))
        result.add(
            Remark("baseline_note", "It was still moving, and is that just before the pulse.")
        )
    if not spikes.scatter and (steps := np.diff(np.unique(good["current"]))).size:
        spikes = spikes._replace(scatter=float(steps.min()))  # the last digit hides the noise
    result.add(
        Value("baseline", spikes.baseline, "A"),
        Value("first_peak", peaks[0], "A", count=1),
        Value("last_peak", peaks[-1], "A", count=1),
        Value("peak_error", spikes.scatter, "A"),  # of both
    )
    first, last = peaks[[0, -1]] - spikes.baseline
    if max(abs(first), abs(last)) <= SIGNIFICANT * spikes.scatter:
        return result.add(Missing("epsc", "did not respond"))
    if len(peaks) > 1 and abs(first) <= SIGNIFICANT * np.nan_to_num(spikes.scatter):
        result.add(Missing("gain", "the first response is lost in the noise"))
    elif len(peaks) > 1:
        error = np.hypot(1, last / first) * spikes.scatter / abs(first)
        result.add(Value("gain", last / first, "", error, count=2))
    after = trace["time"][-1] - spikes.end[-1]
    late = good["current"][good["time"] > trace["time"][-1] - _LAST_SHARE * after]
    if is_unsettled:
        result.add(Missing("remaining_change", "the baseline had not settled"))
    elif len(late):
        error = spikes.scatter * np.sqrt(1 / len(late) + 1 / max(len(before), 1))
        result.add(
            Value("remaining_change", late.mean() - spikes.baseline, "A", error, len(late)),
            Value("remaining_after", after, "s"),
        )
    return result


def _is_moving(baseline: Floats, response: float) -> bool:
    if len(baseline) < 2 * _FEWEST_POINTS:
        return False
    early, _, late = map(np.median, np.array_split(baseline, 3))
    return bool(abs(late - early) > max(SIGNIFICANT * scatter(baseline), _LAST_SHARE * response))


def _epsc_figure(trace: Table, spikes: Spikes) -> Figure:
    good = trace.unflagged()
    panel = Panel(Axis("time", "s"), Axis("drain current", "A")).line(good["time"], good["current"])
    panel.marker(spikes.end, np.where(spikes.status == 0, spikes.peak, np.nan), "peaks")
    if np.isfinite(spikes.baseline):
        panel.horizontal(spikes.baseline, "baseline")
    return Figure("Postsynaptic current", panel)


class SpikeWindow(NamedTuple):
    """Values against the time between two spikes, in order, and the level that they tend to."""

    time: Floats
    values: Floats
    level: float

    @classmethod
    def of(cls, time: Floats, values: Floats, level: float) -> "SpikeWindow":
        known = np.flatnonzero(np.isfinite(values) & (time > 0))
        order = known[np.argsort(time[known])]
        return cls(time[order], values[order], level)

    def fit(self, terms: int) -> CurveFit | None:
        """One term gets a level of its own if the values clearly tend to another."""
        free = self._fit(1, None) if terms == 1 and len(self.time) > _FEWEST_POINTS else None
        if free and abs(free.values[-1] - self.level) > _OTHER_LEVEL * free.errors[-1]:
            return free
        return self._fit(terms, self.level)

    def why_no_fit(self, otherwise: str) -> str:
        if len(np.unique(self.time)) < _FEWEST_POINTS:
            return "too few good points to fit"
        error = self.values.std(ddof=1) / np.sqrt(len(self.values))
        is_there = abs(self.values.mean() - self.level) > _OTHER_LEVEL * error
        return "changes, but does not die away exponentially" if is_there else otherwise

    def draw(self, panel: Panel, fit: CurveFit | None, side: int = 1) -> Panel:
        panel.points(side * self.time, self.values, "readings")
        if fit:
            time = np.geomspace(self.time[0], self.time[-1], 200)
            panel.line(side * time, curve_of(fit, time, self.level), "fit", "fit")
        return panel

    def _fit(self, terms: int, level: float | None) -> CurveFit | None:
        with suppress(NoFit):
            fit = fit_exponentials(self.time, self.values, terms, level)
            if determined(fit, terms, self.time) and not wanders(fit, self.values):
                return fit
        return None


@register_analysis("ppf")
def ppf(run: Run) -> Result:
    """Facilitation = 1 + A1 exp(-Δt/τ1) + A2 exp(-Δt/τ2), against the interval Δt.

    Where the data do not determine two terms, one is fitted. If that clearly tends to another
    level than 1, the level is fitted too.
    """
    table = table_with(run, "interval", "facilitation").unflagged()
    window = SpikeWindow.of(table["interval"], table["facilitation"], 1.0)
    result = Result(Value("ppf_points", len(window.time)))
    if table.imported and len(window.time) and np.median(window.values) > _PER_CENT:
        window = window._replace(values=window.values / 100)
        result.add(Remark("note", "The facilitation is taken to be in per cent."))
    if fit := window.fit(2):
        method, found = "two exponentials", _fitted(fit, "ppf", ["ppf_fast", "ppf_slow"])
    elif fit := window.fit(1):
        method, found = "one exponential, as two were not determined", _fitted(fit, "ppf", ["ppf"])
    else:
        method, found = "exponentials", [Missing("ppf", window.why_no_fit("no facilitation found"))]
    panel = Panel(Axis("interval", "s", log=True), Axis("facilitation"))
    result.figure = lambda: Figure("Paired-pulse facilitation", window.draw(panel, fit))
    return result.add(Method("ppf_method", f"least squares of {method}"), *found)


@register_analysis("stdp")
def stdp(run: Run) -> Result:
    """Relative change = A exp(-|Δt|/τ), fitted on each side of the STDP window.

    `causal` is the side on which the presynaptic spike comes first. If the change clearly tends to
    another level than 0, the level is fitted too.
    """
    table = table_with(run, "delay", "change").unflagged()
    result = Result(Method("stdp_method", "least squares of one exponential on each side"))
    sides = []
    for side, sign in (("causal", 1), ("acausal", -1)):
        window = SpikeWindow.of(sign * table["delay"], table["change"], 0.0)
        result.add(Value(f"{side}_points", len(window.time)))
        if fit := window.fit(1):
            result.add(*_fitted(fit, side, [side]))
        else:
            result.add(Missing(side, window.why_no_fit("no window found")))
        sides.append((window, fit, sign))
    result.figure = partial(_stdp_figure, sides)
    return result


def _stdp_figure(sides: list[tuple[SpikeWindow, CurveFit | None, int]]) -> Figure:
    panel = Panel(Axis("delay", "s"), Axis("relative change"))
    for window, fit, sign in sides:
        window.draw(panel, fit, sign)
    return Figure("STDP window", panel)


def _fitted(fit: CurveFit, name: str, terms: list[str]) -> list[ResultEntry]:
    parts = {"amplitude": "", "time": "s"}
    units = {f"{term}_{part}": unit for term in terms for part, unit in parts.items()}
    if len(fit.values) > len(units):
        units[f"{name}_level"] = ""
    quality = Value(f"{name}_r_squared", fit.r_squared, count=len(fit.residuals))
    return [*fitted_values(fit, units), quality]
