"""Statistics over cycles or devices. A censored value is a lower bound, such as a survivor's."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from instruments.core.roles import Floats

_IQR_OF_NORMAL = 1.349
_FEWEST_EVENTS = 3


class Spread(NamedTuple):
    """The deviation and the error are NaN for a single value."""

    size: int
    median: float
    median_error: float
    deviation: float
    interquartile: float
    lowest: float
    highest: float


class Weibull(NamedTuple):
    """F(x) = 1 - exp(-(x / scale)^shape), with standard errors."""

    shape: float
    shape_error: float
    scale: float
    scale_error: float


class Survival(NamedTuple):
    """The share that lasts beyond each value at which something failed."""

    value: Floats
    surviving: Floats

    @property
    def median(self) -> float:
        """NaN if over half outlast the test."""
        reached = self.value[self.surviving <= 0.5 + 1e-12]
        return float(reached[0]) if reached.size else math.nan


def spread_of(values: ArrayLike) -> Spread | None:
    """Of the finite values. None if there are none."""
    known, _ = _known(values, None)
    if not known.size:
        return None
    lowest, lower, median, upper, highest = np.quantile(known, np.linspace(0, 1, 5)).tolist()
    if known.size == 1:
        return Spread(1, median, math.nan, math.nan, math.nan, lowest, highest)
    error = math.sqrt(math.pi / 2 / known.size) * (upper - lower) / _IQR_OF_NORMAL
    deviation = float(known.std(ddof=1))
    return Spread(known.size, median, error, deviation, upper - lower, lowest, highest)


def fit_weibull(values: ArrayLike, censored: ArrayLike | None = None) -> Weibull | None:
    """Maximum likelihood, on magnitudes. None without three uncensored values that differ."""
    known, failed = _known(values, censored)
    logs, failed = np.log(np.abs(known[known != 0])), failed[known != 0]
    events = int(failed.sum())
    if events < _FEWEST_EVENTS or np.ptp(logs[failed]) < 1e-6:
        return None
    from scipy.optimize import brentq

    top = logs.max()

    def score(shape: float) -> float:
        weighted = np.average(logs, weights=np.exp(shape * (logs - top)))
        return float(1 / shape + logs[failed].mean() - weighted)

    shape = float(brentq(score, 1e-4, 1e13, maxiter=500))
    log_scale = top + math.log(np.exp(shape * (logs - top)).sum() / events) / shape
    z = shape * (logs - log_scale)
    cross = -(np.exp(z) @ z)
    information = [[events + np.exp(z) @ z**2, cross], [cross, events]]
    shape_error, scale_error = np.sqrt(np.diag(np.linalg.inv(information))).tolist()
    scale = math.exp(log_scale)
    return Weibull(shape, shape * shape_error, scale, scale * scale_error / shape)


def kaplan_meier(values: ArrayLike, censored: ArrayLike | None = None) -> Survival:
    known, failed = _known(values, censored)
    value, failures = np.unique(known[failed], return_counts=True)
    at_risk = known.size - np.searchsorted(np.sort(known), value)
    return Survival(value, np.cumprod(1 - failures / at_risk, dtype=np.float64))


def _known(values: ArrayLike, censored: ArrayLike | None) -> tuple[Floats, NDArray[np.bool_]]:
    """The finite values, and which of them are not censored."""
    numbers = np.asarray(values, float).ravel()
    bounds = np.zeros(numbers.size, bool) if censored is None else np.asarray(censored, bool)
    finite = np.isfinite(numbers)
    return numbers[finite], ~bounds[finite]
