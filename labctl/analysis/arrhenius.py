"""Activation energies."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from instruments.roles import Floats
from labctl.analysis.fitting import Line, fit_line

BOLTZMANN_EV = 8.617333262e-5
ZERO_CELSIUS = 273.15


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
    return 1 / (BOLTZMANN_EV * (np.asarray(celsius, float) + ZERO_CELSIUS))
