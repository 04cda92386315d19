"""Fits sums of decaying exponentials."""

from itertools import combinations

import numpy as np

from instruments.core.roles import Floats
from labctl.analysis.core.fitting import CurveFit, NoFit, fit_curve
from labctl.analysis.core.results import Value
from labctl.analysis.core.series import strays, widening

SIGNIFICANT = 3.0  # standard errors

_REACH = 5.0  # time constants reach this far beyond the measured times
_CLEAR_CURVE = 8.0  # times what the fit leaves, apart from white noise
_TRIAL_TIMES = 24
_TRIAL_POINTS = 500


def fit_exponentials(
    time: Floats, values: Floats, terms: int, level: float | None = None
) -> CurveFit:
    """Gives amplitude and time constant of each term, fastest first, then the level if not given.

    Raises NoFit.
    """
    if len(np.unique(time)) <= 2 * terms + (level is None):
        raise NoFit("There are too few good points for this fit. Measure more of them.")

    def curve(at: Floats, *fitted: float) -> Floats:
        return _curve(at, np.array(fitted), level)

    guess = _guess(time, values - (level or 0.0), terms, free_level=level is None)
    lowest = np.full(len(guess), -np.inf)
    lowest[1 : 2 * terms : 2] = 1e-6 * guess[1]
    return fit_curve(curve, time, values, guess, (lowest, np.inf))


def determined(fit: CurveFit, terms: int, time: Floats) -> bool:
    """Whether every term stands clear of its errors, and dies away within sight of these times."""
    constants, clear = fit.values[1 : 2 * terms : 2], np.abs(fit.values) > SIGNIFICANT * fit.errors
    seen = (constants > time[time > 0].min() / _REACH) & (constants < _REACH * time.max())
    return bool(clear[: 2 * terms].all() and seen.all())


def wanders(fit: CurveFit, values: Floats) -> bool:
    """A step or slow noise can give small errors too, but strays far from the curve."""
    return bool(np.ptp(values - fit.residuals) < _CLEAR_CURVE * strays(fit.residuals))


def curve_of(fit: CurveFit, time: Floats, level: float = 0.0) -> Floats:
    """The fitted curve at other times. `level` is the one that was given, if any was."""
    return _curve(time, fit.values, level)


def _curve(time: Floats, values: Floats, level: float | None) -> Floats:
    terms, has_level = divmod(len(values), 2)
    amplitudes, constants = values[: 2 * terms].reshape(terms, 2).T
    total: Floats = np.exp(-time[:, None] / constants) @ amplitudes
    return total + (values[-1] if has_level else level or 0.0)


def fitted_values(fit: CurveFit, units: dict[str, str]) -> list[Value]:
    """`units` names the fit's values, in their order."""
    errors = fit.errors * widening(fit.residuals)
    return [
        Value(name, value, unit, error, len(fit.residuals))
        for (name, unit), value, error in zip(units.items(), fit.values, errors, strict=True)
    ]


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
