"""Which cells of an array are open, shorted, stuck or unreadable."""

from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from instruments.settings import Siemens
from labctl.analysis.core.columns import columns
from labctl.analysis.core.plot_tables import register_table
from labctl.analysis.core.registry import Result, register_analysis
from labctl.analysis.core.table import Columns, Table
from labctl.storage.reader import Run
from procedures.write_verify import Outcome

_OPEN_FACTOR = 100.0
_SHORT_FACTOR = 1.5
_MOST_LISTED = 1000


class Defect(IntEnum):
    NONE = 0
    OPEN = 1
    SHORTED = 2
    STUCK = 3
    FLAGGED = 4


def _cells(run: Run) -> Columns:
    table = columns(run, "cell", "row", "column", "conductance", optional=("response", "outcome"))
    if "outcome" in table:  # write-verify has tested the cells too
        table.setdefault("response", -(table["outcome"] == Outcome.DEAD).astype(np.int8))
    return table


def _median(table: Columns) -> float:
    good = table["conductance"][table["status"] == 0]
    return float(np.median(good)) if good.size else 0.0


def _limits(run: Run, table: Columns) -> tuple[float, float]:
    """Cells as made can lie far below the nominal range, so the array's median has a say."""
    median = abs(_median(table))
    low, high = run.profile.get("conductance", (median, median * _OPEN_FACTOR))
    return min(low or median, median) / _OPEN_FACTOR, high * _SHORT_FACTOR


def _defects(table: Columns, open_below: float, short_above: float) -> NDArray[Any]:
    conductance, response = table["conductance"], table.get("response", 0 * table["status"])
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
    result: Result = {
        "array_defects_method": "one read of each cell against fixed limits",
        "cells": len(defects),
        "yield": np.mean(defects == Defect.NONE),
        "median_conductance_S": median,
        "open_below_S": open_below,
        "short_above_S": short_above,
    }
    tested = bool(np.any(table.get("response", 0)))
    for defect in list(Defect)[1:]:
        cells, name = table["cell"][defects == defect], defect.name.lower()
        result[f"{name}_cells"] = len(cells) if tested or defect != Defect.STUCK else "not tested"
        if cells.size:
            result[f"{name}_cell_numbers"] = cells[:_MOST_LISTED]
    if np.all(table["status"]):
        result["yield"] = "unknown: every read was flagged. Check device.read.compliance"
    elif not tested and median < run.profile.get("conductance", [0])[0] / _OPEN_FACTOR:
        result["yield"] = "unknown: most cells are not yet formed or set, or have no contact"
    return result


@register_table("defects")
def defect_table(run: Run) -> Table:
    table = _cells(run)
    defects = _defects(table, *_limits(run, table))
    return Table(row=(table["row"], ""), column=(table["column"], ""), defect=(defects, ""))
