"""The resistance of a device that obeys Ohm's law."""

import numpy as np

from instruments.core.roles import Status
from labctl.analysis.core.columns import table_with
from labctl.analysis.core.fitting import fit_line
from labctl.analysis.core.registry import register_analysis
from labctl.analysis.core.results import (
    Missing,
    Result,
    Value,
)
from labctl.analysis.core.stimulus import check_varied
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
    )
    if good.rows >= 2 and np.ptp(voltage) > 0:
        line = fit_line(voltage, current)
        if np.ptp(current) > 0 and line.r_squared >= _OHMIC:
            return result.add(Value("resistance", 1 / line.slope, "ohm", count=good.rows))
    return result.add(
        Missing("resistance", "not ohmic" if good.rows > 2 else "too few good points")
    )
