"""The channel conductance from a transistor's output curves."""

from functools import partial
from typing import NamedTuple

import numpy as np

from instruments.core.roles import Floats
from labctl.analysis.core.fitting import LineFit, NoFit, fit_line
from labctl.analysis.core.registry import register_analysis
from labctl.analysis.core.results import Method, Missing, Remark, Result, Value
from labctl.analysis.core.series import noise_on_curve
from labctl.analysis.curves import varies
from labctl.analysis.tables.columns import table_with
from labctl.analysis.tables.table import groups
from labctl.plotting import Axis, Figure, Panel
from labctl.storage.reader import Run

_LEAST_STEP = 2e-3  # volts: a measured gate voltage wanders by less
_FEWEST = 3  # drain voltages
_NEAR_ZERO = 0.2  # of the largest drain voltage
_SLOPE_ERROR = 0.05  # a line is widened until its slope is this well known
_CLEAR = 3.0  # standard errors
_METHOD = "a line through the three drain voltages nearest 0 V, or more of them in noise"


class OutputCurve(NamedTuple):
    """There is no line if the sweep does not come near 0 V, or its slope is lost in the noise."""

    gate: float
    voltage: Floats
    current: Floats
    line: LineFit | None
    fitted: Floats  # the voltages that the line goes through


@register_analysis("output")
def output(run: Run) -> Result:
    """The channel conductance near 0 V, and the largest current, at each gate voltage."""
    table = table_with(run, "drain_voltage", "gate_voltage", "drain_current", optional=("curve",))
    gate, voltage, current = table["gate_voltage"], table["drain_voltage"], table["drain_current"]
    good = table["status"] == 0
    if table.imported and (current[good] >= 0).all():  # it may be a magnitude
        current = np.copysign(current, voltage)
    elif table.imported and voltage[good] @ current[good] < 0:  # or that of the source
        current = -current
    curves, left_out, repeats = [], [], 1
    for _, rows in groups(_steps(gate)):
        if "curve" in table:  # a later run may find the device in another state, or another device
            sweeps = [rows[each] for _, each in groups(table["curve"][rows])]
            if all(varies(voltage[each]) for each in sweeps):
                rows, repeats = sweeps[-1], max(repeats, len(sweeps))
        level, kept = float(np.median(gate[rows])), rows[good[rows]]
        is_held = np.ptp(gate[rows]) <= 10 * _LEAST_STEP
        if is_held and len(np.unique(voltage[kept])) >= _FEWEST and varies(voltage[kept]):
            curves.append(_curve(level, voltage[kept], current[kept]))
        elif np.isfinite(level):
            left_out.append(level)
    if not curves:
        raise NoFit("No gate voltage has unflagged readings at three drain voltages.")
    slopes = [each.line.slope if each.line else None for each in curves]
    errors = [each.line.slope_error if each.line else None for each in curves]
    fitted = [len(each.fitted) for each in curves]
    result = Result(
        Method("output_method", _METHOD),
        Value("gate_voltages", [each.gate for each in curves], "V"),
        Value("channel_conductance", slopes, "S", errors, fitted),
        Value("points_fitted", fitted),
        Value("largest_current", [np.abs(each.current).max() for each in curves], "A", count=1),
        figure=partial(_figure, curves),
    )
    if None in slopes:
        result.add(
            Missing(
                "note",
                "A curve that is lost in noise near 0 V, or stays far from it, has no slope.",
            )
        )
    if repeats > 1:
        result.add(Remark("runs_note", f"the last of {repeats} runs. Choose another with record="))
    if left_out:
        result.add(Value("gate_voltages_left_out", left_out, "V"))
    return result


def _steps(gate: Floats) -> Floats:
    """For each row, the number of its gate voltage."""
    levels, which = np.unique(gate, return_inverse=True)
    return np.asarray(np.cumsum(~(np.diff(levels, prepend=levels[0]) <= _LEAST_STEP))[which], float)


def _curve(gate: float, voltage: Floats, current: Floats) -> OutputCurve:
    size = np.abs(voltage)
    reaches = np.unique(size)
    curve = OutputCurve(gate, voltage, current, None, voltage[:0])
    if reaches[0] > _NEAR_ZERO * reaches[-1]:
        return curve
    count = min(_FEWEST, len(reaches))
    while True:
        near = size <= reaches[count - 1]
        line = fit_line(voltage[near], current[near])
        # Three points tell little of their own noise, so their neighbours are asked too.
        around = current[size <= reaches[: max(count, 10)][-1]]
        noise = noise_on_curve(around) if len(around) >= 10 else 0.0
        error = noise / np.sqrt(near.sum()) / voltage[near].std()
        count += 1 + count // 5
        is_widest = count > len(reaches) or reaches[count - 1] > _NEAR_ZERO * reaches[-1]
        if error <= _SLOPE_ERROR * line.slope or is_widest:
            break
    if line.slope <= _CLEAR * (error := max(error, line.slope_error)):
        return curve
    return curve._replace(line=line._replace(slope_error=error), fitted=voltage[near])


def _figure(curves: list[OutputCurve]) -> Figure:
    panel = Panel(Axis("drain voltage", "V"), Axis("drain current", "A"))
    for number, each in enumerate(curves):
        label = f"gate at {each.gate:.3g} V" if number in (0, len(curves) - 1) else ""
        panel.line(each.voltage, each.current, label, colour=number / max(len(curves) - 1, 1))
        if each.line:
            ends = _NEAR_ZERO * np.array([min(each.voltage.min(), 0), max(each.voltage.max(), 0)])
            panel.line(ends, each.line.intercept + each.line.slope * ends, "slope at 0 V", "fit")
    return Figure("Output curves", panel)
