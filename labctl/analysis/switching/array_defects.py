"""Which cells of an array are open, shorted, stuck or unreadable."""

from enum import IntEnum
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from instruments.core.settings import Siemens
from labctl.analysis.core.registry import register_analysis
from labctl.analysis.core.results import (
    SHARE,
    Method,
    Missing,
    Result,
    Value,
)
from labctl.analysis.tables.columns import table_with
from labctl.analysis.tables.plot_tables import register_table
from labctl.analysis.tables.table import Table
from labctl.plotting import Axis, Figure, Panel
from labctl.plotting.marks import Role
from labctl.storage.reader import Run
from procedures.arrays.write_verify import WriteOutcome

_OPEN_FACTOR = 100.0
_SHORT_FACTOR = 1.5
_MOST_LISTED = 1000


class Defect(IntEnum):
    NONE = 0
    OPEN = 1
    SHORTED = 2
    STUCK = 3
    FLAGGED = 4


def _cells(run: Run) -> Table:
    return table_with(run, "cell", "row", "column", "conductance", optional=("response", "outcome"))


def _response(table: Table) -> NDArray[Any]:
    """Above 0 for a cell that moved under test pulses, below 0 if it did not, and 0 if untested."""
    if "response" not in table and "outcome" in table:  # write-verify has tested the cells too
        return np.where(table["outcome"] == WriteOutcome.DEAD, -1, 0)
    return table.get("response", np.zeros(table.rows))


def _median(table: Table) -> float:
    good = table["conductance"][table["status"] == 0]
    return float(np.median(good)) if good.size else 0.0


def _limits(run: Run, table: Table) -> tuple[float, float]:
    """Cells as made can lie far below the nominal range, so the array's median has a say."""
    median = abs(_median(table))
    low, high = run.profile.get("conductance", (median, median * _OPEN_FACTOR))
    return min(low or median, median) / _OPEN_FACTOR, high * _SHORT_FACTOR


def _defects(table: Table, open_below: float, short_above: float) -> NDArray[Any]:
    conductance, response = table["conductance"], _response(table)
    tests = {
        Defect.FLAGGED: table["status"] > 0,
        Defect.NONE: response > 0,
        Defect.SHORTED: conductance > short_above,
        Defect.OPEN: conductance < open_below,
        Defect.STUCK: response < 0,
    }
    return np.select(list(tests.values()), list(tests), Defect.NONE)


@register_analysis("array-defects")
def array_defects(
    run: Run, open_below: Siemens | None = None, short_above: Siemens | None = None
) -> Result:
    """The yield of an array, and its open, shorted, stuck and flagged cells.

    By default a cell is open below a hundredth of the nominal lowest conductance or of the array's
    median, whichever is less, and shorted above 1.5 times the nominal highest. A cell that moved
    under test pulses is sound whatever it read. Without those, stuck cells are not counted.
    """
    table = _cells(run)
    usual, median = _limits(run, table), _median(table)
    open_below = usual[0] if open_below is None else open_below
    short_above = usual[1] if short_above is None else short_above
    defects = _defects(table, open_below, short_above)
    result = Result(
        Method("array_defects_method", "one read of each cell against fixed limits"),
        Value("cells", len(defects)),
        Value("yield", np.mean(defects == Defect.NONE), SHARE, count=len(defects)),
        Value("median_conductance", median, "S", count=table.unflagged().rows),
        Value("open_below", open_below, "S"),
        Value("short_above", short_above, "S"),
        figure=partial(_figure, table, defects, open_below, short_above),
    )
    tested = bool(_response(table).any())
    for defect in list(Defect)[1:]:
        cells, name = table["cell"][defects == defect], defect.name.lower()
        result.add(Value(f"{name}_cells", len(cells)))
        if cells.size:
            result.add(Value(f"{name}_cell_numbers", cells[:_MOST_LISTED].tolist()))
    if not tested:
        result.add(Missing("stuck_cells", "not tested"))
    if np.all(table["status"]):
        reason = "every read was flagged. Check device.read.compliance"
    elif not tested and median < run.profile.get("conductance", [0])[0] / _OPEN_FACTOR:
        reason = "most cells are not yet formed or set, or have no contact"
    else:
        return result
    return result.add(Missing("yield", f"unknown: {reason}"))


def _figure(table: Table, defects: NDArray[Any], open_below: float, short_above: float) -> Figure:
    panel = Panel(Axis("cell", whole=True), Axis("conductance", "S", log=True))
    for defect in Defect:
        if (rows := defects == defect).any():
            label = defect.name.lower() if defect else "sound"
            role: Role = "data" if defect else "background"
            panel.points(table["cell"][rows], table["conductance"][rows], label, role)
    panel.horizontal(open_below, "open below").horizontal(short_above, "shorted above")
    return Figure("Array defects", panel)


@register_table("defects")
def defect_table(run: Run) -> Table:
    table = _cells(run)
    defects = _defects(table, *_limits(run, table))
    found = Table(row=(table["row"], ""), column=(table["column"], ""), defect=(defects, ""))
    found.classes = {"defect": tuple(each.name.lower() for each in Defect)}
    return found
