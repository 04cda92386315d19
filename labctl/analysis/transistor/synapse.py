"""Synaptic behaviour: postsynaptic current, paired-pulse facilitation and the STDP window."""

from contextlib import suppress

import numpy as np

from instruments.errors import Refused
from instruments.roles import Floats
from labctl.analysis.core.columns import columns, unflagged
from labctl.analysis.core.fitting import Curve, NoFit
from labctl.analysis.core.registry import Result, register_analysis
from labctl.analysis.core.stimulus import is_swept
from labctl.analysis.transistor.exponentials import (
    SIGNIFICANT,
    determined,
    fit_exponentials,
    with_errors,
)
from labctl.storage.reader import Run
from procedures.spikes import find_spikes

_FEWEST_POINTS = 5  # with fewer, a fit that fails says nothing about the device
_LAST_SHARE = 0.1  # of the time after the pulses, which gives the current that remains


@register_analysis("epsc")
def epsc(run: Run) -> Result:
    """The drain current at the end of the first and last gate pulse, and what remains of it.

    A peak includes the baseline. Its error is the scatter of single readings of the baseline.
    """
    trace = columns(run, "time", "gate_voltage", "current", optional=("pulse",))
    if is_swept(trace["gate_voltage"]):
        raise Refused(f"The gate in {run.path} is swept, not pulsed. Analyse it with transfer.")
    if np.any(np.diff(trace.get("pulse", [0])) < 0):
        raise Refused(f"{run.path} holds several bursts, not one train. Analyse pairs with ppf.")
    spikes = find_spikes(trace)
    result: Result = {
        "epsc_method": "mean current over the last tenth of each pulse",
        "pulses_found": len(spikes.peak),
    }
    if not len(spikes.peak):
        return result | {"epsc": "no gate pulse found"}
    result["achieved_width_s"] = np.mean(spikes.end - spikes.start)
    if len(spikes.intervals):
        result["achieved_interval_s"] = spikes.intervals.mean()
        result["achieved_interval_spread_s"] = spikes.intervals.std()
    peaks = np.where(spikes.status == 0, spikes.peak, np.nan)
    if np.isnan([spikes.baseline, peaks[0], peaks[-1]]).any():
        return result | {"epsc": "the baseline, first peak or last peak is flagged or missing"}
    result |= {
        "baseline_A": spikes.baseline,
        "first_peak_A": peaks[0],
        "last_peak_A": peaks[-1],
        "peak_error_A": spikes.scatter,
    }
    first, last = peaks[[0, -1]] - spikes.baseline
    if max(abs(first), abs(last)) <= SIGNIFICANT * spikes.scatter:
        return result | {"epsc": "did not respond"}
    if len(peaks) > 1 and first:
        result["gain"] = last / first
        result["gain_error"] = np.hypot(1, last / first) * spikes.scatter / abs(first)
    good, after = unflagged(trace), trace["time"][-1] - spikes.end[-1]
    late = good["current"][good["time"] > trace["time"][-1] - _LAST_SHARE * after]
    if len(late):
        result["remaining_change_A"] = late.mean() - spikes.baseline
    return result


@register_analysis("ppf")
def ppf(run: Run) -> Result:
    """Facilitation = 1 + A1 exp(-Δt/τ1) + A2 exp(-Δt/τ2), against the interval Δt.

    Where the data do not determine two terms, one is fitted.
    """
    table = unflagged(columns(run, "interval", "facilitation"))
    interval, facilitation = table["interval"], table["facilitation"]
    if fit := _determined_fit(interval, facilitation, 2, 1.0):
        method, names = "two exponentials", ["ppf_fast", "ppf_slow"]
    elif fit := _determined_fit(interval, facilitation, 1, 1.0):
        method, names = "one exponential, as two were not determined", ["ppf"]
    else:
        reason = _why_no_fit(interval, "no facilitation found")
        return {"ppf_method": "least squares of exponentials", "ppf": reason}
    keys = tuple(name + part for name in names for part in ("_amplitude{}", "_time{}_s"))
    return {
        "ppf_method": f"least squares of {method}",
        **with_errors(keys, fit),
        "ppf_r_squared": fit.r_squared,
    }


@register_analysis("stdp")
def stdp(run: Run) -> Result:
    """Relative change = A exp(-|Δt|/τ), fitted on each side of the STDP window.

    `causal` is the side on which the presynaptic spike comes first.
    """
    table = unflagged(columns(run, "delay", "change"))
    result: Result = {"stdp_method": "least squares of one exponential on each side"}
    for side, sign in (("causal", 1), ("acausal", -1)):
        delay = sign * table["delay"]
        if fit := _determined_fit(delay[delay > 0], table["change"][delay > 0], 1, 0.0):
            result |= with_errors((f"{side}_amplitude{{}}", f"{side}_time{{}}_s"), fit)
            result[f"{side}_r_squared"] = fit.r_squared
        else:
            result[side] = _why_no_fit(delay[delay > 0], "no window found")
    return result


def _why_no_fit(time: Floats, otherwise: str) -> str:
    return otherwise if len(np.unique(time)) >= _FEWEST_POINTS else "too few good points to fit"


def _determined_fit(time: Floats, values: Floats, terms: int, level: float) -> Curve | None:
    known = np.isfinite(values)
    order = np.argsort(time[known])
    with suppress(NoFit):
        fit = fit_exponentials(time[known][order], values[known][order], terms, level)
        if determined(fit, terms):
            return fit
    return None
