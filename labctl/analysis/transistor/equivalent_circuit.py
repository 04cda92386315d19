"""Impedance spectra as parallel RC elements in series."""

from contextlib import suppress
from itertools import combinations
from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from instruments.core.roles import Floats
from instruments.core.units import format_quantity
from labctl.analysis.core.columns import table_with
from labctl.analysis.core.fitting import NoFit, fit_curve
from labctl.analysis.core.registry import register_analysis
from labctl.analysis.core.results import (
    SHARE,
    Method,
    Missing,
    Part,
    Result,
    Value,
)
from labctl.analysis.core.table import groups
from labctl.storage.reader import Run

Impedances = NDArray[np.complex128]

_MARGIN = 30.0  # trial time constants reach this far beyond the measured ones
_TRIAL_TIMES = 22
_WORTHWHILE = 0.5  # a further element must leave at most this share of the misfit
_WORST_MISFIT = 0.2
_REACH = 20.0  # in the natural logarithm of a value, around its guess


class RcPairs(NamedTuple):
    """Fastest first. Errors are relative."""

    resistance: Floats
    capacitance: Floats
    resistance_error: Floats
    capacitance_error: Floats
    misfit: float  # the rms of the residuals, relative to |Z|


def fit_elements(frequency: Floats, impedance: Impedances, count: int) -> RcPairs:
    """Complex least squares, weighted by 1 / |Z|. Raises NoFit."""
    omega, size = 2 * np.pi * frequency, np.abs(impedance)
    guess = _guess(omega, impedance, count)

    def spectrum(at: Floats, *logarithms: float) -> Floats:
        resistance, capacitance = guess * np.exp(np.reshape(logarithms, (2, count)))
        return _parts((1 / (1 / resistance + 1j * at[:, None] * capacitance)).sum(axis=1))

    start, reach = np.zeros(2 * count), (-_REACH, _REACH)
    fit = fit_curve(spectrum, omega, _parts(impedance), start, reach, np.tile(size, 2))
    values = guess * np.exp(fit.values.reshape(2, count))
    order = np.argsort(values.prod(axis=0))
    resistance, capacitance = values[:, order]
    errors = fit.errors.reshape(2, count)[:, order]
    misfit = float(np.sqrt(np.mean(fit.residuals**2)))
    return RcPairs(resistance, capacitance, errors[0], errors[1], misfit)


def fit_circuit(frequency: Floats, impedance: Impedances, most: int = 3) -> RcPairs:
    """The fewest elements that more do not clearly improve on. Raises NoFit."""
    best = fit_elements(frequency, impedance, 1)
    for count in range(2, min(most, len(frequency) // 2) + 1):
        with suppress(NoFit):
            if (
                more := fit_elements(frequency, impedance, count)
            ).misfit < _WORTHWHILE * best.misfit:
                best = more
    if best.misfit > _WORST_MISFIT:
        raise NoFit(
            f"No circuit comes within {_WORST_MISFIT:.0%} of the spectrum. It may be noise."
        )
    return best


def _parts(values: Impedances) -> Floats:
    return np.concatenate([values.real, values.imag], axis=-1)


def _guess(omega: Floats, impedance: Impedances, count: int) -> Floats:
    """The best of a grid of time constants, for each of which the resistances are linear."""
    grid = np.geomspace(1 / omega.max() / _MARGIN, _MARGIN / omega.min(), _TRIAL_TIMES)
    shapes = _parts(1 / (1 + 1j * omega * grid[:, None]) / np.abs(impedance))
    lengths = np.linalg.norm(shapes, axis=1)
    trials = np.array(list(combinations(range(len(grid)), count)))
    # Every trial lies in the span of the shapes, which has few dimensions however many points.
    span, projected = np.linalg.qr(shapes.T / lengths)
    bases, target = projected.T[trials], _parts(impedance / np.abs(impedance)) @ span
    weights = target @ np.linalg.pinv(bases)
    misfit = np.linalg.norm(np.einsum("tk,tkp->tp", weights, bases) - target, axis=1)
    misfit[(weights <= 0).any(axis=1)] = np.inf
    if np.isinf(misfit[best := misfit.argmin()]):
        raise NoFit("The spectrum is not that of resistors and capacitors.")
    resistance = weights[best] / lengths[trials[best]]
    return np.array([resistance, grid[trials[best]] / resistance])


@register_analysis("equivalent-circuit")
def equivalent_circuit(run: Run, elements: Annotated[int, Field(ge=1, le=4)] = 3) -> Result:
    """Up to `elements` parallel RC pairs in series, fitted to the spectrum at each bias.

    A further pair is kept only if it halves the misfit. A value that the spectrum does not
    determine is given as none.
    """
    table = table_with(run, "frequency", "resistance", "reactance", optional=("bias",)).unflagged()
    impedance = table["resistance"] + 1j * table["reactance"]
    biases = table.get("bias", np.zeros(len(impedance)))
    result = Result(Method("equivalent_circuit_method", "complex least squares, weighted by 1/|Z|"))
    for (bias,), at_bias in groups(biases):
        rows = at_bias[np.abs(impedance[at_bias]) > 0]
        name = f"at {format_quantity(bias, 'V', 6)}"
        try:
            found = fit_circuit(table["frequency"][rows], impedance[rows], elements)
            result.add(Part(name, _described(found, len(rows))))
        except NoFit as reason:
            result.add(Missing(name, str(reason)))
    return result


def _described(found: RcPairs, points: int) -> Result:
    result = Result()
    for name, unit, values, errors in (
        ("resistances", "ohm", found.resistance, found.resistance_error),
        ("capacitances", "F", found.capacitance, found.capacitance_error),
    ):
        known = np.where(errors < 1, values, np.nan)
        result.add(Value(name, known.tolist(), unit, (known * errors).tolist(), points))
    return result.add(Value("misfit", found.misfit, SHARE, count=points))
