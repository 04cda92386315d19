"""Charge, energy and peaks of a waveform of any shape."""

from functools import partial

import numpy as np

from instruments.core.roles import Status
from labctl.analysis.core.registry import register_analysis
from labctl.analysis.core.results import Missing, Result, Value
from labctl.analysis.tables.columns import table_with
from labctl.analysis.tables.table import Table
from labctl.plotting import Axis, Figure, Panel
from labctl.storage.reader import Run

_MOST_UNSETTLED = 0.1


@register_analysis("waveform")
def waveform(run: Run) -> Result:
    """The extremes of a run of `waveform`, and the net charge and the energy of one repeat.

    The meter's offset is taken off. A meter that overflows loses charge, so there are then no
    values.
    """
    table = table_with(run, "time", "voltage", "current", "programmed_voltage", "repeat", "offset")
    table = table.having(current=(table["current"] - table["offset"], "A"))
    good, repeats = table.unflagged(), len(np.unique(table["repeat"]))
    result = Result(
        Value("samples", table.rows),
        Value("samples_flagged", table.rows - good.rows),
        figure=partial(_figure, table),
    )
    unsettled = table["status"] == Status.UNSETTLED.value
    if table["status"][~unsettled].any() or unsettled.mean() > _MOST_UNSETTLED or good.rows < 2:
        return result.add(Missing("energy", "flagged samples. Give a larger current_range"))
    for name, unit in (("voltage", "V"), ("current", "A")):
        result.add(Value(f"highest_{name}", good[name].max(), unit))
        result.add(Value(f"lowest_{name}", good[name].min(), unit))
    moved = table["current"] * np.gradient(table["time"]) / repeats
    return result.add(
        Value("net_charge", moved.sum(), "C", count=repeats),
        Value("energy", moved @ table["voltage"], "J", count=repeats),
    )


def _figure(table: Table) -> Figure:
    time, flagged = table["time"] - table["time"][0], table["status"] > 0
    voltage, current = table["voltage"], np.where(flagged, np.nan, table["current"])
    seconds, volts, amperes = Axis("time", "s"), Axis("voltage", "V"), Axis("current", "A")
    applied = Panel(seconds, volts).line(time, table["programmed_voltage"], "programmed", "fit")
    applied.line(time, voltage, "across the device", colour=0)
    applied.points(time[flagged], voltage[flagged], "current flagged", "flagged")
    loop = Panel(volts, amperes).line(voltage, current, split=table["repeat"])
    return Figure("Waveform", applied, Panel(seconds, amperes).line(time, current), loop)
