"""The energy that each pulse leaves in the device."""

from contextlib import suppress
from functools import partial

import numpy as np

from instruments.core.errors import Refused
from instruments.core.roles import Floats
from labctl.analysis.core.constants import CHARGE
from labctl.analysis.core.registry import register_analysis
from labctl.analysis.core.results import (
    Method,
    Missing,
    Result,
    Value,
)
from labctl.analysis.core.series import check_forwards
from labctl.analysis.core.stimulus import is_swept
from labctl.analysis.pulses.waveforms import RECORD_LABELS, captured_pulses
from labctl.analysis.tables.columns import measured_tables, table_with
from labctl.analysis.tables.table import Table
from labctl.plotting import Axis, Figure, Panel
from labctl.storage.reader import Run

_TOO_FEW = 0.05  # of the pulses, to stand for them
_FEWEST_ELECTRONS = 100  # in a sample, at the largest current
_CLEAR = 3.0  # standard errors


def _integrated(table: Table) -> Floats:
    pulses = [pulse for record in captured_pulses(table) for pulse in record]
    found = np.array([(p.amplitude, p.energy, p.energy_error) for p in pulses]).reshape(-1, 3).T
    if table.imported:  # its current may be a magnitude, or that of the grounded terminal
        found[1, found[1] < -_CLEAR * found[2]] *= -1
    return found


def _check_units(run: Run, table: Table) -> None:
    """A sheet may keep the units of its plot above values that are in seconds and amperes."""
    if not table.imported or table.rows < 2:
        return
    charge = np.fmax.reduce(np.abs(table["current"])) * np.median(np.abs(np.diff(table["time"])))
    if 0 < charge < _FEWEST_ELECTRONS * CHARGE:
        raise Refused(
            f"With the units that {run.path} states, under {_FEWEST_ELECTRONS} electrons flow "
            'between two samples. State the true units, as in time="1 (s)" current="3 (A)".'
        )


def _rectangular(table: Table) -> Floats:
    energy = np.abs(table["voltage"] * table["current"]) * table["width"]
    unknown = np.full(len(energy), np.nan)
    return np.array([table["voltage"], np.where(table["status"] == 0, energy, np.nan), unknown])


def _during_pulses(run: Run) -> list[Table]:
    """A stream with a conductance holds reads, whose current is not that of the pulse."""
    if not (measured := measured_tables(run)):
        optional = ("time", "width", *RECORD_LABELS)
        with suppress(Refused):  # asked for its time, a table numbers the records with a clock each
            return [table_with(run, "voltage", "current", "time", optional=optional)]
        return [table_with(run, "voltage", "current", optional=optional)]
    driven = (each for each in measured if each.rows and each.keys() >= {"voltage", "current"})
    return [each for each in driven if "conductance" not in each]


@register_analysis("pulse-energy")
def pulse_energy(run: Run) -> Result:
    """Energy per pulse, from the voltage and current during the pulses.

    A captured waveform is integrated, bridging its unsettled samples. One reading for each pulse
    gives V × I × width, with no error. A pulse is left out if it overflows, is in compliance, or
    is largely unsettled.
    """
    during = _during_pulses(run)
    if captured := [each for each in during if "time" in each and "width" not in each]:
        if is_swept(captured[0]["voltage"]):
            raise Refused(
                f"{run.path} holds sweeps, not pulses. Run pulse-iv with sense=during, or analyse "
                "the sweeps with switching."
            )
        if captured[0].keys().isdisjoint(RECORD_LABELS):  # each record may have its own clock
            check_forwards(run, captured[0]["time"])
        _check_units(run, captured[0])
        method, pulses = "integral of V × I", _integrated(captured[0])
    elif spots := [each for each in during if "width" in each]:
        method, pulses = "V × I at the pulse's end × width", _rectangular(spots[0])
    else:
        raise Refused(
            f"{run.path} holds no current during a pulse. Run pulse-iv with sense=during."
        )
    amplitude, energy, error = pulses[:, np.isfinite(pulses[1])]
    count = len(energy)
    result = Result(
        Method("pulse_energy_method", method),
        Value("pulses_measured", count),
        Value("pulses_flagged", pulses.shape[1] - count),
        figure=partial(_figure, captured[:1], pulses),
    )
    if count <= _TOO_FEW * pulses.shape[1]:
        flagged = "nearly all flagged" if count else "all flagged"
        reason = f"{flagged}; use a larger current range or longer pulses"
        return result.add(Missing("pulse_energy", reason))
    if energy.sum() <= _CLEAR * np.linalg.norm(np.nan_to_num(error)):
        return result.add(Missing("pulse_energy", "lost in the noise; use a lower current range"))
    return result.add(
        Value("energy_per_pulse", energy.mean(), "J", np.linalg.norm(error) / count, count),
        Value("largest_pulse_energy", energy.max(), "J", count=count),
        Value("largest_pulse_energy_at", amplitude[energy.argmax()], "V", count=count),
        Value("total_pulse_energy", energy.sum(), "J", count=count),
    )


def _figure(captured: list[Table], pulses: Floats) -> Figure:
    amplitude, energy, error = pulses
    found = Panel(Axis("amplitude", "V"), Axis("energy", "J"))
    found.points(amplitude, energy, "pulses", error=np.nan_to_num(error))
    panels = []
    for table in captured:
        power, flagged = table["voltage"] * table["current"], table["status"] > 0
        panel = Panel(Axis("sample"), Axis("power", "W")).line(np.arange(table.rows), power)
        panels.append(panel.points(np.flatnonzero(flagged), power[flagged], "flagged", "flagged"))
    return Figure("Pulse energy", *panels, *[found] * bool(np.isfinite(energy).any() or not panels))
