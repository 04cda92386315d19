"""The time constant with which a current dies away after a stimulus."""

from typing import Annotated

import numpy as np

from instruments.roles import Floats
from instruments.settings import Seconds, measured_in
from labctl.analysis.core.columns import columns
from labctl.analysis.core.curves import scatter
from labctl.analysis.core.fitting import Curve, NoFit
from labctl.analysis.core.registry import Result, register_analysis
from labctl.analysis.core.stimulus import check_left_alone
from labctl.analysis.transistor.exponentials import determined, fit_exponentials, with_errors
from labctl.storage.reader import Run
from procedures.spikes import find_spikes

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
    table = columns(run, "time", "current", optional=optional)
    time, current = table["time"], table["current"]
    good = (table["status"] == 0) & np.isfinite(current)
    if start is None:
        ends = find_spikes(table).end if "gate_voltage" in table else time[:0]
        start = ends[-1] if len(ends) else time[np.where(good, np.abs(current), -1).argmax()]
    good &= (time > start) & (time <= start + (duration or np.inf))
    # A record of another kind may end near its largest current, and leave too little to judge.
    judged = good if good.sum() >= _FEWEST_POINTS else slice(None)
    check_left_alone(run, {name: values[judged] for name, values in table.items()})
    result: Result = {"decay_method": "least squares of one exponential and a constant"}
    try:
        fit = fit_exponentials(time[good] - start, current[good], 1)
    except NoFit:
        return result | {"decay": "no decay found"}
    if not determined(fit, 1) or _wanders(fit, current[good]):
        return result | {"decay": "no decay found"}
    names = ("decay_amplitude{}_A", "decay_time{}_s", "decay_level{}_A")
    return result | with_errors(names, fit) | {"decay_r_squared": fit.r_squared}


def _wanders(fit: Curve, values: Floats) -> bool:
    """A step or slow noise can give small errors too, but strays far from the curve."""
    strays = np.sqrt(max(np.mean(fit.residuals**2) - scatter(values) ** 2, 0.0))
    return bool(np.ptp(values - fit.residuals) < _CLEAR_DECAY * strays)
