"""The reads that a state survives, and how that falls with their voltage."""

import math
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from pydantic import PositiveFloat

from instruments.core.roles import Floats
from instruments.core.units import format_quantity
from labctl.analysis.core.fitting import LineFit, fit_line
from labctl.analysis.core.registry import register_analysis
from labctl.analysis.core.results import (
    SHARE,
    Conclusion,
    Method,
    Missing,
    Part,
    Result,
    ResultEntry,
    Value,
    Verdict,
)
from labctl.analysis.tables.columns import table_with
from labctl.analysis.tables.table import Table, groups
from labctl.plotting import Axis, Figure, Panel
from labctl.storage.reader import Run

_CLEAR = 4.0  # standard errors
_FEWEST_VOLTAGES = 3
_METHOD = "where the conductance leaves the allowed band for good, interpolated in log reads"


class Disturbance(Verdict):
    DISTURBED = "disturbed"
    AT_ONCE = "disturbed by the first stress"
    SURVIVED = "survived"
    UNREADABLE = "the reads are flagged, or too noisy to show such a change"


class StressedState(NamedTuple):
    voltage: float
    reads: Floats
    change: Floats  # as a share of the conductance before the stress
    outcome: Disturbance
    disturbed_after: float = math.nan


@register_analysis("read-disturb")
def read_disturb(run: Run, change: PositiveFloat = 0.2) -> Result:
    """The reads after which the conductance has changed for good by the share `change`.

    Three or more disturbing voltages of one sign give a line of log reads against voltage. Its
    value at the read voltage is an extrapolation, and holds only if the same law does there.
    """
    table = table_with(run, "stress", "reads", "conductance", "voltage")
    states = [_state(v, table.where(rows), change) for (v,), rows in groups(table["stress"])]
    states.sort(key=lambda each: abs(each.voltage))
    result = Result(Method("read_disturb_method", _METHOD), Value("allowed_change", change, SHARE))
    each_stress = [Result(*_entries(each)) for each in states]
    if len(states) == 1:
        result.add(*each_stress[0].values())
    else:
        result.add(Part("each_stress", Result.side_by_side(each_stress)))
    read_voltage, line = float(np.median(table["voltage"])), _acceleration(states)
    if line:
        error = line.slope_error / line.slope**2
        result.add(Value("voltage_for_a_decade", -1 / line.slope, "V", error))
        result.add(*_extrapolation(line, abs(read_voltage)))
    elif len(states) > 1:
        reason = "it takes three voltages of one sign that disturb the state, the higher sooner"
        result.add(Missing("voltage_for_a_decade", reason))
    result.figure = partial(_figure, states, change, line, abs(read_voltage))
    return result


def _state(voltage: float, table: Table, allowed: float) -> StressedState:
    before = table.unflagged()["conductance"][table.unflagged()["reads"] == 0]
    stops = [(reads, table.where(rows)) for (reads,), rows in groups(table["reads"]) if reads]
    nothing = StressedState(voltage, np.empty(0), np.empty(0), Disturbance.UNREADABLE)
    if len(before) < 2 or not stops or before.mean() <= 0:
        return nothing
    reads = np.array([count for count, _ in stops], float)
    # A read that has gone into compliance or overflow is at least as large as it shows.
    after = [np.median(np.nan_to_num(each["conductance"], nan=np.inf)) for _, each in stops]
    change = np.array(after) / before.mean() - 1
    noise = _CLEAR * before.std(ddof=1) / before.mean() / math.sqrt(stops[0][1].rows)
    if noise > allowed:
        return nothing._replace(reads=reads, change=change)
    size = np.abs(change)
    if size[-1] <= allowed:
        return StressedState(voltage, reads, change, Disturbance.SURVIVED)
    if not len(within := np.flatnonzero(size <= allowed)):
        return StressedState(voltage, reads, change, Disturbance.AT_ONCE)
    rows = slice(within[-1], within[-1] + 2)
    crossing = np.exp(np.interp(allowed, size[rows], np.log(reads[rows])))
    return StressedState(voltage, reads, change, Disturbance.DISTURBED, float(crossing))


def _entries(state: StressedState) -> Iterator[ResultEntry]:
    yield Value("stress", state.voltage, "V")
    yield Conclusion("outcome", state.outcome)
    if state.outcome == Disturbance.DISTURBED:
        yield Value("reads_to_disturb", round(state.disturbed_after))
    if len(state.reads):
        yield Value("reads_given", int(state.reads[-1]))
        yield Value("last_change", state.change[-1], SHARE)


def _disturbed(states: list[StressedState]) -> tuple[Floats, Floats]:
    pairs = [(s.voltage, s.disturbed_after) for s in states if s.outcome == Disturbance.DISTURBED]
    voltages, reads = np.reshape(pairs, (-1, 2)).T
    return voltages, reads


def _acceleration(states: list[StressedState]) -> LineFit | None:
    voltages, reads = _disturbed(states)
    if len(voltages) < _FEWEST_VOLTAGES or voltages.min() * voltages.max() < 0:
        return None
    line = fit_line(np.abs(voltages), np.log10(reads))
    return line if line.slope < -2 * line.slope_error else None


def _extrapolation(line: LineFit, volts: float) -> Iterator[ResultEntry]:
    variance = (
        line.intercept_error**2 + (volts * line.slope_error) ** 2 + 2 * volts * line.covariance
    )
    decades = line.intercept + line.slope * volts
    yield Value("extrapolated_to", volts, "V")
    yield Value("extrapolated_reads", decades, "decades", math.sqrt(max(variance, 0.0)))


def _figure(
    states: list[StressedState], allowed: float, line: LineFit | None, read_voltage: float
) -> Figure:
    drift = Panel(Axis("reads", log=True), Axis("conductance, over its first value", log=True))
    drift.horizontal(max(1 - allowed, 1e-3), "allowed", "background", to=1 + allowed)
    for number, each in enumerate(states):
        drift.line(each.reads, 1 + each.change, format_quantity(each.voltage, "V"), colour=number)
        drift.points(each.reads, 1 + each.change, colour=number)
    if not line:
        return Figure("Read disturb", drift)
    voltages, reads = _disturbed(states)
    ends = np.array([min(read_voltage, np.abs(voltages).min()), np.abs(voltages).max()])
    law = Panel(Axis("size of the stress", "V"), Axis("reads to disturb", log=True))
    law.points(np.abs(voltages), reads, "measured").vertical(read_voltage, "read voltage")
    law.line(ends, 10 ** (line.intercept + line.slope * ends), "extrapolation", "fit")
    return Figure("Read disturb", drift, law)
