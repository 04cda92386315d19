"""How fast a programmed state drifts, and when it will have gone too far."""

from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field

from instruments.core.roles import Floats
from instruments.core.settings import measured_in
from labctl.analysis.core.columns import table_with
from labctl.analysis.core.curves import scatter
from labctl.analysis.core.fitting import NoFit, fit_curve, fit_line
from labctl.analysis.core.registry import register_analysis
from labctl.analysis.core.results import (
    SHARE,
    Conclusion,
    Method,
    Result,
    Value,
    Verdict,
)
from labctl.analysis.core.stimulus import check_left_alone
from labctl.storage.reader import Run

Share = Annotated[float, Field(gt=0, lt=1), measured_in("")]

_FEWEST_READS = 5
_CLEAR_CHANGE = 4.0  # standard deviations of a read
_POWER_LAW = 1e-6  # a stretch this small is a power law
_STEEPEST = 2.0


class StateLoss(Verdict):
    NONE = "no change beyond the scatter of the reads"
    RISES = "rises by {} % within the run"
    FALLS = "falls by {} % within the run"
    WILL_RISE = "rises by {} % after the run, by extrapolation"
    WILL_FALL = "falls by {} % after the run, by extrapolation"


class DriftLaw(NamedTuple):
    """ln G = start + change · (t^β − first^β) / (last^β − first^β), where β is the stretch.

    That is a stretched exponential, which becomes a power law in time as β goes to 0.
    """

    start: float
    change: float
    stretch: float
    first: float
    last: float

    def at(self, time: Floats | float) -> Floats:
        grown = np.expm1(self.stretch * np.log(np.asarray(time) / self.first))
        log: Floats = self.start + self.change * grown / self._whole
        return log

    def time_to(self, change: float) -> float:
        """When ln G will have moved by `change`, which has the sign of the drift."""
        log = np.log1p(change / self.change * self._whole) / self.stretch
        return float(self.first * np.exp(min(log, 200.0)))

    @property
    def _whole(self) -> float:
        return float(np.expm1(self.stretch * np.log(self.last / self.first)))


def fit_drift(time: Floats, conductance: Floats) -> tuple[DriftLaw, list[DriftLaw]]:
    """The best fit, and the fits one standard error from it along each principal axis."""
    span, log = (time.min(), time.max()), np.log(conductance)
    bounds = np.array([(-np.inf, -np.inf, _POWER_LAW), (np.inf, np.inf, _STEEPEST)])
    curve = fit_curve(
        lambda t, start, change, stretch: DriftLaw(start, change, stretch, *span).at(t),
        time,
        log - log[0],
        (0.0, log[-1] - log[0], 0.5),
        (bounds[0], bounds[1]),
    )
    if not np.isfinite(curve.covariance).all():
        raise NoFit("The reads do not determine a drift. Take more, over a longer time.")
    variances, axes = np.linalg.eigh(curve.covariance)
    steps = (axes * np.sqrt(np.abs(variances))).T
    values = np.vstack([curve.values, curve.values + steps, curve.values - steps])
    values[:, 0] += log[0]
    best, *others = (DriftLaw(a, b, c, *span) for a, b, c in np.clip(values, bounds[0], bounds[1]))
    return best, others


def _error(best: float, others: list[float]) -> float:
    return float(np.sqrt(np.sum((np.array(others) - best) ** 2) / 2))


@register_analysis("retention")
def retention(run: Run, loss: Share = 0.1) -> Result:
    """The drift of a state, and the time in which its conductance changes by the share `loss`.

    It fits a stretched exponential, which includes power-law drift. A time beyond the last read is
    marked as extrapolated. Its error is that of the fit, which does not cover a different law at
    later times.
    """
    table = table_with(run, "time", "conductance", optional=("amplitude",)).unflagged()
    check_left_alone(run, table)
    usable = (table["time"] > 0) & (table["conductance"] > 0)
    time, conductance = table["time"][usable], table["conductance"][usable]
    if len(time) < _FEWEST_READS:
        raise NoFit(f"Retention needs {_FEWEST_READS} good reads above 0 S. Take more reads.")
    line = fit_line(np.log10(time), conductance / conductance[0])
    reads = len(time)
    result = Result(
        Method("retention_method", "least squares, ln G against a power of time"),
        Value("first_conductance", conductance[0], "S", count=1),
        Value("last_conductance", conductance[-1], "S", count=1),
        Value("last_read", time[-1], "s"),
        Value("drift_per_decade", line.slope, SHARE, line.slope_error, reads),
    )
    log = np.log(conductance)
    ends = np.median(log[-3:]) - np.median(log[: max(3, len(log) // 10)])
    if abs(ends) <= _CLEAR_CHANGE * scatter(log) or log[-1] == log[0]:
        return result.add(Conclusion("retention", StateLoss.NONE))
    best, others = fit_drift(time, conductance)
    lost = np.log1p(np.sign(best.change) * loss)
    lifetime = best.time_to(lost)
    lifetimes = [each.time_to(np.copysign(lost, each.change)) for each in others]
    if lifetime <= time[-1]:
        verdict = StateLoss.RISES if best.change > 0 else StateLoss.FALLS
    else:
        verdict = StateLoss.WILL_RISE if best.change > 0 else StateLoss.WILL_FALL
    error = lifetime * _error(np.log(lifetime), list(np.log(lifetimes)))
    stretch_error = _error(best.stretch, [each.stretch for each in others])
    return result.add(
        Conclusion("retention", verdict, verdict.format(f"{100 * loss:g}")),
        Value("retention_time", lifetime, "s", error, reads),
        Value("stretch", best.stretch, "", stretch_error, reads),
    )
