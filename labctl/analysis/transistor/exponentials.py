"""Fits sums of decaying exponentials."""

from itertools import combinations

import numpy as np

from instruments.core.roles import Floats
from labctl.analysis.core.fitting import CurveFit, NoFit, fit_curve
from labctl.analysis.core.results import (
    Value,
)

SIGNIFICANT = 3.0  # standard errors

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
        amplitudes, constants = np.reshape(fitted[: 2 * terms], (terms, 2)).T
        total: Floats = np.exp(-at[:, None] / constants) @ amplitudes
        return total + (fitted[-1] if level is None else level)

    guess = _guess(time, values - (level or 0.0), terms, free_level=level is None)
    lowest = np.full(len(guess), -np.inf)
    lowest[1 : 2 * terms : 2] = 1e-6 * guess[1]
    return fit_curve(curve, time, values, guess, (lowest, np.inf))


def determined(fit: CurveFit, terms: int) -> bool:
    """Whether every amplitude and time constant stands clear of its error."""
    return bool((np.abs(fit.values) > SIGNIFICANT * fit.errors)[: 2 * terms].all())


def fitted_values(fit: CurveFit, units: dict[str, str]) -> list[Value]:
    """`units` names the fit's values, in their order."""
    return [
        Value(name, value, unit, error, len(fit.residuals))
        for (name, unit), value, error in zip(units.items(), fit.values, fit.errors, strict=True)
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
