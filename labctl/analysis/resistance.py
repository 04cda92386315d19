import numpy as np

from instruments.roles import Status
from labctl.analysis.catalogue import Result, register_analysis
from labctl.analysis.columns import columns
from labctl.storage.reader import Run

_OHMIC = 0.999  # the least R² at which one resistance describes the curve


@register_analysis("resistance")
def resistance(run: Run) -> Result:
    """A straight line through the unflagged points. A curved sweep gets no resistance."""
    stream = columns(run, "voltage", "current")
    status = stream["status"]
    voltage, current = stream["voltage"][status == 0], stream["current"][status == 0]
    result: Result = {
        "points": len(status),
        "points_in_compliance": int(np.count_nonzero(status & Status.COMPLIANCE.value)),
        "points_flagged": int(np.count_nonzero(status)),
    }
    if len(voltage) >= 2 and np.ptp(voltage) > 0 and np.ptp(current) > 0:
        explained = np.corrcoef(voltage, current)[0, 1] ** 2
        if explained >= _OHMIC:
            result["resistance_ohm"] = 1 / np.polyfit(voltage, current, 1)[0]
    return result
