"""Impedance spectra as parallel RC elements in series."""

from contextlib import suppress
from itertools import combinations
from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from instruments.roles import Floats
from instruments.units import format_quantity
from labctl.analysis.core.columns import columns, unflagged
from labctl.analysis.core.fitting import NoFit, fit_curve
from labctl.analysis.core.registry import Result, register_analysis
from labctl.analysis.core.table import groups
from labctl.storage.reader import Run

Spectrum = NDArray[np.complex128]

_MARGIN = 30.0  # trial time constants reach this far beyond the measured ones
_TRIAL_TIMES = 22
_WORTHWHILE = 0.5  # a further element must leave at most this share of the misfit
_WORST_MISFIT = 0.2
_REACH = 20.0  # in the natural logarithm of a value, around its guess


class Elements(NamedTuple):
    """Fastest first. Errors are relative."""

    resistance: Floats
    capacitance: Floats
    resistance_error: Floats
    capacitance_error: Floats
    misfit: float  # the rms of the residuals, relative to |Z|


def fit_elements(frequency: Floats, impedance: Spectrum, count: int) -> Elements:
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
    return Elements(resistance, capacitance, errors[0], errors[1], misfit)


def fit_circuit(frequency: Floats, impedance: Spectrum, most: int = 3) -> Elements:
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


def _parts(values: Spectrum) -> Floats:
    return np.concatenate([values.real, values.imag], axis=-1)


def _guess(omega: Floats, impedance: Spectrum, count: int) -> Floats:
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
    table = unflagged(columns(run, "frequency", "resistance", "reactance", optional=("bias",)))
    impedance = table["resistance"] + 1j * table["reactance"]
    biases = table.get("bias", np.zeros(len(impedance)))
    result: Result = {"equivalent_circuit_method": "complex least squares, weighted by 1/|Z|"}
    for (bias,), at_bias in groups(biases):
        rows = at_bias[np.abs(impedance[at_bias]) > 0]
        name = f"at {format_quantity(bias, 'V', 6)}"
        try:
            result[name] = _described(
                fit_circuit(table["frequency"][rows], impedance[rows], elements)
            )
        except NoFit as reason:
            result[name] = str(reason)
    return result


def _described(found: Elements) -> Result:
    result: Result = {}
    for name, unit, values, errors in (
        ("resistances", "ohm", found.resistance, found.resistance_error),
        ("capacitances", "F", found.capacitance, found.capacitance_error),
    ):
        for suffix, numbers in (("", values), ("_error", values * errors)):
            known = zip(numbers, errors < 1, strict=True)
            result[f"{name}{suffix}_{unit}"] = [number if good else None for number, good in known]
    return result | {"misfit_share": found.misfit}
