"""Finds the pulses in a gate voltage that was measured, and so has noise, edges and a bias."""

import numpy as np

from instruments.core.roles import Floats
from labctl.analysis.core.stimulus import is_swept
from labctl.analysis.curves import scatter
from labctl.analysis.tables.table import Table

_AT_REST, _BEGUN, _HALF_ON = 0.1, 0.25, 0.5  # of the highest pulse
_ON_TOP = 0.9  # of a pulse's own height
_HALFWAY = 0.15  # of the samples; a sweep has a third of them in the middle third
_CLEAR = 8.0  # standard deviations


def gate_is_swept(trace: Table) -> bool:
    """Pulses from any resting voltage spend little time halfway."""
    if "gate_voltage" not in trace or not is_swept(gate := trace["gate_voltage"]):
        return False
    low, high = np.nanmin(gate), np.nanmax(gate)
    return bool(np.mean(np.abs(gate - (low + high) / 2) < (high - low) / 6) > _HALFWAY)


def with_clean_gate(trace: Table) -> Table:
    """An import with its gate at 1 on top of a pulse, at 0.5 on an edge and at 0 otherwise."""
    if not trace.imported or "gate_voltage" not in trace or trace.rows < 3:
        return trace
    return trace.having(gate_voltage=(_clean(np.nan_to_num(trace["gate_voltage"])), ""))


def _clean(gate: Floats) -> Floats:
    from scipy.ndimage import median_filter

    smooth = median_filter(gate, 3, mode="nearest")
    ends = gate[[0, -1]]  # a record may begin or end within a pulse
    rest = np.median(
        smooth[np.abs(smooth - ends[np.abs(ends).argmin()]) <= _BEGUN * np.ptp(smooth)]
    )
    height, clean = np.abs(gate - rest), np.zeros(len(gate))
    if (top := height.max()) <= max(_CLEAR * scatter(gate), _AT_REST * abs(rest)):
        return clean
    raised = height > _BEGUN * top
    edges = np.flatnonzero(np.diff(raised, prepend=False, append=False)).reshape(-1, 2)
    for start, end in edges:
        if (pulse := height[start:end]).max() > _HALF_ON * top:
            first, last = np.flatnonzero(pulse >= _ON_TOP * np.median(pulse))[[0, -1]]
            clean[start:end] = 0.5
            clean[start + first : start + last + 1] = 1.0
    return clean
