"""How many cycles a cell lasted, and how it failed."""

import math
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PositiveInt

from instruments.core.roles import Floats
from labctl.analysis.core.distributions import spread_of
from labctl.analysis.core.registry import register_analysis
from labctl.analysis.core.results import Conclusion, Method, Remark, Result, Value, Verdict
from labctl.analysis.core.series import check_forwards
from labctl.analysis.reliability.both_states import ROWS, states_by_cycle, window
from labctl.plotting import Axis, Figure, Panel
from labctl.storage.reader import Run
from procedures.dc.forming import FormingOutcome

Ratio = Annotated[float, Field(gt=1, allow_inf_nan=False)]
Mask = NDArray[np.bool_]

_USUAL_RATIO = 2.0
_USUAL_FAILURES = 5
_AT_TIMES = 0.2  # of the reads after a failure


class Fate(Verdict):
    SURVIVED = "survived"
    RECOVERED = "recovered"
    UNDECIDED = "undecided: the last reads failed"
    ERRATIC = "failed, switches only at times"
    STUCK_ON = "failed, stuck on"
    STUCK_OFF = "failed, stuck off"
    CLOSED = "failed, window closed"
    DID_NOT_SWITCH = "did not switch"


OUTLIVED_THE_TEST = (Fate.SURVIVED, Fate.RECOVERED, Fate.UNDECIDED)


def cell_is_dead(summary: Mapping[str, Any]) -> bool:
    """Whether a run's stored summary says that its cell wore out or would not form."""
    result = Result.from_summary(summary)
    wore_out = result.verdict("endurance", Fate) in (Fate.STUCK_ON, Fate.STUCK_OFF, Fate.CLOSED)
    return wore_out or result.verdict("outcome", FormingOutcome) is FormingOutcome.DID_NOT_FORM


class Lifetime(NamedTuple):
    """In rows. A cell fails with a run of failed reads, and recovers with as long a good run."""

    end: int  # the start of the failure that lasted, or else the number of rows
    lapses: list[range]  # the failures that it recovered from


def lifetime(failed: Mask, failures: int) -> Lifetime:
    starts, lengths = _runs(failed)
    long = starts[lengths >= failures]
    changes = long[np.diff(failed[long], prepend=False)].tolist()  # fails, recovers, fails...
    end = changes.pop() if len(changes) % 2 else len(failed)
    return Lifetime(end, list(map(range, changes[::2], changes[1::2])))


def _runs(failed: Mask) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    starts = np.flatnonzero(np.diff(failed, prepend=~failed[0]))
    return starts, np.diff(starts, append=len(failed))


@register_analysis("endurance")
def endurance(
    run: Run, min_ratio: Ratio | None = None, failures: PositiveInt | None = None
) -> Result:
    """The cycles that a cell lasted, whether it failed or recovered, and its two states until then.

    A cycle fails if its on/off ratio is below min_ratio. The cell has failed after `failures` of
    them in a row, and has recovered after as many good ones. Both default to the run's own
    criteria. Else they are 2, or the root of a window under 4, and 5. A resumed run includes the
    earlier files that are still in their place.
    """
    table = states_by_cycle(run)
    check_forwards(run, cycle := table["cycle"], "cycle")
    on, off = table["on"], np.abs(table["off"])
    size = Axis(
        "current" if table.units["on"] == "A" else "conductance", table.units["on"], log=True
    )
    result = Result(Value("cycles_read", table.rows))
    if table.units["cycle"] == ROWS:
        result.add(Remark("cycle_note", "No column gives the cycle, so each row counts as one."))
    if min_ratio is None and "failed" in table:
        failed, criterion = table["failed"] > 0, "fail the run's own criteria"
    else:
        on = np.abs(on)
        if not window(on, off) and window(off, on):
            on, off = off, on
            result.add(Remark("note", "The columns are swapped: the on state conducts less."))
        min_ratio = min_ratio or min(math.exp(window(on, off) / 2 or math.inf), _USUAL_RATIO)
        failed = ~(on >= min_ratio * off) | (table["status"] > 0)
        criterion = f"are flagged or have an on/off ratio below {min_ratio:.3g}"
    failures = failures or run.parameters.get("failures", _USUAL_FAILURES)
    life = lifetime(failed, failures)
    result.add(Value("reads_failed", int(failed.sum())))
    result.figure = partial(_figure, size, cycle, on, off, failed, life)
    good = np.flatnonzero(~failed[: life.end])
    if not good.size:
        return result.add(Conclusion("endurance", Fate.DID_NOT_SWITCH))
    lasted, error = int(cycle[good[-1]]), None
    if life.end < table.rows:  # it may also have had the cycles that were under way at a stop
        error = int(cycle[life.end]) - lasted + run.summary.get("most_uncounted_cycles", 0)
    method = f"last good read before {failures} in a row that {criterion}, with no recovery"
    return result.add(
        Conclusion("endurance", _fate(on, off, failed, life)),
        Value("endurance", lasted, "cycles", error, table.rows),
        *_lapses(cycle, life),
        *_median(f"on_{size.quantity}", size.unit, on[good]),
        *_median(f"off_{size.quantity}", size.unit, off[good]),
        *_median("on_off_ratio", "", _ratio(on, off)[good]),
        *_median("overall_on_off_ratio", "", _ratio(on, off)[: life.end]),
        Method("endurance_method", f"{method}; medians of the good reads"),
    )


def _fate(on: Floats, off: Floats, failed: Mask, life: Lifetime) -> Fate:
    if life.end == len(failed):
        starts, lengths = _runs(failed)
        *earlier, last = (lengths * failed[starts]).tolist()
        if last > max(earlier, default=0):
            return Fate.UNDECIDED
        return Fate.RECOVERED if life.lapses else Fate.SURVIVED
    if not failed[-1] or np.mean(~failed[life.end :]) > _AT_TIMES:
        return Fate.ERRATIC
    good = np.flatnonzero(~failed[: life.end])
    high, low = np.median(on[good]), np.median(off[good])
    ended = spread_of(np.sqrt(np.abs(on * off))[life.end :])
    # By the third of the former window, on a log scale, in which the cell has ended up.
    if ended is None or ended.median**3 > high**2 * low:
        return Fate.STUCK_ON
    return Fate.STUCK_OFF if ended.median**3 < high * low**2 else Fate.CLOSED


def _lapses(cycle: Floats, life: Lifetime) -> Iterator[Value]:
    if life.lapses:
        yield Value("recoveries", len(life.lapses))
        yield Value("first_failure_at", int(cycle[life.lapses[0].start]), "cycles")
        yield Value("first_recovery_at", int(cycle[life.lapses[0].stop]), "cycles")


def _median(name: str, unit: str, values: Floats) -> Iterator[Value]:
    if spread := spread_of(values):
        yield Value(name, spread.median, unit, spread.median_error, spread.size)


def _ratio(on: Floats, off: Floats) -> Floats:
    return on / np.where(off > 0, off, np.nan)


def _figure(
    size: Axis, cycle: Floats, on: Floats, off: Floats, failed: Mask, life: Lifetime
) -> Figure:
    log_spaced = bool(cycle[-1] > 10 * np.median(cycle) > 0)
    panel = Panel(Axis("cycle", log=log_spaced), size)
    panel.points(cycle[~failed], on[~failed], "on").points(cycle[~failed], off[~failed], "off")
    panel.points(np.tile(cycle[failed], 2), np.r_[on[failed], off[failed]], "failed", "flagged")
    for number, lapse in enumerate(life.lapses[:20]):
        panel.vertical(cycle[lapse.start], "" if number else "recovered", to=cycle[lapse.stop])
    if life.end < len(cycle):
        panel.vertical(cycle[life.end], "failed")
    return Figure("Endurance", panel)
