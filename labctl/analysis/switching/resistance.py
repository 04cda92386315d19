"""The resistance of a device that obeys Ohm's law."""

from functools import partial

import numpy as np

from instruments.core.roles import Floats, Status
from instruments.core.units import format_quantity
from labctl.analysis.core.fitting import LineFit, fit_line
from labctl.analysis.core.registry import register_analysis
from labctl.analysis.core.results import (
    Missing,
    Result,
    Value,
)
from labctl.analysis.core.stimulus import check_varied
from labctl.analysis.switching.excursions import signed_current
from labctl.analysis.tables.columns import table_with
from labctl.analysis.tables.table import Table
from labctl.plotting import Axis, Figure, Panel
from labctl.storage.reader import Run

_OHMIC = 0.999  # the least R², noise apart, at which one resistance describes the curve
_NOISIEST, _FEWEST_NOISY = 0.9, 20  # R² with the noise, and points
_CLEAR = 4.0


@register_analysis("resistance")
def resistance(run: Run) -> Result:
    """A straight line through the unflagged points. A sweep that bends beyond noise has none."""
    table = table_with(run, "voltage", "current")
    check_varied(run, table["voltage"])
    if table.imported and (rows := table["status"] == 0).any():  # it may hold magnitudes
        signed = table["current"].copy()
        signed[rows] = signed_current(table["voltage"][rows], signed[rows])
        table = table.having(current=(signed, "A"))
    status, good = table["status"], table.unflagged()
    voltage, current = good["voltage"], good["current"]
    result = Result(
        Value("points", table.rows),
        Value("points_in_compliance", int(np.count_nonzero(status & Status.COMPLIANCE.value))),
        Value("points_flagged", table.rows - good.rows),
        figure=partial(_figure, table),
    )
    if good.rows >= 2 and np.ptp(voltage) > 0:
        line = fit_line(voltage, current)
        if line.slope > 0 and _is_straight(voltage, current, line):
            result.figure = partial(_figure, table, line)
            error = line.slope_error / line.slope**2 if good.rows > 2 else None
            return result.add(Value("resistance", 1 / line.slope, "ohm", error, good.rows))
    return result.add(
        Missing("resistance", "not ohmic" if good.rows > 2 else "too few good points")
    )


def _is_straight(voltage: Floats, current: Floats, line: LineFit) -> bool:
    """A bend or a loop makes neighbouring residuals alike, and noise does not."""
    if line.r_squared >= _OHMIC or line.r_squared < _NOISIEST or len(current) < _FEWEST_NOISY:
        return line.r_squared >= _OHMIC
    residuals = current - line.intercept - line.slope * voltage
    bend = np.mean(residuals[1:] * residuals[:-1])
    chance = _CLEAR * np.mean(np.diff(residuals, 2) ** 2) / 6 / np.sqrt(len(current))
    return bool(bend < (1 - _OHMIC) * current.var() + chance)


def _figure(table: Table, line: LineFit | None = None) -> Figure:
    voltage, current, flagged = table["voltage"], table["current"], table["status"] > 0
    panel = Panel(Axis("voltage", "V"), Axis("current", "A"))
    panel.points(voltage[~flagged], current[~flagged], "readings")
    panel.points(voltage[flagged], current[flagged], "flagged, left out", "flagged")
    if line:
        ends = np.array([voltage[~flagged].min(), voltage[~flagged].max()])
        found = format_quantity(1 / line.slope, "ohm")
        panel.line(ends, line.intercept + line.slope * ends, f"straight line: {found}", "fit")
    return Figure("Resistance" if line else "Resistance: no straight line fits", panel)
