"""The state of a device, from a few reads at one voltage."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from instruments.core.roles import Floats
from labctl.analysis.core.fitting import fit_line
from labctl.analysis.core.registry import register_analysis
from labctl.analysis.core.results import SHARE, Missing, Remark, Result, ResultEntry, Value
from labctl.analysis.tables.columns import table_with
from labctl.analysis.tables.table import Table
from labctl.plotting import Axis, Figure, Panel
from labctl.storage.reader import Run

_CLEAR = 4.0  # standard errors
_FEWEST_FOR_A_TREND, _LEAST_DRIFT = 5, 0.02


@register_analysis("read")
def read(run: Run) -> Result:
    """The mean current, conductance and resistance of a run of `read`.

    Flagged reads are left out, and there are no values if they are over half. A conductance that
    is lost in noise gives only a bound on the resistance. `place_in_range` is 0 at the profile's
    lowest conductance and 1 at its highest.
    """
    table = table_with(run, "read", "time", "voltage", "current", "conductance")
    good = table.unflagged()
    result = Result(
        Value("reads", table.rows),
        Value("reads_flagged", table.rows - good.rows),
        figure=partial(_figure, table),
    )
    if 2 * good.rows <= table.rows:
        reason = "in compliance or out of range. Give a lower read_voltage or more read_compliance"
        return result.add(Missing("resistance", reason))
    conductance = _mean("conductance", good["conductance"], "S")
    result.add(Value("read_voltage", good["voltage"].mean(), "V"))
    result.add(_mean("current", good["current"], "A"), conductance, *_resistance(conductance))
    if (span := run.profile.get("conductance")) and "resistance_ohm" in result:
        place = (conductance.number - span[0]) / (span[1] - span[0])
        result.add(Value("place_in_range", place, SHARE))
    if good.rows >= _FEWEST_FOR_A_TREND and "resistance_ohm" in result:
        line = fit_line(good["read"], good["conductance"] / conductance.number)
        drift = line.slope * np.ptp(good["read"])
        if abs(drift) > _LEAST_DRIFT and abs(line.slope) > _CLEAR * line.slope_error:
            result.add(Value("drift", drift, SHARE))
            result.add(Remark("drift_note", "the state moved while it was read"))
    return result


def _mean(name: str, values: Floats, unit: str) -> Value:
    error = values.std(ddof=1) / np.sqrt(len(values)) if len(values) > 1 else None
    return Value(name, values.mean(), unit, error, len(values))


def _resistance(conductance: Value) -> Iterator[ResultEntry]:
    siemens, error = conductance.number, conductance.error
    if siemens > _CLEAR * (error or 0.0):
        yield Value("resistance", 1 / siemens, "ohm", error and error / siemens**2)
        return
    yield Missing("resistance", "the current is lost in noise or offset")
    if most := abs(siemens) + _CLEAR * (error or 0.0):
        yield Value("resistance_at_least", 1 / most, "ohm")


def _figure(table: Table) -> Figure:
    time, current, flagged = table["time"], table["current"], table["status"] > 0
    panel = Panel(Axis("time", "s"), Axis("current", "A"))
    panel.points(time[~flagged], current[~flagged], "reads")
    panel.points(time[flagged], current[flagged], "flagged, left out", "flagged")
    if not flagged.all():
        panel.horizontal(current[~flagged].mean(), "mean")
    return Figure("Reads", panel)
