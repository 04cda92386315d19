"""How many cycles a cell lasted, and how it failed."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PositiveInt

from instruments.core.roles import Floats
from labctl.analysis.core.columns import table_with
from labctl.analysis.core.distributions import spread_of
from labctl.analysis.core.registry import register_analysis
from labctl.analysis.core.results import (
    Conclusion,
    Method,
    Result,
    Value,
    Verdict,
)
from labctl.analysis.core.table import Table
from labctl.storage.reader import Run, load
from procedures.dc.forming import FormingOutcome

Ratio = Annotated[float, Field(gt=1, allow_inf_nan=False)]

_USUAL_RATIO = 2.0
_USUAL_FAILURES = 5


class Fate(Verdict):
    SURVIVED = "survived"
    STUCK_ON = "failed, stuck on"
    STUCK_OFF = "failed, stuck off"
    DID_NOT_SWITCH = "did not switch"


def cell_is_dead(summary: Mapping[str, Any]) -> bool:
    """Whether a run's stored summary says that its cell wore out or would not form."""
    result = Result.from_summary(summary)
    wore_out = result.verdict("endurance", Fate) in (Fate.STUCK_ON, Fate.STUCK_OFF)
    return wore_out or result.verdict("outcome", FormingOutcome) is FormingOutcome.DID_NOT_FORM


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
        return Result(Conclusion("endurance", Fate.DID_NOT_SWITCH))
    good, fate, error = ~failed & (cycle <= life.cycles), Fate.SURVIVED, None
    if life.first_failed is not None:
        dead = cycle >= life.first_failed
        fate = _failure(on[good], off[good], on[dead], off[dead])
        error = life.first_failed - life.cycles
    cycles = Value("endurance", life.cycles, "cycles", error, table.rows)
    result = Result(Conclusion("endurance", fate), cycles)
    for name, unit, values in (
        ("on_conductance", "S", on[good]),
        ("off_conductance", "S", off[good]),
        ("on_off_ratio", "", on[good] / np.where(off[good] > 0, off[good], np.nan)),
    ):
        if spread := spread_of(values):
            result.add(Value(name, spread.median, unit, spread.median_error, spread.size))
    method = f"last good read before {failures} in a row that {criterion}"
    return result.add(Method("endurance_method", f"{method}; medians of the good reads"))


def _failure(on: Floats, off: Floats, dead_on: Floats, dead_off: Floats) -> Fate:
    """By the side of the former window's middle on which the cell has ended up."""
    ended = spread_of(np.abs(dead_on) * dead_off)
    stuck_on = ended is None or ended.median > np.median(on) * np.median(off)
    return Fate.STUCK_ON if stuck_on else Fate.STUCK_OFF


def _with_earlier_runs(run: Run) -> Table:
    def own(each: Run) -> Table:
        return table_with(each, "cycle", "on_conductance", "off_conductance", optional=("failed",))

    table, seen = own(run), {run.path.resolve()}
    while run.parent and (path := Path(run.parent)) not in seen and path.is_file():
        run = load(path)
        seen.add(path)
        if any(stream.rows for stream in run.streams.values()):
            earlier = own(run)
            kept = earlier["cycle"] < table["cycle"][0]  # later ones were done again
            joined = {name: np.concatenate([earlier[name][kept], table[name]]) for name in table}
            table = Table(**{name: (joined[name], units) for name, units in table.units.items()})
    return table
