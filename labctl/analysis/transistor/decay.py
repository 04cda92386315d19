"""The time constant with which a current dies away after a stimulus."""

from contextlib import suppress
from typing import Annotated

import numpy as np

from instruments.core.roles import Floats
from instruments.core.settings import Seconds, measured_in
from labctl.analysis.core.columns import table_with
from labctl.analysis.core.curves import scatter
from labctl.analysis.core.fitting import CurveFit, NoFit
from labctl.analysis.core.registry import register_analysis
from labctl.analysis.core.results import (
    Method,
    Missing,
    Result,
    Value,
)
from labctl.analysis.core.stimulus import check_left_alone
from labctl.analysis.transistor.exponentials import determined, fit_exponentials, fitted_values
from labctl.storage.reader import Run
from procedures.synaptic.spikes import find_spikes

Instant = Annotated[float, measured_in("s")]

_CLEAR_DECAY = 8.0  # times what the fit leaves, apart from white noise
_FEWEST_POINTS = 4


@register_analysis("decay")
def decay(run: Run, start: Instant | None = None, duration: Seconds | None = None) -> Result:
    """One exponential, I = I1 exp(-t/τ) + I0, fitted to the current after a stimulus.

    The fit begins after `start`: by default the end of the last gate pulse, or without a gate
    voltage the largest current. It lasts for `duration`, or to the end of the record.
    """
    optional = ("gate_voltage", "pulse", "voltage", "amplitude")
    table = table_with(run, "time", "current", optional=optional)
    time, current = table["time"], table["current"]
    good = (table["status"] == 0) & np.isfinite(current)
    if start is None:
        ends = find_spikes(table).end if "gate_voltage" in table else time[:0]
        start = ends[-1] if len(ends) else time[np.where(good, np.abs(current), -1).argmax()]
    good &= (time > start) & (time <= start + (duration or np.inf))
    # A record of another kind may end near its largest current, and leave too little to judge.
    judged = good if good.sum() >= _FEWEST_POINTS else slice(None)
    check_left_alone(run, table.where(judged))
    result = Result(Method("decay_method", "least squares of one exponential and a constant"))
    with suppress(NoFit):
        fit = fit_exponentials(time[good] - start, current[good], 1)
        if determined(fit, 1) and not _wanders(fit, current[good]):
            units = {"decay_amplitude": "A", "decay_time": "s", "decay_level": "A"}
            quality = Value("decay_r_squared", fit.r_squared, count=len(fit.residuals))
            return result.add(*fitted_values(fit, units), quality)
    return result.add(Missing("decay", "no decay found"))


def _wanders(fit: CurveFit, values: Floats) -> bool:
    """A step or slow noise can give small errors too, but strays far from the curve."""
    strays = np.sqrt(max(np.mean(fit.residuals**2) - scatter(values) ** 2, 0.0))
    return bool(np.ptp(values - fit.residuals) < _CLEAR_DECAY * strays)
