"""Tells from the readings what was done to a device, so that an analysis can refuse other data."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from instruments.core.errors import Refused
from instruments.core.roles import Floats
from labctl.analysis.curves import scatter, varies
from labctl.analysis.tables.columns import measured_tables, table_with
from labctl.analysis.tables.table import Columns, Table
from labctl.storage.reader import Run

_DRIVEN, _AT_REST = 0.1, 0.03  # of the highest voltage
_FLAT = 0.04  # of a level
_HELD_SHARE, _RESTING_SHARE = 0.6, 0.08
_CHARGING_SHARE = 0.15  # of the charge
_MOSTLY = 0.7
_CLEAR = 5.0  # standard deviations
_DIGITISER_NOISE = 0.03  # volts, from peak to peak
_FEWEST_TO_JUDGE = 20

PULSE_COLUMNS = ("pulse", "amplitude", "polarity")


def goes_by_time(reads: Table) -> bool:
    """Whether reads have a clock and nothing that tells of pulses, as those of retention do."""
    return "time" in reads and reads.keys().isdisjoint(PULSE_COLUMNS)


def sweep_table(run: Run) -> Table:
    """The voltage and current of a sweep, with flagged rows still in them."""
    table = table_with(run, "voltage", "current", optional=("cycle",))
    good = table.unflagged()
    if table.rows < 2:
        raise Refused(f"{run.path} holds no sweep, only one reading or none. Measure one with iv.")
    check_varied(run, table.applied)
    if holds_levels(good.applied):
        raise Refused(
            f"{run.path} holds the waveform of pulses, and this analysis needs a sweep. Measure "
            "one with iv or pulse-iv, or analyse the waveform with pulse-energy or polarisation."
        )
    if is_charging(good.applied, good["current"]):
        raise Refused(
            f"Much of the current in {run.path} runs against the voltage, as a capacitor's does, "
            "so it does not show conduction. Sweep more slowly, or use pv-loop or polarisation."
        )
    return table


def check_varied(run: Run, voltage: Floats) -> None:
    if len(voltage) > 1 and _is_steady(voltage):
        raise Refused(
            f"{run.path} holds readings at one voltage, and this analysis needs a sweep. Measure "
            "one with iv, or analyse a series of pulses with pulse-response."
        )


def is_swept(voltage: Floats) -> bool:
    """Whether the voltage keeps moving. Pulses of any shape stay at 0 V or at their top."""
    size = np.abs(voltage[np.isfinite(voltage)])
    if len(size) < _FEWEST_TO_JUDGE or _is_steady(voltage):
        return False
    resting = _staying(size <= _AT_REST * size.max())
    return bool(resting.mean() < _RESTING_SHARE) and not holds_levels(voltage)


def check_left_alone(run: Run, table: Mapping[str, NDArray[Any]]) -> None:
    """Refuse readings during which the device was driven, as any stream of the run shows."""
    for each in (table, *_events_during(run, table["time"])):
        if np.any(np.nan_to_num(each.get("amplitude", 0.0))):
            raise Refused(
                f"{run.path} has pulses between its readings, so it does not show a device that "
                "is left alone. Measure that with retention, relaxation, epsc or noise."
            )
        for name in ("voltage", "gate_voltage"):
            if name in each and not _is_steady(each.get(f"applied_{name}", each[name])):
                raise Refused(
                    f"The {name.replace('_', ' ')} changes along these readings of {run.path}, "
                    "and this analysis needs a steady bias."
                )


def _events_during(run: Run, time: Floats) -> list[Columns]:
    """From the streams that list pulses or records: the pulses meanwhile, and the biases."""
    events: list[Columns] = []
    for stream in measured_tables(run):
        if "current" in stream or not len(time):
            continue
        if "time" in stream and "amplitude" in stream:
            during = (stream["time"] > time[0]) & (stream["time"] < time[-1])
            events.append({"amplitude": stream["amplitude"][during]})
        if "start" in stream and "voltage" in stream:
            first, last = np.searchsorted(stream["start"], time[[0, -1]], "right")
            records = slice(max(first - 1, 0), last)
            if "reference" in stream and stream["reference"][records].all():
                records = slice(last)  # a reference at 0 V only follows the step from the bias
            events.append({"voltage": stream["voltage"][records]})
    return events


def _is_steady(voltage: Floats) -> bool:
    """A digitised voltage is steady if it is no more than its noise away from one level."""
    voltage = voltage[np.isfinite(voltage)]
    if not varies(voltage) or len(voltage) < _FEWEST_TO_JUDGE:
        return not varies(voltage)
    # A coarse sweep is as rough as noise, but larger.
    most = max(abs(np.median(voltage)) / 2, _DIGITISER_NOISE)
    return bool(np.ptp(voltage) < min(3 * _CLEAR * scatter(voltage), most))


def holds_levels(voltage: Floats) -> bool:
    """Whether the stretches away from 0 V are mostly flat, each at its own median."""
    voltage = voltage[np.isfinite(voltage)]
    if len(voltage) < _FEWEST_TO_JUDGE or not np.ptp(voltage):
        return False
    side = np.sign(voltage) * (np.abs(voltage) > _DRIVEN * np.abs(voltage).max())
    starts = np.flatnonzero(np.diff(side, prepend=np.nan))
    lengths = np.diff(starts, append=len(voltage))
    ranked = voltage[np.lexsort((voltage, np.repeat(starts, lengths)))]
    level = np.repeat(ranked[starts + lengths // 2], lengths)
    tolerance = _FLAT * np.minimum(np.abs(level), np.ptp(voltage))
    tolerance += min(3 * scatter(voltage), _DIGITISER_NOISE / 2)
    held = _staying((side != 0) & (np.abs(voltage - level) <= tolerance))
    return bool(held.sum() > _HELD_SHARE * np.count_nonzero(side))


def _staying(there: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """The samples in runs of three or more. A sweep may read twice where it turns."""
    runs = there[:-2] & there[1:-1] & there[2:]
    staying: NDArray[np.bool_] = np.convolve(runs, [True] * 3)
    return staying


def is_charging(voltage: Floats, current: Floats) -> bool:
    """The current may be a magnitude, or that of the grounded terminal."""
    if len(current) < _FEWEST_TO_JUDGE:
        return False
    clear = np.abs(current) > _CLEAR * scatter(current)
    clear &= np.abs(voltage) > _DRIVEN * np.abs(voltage).max()
    if not (np.any(current[clear] > 0) and np.any(current[clear] < 0)):
        return False
    along = np.average(voltage[clear] * current[clear] > 0, weights=np.abs(current[clear]))
    # A ferroelectric keeps most of its charge, but gives some back all the way from both tips.
    against = (voltage * current < 0) == (along > 0.5)
    returning = (np.gradient(np.abs(voltage)) < 0) & (np.abs(voltage) > _DRIVEN * np.ptp(voltage))
    ways_back = returning & (voltage > 0), returning & (voltage < 0)
    shares = [(clear & against)[way].sum() / max(way.sum(), 1) for way in ways_back]
    gives_back = np.mean(shares) > _MOSTLY  # leakage may hide that near one tip
    return bool(gives_back or _CHARGING_SHARE < along < 1 - _CHARGING_SHARE)
