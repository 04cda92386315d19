"""Activation energies."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from instruments.core.errors import Refused
from instruments.core.roles import Floats
from instruments.core.units import ZERO_CELSIUS
from labctl.analysis.core.columns import table_with
from labctl.analysis.core.constants import BOLTZMANN, CHARGE
from labctl.analysis.core.fitting import LineFit, fit_line
from labctl.analysis.core.registry import register_analysis
from labctl.analysis.core.results import (
    Method,
    Result,
    Value,
)
from labctl.analysis.core.temperature import temperature_of
from labctl.storage.reader import Run, load


class Arrhenius(NamedTuple):
    """value = prefactor × exp(energy / kT): the energy of a time is positive, a rate's negative."""

    energy: float  # electronvolts
    energy_error: float
    prefactor: float
    line: LineFit  # ln(value) against 1 / kT

    def at(self, celsius: float) -> float:
        return float(self.prefactor * np.exp(self.energy * _coldness(celsius)))


def fit_arrhenius(celsius: ArrayLike, values: ArrayLike) -> Arrhenius:
    """A line through ln|value| against 1 / kT. Raises NoFit for fewer than two temperatures."""
    line = fit_line(_coldness(celsius), np.log(np.abs(values)))
    return Arrhenius(line.slope, line.slope_error, float(np.exp(line.intercept)), line)


def _coldness(celsius: ArrayLike) -> Floats:
    return np.asarray(CHARGE / (BOLTZMANN * np.add(celsius, ZERO_CELSIUS)))


@register_analysis("arrhenius")
def arrhenius(run: Run, value: str = "decay_time_s", others: str = "") -> Result:
    """The activation energy E of value = A exp(E/kT): positive for a time, negative for a rate.

    `value` names a column beside `temperature`, in °C. With `others`, the files of further runs
    between commas, it names an entry of each run's summary instead.
    """
    if others:
        runs = [run, *(load(path.strip()) for path in others.split(","))]
        celsius, values = np.array([_summarised(each, value) for each in runs]).T
    else:
        table = table_with(run, "temperature", value).unflagged()
        celsius, values = table["temperature"], table[value]
    usable = np.abs(values) > 0
    fit = fit_arrhenius(celsius[usable], values[usable])
    count = int(usable.sum())
    return Result(
        Method("arrhenius_method", f"least squares of ln {value} against 1/kT"),
        Value("activation_energy", fit.energy, "eV", fit.energy_error, count),
        Value("prefactor", fit.prefactor, count=count),
        Value("arrhenius_r_squared", fit.line.r_squared, count=count),
    )


def _summarised(run: Run, value: str) -> tuple[float, float]:
    celsius, number = temperature_of(run), Result.from_summary(run.summary).number(value)
    if celsius is None or np.isnan(number):
        raise Refused(
            f"The summary of {run.path} has no number "
            f"{'temperature_degC' if celsius is None else value}. Use runs that were given a "
            "temperature, and a value that labctl show lists for them."
        )
    return celsius, number
