"""How far potentiation and depression are from equal steps."""

from typing import NamedTuple

import numpy as np

from instruments.core.errors import Refused
from instruments.core.roles import Floats
from labctl.analysis.core.fitting import fit_curve
from labctl.analysis.core.registry import register_analysis
from labctl.analysis.core.results import (
    Method,
    Missing,
    Result,
    Value,
)
from labctl.analysis.pulses.trains import DID_NOT_SWITCH, DIRECTIONS, TrainResponse, pulse_trains
from labctl.storage.reader import Run

_STEEPEST = 500.0  # keeps the exponential finite
_WELL_BELOW = 0.8  # of a train's largest amplitude


class Nonlinearity(NamedTuple):
    value: float
    error: float
    r_squared: float


def _saturating(x: Floats, start: float, end: float, nu: float) -> Floats:
    shape = np.expm1(-nu * x) / np.expm1(-nu) if abs(nu) > 1e-12 else x
    return start + (end - start) * shape


def fit_nonlinearity(pulse: Floats, conductance: Floats) -> Nonlinearity:
    """ν of one train, whose pulses count from 0."""
    level = (conductance - conductance.min()) / np.ptp(conductance) + 1
    bounds = (-np.inf, -np.inf, -_STEEPEST), (np.inf, np.inf, _STEEPEST)
    curve = fit_curve(_saturating, pulse / pulse.max(), level, (level[0], level[-1], 1.0), bounds)
    return Nonlinearity(float(curve.values[2]), float(curve.errors[2]), curve.r_squared)


def _rises_and_falls(train: TrainResponse) -> bool:
    size = np.abs(train.amplitude[1:])  # the first read follows the train before
    return bool(max(size[0], size[-1]) < _WELL_BELOW * size.max())


@register_analysis("nonlinearity")
def nonlinearity(run: Run) -> Result:
    """The nonlinearity ν of potentiation and of depression.

    It fits G = G0 + (G1 − G0)(1 − exp(−νx))/(1 − exp(−ν)), with x the pulse number scaled to 0…1
    and G0 and G1 free. Zero is linear, and positive means that the early pulses do most. Each train
    is fitted alone. With several, the result is their mean and its standard error.
    """
    trains = pulse_trains(run)
    if any(_rises_and_falls(train) for each in trains.values() for train in each):
        raise Refused(
            f"The pulses in {run.path} grow and shrink again, so ν would describe them and not "
            "the device. Analyse them with pulse-switching, or measure a train with pulse."
        )
    result = Result(Method("nonlinearity_method", "least squares, G against 1 − exp(−νx)"))
    for direction in DIRECTIONS:
        if direction not in trains:
            result.add(Missing(direction, DID_NOT_SWITCH))
            continue
        fits = [fit_nonlinearity(each.pulse, each.conductance) for each in trains[direction]]
        values, errors, explained = np.array(fits).T
        error = values.std(ddof=1) / np.sqrt(len(fits)) if len(fits) > 1 else errors[0]
        result.add(
            Value(f"{direction}_nonlinearity", values.mean(), "", error, len(fits)),
            Value(f"{direction}_r_squared", explained.mean(), count=len(fits)),
        )
    return result
