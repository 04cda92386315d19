"""Impedance spectra as parallel RC elements in series."""

from contextlib import suppress
from functools import partial
from itertools import combinations
from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from instruments.core.roles import Floats
from instruments.core.units import format_quantity
from labctl.analysis.core.fitting import NoFit, fit_curve
from labctl.analysis.core.registry import register_analysis
from labctl.analysis.core.results import (
    SHARE,
    Method,
    Missing,
    Part,
    Remark,
    Result,
    Value,
)
from labctl.analysis.core.series import rms, strays
from labctl.analysis.tables.columns import table_with
from labctl.analysis.tables.table import groups
from labctl.plotting import Axis, Figure, Panel
from labctl.storage.reader import Run

Impedances = NDArray[np.complex128]

_MARGIN = 30.0  # trial time constants reach this far beyond the measured ones
_TRIAL_TIMES = 22
_WORTHWHILE = 0.5  # a further element must leave at most this share of the misfit
_CLEAR_GAIN, _LEAST_GAIN = 25.0, 0.02  # or, in noise, gain this in chi-squared and of |Z|
_MOST_ERROR = 0.5
_MOST_DRAWN = 8
_WORST_MISFIT = 0.2
_REACH = 20.0  # in the natural logarithm of a value, around its guess


class RcPairs(NamedTuple):
    """Fastest first. Errors are relative."""

    resistance: Floats
    capacitance: Floats
    resistance_error: Floats
    capacitance_error: Floats
    misfit: float  # the rms of the residuals, relative to |Z|
    stray: float  # the part of that which is no noise

    def impedance(self, frequency: Floats) -> Impedances:
        admittance = 1 / self.resistance + 2j * np.pi * frequency[:, None] * self.capacitance
        return np.asarray((1 / admittance).sum(axis=1))


def fit_elements(frequency: Floats, impedance: Impedances, count: int) -> RcPairs:
    """Complex least squares, weighted by 1 / |Z|. Raises NoFit."""
    if len(frequency) <= count:
        raise NoFit("There are too few good points for a circuit. Measure more frequencies.")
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
    misfit = rms(fit.residuals)
    return RcPairs(resistance, capacitance, errors[0], errors[1], misfit, strays(fit.residuals))


def fit_circuit(frequency: Floats, impedance: Impedances, most: int = 3) -> RcPairs:
    """The fewest elements that more do not clearly improve on. Raises NoFit."""
    best = fit_elements(frequency, impedance, 1)
    for count in range(2, min(most, len(frequency) // 2) + 1):
        with suppress(NoFit):
            more = fit_elements(frequency, impedance, count)
            least = max(
                _CLEAR_GAIN * more.misfit**2 / (2 * (len(frequency) - count)), _LEAST_GAIN**2
            )
            if more.misfit < _WORTHWHILE * best.misfit or best.misfit**2 - more.misfit**2 > least:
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

    A further pair is kept only if it halves the misfit, or gains more than noise could. A value
    that the spectrum does not determine is given as none.
    """
    table = table_with(run, "frequency", "resistance", "reactance", optional=("bias",)).unflagged()
    impedance = table["resistance"] + 1j * table["reactance"]
    biases = table.get("bias", np.zeros(len(impedance)))
    result = Result(Method("equivalent_circuit_method", "complex least squares, weighted by 1/|Z|"))
    if table.imported and np.mean(impedance.imag > 0) > 0.5:
        impedance = impedance.conj()
        result.add(Remark("note", "The reactance is positive, so it is taken to be −Z''."))
    usable = (np.abs(impedance) > 0) & (table["frequency"] > 0)
    spectra: dict[str, tuple[Floats, Impedances]] = {}
    circuits: dict[str, RcPairs] = {}
    result.figure = partial(_figure, spectra, circuits)
    for (bias,), at_bias in groups(biases):
        rows = at_bias[usable[at_bias]]
        name = f"at {format_quantity(bias, 'V', 6)}"
        spectra[name] = table["frequency"][rows], impedance[rows]
        try:
            circuits[name] = fit_circuit(*spectra[name], elements)
            result.add(Part(name, _described(circuits[name], len(rows))))
        except NoFit as reason:
            result.add(Missing(name, str(reason)))
    return result


def _described(found: RcPairs, points: int) -> Result:
    result = Result()
    for name, unit, values, errors in (
        ("resistances", "ohm", found.resistance, found.resistance_error),
        ("capacitances", "F", found.capacitance, found.capacitance_error),
    ):
        known = np.where(errors < _MOST_ERROR, values, np.nan)
        result.add(Value(name, known.tolist(), unit, (known * errors).tolist(), points))
    if found.stray > max(_LEAST_GAIN, 0.8 * found.misfit):
        note = "The circuit only approximates the spectrum, as it does a depressed arc."
        result.add(Remark("note", note))
    return result.add(Value("misfit", found.misfit, SHARE, count=points), Value("points", points))


def _figure(spectra: dict[str, tuple[Floats, Impedances]], circuits: dict[str, RcPairs]) -> Figure:
    across = Axis("frequency", "Hz", log=True)
    size, phase = Panel(across, Axis("|Z|", "ohm", log=True)), Panel(across, Axis("phase", "°"))
    for name in list(spectra)[:: 1 + (len(spectra) - 1) // _MOST_DRAWN or 1]:
        frequency, impedance = spectra[name]
        size.points(frequency, np.abs(impedance), name)
        phase.points(frequency, np.angle(impedance, deg=True), name)
        if name in circuits:
            between = np.geomspace(frequency.min(), frequency.max(), 200)
            fitted = circuits[name].impedance(between)
            size.line(between, np.abs(fitted), "fit", "fit")
            phase.line(between, np.angle(fitted, deg=True), "fit", "fit")
    return Figure("Equivalent circuit", size, phase)
