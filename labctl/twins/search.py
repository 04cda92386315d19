"""Least squares for a model that can try many sets of values at once, and that has jumps."""

import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from instruments.roles import Floats

_PULL = 0.003  # towards 0, which holds the values that the data leave open
_FARTHEST = 12.0
_LEAPS = np.array([-8.0, -3.0, 3.0, 8.0])  # tried first, on one value at a time
_SCOUTS = 600
_WIDEST_PROBE, _FINEST_PROBE = 0.2, 0.005
_DAMPINGS = np.array([1e-5, 1e-3, 1e-2, 1e-1, 1.0])
_MOST_ROUNDS = 30
_PROGRESS = 0.98  # of the cost: a round that leaves more than this has stalled
_LEAST_MISFIT = 0.01
_INDEPENDENT = 30  # about how many independent points a curve is worth
_LOOSE = 0.3  # of a value's reach


class Found(NamedTuple):
    values: Floats
    loose: np.ndarray  # which of them the data hardly determine
    finished: bool


def search(misfit: Callable[[Floats], Floats], size: int, seconds: float, broad: bool) -> Found:
    """Levenberg-Marquardt from 0, for values of order 1. `misfit` maps rows of values to rows.

    Slopes are taken over wide steps, which see past a jump, and which narrow as progress stalls.
    `broad` says that many rows cost little more than one. `seconds` is processor time.
    """

    def residuals(rows: Floats) -> Floats:
        return np.hstack(
            [
                np.nan_to_num(misfit(rows), nan=1e3, posinf=1e3, neginf=-1e3),
                _PULL * np.arcsinh(rows),
            ]
        )

    def best_of(rows: Floats, results: Floats) -> tuple[Floats, Floats]:
        best = np.argmin((results**2).sum(axis=1))
        return rows[best], results[best]

    end = time.process_time() + seconds
    rows = np.vstack([np.zeros(size), np.kron(_LEAPS[:, None], np.eye(size))])
    if broad:
        spreads = 4 * np.linspace(0, 1, _SCOUTS)[:, None] ** 2
        rows = np.vstack(
            [rows, spreads * np.random.default_rng(0).standard_normal((_SCOUTS, size))]
        )
    values, left = best_of(rows, residuals(rows))
    probe, finished = _WIDEST_PROBE, True
    for _ in range(_MOST_ROUNDS):
        sides = (1, -1) if broad else (1,)
        probes = np.vstack([values + side * probe * np.eye(size) for side in sides])
        probed = residuals(probes)
        slopes = (probed[:size] - (probed[size:] if broad else left)) / (len(sides) * probe)
        curvature = slopes @ slopes.T
        dampings = _DAMPINGS if broad else _DAMPINGS[::2]
        damped = curvature + np.multiply.outer(dampings * np.diag(curvature).mean(), np.eye(size))
        steps = -np.linalg.solve(damped, (slopes @ left)[None, :, None])[..., 0]
        steps /= np.maximum(np.abs(steps).max(axis=1, keepdims=True), 1)
        trials = np.clip(values + steps, -_FARTHEST, _FARTHEST)
        before = left @ left
        values, left = best_of(
            np.vstack([values, trials, probes]), np.vstack([left, residuals(trials), probed])
        )
        if left @ left > _PROGRESS * before and (probe := probe / 3) < _FINEST_PROBE:
            break
        if time.process_time() > end:
            finished = False
            break
    variance = max(float(left @ left), _LEAST_MISFIT**2) / _INDEPENDENT
    errors = np.sqrt(np.diag(np.linalg.inv(curvature / variance + np.eye(size))))
    return Found(values, errors > _LOOSE, finished)
