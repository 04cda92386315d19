"""The time constant with which a current dies away after a stimulus."""

from contextlib import suppress
from functools import partial
from typing import Annotated

import numpy as np

from instruments.core.roles import Floats
from instruments.core.settings import Seconds, measured_in
from instruments.core.units import format_quantity
from labctl.analysis.core.fitting import CurveFit, NoFit
from labctl.analysis.core.registry import register_analysis
from labctl.analysis.core.results import (
    Method,
    Missing,
    Remark,
    Result,
    Value,
)
from labctl.analysis.core.series import check_forwards
from labctl.analysis.core.stimulus import check_left_alone, holds_levels
from labctl.analysis.curves import scatter
from labctl.analysis.tables.columns import table_with
from labctl.analysis.tables.table import Table
from labctl.analysis.transistor.exponentials import (
    curve_of,
    determined,
    fit_exponentials,
    fitted_values,
    wanders,
)
from labctl.analysis.transistor.gate_pulses import gate_is_swept, with_clean_gate
from labctl.plotting import Axis, Figure, Panel
from labctl.storage.reader import Run
from procedures.synaptic.spikes import find_spikes

Instant = Annotated[float, measured_in("s")]

_CLEAR_PEAK, _ON_TOP = 6.0, 3.0  # standard deviations
_LEAST_PEAK = 0.3  # of the largest departure from the final level
_SETTLED = 0.1  # of the step in voltage
_FEWEST_POINTS = 4


@register_analysis("decay")
def decay(run: Run, start: Instant | None = None, duration: Seconds | None = None) -> Result:
    """One exponential, I = I1 exp(-t/τ) + I0, fitted to the current after a stimulus.

    The fit begins after `start`: by default the end of the last gate pulse, or without a gate
    voltage the last step in an import's bias, or else the end of the peak or dip. It lasts for
    `duration`, or to the end of the record.
    """
    optional = ("gate_voltage", "pulse", "voltage", "amplitude")
    table = table_with(run, "time", "current", optional=optional)
    if not gate_is_swept(table):
        table = with_clean_gate(table)
    time, current = table["time"], table["current"]
    check_forwards(run, time)
    good = (table["status"] == 0) & np.isfinite(current) & np.isfinite(time)
    if start is None:
        ends = time[:0]
        if "gate_voltage" in table:
            ends = time[table["gate_voltage"] != 0] if table.imported else find_spikes(table).end
        elif table.imported and "voltage" in table:
            ends = _before_last_bias(table)
        start = ends[-1] if len(ends) else _end_of_peak(time[good], current[good])
    good &= (time > start) & (time <= start + (duration or np.inf))
    # A record of another kind may end near its largest current, and leave too little to judge.
    judged = good if good.sum() >= _FEWEST_POINTS else slice(None)
    check_left_alone(run, table.where(judged))
    result = Result(Method("decay_method", "least squares of one exponential and a constant"))
    result.add(Value("decay_start", start, "s"), Value("decay_points", int(good.sum())))
    result.figure = partial(_figure, table, start)
    with suppress(NoFit):
        fit = fit_exponentials(since := time[good] - start, current[good], 1)
        if determined(fit, 1, since) and not wanders(fit, current[good]):
            units = {"decay_amplitude": "A", "decay_time": "s", "decay_level": "A"}
            quality = Value("decay_r_squared", fit.r_squared, count=len(fit.residuals))
            result.figure = partial(_figure, table, start, fit, since[-1])
            return result.add(*fitted_values(fit, units), quality)
        if fit.r_squared > 0.5:
            result.add(Remark("decay_note", "The current changes, but not as one exponential."))
    return result.add(Missing("decay", "no decay found"))


def _before_last_bias(table: Table) -> Floats:
    """The times before the voltage settled for the last time. A cell may be read after a stress."""
    voltage = table.applied
    if not holds_levels(voltage):
        return table["time"][:0]
    return np.asarray(table["time"][np.abs(voltage - voltage[-1]) > _SETTLED * np.ptp(voltage)])


def _end_of_peak(time: Floats, current: Floats) -> float:
    """The last sample on top of the peak or dip, which may be flat.

    If the current has been both above and below its final level, the earlier was its baseline.
    """
    if len(time) < _FEWEST_POINTS:
        return float(time[0]) if len(time) else 0.0
    away, noise = current - np.median(current[-1 - len(current) // 10 :]), scatter(current)
    least = max(_CLEAR_PEAK * noise, _LEAST_PEAK * np.abs(away).max())
    ends = [
        np.flatnonzero(side >= side.max() - _ON_TOP * noise)[-1]
        for side in (away, -away)
        if side.max() > least
    ]
    return float(time[max(ends, default=0)])


def _figure(table: Table, start: float, fit: CurveFit | None = None, span: float = 0.0) -> Figure:
    good = table.unflagged()
    panel = Panel(Axis("time", "s"), Axis("current", "A"))
    panel.points(good["time"], good["current"], "readings").vertical(start, "start")
    if fit:
        since = span * np.linspace(0, 1, 300) ** 2
        label = f"τ = {format_quantity(fit.values[1], 's', 3)}"
        panel.line(start + since, curve_of(fit, since), label, "fit")
    return Figure("Decay", panel)
