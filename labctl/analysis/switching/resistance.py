"""The resistance of a device that obeys Ohm's law."""

from functools import partial

import numpy as np

from instruments.core.roles import Status
from instruments.core.units import format_quantity
from labctl.analysis.core.columns import table_with
from labctl.analysis.core.fitting import LineFit, fit_line
from labctl.analysis.core.registry import register_analysis
from labctl.analysis.core.results import (
    Missing,
    Result,
    Value,
)
from labctl.analysis.core.stimulus import check_varied
from labctl.analysis.core.table import Table
from labctl.plotting import Axis, Figure, Panel
from labctl.storage.reader import Run

_OHMIC = 0.999  # the least R² at which one resistance describes the curve


@register_analysis("resistance")
def resistance(run: Run) -> Result:
    """A straight line through the unflagged points. A curved sweep gets no resistance."""
    table = table_with(run, "voltage", "current")
    check_varied(run, table["voltage"])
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
        result.figure = partial(_figure, table, line)
        if np.ptp(current) > 0 and line.r_squared >= _OHMIC:
            return result.add(Value("resistance", 1 / line.slope, "ohm", count=good.rows))
    return result.add(
        Missing("resistance", "not ohmic" if good.rows > 2 else "too few good points")
    )


def _figure(table: Table, line: LineFit | None = None) -> Figure:
    voltage, current, flagged = table["voltage"], table["current"], table["status"] > 0
    panel = Panel(Axis("voltage", "V"), Axis("current", "A"))
    panel.points(voltage[~flagged], current[~flagged], "readings")
    panel.points(voltage[flagged], current[flagged], "flagged, left out", "flagged")
    if line:
        ends = np.array([voltage[~flagged].min(), voltage[~flagged].max()])
        is_ohmic = line.slope != 0 and line.r_squared >= _OHMIC
        found = format_quantity(1 / line.slope, "ohm") if is_ohmic else "not ohmic"
        panel.line(ends, line.intercept + line.slope * ends, f"straight line: {found}", "fit")
    return Figure("Resistance", panel)
