"""The resistance of a device that obeys Ohm's law."""

import numpy as np

from instruments.roles import Status
from labctl.analysis.core.columns import columns
from labctl.analysis.core.fitting import fit_line
from labctl.analysis.core.registry import Result, register_analysis
from labctl.analysis.core.stimulus import check_varied
from labctl.storage.reader import Run

_OHMIC = 0.999  # the least R² at which one resistance describes the curve


@register_analysis("resistance")
def resistance(run: Run) -> Result:
    """A straight line through the unflagged points. A curved sweep gets no resistance."""
    stream = columns(run, "voltage", "current")
    check_varied(run, stream["voltage"])
    status = stream["status"]
    voltage, current = stream["voltage"][status == 0], stream["current"][status == 0]
    result: Result = {
        "points": len(status),
        "points_in_compliance": int(np.count_nonzero(status & Status.COMPLIANCE.value)),
        "points_flagged": int(np.count_nonzero(status)),
    }
    if len(voltage) >= 2 and np.ptp(voltage) > 0:
        line = fit_line(voltage, current)
        if np.ptp(current) > 0 and line.r_squared >= _OHMIC:
            return result | {"resistance_ohm": 1 / line.slope}
    return result | {"resistance": "not ohmic" if len(voltage) > 2 else "too few good points"}
