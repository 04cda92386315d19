"""Activation energies."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from instruments.errors import Refused
from instruments.roles import Floats
from labctl.analysis.core.columns import columns, unflagged
from labctl.analysis.core.constants import BOLTZMANN, CHARGE, ZERO_CELSIUS
from labctl.analysis.core.fitting import Line, fit_line
from labctl.analysis.core.registry import Result, register_analysis
from labctl.storage.reader import Run, load


class Arrhenius(NamedTuple):
    """value = prefactor × exp(energy / kT): the energy of a time is positive, a rate's negative."""

    energy: float  # electronvolts
    energy_error: float
    prefactor: float
    line: Line  # ln(value) against 1 / kT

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
        table = unflagged(columns(run, "temperature", value))
        celsius, values = table["temperature"], table[value]
    usable = np.abs(values) > 0
    fit = fit_arrhenius(celsius[usable], values[usable])
    return {
        "arrhenius_method": f"least squares of ln {value} against 1/kT",
        "activation_energy_eV": fit.energy,
        "activation_energy_error_eV": fit.energy_error if usable.sum() > 2 else None,
        "prefactor": fit.prefactor,
        "arrhenius_r_squared": fit.line.r_squared,
    }


def _summarised(run: Run, value: str) -> tuple[float, float]:
    for name in ("temperature_degC", value):
        if not isinstance(run.summary.get(name), int | float):
            raise Refused(
                f"The summary of {run.path} has no number {name}. Use runs that were given a "
                "temperature, and a value that labctl show lists for them."
            )
    return run.summary["temperature_degC"], run.summary[value]
