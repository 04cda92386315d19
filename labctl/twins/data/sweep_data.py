"""Finds the current-voltage loops and the transfer curves in a run."""

import math
from collections.abc import Iterator

import numpy as np

from instruments.core.roles import Floats
from labctl.analysis.switching.branches import Branch
from labctl.analysis.switching.excursions import Excursion, cycles_in
from labctl.analysis.switching.transitions import judge
from labctl.analysis.tables.columns import holds, table_with
from labctl.analysis.tables.table import Table
from labctl.storage.reader import Run
from labctl.twins.data.conditions import AssumedConditions
from labctl.twins.data.traces import StimulusResponse

_POINTS = (11, 16, 21, 26, 31, 41, 51, 61, 81, 101)  # of a branch; few, so that cycles share a grid
_MOST_CYCLES = 200
_SWITCHED = 2.0  # a ratio of currents
_FLAT = 0.02  # over the last tenth of the voltage, where a resistor's current rises by 7 %


def sweep_cycles(
    run: Run, device: str, conditions: AssumedConditions
) -> tuple[list[StimulusResponse], int]:
    """Each cycle on an even grid with its set first, and the polarity that sets, or 0."""
    table = table_with(run, "voltage", "current", optional=("cycle", "time"))
    cycles = cycles_in(table)
    cycles = cycles[:: 1 + len(cycles) // _MOST_CYCLES]
    found = (judge(each) for cycle in cycles for each in cycle)
    switched = (each for each in found if each.transition and each.transition.ratio >= _SWITCHED)
    votes = sum(each.polarity * (1 if each.kind == "set" else -1) for each in switched)
    polarity, dwell = int(np.sign(votes)), _dwell(table, conditions)
    ordered = (
        cycle[::-1] if len(cycle) == 2 and cycle[1].polarity == polarity else cycle
        for cycle in cycles
    )
    return [_on_grid(cycle, dwell, device) for cycle in ordered], polarity


def transfer_curves(
    run: Run, device: str, conditions: AssumedConditions
) -> Iterator[StimulusResponse]:
    optional = ("cycle", "time")
    drain_if_known = ("drain_voltage",) * holds(run, "drain_voltage")  # less any resistor's drop
    table = table_with(run, "gate_voltage", "drain_current", *drain_if_known, optional=optional)
    gate = table["gate_voltage"]
    if (drain := table.get("drain_voltage")) is None:
        drain = np.full(len(gate), conditions.get("read_voltage"))
    current = np.where(table["status"] == 0, table["drain_current"], np.nan)
    if np.nansum(current * drain) < 0:
        current = -current
    dwell, known = _dwell(table, conditions), np.flatnonzero(np.isfinite(gate + drain))
    cycle = table.get("cycle", np.zeros(len(gate)))[known]
    parts = np.split(known, np.flatnonzero(np.diff(cycle)) + 1)
    for part in parts if np.ptp(gate[parts[0]]) else [known]:  # output curves stay one family
        stride = 1 + len(part) // (4 * _POINTS[-1])
        if np.isfinite(current[rows := part[::stride]]).any():
            ones = np.ones(len(rows))
            readings = current[None, rows]
            stimulus = gate[rows], ones * dwell * stride
            yield StimulusResponse(
                "transfer", *stimulus, readings, (device,), drain[rows], ones * np.inf, ones * 0
            )


def _dwell(table: Table, conditions: AssumedConditions) -> float:
    if "time" in table and len(table["time"]) > 1:
        dwell = float(np.nanmedian(np.diff(table["time"])))
        if dwell > 0:
            return dwell
    return conditions.get("step_time")


def _on_grid(cycle: list[Excursion], dwell: float, device: str) -> StimulusResponse:
    parts: list[Floats] = []
    for excursion in cycle:
        polarity, out, back = excursion
        count = min(_POINTS, key=lambda each: abs(each - len(out.voltage)))
        grid = np.linspace(0.0, out.voltage[-1], count)
        for branch, volts in ((out, grid), (back, grid[::-1])):
            if branch is not None:
                current = branch.interpolate(branch.current, volts)
                steady = np.outer([dwell * len(out.voltage) / count, _limit(excursion)], volts**0)
                parts.append(np.vstack([polarity * volts, polarity * current, steady]))
    voltage, current, duration, limit = np.hstack(parts)
    zeros = np.zeros(len(voltage))
    return StimulusResponse("iv", voltage, duration, current[None], (device,), zeros, limit, zeros)


def _limit(excursion: Excursion) -> float:
    """The compliance, where the sweep ends in it: flagged, or a current that stays flat."""
    branch = excursion.back or excursion.out
    outer, inner = _current_between(branch, 0.95, 1.0), _current_between(branch, 0.88, 0.93)
    if outer > 0 and abs(inner / outer - 1) < _FLAT:
        return outer
    return float(branch.current[-1]) if branch.limited[-1] and branch.current[-1] > 0 else math.inf


def _current_between(branch: Branch, low: float, high: float) -> float:
    volts = np.linspace(low, high, 5) * branch.voltage[-1]
    return float(np.median(branch.interpolate(branch.current, volts)))
