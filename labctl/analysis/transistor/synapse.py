"""Synaptic behaviour: postsynaptic current, paired-pulse facilitation and the STDP window."""

from contextlib import suppress

import numpy as np

from instruments.core.errors import Refused
from instruments.core.roles import Floats
from labctl.analysis.core.columns import table_with
from labctl.analysis.core.fitting import CurveFit, NoFit
from labctl.analysis.core.registry import register_analysis
from labctl.analysis.core.results import (
    Method,
    Missing,
    Result,
    Value,
)
from labctl.analysis.core.stimulus import is_swept
from labctl.analysis.transistor.exponentials import (
    SIGNIFICANT,
    determined,
    fit_exponentials,
    fitted_values,
)
from labctl.storage.reader import Run
from procedures.synaptic.spikes import find_spikes

_FEWEST_POINTS = 5  # with fewer, a fit that fails says nothing about the device
_LAST_SHARE = 0.1  # of the time after the pulses, which gives the current that remains


@register_analysis("epsc")
def epsc(run: Run) -> Result:
    """The drain current at the end of the first and last gate pulse, and what remains of it.

    A peak includes the baseline. Its error is the scatter of single readings of the baseline.
    """
    trace = table_with(run, "time", "gate_voltage", "current", optional=("pulse",))
    if is_swept(trace["gate_voltage"]):
        raise Refused(f"The gate in {run.path} is swept, not pulsed. Analyse it with transfer.")
    if np.any(np.diff(trace.get("pulse", [0])) < 0):
        raise Refused(f"{run.path} holds several bursts, not one train. Analyse pairs with ppf.")
    spikes = find_spikes(trace)
    result = Result(
        Method("epsc_method", "mean current over the last tenth of each pulse"),
        Value("pulses_found", pulses := len(spikes.peak)),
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
    result.add(
        Value("baseline", spikes.baseline, "A"),
        Value("first_peak", peaks[0], "A", count=1),
        Value("last_peak", peaks[-1], "A", count=1),
        Value("peak_error", spikes.scatter, "A"),  # of both
    )
    first, last = peaks[[0, -1]] - spikes.baseline
    if max(abs(first), abs(last)) <= SIGNIFICANT * spikes.scatter:
        return result.add(Missing("epsc", "did not respond"))
    if len(peaks) > 1 and first:
        error = np.hypot(1, last / first) * spikes.scatter / abs(first)
        result.add(Value("gain", last / first, "", error, count=2))
    good, after = trace.unflagged(), trace["time"][-1] - spikes.end[-1]
    late = good["current"][good["time"] > trace["time"][-1] - _LAST_SHARE * after]
    if len(late):
        result.add(Value("remaining_change", late.mean() - spikes.baseline, "A", count=len(late)))
    return result


@register_analysis("ppf")
def ppf(run: Run) -> Result:
    """Facilitation = 1 + A1 exp(-Δt/τ1) + A2 exp(-Δt/τ2), against the interval Δt.

    Where the data do not determine two terms, one is fitted.
    """
    table = table_with(run, "interval", "facilitation").unflagged()
    interval, facilitation = table["interval"], table["facilitation"]
    if fit := _determined_fit(interval, facilitation, 2, 1.0):
        method, names = "two exponentials", ["ppf_fast", "ppf_slow"]
    elif fit := _determined_fit(interval, facilitation, 1, 1.0):
        method, names = "one exponential, as two were not determined", ["ppf"]
    else:
        reason = _why_no_fit(interval, "no facilitation found")
        return Result(Method("ppf_method", "least squares of exponentials"), Missing("ppf", reason))
    return Result(Method("ppf_method", f"least squares of {method}"), *_fitted(fit, "ppf", names))


@register_analysis("stdp")
def stdp(run: Run) -> Result:
    """Relative change = A exp(-|Δt|/τ), fitted on each side of the STDP window.

    `causal` is the side on which the presynaptic spike comes first.
    """
    table = table_with(run, "delay", "change").unflagged()
    result = Result(Method("stdp_method", "least squares of one exponential on each side"))
    for side, sign in (("causal", 1), ("acausal", -1)):
        delay = sign * table["delay"]
        if fit := _determined_fit(delay[delay > 0], table["change"][delay > 0], 1, 0.0):
            result.add(*_fitted(fit, side, [side]))
        else:
            result.add(Missing(side, _why_no_fit(delay[delay > 0], "no window found")))
    return result


def _fitted(fit: CurveFit, name: str, terms: list[str]) -> list[Value]:
    parts = {"amplitude": "", "time": "s"}
    units = {f"{term}_{part}": unit for term in terms for part, unit in parts.items()}
    quality = Value(f"{name}_r_squared", fit.r_squared, count=len(fit.residuals))
    return [*fitted_values(fit, units), quality]


def _why_no_fit(time: Floats, otherwise: str) -> str:
    return otherwise if len(np.unique(time)) >= _FEWEST_POINTS else "too few good points to fit"


def _determined_fit(time: Floats, values: Floats, terms: int, level: float) -> CurveFit | None:
    known = np.isfinite(values)
    order = np.argsort(time[known])
    with suppress(NoFit):
        fit = fit_exponentials(time[known][order], values[known][order], terms, level)
        if determined(fit, terms):
            return fit
    return None
