"""How far potentiation and depression are from equal steps."""

from functools import partial
from statistics import median_high, mode
from typing import NamedTuple

import numpy as np

from instruments.core.errors import Refused
from instruments.core.roles import Floats
from labctl.analysis.core.fitting import NoFit, fit_curve
from labctl.analysis.core.registry import register_analysis
from labctl.analysis.core.results import (
    Method,
    Missing,
    Result,
    Value,
)
from labctl.analysis.core.series import strays
from labctl.analysis.pulses.trains import (
    DIRECTIONS,
    TrainLength,
    TrainResponse,
    Trains,
    pulse_trains,
    trains_panel,
    whole_trains,
    why_no_train,
)
from labctl.plotting import Figure
from labctl.storage.reader import Run

_STEEPEST = 500.0  # keeps the exponential finite
_WELL_BELOW = 0.8  # of a train's largest amplitude
_WORST_STRAY = 0.12  # of the change
_ONE_STEP = 2.5  # ν for each read: the first pulse then does over nine tenths
_MOST_DRAWN = 40


class Nonlinearity(NamedTuple):
    value: float
    error: float
    r_squared: float
    curve: Floats  # the fit at each read


def _saturating(x: Floats, start: float, end: float, nu: float) -> Floats:
    shape = np.expm1(-nu * x) / np.expm1(-nu) if abs(nu) > 1e-12 else x
    return start + (end - start) * shape


def fit_nonlinearity(pulse: Floats, conductance: Floats) -> Nonlinearity:
    """ν of one train, whose pulses count from 0."""
    level = (conductance - conductance.min()) / np.ptp(conductance) + 1
    bounds = (-np.inf, -np.inf, -_STEEPEST), (np.inf, np.inf, _STEEPEST)
    curve = fit_curve(_saturating, pulse / pulse.max(), level, (level[0], level[-1], 1.0), bounds)
    fitted = conductance - curve.residuals * np.ptp(conductance)
    error = max(curve.errors[2], curve.local_errors[2])  # noise often grows with the conductance
    return Nonlinearity(float(curve.values[2]), float(error), curve.r_squared, fitted)


def _judged(train: TrainResponse) -> Nonlinearity | str:
    """The fit, or the reason why ν does not describe this train."""
    try:
        fit = fit_nonlinearity(train.pulse, train.conductance)
    except NoFit:
        return "the reads do not determine a curve"
    if abs(fit.value) > min(_ONE_STEP * (len(train.pulse) - 1), 0.99 * _STEEPEST):
        return "switches in one step"
    if strays(train.conductance - fit.curve) > _WORST_STRAY * np.ptp(fit.curve):
        return "does not follow a saturating curve"
    if not fit.error < max(1.0, abs(fit.value) / 2):
        return "the reads do not determine a curve"
    return fit


def _rises_and_falls(train: TrainResponse) -> bool:
    size = np.abs(train.amplitude[1:])  # the first read follows the train before
    return bool(max(size[0], size[-1]) < _WELL_BELOW * size.max())


@register_analysis("nonlinearity")
def nonlinearity(run: Run, train_length: TrainLength | None = None) -> Result:
    """The nonlinearity ν of potentiation and of depression.

    It fits G = G0 + (G1 − G0)(1 − exp(−νx))/(1 − exp(−ν)), with x the pulse number scaled to 0…1
    and G0 and G1 free. Zero is linear, and positive means that the early pulses do most. Each train
    is fitted alone. With several, the result is their mean and its standard error. Where a file
    does not record the pulses, a fit finds the trains, or `train_length` gives the reads in each.
    """
    trains = pulse_trains(run, train_length)
    if any(_rises_and_falls(train) for each in trains.values() for train in each):
        raise Refused(
            f"The pulses in {run.path} grow and shrink again, so ν would describe them and not "
            "the device. Analyse them with pulse-switching, or measure a train with pulse."
        )
    result = Result(Method("nonlinearity_method", "least squares, G against 1 − exp(−νx)"))
    drawn: list[tuple[TrainResponse, Nonlinearity]] = []
    for direction in DIRECTIONS:
        if direction not in trains:
            result.add(Missing(direction, why_no_train(run)))
            continue
        judged = [(each, _judged(each)) for each in whole_trains(trains[direction])]
        fitted = [(train, fit) for train, fit in judged if not isinstance(fit, str)]
        if 2 * (count := len(fitted)) < len(judged):
            result.add(Missing(direction, mode(why for _, why in judged if isinstance(why, str))))
            continue
        values, errors, explained = np.array([fit[:3] for _, fit in fitted]).T
        between = values.var(ddof=1) if count > 1 else 0.0
        error = np.sqrt(max(between, np.mean(errors**2)) / count)
        result.add(
            Value(f"{direction}_nonlinearity", values.mean(), "", error, count),
            Value(f"{direction}_r_squared", explained.mean(), count=count),
            Value(f"{direction}_trains_fitted", count),
            Value(f"{direction}_pulses", median_high(round(each.pulse[-1]) for each, _ in fitted)),
        )
        drawn += fitted[:_MOST_DRAWN]
    result.figure = partial(_figure, run, trains, drawn, result)
    return result


def _figure(
    run: Run, trains: Trains, fits: list[tuple[TrainResponse, Nonlinearity]], result: Result
) -> Figure:
    panel = trains_panel(run, trains)
    for train, fit in fits:
        panel.line(train.rows, fit.curve, role="fit")
    found = {each: result.number(f"{each}_nonlinearity") for each in DIRECTIONS}
    panel.title = ", ".join(f"{each} ν = {nu:.3g}" for each, nu in found.items() if np.isfinite(nu))
    return Figure("Nonlinearity", panel)
