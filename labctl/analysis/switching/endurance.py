"""How many cycles a cell lasted, and how it failed."""

import math
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import PositiveInt

from instruments.roles import Floats
from labctl.analysis.core.columns import columns
from labctl.analysis.core.distributions import spread_of
from labctl.analysis.core.registry import Result, register_analysis
from labctl.analysis.core.table import Columns
from labctl.analysis.switching.cycles import NO_SWITCH, Ratio
from labctl.storage.reader import Run, load

_USUAL_RATIO = 2.0
_USUAL_FAILURES = 5


class Lifetime(NamedTuple):
    """The last good cycle that was read. A survivor's is censored: it would have lasted longer."""

    cycles: int
    censored: bool
    first_failed: int | None  # the cell failed after `cycles`, and by this one


def lifetime(cycle: NDArray[Any], failed: NDArray[np.bool_], failures: int) -> Lifetime:
    """The cell's life ends where `failures` reads in a row have first failed."""
    so_far = np.concatenate([[0], np.cumsum(failed)])
    runs = np.flatnonzero(so_far[failures:] - so_far[:-failures] == failures)
    end = int(runs[0]) if runs.size else len(cycle)
    last_good = int(cycle[:end][~failed[:end]].max(initial=0))
    return Lifetime(last_good, not runs.size, int(cycle[end]) if runs.size else None)


@register_analysis("endurance")
def endurance(
    run: Run, min_ratio: Ratio | None = None, failures: PositiveInt | None = None
) -> Result:
    """The cycles that a cell lasted, how it failed, and its two states until then.

    A cycle fails if its on/off ratio is below min_ratio, and the cell has failed after `failures`
    of them in a row. Both default to the run's own criteria, or else to 2 and 5. A resumed run
    includes the earlier files that are still in their place.
    """
    table = _with_earlier_runs(run)
    cycle, on, off = table["cycle"], table["on_conductance"], np.abs(table["off_conductance"])
    if min_ratio is None and "failed" in table:
        failed, criterion = table["failed"] > 0, "fail the run's own criteria"
    else:
        min_ratio = min_ratio or _USUAL_RATIO
        failed = ~(on >= min_ratio * off) | (table["status"] > 0)
        criterion = f"are flagged or have an on/off ratio below {min_ratio:g}"
    failures = failures or run.parameters.get("failures", _USUAL_FAILURES)
    life = lifetime(cycle, failed, failures)
    if life.cycles == 0:
        return {"endurance": NO_SWITCH}
    good = ~failed & (cycle <= life.cycles)
    result: Result = {"endurance": "survived", "endurance_cycles": life.cycles}
    if life.first_failed is not None:
        dead = cycle >= life.first_failed
        result["endurance"] = _failure(on[good], off[good], on[dead], off[dead])
        result["endurance_error_cycles"] = life.first_failed - life.cycles
    for name, unit, values in (
        ("on_conductance", "_S", on[good]),
        ("off_conductance", "_S", off[good]),
        ("on_off_ratio", "", on[good] / np.where(off[good] > 0, off[good], np.nan)),
    ):
        if spread := spread_of(values):
            error = None if math.isnan(spread.median_error) else spread.median_error
            result |= {name + unit: spread.median, f"{name}_error{unit}": error}
    return result | {
        "endurance_method": f"last good read before {failures} in a row that {criterion}; "
        "medians of the good reads"
    }


def _failure(on: Floats, off: Floats, dead_on: Floats, dead_off: Floats) -> str:
    """By the side of the former window's middle on which the cell has ended up."""
    ended = spread_of(np.abs(dead_on) * dead_off)
    stuck_on = ended is None or ended.median > np.median(on) * np.median(off)
    return "failed, stuck on" if stuck_on else "failed, stuck off"


def _with_earlier_runs(run: Run) -> Columns:
    def own(each: Run) -> Columns:
        return columns(each, "cycle", "on_conductance", "off_conductance", optional=("failed",))

    table, seen = own(run), {run.path.resolve()}
    while run.parent and (path := Path(run.parent)) not in seen and path.is_file():
        run = load(path)
        seen.add(path)
        if any(stream.rows for stream in run.streams.values()):
            earlier = own(run)
            kept = earlier["cycle"] < table["cycle"][0]  # later ones were done again
            table = {name: np.concatenate([earlier[name][kept], table[name]]) for name in table}
    return table
