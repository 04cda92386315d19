"""The charge and energy of each pulse in a captured waveform."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from instruments.core.roles import Flags, Floats, Status
from labctl.analysis.curves import scatter
from labctl.analysis.tables.table import Table

RECORD_LABELS = ("pulse", "cycle", "condition", "repeat")
_AT_REST, _ON, _FULLY_ON = 0.02, 0.1, 0.3  # shares of the highest voltage
_MOST_UNSETTLED = 0.25  # of the samples of a pulse and its gap
_MOST_UNSETTLED_ON_TOP = 0.5
_FEWEST_SAMPLES = 5
_UNRECORDED = 20  # sample intervals: a longer wait at 0 V lies between two captures


class CapturedPulse(NamedTuple):
    """Integrals are NaN if flagged samples hide too much of the pulse."""

    amplitude: float
    time: Floats  # from the start of the pulse
    voltage: Floats
    current: Floats
    charge: float = np.nan
    charge_error: float = np.nan
    late_charge: float = np.nan  # from the middle of the pulse on
    energy: float = np.nan
    energy_error: float = np.nan


def _rows_of_pulses(time: Floats, voltage: Floats) -> list[NDArray[np.intp]]:
    """Cut halfway between pulses, or where the recording paused between them.

    Noise on an edge makes runs that never get fully on.
    """
    rows, peak = np.arange(len(voltage)), np.abs(voltage).max()
    side = np.sign(voltage) * (np.abs(voltage) > _ON * peak)
    runs = np.split(rows, np.flatnonzero(np.diff(side)) + 1)
    cores = [run for run in runs if np.abs(voltage[run]).max() > _FULLY_ON * peak]
    waits, cuts = np.abs(np.diff(time)), []
    for before, after in pairwise(cores):
        between = waits[before[-1] : after[0]]
        usual = max(np.median(between), np.median(waits[before[0] : after[0]]))
        paused = between.max() > _UNRECORDED * usual
        cuts.append(before[-1] + 1 + (between.argmax() if paused else (len(between) - 1) // 2))
    return np.split(rows, cuts) if cores else []


def _integrate(time: Floats, voltage: Floats, current: Floats, status: Flags) -> CapturedPulse:
    top = np.abs(voltage) >= 0.9 * np.abs(voltage).max()
    amplitude = float(np.median(voltage[top]))
    on = np.flatnonzero(np.abs(voltage) >= abs(amplitude) / 2)
    time = time - time[on[0]]
    # An edge may overload the meter as it charges the cable. That loses charge, but no energy.
    unsettled = (status & Status.UNSETTLED.value) > 0
    if (
        status[~unsettled].any()
        or unsettled.mean() > _MOST_UNSETTLED
        or unsettled[top].mean() > _MOST_UNSETTLED_ON_TOP
        or len(time) < _FEWEST_SAMPLES
    ):
        return CapturedPulse(amplitude, time, voltage, current)
    # A settling meter delays charge but loses none, so those samples belong in the charge. In the
    # energy they would count what a capacitor takes on one edge, and miss what it gives back.
    settled = ~unsettled
    noise = _noise_of(current[settled]) * np.gradient(time)
    late = time >= time[on[-1]] / 2
    return CapturedPulse(
        amplitude,
        time,
        voltage,
        current,
        float(np.trapezoid(current, time)),
        float(np.linalg.norm(noise)),
        float(np.trapezoid(current[late], time[late])),
        float(np.trapezoid((voltage * current)[settled], time[settled])),
        float(np.linalg.norm(noise * voltage)),
    )


def _noise_of(current: Floats) -> float:
    """A quiet meter gives most readings one code, but is still no finer than its step."""
    steps = np.diff(np.unique(current))
    return max(scatter(current), float(steps.min()) / 12**0.5 if len(steps) > 1 else 0.0)


def _record(table: Table) -> list[CapturedPulse]:
    time, status = table["time"], table["status"]
    voltage = np.nan_to_num(table["voltage"])
    resting = (np.abs(voltage) <= _AT_REST * np.abs(voltage).max()) & (status == 0)
    current = table["current"] - (np.median(table["current"][resting]) if resting.any() else 0.0)
    return [
        _integrate(time[rows], voltage[rows], current[rows], status[rows])
        for rows in _rows_of_pulses(time, voltage)
    ]


def captured_pulses(table: Table) -> list[list[CapturedPulse]]:
    """The pulses of each record, with the current at 0 V taken off as the meter's offset.

    A new record starts wherever a `pulse`, `cycle`, `condition` or `repeat` column changes.
    """
    changes = [np.diff(table[name]) != 0 for name in RECORD_LABELS if name in table]
    starts = np.flatnonzero(np.any(changes, axis=0)) + 1
    records = np.split(np.arange(table.rows), starts)
    return [_record(table.where(rows)) for rows in records]
