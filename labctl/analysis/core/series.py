"""Checks on readings that were taken one after another, and on a fit through them."""

import math

import numpy as np

from instruments.core.errors import Refused
from instruments.core.roles import Floats
from labctl.analysis.curves import scatter
from labctl.storage.reader import Run


def check_forwards(run: Run, values: Floats, name: str = "time") -> None:
    """Refuse a clock or a counter that runs backwards."""
    rows = np.flatnonzero(np.isfinite(values))
    if (back := np.flatnonzero(np.diff(values[rows].astype(float)) < 0)).size:
        before, after = rows[back[0] : back[0] + 2]
        raise Refused(
            f"The {name} in {run.path} runs backwards at row {after + 1}, from "
            f"{values[before]:.12g} to {values[after]:.12g}. If that is the wrong column, pass "
            f"{name}=COLUMN. If the file holds several tests, choose one with record=NAME or "
            "cycle_span=NUMBER. If its rows are only out of order, import it with sort_by=COLUMN."
        )


def rms(values: Floats) -> float:
    """The root mean square of those that are finite."""
    finite = values[np.isfinite(values)]
    return float(np.sqrt(np.mean(finite**2))) if finite.size else 0.0


def strays(residuals: Floats) -> float:
    """How far readings lie from a fit beyond their own noise, as a root mean square."""
    return math.sqrt(max(float(np.mean(residuals**2)) - scatter(residuals) ** 2, 0.0))


def widening(residuals: Floats) -> float:
    """The factor by which a fit's errors grow because neighbouring residuals are alike.

    It adds up their autocorrelation as far as the first lag at which that is negative.
    """
    power = np.abs(np.fft.rfft(residuals, 2 ** (2 * len(residuals)).bit_length())) ** 2
    alike = np.fft.irfft(power)[: len(residuals)]
    if alike[0] <= 0:
        return 1.0
    return math.sqrt(1 + 2 * alike[1 : np.argmax(np.r_[alike, -1] < 0)].sum() / alike[0])


def noise_on_curve(values: Floats) -> float:
    """As `scatter`, but from third differences, so that a bend in a coarse sweep is no noise."""
    return scatter(np.diff(values)) * math.sqrt(6 / 20) if len(values) > 4 else 0.0


def monotonic(values: Floats) -> Floats:
    """The nearest curve that only rises or only falls."""
    from scipy.optimize import isotonic_regression

    fits: list[Floats] = [isotonic_regression(values, increasing=way).x for way in (True, False)]
    return min(fits, key=lambda fit: float(np.sum((fit - values) ** 2)))
