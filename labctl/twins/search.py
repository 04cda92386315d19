"""Least squares for a model that can try many sets of values at once, and that has jumps."""

import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from instruments.core.roles import Floats

_PULL = 0.003  # towards 0, which holds the values that the data leave open
_FARTHEST = 12.0
_LEAPS = np.array([-8.0, -3.0, 3.0, 8.0])  # tried first, on one value at a time
_HOPS = np.array([-1.0, -0.5, -0.3, -0.1, 0.1, 0.3, 0.5, 1.0])  # move a jump that has no slope
_SCOUTS = 600
_WIDEST_PROBE, _FINEST_PROBE = 0.2, 0.005
_DAMPINGS = np.array([1e-5, 1e-3, 1e-2, 1e-1, 1.0])
_MOST_ROUNDS = 30
_PROGRESS = 0.98  # of the cost: a round that leaves more than this has stalled
_LEAST_MISFIT = 0.01
_INDEPENDENT = 30  # about how many independent points a curve is worth
_LOOSE = 0.3  # of a value's reach


Residuals = Callable[[Floats], Floats]
"""Gives a row of residuals for each row of values."""


class SearchResult(NamedTuple):
    cost: float
    values: Floats
    loose: NDArray[np.bool_]  # which of them the data hardly determine
    finished: bool


def search(misfit: Residuals, size: int, seconds: float, broad: bool) -> SearchResult:
    """For values of order 1, from 0 and from the best of some far-flung guesses.

    `broad` says that many rows cost little more than one. `seconds` is processor time.
    """

    def residuals(rows: Floats) -> Floats:
        apart = np.nan_to_num(misfit(rows), nan=1e3, posinf=1e3, neginf=-1e3)
        return np.hstack([apart, _PULL * np.arcsinh(rows)])

    end = time.process_time() + seconds
    rows = np.vstack([np.zeros(size), np.kron(_LEAPS[:, None], np.eye(size))])
    if broad:
        spreads = 4 * np.linspace(0, 1, _SCOUTS)[:, None] ** 2
        scouts = np.random.default_rng(0).standard_normal((_SCOUTS, size))
        rows = np.vstack([rows, spreads * scouts])
    results = residuals(rows)
    starts = dict.fromkeys([_best(results), *[0] * broad])
    found = (_descend(residuals, rows[each], results[each], end, broad) for each in starts)
    return min(found, key=lambda each: each.cost)


def _best(results: Floats) -> int:
    return int(np.argmin((results**2).sum(axis=1)))


def _descend(
    residuals: Residuals, values: Floats, left: Floats, end: float, broad: bool
) -> SearchResult:
    """Levenberg-Marquardt. Slopes are taken over wide steps, which see past a jump, and which
    narrow as progress stalls."""
    size, probe, finished = len(values), _WIDEST_PROBE, True
    sides, dampings = ((1, -1), _DAMPINGS) if broad else ((1,), _DAMPINGS[::2])
    for _ in range(_MOST_ROUNDS):
        probes = np.vstack([values + side * probe * np.eye(size) for side in sides])
        probed = residuals(probes)
        slopes = (probed[:size] - (probed[size:] if broad else left)) / (len(sides) * probe)
        curvature = slopes @ slopes.T
        damped = curvature + np.multiply.outer(dampings * np.diag(curvature).mean(), np.eye(size))
        steps = -np.linalg.solve(damped, (slopes @ left)[None, :, None])[..., 0]
        steps /= np.maximum(np.abs(steps).max(axis=1, keepdims=True), 1)
        if broad:
            steps = np.vstack([steps, np.kron(_HOPS[:, None], np.eye(size))])
        trials = np.clip(values + steps, -_FARTHEST, _FARTHEST)
        rows, results = (
            np.vstack([values, trials, probes]),
            np.vstack([left, residuals(trials), probed]),
        )
        before, best = left @ left, _best(results)
        values, left = rows[best], results[best]
        if left @ left > _PROGRESS * before and (probe := probe / 3) < _FINEST_PROBE:
            break
        if time.process_time() > end:
            finished = False
            break
    cost = float(left @ left)
    variance = max(cost, _LEAST_MISFIT**2) / _INDEPENDENT
    errors = np.sqrt(np.diag(np.linalg.inv(curvature / variance + np.eye(size))))
    return SearchResult(cost, values, errors > _LOOSE, finished)
