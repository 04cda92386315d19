"""Figures of merit from a transistor's transfer and output curves."""

from typing import Literal, NamedTuple

import numpy as np

from instruments.core.roles import Floats
from instruments.core.settings import Amperes
from labctl.analysis.core.columns import table_with
from labctl.analysis.core.fitting import LineFit, NoFit, fit_line
from labctl.analysis.core.registry import register_analysis
from labctl.analysis.core.results import (
    Method,
    Missing,
    Result,
    Value,
)
from labctl.analysis.core.table import Table, groups
from labctl.storage.reader import Run

_WINDOW = 5  # the fewest points in a local line
_LEAST_ON_OFF = 3.0
_OFF_SHARE = 0.05  # of the points lie below the off current
_HYSTERESIS_LEVEL = 0.1  # of the largest current


class Crossing(NamedTuple):
    voltage: float
    error: float


def extrapolated_threshold(gate: Floats, drive: Floats) -> Crossing:
    """Where the steepest tangent meets zero. `drive` is the current, or its root in saturation."""
    window = max(_WINDOW, len(gate) // 10)
    x, y = gate - gate.mean(), drive - drive.mean()
    running = np.pad(np.cumsum([x, y, x * x, x * y], axis=1), ((0, 0), (1, 0)))
    x, y, xx, xy = running[:, window:] - running[:, :-window]  # the sums over each window
    spread = window * xx - x * x
    # Where the gate is held, rounding is all that is left of the spread.
    slopes = (window * xy - x * y) / np.where(spread > 1e-9 * spread.max(), spread, np.inf)
    steepest = slice(first := np.abs(slopes).argmax(), first + window)
    return _crossing(fit_line(gate[steepest], drive[steepest]), 0.0)


def voltage_at(gate: Floats, current: Floats, level: float) -> Crossing | None:
    """Where the current first passes a level, from a line through the four nearest points."""
    passes = np.flatnonzero(np.diff(current > level))
    if not len(passes):
        return None
    near = slice(max(passes[0] - 1, 0), passes[0] + 3)
    return _crossing(fit_line(gate[near], current[near]), level)


def _crossing(line: LineFit, level: float) -> Crossing:
    voltage = (level - line.intercept) / line.slope
    variance = line.intercept_error**2 + (voltage * line.slope_error) ** 2
    return Crossing(
        voltage, float(np.sqrt(abs(variance + 2 * voltage * line.covariance))) / abs(line.slope)
    )


@register_analysis("transfer")
def transfer(
    run: Run, regime: Literal["linear", "saturation"] = "linear", level: Amperes | None = None
) -> Result:
    """Threshold, hysteresis and on/off ratio of the last transfer curve.

    The threshold is where the steepest tangent to the current meets zero; in saturation, to its
    square root. The hysteresis is the gate voltage at which the rising sweep passes `level`, less
    that of the falling sweep, so it is positive for an anticlockwise n-type loop. The default
    level is a tenth of the largest current.
    """
    optional = ("time", "gate_current", "cycle")
    table = table_with(run, "gate_voltage", "drain_current", optional=optional).unflagged()
    if "cycle" in table:
        table = table.where(table["cycle"] == table["cycle"].max(initial=0))
    gate, current = table["gate_voltage"], np.abs(table["drain_current"])
    result = Result(Method("transfer_method", f"steepest tangent in the {regime} regime"))
    if 2 * np.count_nonzero(np.diff(gate)) < len(gate) - 1 and len(gate) >= _WINDOW:
        raise NoFit("The gate is held for most of these readings. For such curves, use output.")
    if not (branches := _branches(gate)):
        raise NoFit(f"A transfer curve needs {_WINDOW} unflagged points. Measure more of them.")
    result.add(*_extremes(table).values())
    scatter = np.median(np.abs(np.diff(table["drain_current"], 2)))
    on, off = result.number("on_current_A"), result.number("off_current_A")
    if on <= _LEAST_ON_OFF * max(off, scatter):
        return result.add(Missing("transfer", "did not turn on"))
    drive = np.sqrt(current) if regime == "saturation" else current
    for name, rows in branches.items():
        voltage, error = extrapolated_threshold(gate[rows], drive[rows])
        result.add(Value(f"{name}_threshold", voltage, "V", error, len(gate[rows])))
    if len(branches) == 2:
        level = level or _HYSTERESIS_LEVEL * current.max()
        rising, falling = (
            voltage_at(gate[rows], current[rows], level) for rows in branches.values()
        )
        result.add(Value("hysteresis_level", level, "A"))
        if rising and falling:
            error = np.hypot(rising.error, falling.error)
            result.add(Value("hysteresis", rising.voltage - falling.voltage, "V", error, len(gate)))
        else:
            result.add(Missing("hysteresis", "one sweep does not pass the level"))
    return result


def _branches(gate: Floats) -> dict[str, slice]:
    """The first rising and the first falling stretch that are long enough, in that order."""
    moving = np.flatnonzero(np.diff(gate))
    direction = np.sign(np.diff(gate)[moving])
    found: dict[str, slice] = {}
    for steps in np.split(moving, np.flatnonzero(np.diff(direction)) + 1):
        if len(steps) + 1 >= _WINDOW:
            name = "rising" if gate[steps[0] + 1] > gate[steps[0]] else "falling"
            found.setdefault(name, slice(steps[0], steps[-1] + 2))
    return dict(sorted(found.items(), reverse=True))


def _extremes(table: Table) -> Result:
    gate, current = table["gate_voltage"], np.abs(table["drain_current"])
    # In a loop the current goes on rising after the turn, so "on" is at the end of the sweep.
    on = max(gate.argmax(), gate.argmin(), key=lambda row: current[row])
    off = np.quantile(current, _OFF_SHARE)
    result = Result(
        Value("on_voltage", gate[on], "V"),
        Value("on_current", current[on], "A", count=1),
        Value("off_current", off, "A", count=table.rows),
    )
    if off:
        result.add(Value("on_off_ratio", current[on] / off, count=table.rows))
    if "gate_current" in table:
        result.add(Value("on_gate_current", table["gate_current"][on], "A", count=1))
    if "time" in table:
        steps = np.abs(np.diff(gate))
        rate = steps.sum() / np.diff(table["time"])[steps > 0].sum()
        result.add(Value("sweep_rate", rate, "V/s", count=table.rows))
    return result


@register_analysis("output")
def output(run: Run) -> Result:
    """The channel conductance near 0 V, and the largest current, at each gate voltage."""
    every = table_with(run, "drain_voltage", "gate_voltage", "drain_current")
    table = every.unflagged()
    gates, lines, fitted, largest = [], [], [], []
    for (gate,), rows in groups(table["gate_voltage"]):
        voltage, current = table["drain_voltage"][rows], table["drain_current"][rows]
        if len(np.unique(voltage)) > 2:
            near = np.abs(voltage) <= np.unique(np.abs(voltage))[:3].max()
            gates.append(gate)
            lines.append(fit_line(voltage[near], current[near]))
            fitted.append(int(near.sum()))
            largest.append(np.abs(current).max())
    if not gates:
        raise NoFit("No gate voltage has unflagged readings at three drain voltages.")
    slopes, errors = [line.slope for line in lines], [line.slope_error for line in lines]
    result = Result(
        Method("output_method", "a line through the three drain voltages nearest 0 V"),
        Value("gate_voltages", gates, "V"),
        Value("channel_conductance", slopes, "S", errors, fitted),
        Value("largest_current", largest, "A", count=1),
    )
    if left_out := np.setdiff1d(every["gate_voltage"], gates).tolist():
        result.add(Value("gate_voltages_left_out", left_out, "V"))
    return result
