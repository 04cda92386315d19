"""Least squares with standard errors, which assume independent scatter about the fit."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from instruments.core.errors import Refused
from instruments.core.roles import Floats


class NoFit(Refused):
    """The data are too few, or do not determine the parameters."""


class LineFit(NamedTuple):
    """Errors are NaN for a line through just two points."""

    slope: float
    intercept: float
    slope_error: float
    intercept_error: float
    r_squared: float
    covariance: float  # of slope and intercept


class CurveFit(NamedTuple):
    """An error is infinite where the data do not determine the parameter."""

    values: Floats
    errors: Floats
    r_squared: float
    covariance: Floats
    residuals: Floats  # in units of `sigma`
    local_errors: Floats  # from the scatter where each value is decided, for noise that is uneven


def fit_line(x: ArrayLike, y: ArrayLike) -> LineFit:
    """Raises NoFit unless x has two different values."""
    x, y = np.asarray(x, float), np.asarray(y, float)
    if len(x) < 2 or np.ptp(x) == 0:
        raise NoFit("A line needs points at two or more different values. Measure more of them.")
    centred = x - x.mean()
    spread = centred @ centred
    slope = centred @ (y - y.mean()) / spread
    residuals = y - y.mean() - slope * centred
    variance = _variance(residuals, 2)
    return LineFit(
        float(slope),
        float(y.mean() - slope * x.mean()),
        float(np.sqrt(variance / spread)),
        float(np.sqrt(variance * (1 / len(x) + x.mean() ** 2 / spread))),
        _r_squared(y, residuals, np.ones_like(y)),
        float(-x.mean() * variance / spread),
    )


def fit_curve(
    function: Callable[..., Floats],
    x: ArrayLike,
    y: ArrayLike,
    guess: Sequence[float] | Floats,
    bounds: tuple[ArrayLike, ArrayLike] = (-np.inf, np.inf),
    sigma: ArrayLike = 1.0,
) -> CurveFit:
    """Fit `function(x, *values)`, with each point weighted by 1 / `sigma`. Raises NoFit.

    A value is searched on the scale of its guess, so picoamperes and megohms can be fitted
    together. One guessed as 0 is taken to be of order 1.
    """
    from scipy.optimize import least_squares

    x, y, start = np.asarray(x), np.asarray(y, float), np.asarray(guess, float)
    if len(y) <= len(start):
        raise NoFit(f"This fit needs more than {len(start)} good points. Measure more of them.")
    scale = np.where(start == 0, 1.0, np.abs(start))
    weights = np.broadcast_to(1 / np.asarray(sigma, float), y.shape)
    size = np.abs(y * weights).max() or 1.0
    low, high = (np.asarray(bound, float) / scale for bound in bounds)

    def misfit(values: Floats) -> Floats:
        return np.asarray((function(x, *values * scale) - y) * weights / size)

    with np.errstate(over="ignore", invalid="ignore", divide="ignore"):  # trial steps may stray
        found = least_squares(
            misfit,
            np.clip(start / scale, low, high),
            bounds=(low, high),
            gtol=1e-12,
        )
    if not found.success:
        raise NoFit("The fit did not converge. Check that the data have the shape being fitted.")
    residuals = -found.fun * size
    variance = _variance(found.fun, len(start))
    covariance = _covariance(np.asarray(found.jac), variance) * np.outer(scale, scale)
    errors = np.sqrt(np.diag(covariance))
    local = np.linalg.norm(np.linalg.pinv(np.asarray(found.jac)) * found.fun, axis=1) * scale
    explained = _r_squared(y, residuals, weights)
    return CurveFit(found.x * scale, errors, explained, covariance, residuals, local)


def _covariance(jacobian: Floats, variance: float) -> Floats:
    lengths = np.linalg.norm(jacobian, axis=0)
    lengths[lengths == 0] = 1.0
    _, singular, directions = np.linalg.svd(jacobian / lengths, full_matrices=False)
    known = singular > 1e-7  # below this, finite differences are rounding
    inverse = (directions[known].T / singular[known] ** 2) @ directions[known]
    covariance: Floats = variance * inverse / np.outer(lengths, lengths)
    free = np.flatnonzero((np.abs(directions[~known]) > 1e-3).any(axis=0))
    covariance[free, free] = np.inf
    return covariance


def _variance(residuals: Floats, fitted: int) -> float:
    freedom = len(residuals) - fitted
    return float(residuals @ residuals / freedom) if freedom else np.nan


def _r_squared(y: Floats, residuals: Floats, weights: Floats) -> float:
    scatter = (y - np.average(y, weights=weights**2)) * weights
    total = scatter @ scatter
    return float(1 - residuals @ residuals / total) if total else 0.0
