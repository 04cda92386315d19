"""Exponential decays."""

from itertools import combinations
from typing import Annotated

import numpy as np

from instruments.roles import Floats
from instruments.settings import Seconds, measured_in
from labctl.analysis.catalogue import Result, register_analysis
from labctl.analysis.columns import columns
from labctl.analysis.fitting import Curve, NoFit, fit_curve
from labctl.analysis.kinds import check_left_alone
from labctl.analysis.pulse_trains import scatter
from labctl.storage.reader import Run
from procedures.spikes import find_spikes

Instant = Annotated[float, measured_in("s")]

SIGNIFICANT = 3.0  # standard errors

_CLEAR_DECAY = 8.0  # times what the fit leaves, apart from white noise
_FEWEST_POINTS = 4
_TRIAL_TIMES = 24
_TRIAL_POINTS = 500


def fit_exponentials(time: Floats, values: Floats, terms: int, level: float | None = None) -> Curve:
    """Gives amplitude and time constant of each term, fastest first, then the level if not given.

    Raises NoFit.
    """
    if len(np.unique(time)) <= 2 * terms + (level is None):
        raise NoFit("There are too few good points for this fit. Measure more of them.")

    def curve(at: Floats, *fitted: float) -> Floats:
        amplitudes, constants = np.reshape(fitted[: 2 * terms], (terms, 2)).T
        total: Floats = np.exp(-at[:, None] / constants) @ amplitudes
        return total + (fitted[-1] if level is None else level)

    guess = _guess(time, values - (level or 0.0), terms, free_level=level is None)
    lowest = np.full(len(guess), -np.inf)
    lowest[1 : 2 * terms : 2] = 1e-6 * guess[1]
    return fit_curve(curve, time, values, guess, (lowest, np.inf))


def determined(fit: Curve, terms: int) -> bool:
    """Whether every amplitude and time constant stands clear of its error."""
    return bool((np.abs(fit.values) > SIGNIFICANT * fit.errors)[: 2 * terms].all())


def _guess(time: Floats, values: Floats, terms: int, *, free_level: bool) -> Floats:
    """The best of a grid of time constants, for each of which the rest is linear."""
    rows = np.unique(np.geomspace(1, len(time), _TRIAL_POINTS).astype(int)) - 1
    grid = np.geomspace(time[time > 0].min(), 2 * time.max(), _TRIAL_TIMES)
    trials = np.array(list(combinations(grid, terms)))
    bases = np.exp(-time[rows, None] / trials[:, None, :])
    bases = np.pad(bases, ((0, 0), (0, 0), (0, int(free_level))), constant_values=1)
    linear = np.linalg.pinv(bases) @ values[rows]
    best = np.linalg.norm(np.einsum("tpk,tk->tp", bases, linear) - values[rows], axis=1).argmin()
    paired = np.column_stack([linear[best, :terms], trials[best]]).ravel()
    # A level is searched on the scale of its guess, so that must not be 0.
    level = np.where(linear[best, terms:] == 0, np.abs(values).max(), linear[best, terms:])
    return np.concatenate([paired, level])


@register_analysis("decay")
def decay(run: Run, start: Instant | None = None, duration: Seconds | None = None) -> Result:
    """One exponential, I = I1 exp(-t/τ) + I0, fitted to the current after a stimulus.

    The fit begins after `start`: by default the end of the last gate pulse, or without a gate
    voltage the largest current. It lasts for `duration`, or to the end of the record.
    """
    optional = ("gate_voltage", "pulse", "voltage", "amplitude")
    table = columns(run, "time", "current", optional=optional)
    time, current = table["time"], table["current"]
    good = (table["status"] == 0) & np.isfinite(current)
    if start is None:
        ends = find_spikes(table).end if "gate_voltage" in table else time[:0]
        start = ends[-1] if len(ends) else time[np.where(good, np.abs(current), -1).argmax()]
    good &= (time > start) & (time <= start + (duration or np.inf))
    # A record of another kind may end near its largest current, and leave too little to judge.
    judged = good if good.sum() >= _FEWEST_POINTS else slice(None)
    check_left_alone(run, {name: values[judged] for name, values in table.items()})
    result: Result = {"decay_method": "least squares of one exponential and a constant"}
    try:
        fit = fit_exponentials(time[good] - start, current[good], 1)
    except NoFit:
        return result | {"decay": "no decay found"}
    if not determined(fit, 1) or _wanders(fit, current[good]):
        return result | {"decay": "no decay found"}
    names = ("decay_amplitude{}_A", "decay_time{}_s", "decay_level{}_A")
    return result | with_errors(names, fit) | {"decay_r_squared": fit.r_squared}


def _wanders(fit: Curve, values: Floats) -> bool:
    """A step or slow noise can give small errors too, but strays far from the curve."""
    strays = np.sqrt(max(np.mean(fit.residuals**2) - scatter(values) ** 2, 0.0))
    return bool(np.ptp(values - fit.residuals) < _CLEAR_DECAY * strays)


def with_errors(names: tuple[str, ...], fit: Curve) -> Result:
    """Each name has `{}` where `_error` belongs."""
    return {
        name.format(suffix): number
        for name, value, error in zip(names, fit.values, fit.errors, strict=True)
        for suffix, number in (("", value), ("_error", error))
    }
