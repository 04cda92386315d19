"""How fast a programmed state drifts, and when it will have gone too far."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Annotated

import numpy as np
from pydantic import Field

from instruments.core.errors import Refused
from instruments.core.roles import Floats
from instruments.core.settings import measured_in
from labctl.analysis.core.fitting import NoFit, fit_line
from labctl.analysis.core.registry import register_analysis
from labctl.analysis.core.results import (
    SHARE,
    Conclusion,
    Method,
    Missing,
    Part,
    Remark,
    Result,
    ResultEntry,
    Value,
    Verdict,
)
from labctl.analysis.core.series import check_forwards, monotonic, strays, widening
from labctl.analysis.core.stimulus import check_left_alone
from labctl.analysis.curves import scatter
from labctl.analysis.reliability.both_states import take_turns
from labctl.analysis.reliability.drift import DriftFit, fit_drift
from labctl.analysis.tables.columns import holds, measured_tables, table_with
from labctl.analysis.tables.imported_records import SeveralClocks
from labctl.analysis.tables.table import Table, groups
from labctl.plotting import Axis, Figure, Panel
from labctl.storage.reader import Run

Share = Annotated[float, Field(gt=0, lt=1), measured_in("")]
Instant = Annotated[float, Field(allow_inf_nan=False), measured_in("s")]

TEN_YEARS = 10 * 365.25 * 86400
_LONGEST_LIFE = 100 * TEN_YEARS
_BEYOND_THE_READS = 5.0  # times the change that they show
_FURTHEST_CHANGE = math.log(2), math.log(1e3)  # that is extrapolated: always, and at most
_FEWEST_READS = 5
_MOST_REVERSED = 0.2  # of the reads
_CLEAR = 6.0  # standard deviations of a read
_LEAST_GLITCH = 0.02
_CLEAR_OF_WANDER = 4.0  # standard deviations
_WORST_STRAY = 0.1  # of the change
_PLAIN_CHANGE, _IN_LINE = math.log(3), 15.0  # in ln G, and in standard deviations
_OPENING = 50  # reads
_WELL_PAST = 5.0  # times the loss
_LONGEST_WAIT = 10  # intervals between reads, from 0 s to the first
_METHOD = "least squares, ln G against a power of time; 95 % profile-likelihood intervals"


class StateLoss(Verdict):
    NONE = "no change beyond the scatter of the reads"
    UNDECIDED = "undecided: the reads are too few or too scattered to show a change of {} %"
    RISES = "rises by {} % within the run"
    FALLS = "falls by {} % within the run"
    WILL_RISE = "rises by {} % after the run, by extrapolation"
    WILL_FALL = "falls by {} % after the run, by extrapolation"
    WILL_STAY = "stays within {} % for over ten years, by extrapolation"
    STAYED = "ends the run within {} % of its start"
    WANDERS = "wanders, with no lasting change beyond that"


@dataclass(frozen=True)
class StateReads:
    """The good reads of one state, as magnitudes, with time counted from programming."""

    time: Floats
    level: Floats
    quantity: str
    unit: str
    left_out: int

    @cached_property
    def log(self) -> Floats:
        return np.asarray(np.log(self.level))

    @cached_property
    def drift(self) -> DriftFit:
        return fit_drift(self.time, self.log)

    @cached_property
    def follows_law(self) -> bool:
        """A jump or a reversal does not, and the law then tells nothing of later times."""
        residuals = self.log - self.drift.best.at(self.time)[:, 0]
        change = abs(self.drift.best.change.item())
        return strays(residuals) <= max(_WORST_STRAY * change, scatter(residuals), 1e-3)

    @property
    def moves_plainly(self) -> bool:
        """Five reads cannot settle a law, but noise does not line them up over a wide range."""
        curve = monotonic(self.log)
        return bool(np.ptp(curve) > max(_PLAIN_CHANGE, _IN_LINE * np.std(self.log - curve)))

    @property
    def can_be_extended(self) -> bool:
        """Level reads cannot: a loss that begins after the last of them would look the same."""
        return self.follows_law and self.drift.is_clear

    @property
    def reach(self) -> float:
        """How far in ln G the law is followed. A loss of 3 % does not show where it will end."""
        seen = abs(self.drift.best.change.item())
        return float(np.clip(_BEYOND_THE_READS * seen, *_FURTHEST_CHANGE))


@register_analysis("retention")
def retention(run: Run, loss: Share = 0.1, programmed_at: Instant | None = None) -> Result:
    """The drift of a state, the time in which it changes by the share `loss`, and ten years on.

    It fits a law that covers stretched exponentials, power laws and drifts that level off. What
    lies beyond the last read is marked as extrapolated, and its interval does not cover a different
    law at later times. Reads that show no drift give only a lower bound on the time. Clock times
    count from the first read, or from `programmed_at` on the same clock. A file with several states
    gets a result for each.
    """
    states, counted_from = reads_by_state(run, programmed_at)
    found = {name: _of_state(reads, loss) for name, reads in states.items()}
    return Result(
        *(found[""].values() if "" in found else (Part(*each) for each in found.items())),
        Remark("time_counted_from", counted_from),
        Method("retention_method", _METHOD),
        figure=partial(_figure, states, found, loss),
    )


def reads_by_state(
    run: Run, programmed_at: float | None = None
) -> tuple[dict[str, StateReads], str]:
    """The reads of each state by its name, and what their time counts from."""
    columns = _columns(run)
    table = table_with(run, "time", *columns.values(), optional=("amplitude", "curve"))
    check_left_alone(run, table)
    curves = [rows for _, rows in groups(table.get("curve", np.zeros(table.rows)))]
    states = {}
    for number, curve in enumerate(map(table.where, curves), 1):
        check_forwards(run, curve["time"])
        if table.imported and any(take_turns(curve[each]) for each in columns.values()):
            raise Refused(
                f"The reads of {run.path} take turns between two levels, so they are not those of "
                "one state. Use endurance, or name each row's state in a column called State."
            )
        origin, counted_from = _origin(curve, programmed_at)
        for state, column in columns.items():
            name = f"curve {number} {state}".strip() if len(curves) > 1 else state
            states[name] = _reads(curve, column, origin)
    return states, counted_from


def _columns(run: Run) -> dict[str, str]:
    """By state. Other programs may save both states, or the current without the read voltage."""
    if not measured_tables(run):
        for size in ("conductance", "current"):
            if holds(run, f"on_{size}", f"off_{size}"):
                return {"on": f"on_{size}", "off": f"off_{size}"}
            held = [each for each in (size, f"on_{size}", f"off_{size}") if holds(run, each)]
            if len(held) > 1 and len(run.streams) > 1:
                raise SeveralClocks(run, list(run.streams))
            if held:
                return {"": held[0]}
    return {"": "conductance"}


def _origin(table: Table, programmed_at: float | None) -> tuple[float, str]:
    """A first read long after 0 s shows a clock that did not start with the test."""
    time = table["time"][np.isfinite(table["time"])]
    if len(time) < _FEWEST_READS or time[0] == time[-1]:
        raise NoFit(f"Retention needs reads at {_FEWEST_READS} times. Take more reads.")
    if programmed_at is not None:
        if programmed_at >= time[-1]:
            raise Refused(f"programmed_at is after the last read, which is at {time[-1]:.12g} s.")
        return programmed_at, "programmed_at"
    wait = max(_LONGEST_WAIT * (time[time > time[0]][0] - time[0]), np.ptp(time) / 100)
    if not table.imported or 0 < time[0] <= wait:
        return 0.0, "programming, at 0 s"
    return float(time[0]), "the first read"


def _reads(table: Table, column: str, origin: float) -> StateReads:
    from scipy.ndimage import median_filter

    time, level = table["time"] - origin, table[column]
    good = (table["status"] == 0) & (time >= 0) & np.isfinite(level)
    time, level = time[good], level[good]
    usable = level * np.sign(np.sign(level).sum()) > 0
    if np.count_nonzero(~usable) > _MOST_REVERSED * len(usable):
        raise NoFit("The reads are lost in their noise: they change sign. Use a lower range.")
    time, level = time[usable], np.abs(level[usable])
    if len(np.unique(time)) < _FEWEST_READS:
        raise NoFit(f"Retention needs {_FEWEST_READS} good reads above 0 S. Take more reads.")
    log = np.log(level)
    glitch = max(_CLEAR * scatter(log), _LEAST_GLITCH)
    kept = np.abs(log - median_filter(log, 3, mode="nearest")) <= glitch
    kept |= len(np.unique(time[kept])) < _FEWEST_READS
    quantity, unit = ("current", "A") if "current" in column else ("conductance", "S")
    return StateReads(time[kept], level[kept], quantity, unit, table.rows - int(kept.sum()))


def _of_state(reads: StateReads, loss: float) -> Result:
    time, level, count = reads.time, reads.level, len(reads.time)
    decades, share = np.log10(time[time > 0]), level[time > 0] / level[0]
    line = fit_line(decades, share)
    error = line.slope_error * widening(share - line.intercept - line.slope * decades)
    return Result(
        *_verdict(reads, loss),
        Value(f"first_{reads.quantity}", level[0], reads.unit, count=1),
        Value(f"last_{reads.quantity}", level[-1], reads.unit, count=1),
        Value("last_read", time[-1], "s"),
        Value("drift_per_decade", line.slope, SHARE, error, count),
        *_in_ten_years(reads),
        Value("reads", count),
        Value("reads_left_out", reads.left_out),
    )


def _verdict(reads: StateReads, loss: float) -> Iterator[ResultEntry]:
    if not reads.follows_law:
        return _by_reads(reads, loss)
    if not reads.drift.is_clear:
        return (_by_reads if reads.moves_plainly else _without_drift)(reads, loss)
    early = _early(reads, loss)
    if _misses_the_start(early, loss):
        return _by_reads(early, loss)
    return _by_reads(reads, loss) if _is_mistimed(early, loss) else _by_law(early, loss)


def _without_drift(reads: StateReads, loss: float) -> Iterator[ResultEntry]:
    """The state is known to have lasted only for as long as it was read."""
    best, allowed, _ = reads.drift
    if abs(math.expm1(best.change.item())) > loss:  # though noise could have done as much
        yield _said(StateLoss.UNDECIDED, loss)
        return
    yield Conclusion("retention", StateLoss.NONE)
    lasted = min(allowed.time_to(loss).min(), reads.time[-1])
    yield Value("retention_time_at_least", lasted, "s", count=len(reads.time))


def _is_mistimed(reads: StateReads, loss: float) -> bool:
    """Whether clean reads pass the loss at another time than the law does, which misses them."""
    curve, law = monotonic(reads.log), reads.drift.best
    misfit = np.std(reads.log - law.at(reads.time)[:, 0])
    if misfit <= max(_WORST_STRAY * loss, _CLEAR_OF_WANDER * np.std(reads.log - curve)):
        return False
    kept = np.count_nonzero(np.abs(np.expm1(curve - curve[0])) < loss)
    return bool(np.searchsorted(reads.time, law.time_to(loss).item()) != kept)


def _misses_the_start(reads: StateReads, loss: float) -> bool:
    """A quick first drop, in a few reads among hundreds, hardly moves the fitted law."""
    law, opening = reads.drift.best, slice(_OPENING)
    beyond = (law.at(reads.time[opening])[:, 0] - reads.log[opening]) * np.sign(law.change.item())
    noise = scatter(reads.log[opening])
    return bool(beyond[0] > max(_CLEAR * noise, loss / 2) and beyond[1] > 2 * noise)


def _said(verdict: StateLoss, loss: float) -> Conclusion:
    return Conclusion("retention", verdict, verdict.format(f"{100 * loss:g}"))


def _early(reads: StateReads, loss: float) -> StateReads:
    """A law that bends to follow a fall of decades misplaces the first tenth of it.

    Where it misses the reads by a good part of `loss`, those long after the loss are left out.
    """
    curve, residuals = monotonic(reads.log), reads.log - reads.drift.best.at(reads.time)[:, 0]
    is_late = np.abs(curve - curve[0]) > -_WELL_PAST * math.log1p(-loss)
    if not is_late.any() or np.std(residuals) <= _WORST_STRAY * loss:
        return reads
    kept = slice(max(int(is_late.argmax()) + 1, _FEWEST_READS))
    early = replace(reads, time=reads.time[kept], level=reads.level[kept])
    return early if early.follows_law and early.drift.is_clear else reads


def _by_law(reads: StateReads, loss: float) -> Iterator[ResultEntry]:
    best, allowed, _ = reads.drift
    count, rises = len(reads.time), best.change.item() > 0
    lifetime, lifetimes = best.time_to(loss).item(), allowed.time_to(loss)
    soonest, latest = lifetimes.min(), lifetimes.max()
    if lifetime <= reads.time[-1]:
        yield _said(StateLoss.RISES if rises else StateLoss.FALLS, loss)
    elif lifetime <= _LONGEST_LIFE:
        yield _said(StateLoss.WILL_RISE if rises else StateLoss.WILL_FALL, loss)
    else:
        yield _said(StateLoss.WILL_STAY if soonest > TEN_YEARS else StateLoss.STAYED, loss)
    if lifetime < reads.time[1]:
        yield from _before_second_read(reads)
    elif lifetime <= _LONGEST_LIFE and latest <= _LONGEST_LIFE:
        error = lifetime * math.log(latest / max(soonest, reads.time[1] / 2)) / 4
        yield Value("retention_time", lifetime, "s", error, count)
        yield Value("retention_time_interval", [soonest, latest], "s", count=count)
    else:
        yield Value("retention_time_at_least", min(soonest, _LONGEST_LIFE), "s", count=count)
    if (spread := np.ptp(allowed.stretch) / 4) > 0:
        yield Value("stretch", best.stretch.item(), "", spread, count)


def _before_second_read(reads: StateReads) -> Iterator[ResultEntry]:
    yield Missing("retention_time", "shorter than the wait for the second read; read sooner")
    yield Value("retention_time_at_most", reads.time[1], "s", count=2)


def _by_reads(reads: StateReads, loss: float) -> Iterator[ResultEntry]:
    """When the reads left their starting level for good, if they did."""
    curve = monotonic(reads.log)
    wander = float(np.std(reads.log - curve))
    # A wandering trace may happen to begin or end at an extreme, so the ends must have lasted.
    lasting = max(2, len(curve) // 20)
    start, end = np.median(reads.log[:lasting]), np.median(reads.log[-lasting:])
    has_moved = abs(end - start) > _CLEAR_OF_WANDER * wander
    start = curve[0] if has_moved and abs(curve[0] - start) > _CLEAR_OF_WANDER * wander else start
    if abs(np.expm1(end - start)) <= loss:
        yield _said(StateLoss.STAYED if has_moved else StateLoss.WANDERS, loss)
        yield Value("retention_time_at_least", reads.time[-1], "s", count=len(curve))
    elif not has_moved:
        yield _said(StateLoss.WANDERS, loss)
    else:
        yield _said(StateLoss.RISES if end > start else StateLoss.FALLS, loss)
        moved = np.maximum.accumulate(np.expm1(curve - start) * np.sign(end - start))
        before, after = np.searchsorted(moved, [loss - wander, loss + wander])
        early, late = reads.time[np.clip([before - 1, after], 0, len(curve) - 1)]
        if after <= 1:
            yield from _before_second_read(reads)
        else:
            yield Value("retention_time", (early + late) / 2, "s", (late - early) / 2, len(curve))
    yield Value("wander", wander, SHARE, count=len(curve))


def _in_ten_years(reads: StateReads) -> Iterator[ResultEntry]:
    name = f"extrapolated_ten_year_{reads.quantity}"
    if not reads.follows_law:
        yield Missing(name, "the reads jump or wander, and follow no law that could be extended")
        return
    best, allowed, is_clear = reads.drift
    if not is_clear and reads.moves_plainly:
        yield Missing(name, "the reads are too few to settle a law that could be extended")
        return
    if not is_clear:
        yield Missing(name, "the reads show no drift to extend. Read for longer, or bake it")
        return
    log, logs = best.at(TEN_YEARS).item(), allowed.at(TEN_YEARS)
    if abs(log - reads.log[0]) > reads.reach:
        way = "rises" if log > reads.log[0] else "falls"
        yield Missing(
            name, f"the fitted law {way} over {int(math.exp(reads.reach) + 1e-6)}-fold before then"
        )
        return
    low, high = np.array([logs.min(), logs.max()]) - reads.log[0]
    interval = [
        reads.level[0] * math.exp(low) if low > -reads.reach else 0.0,
        reads.level[0] * math.exp(high) if high < reads.reach else None,
    ]
    yield Value(name, math.exp(log), reads.unit, count=len(reads.time))
    yield Value("extrapolated_ten_year_interval", interval, reads.unit, count=len(reads.time))
    yield Value("extrapolated", math.log10(TEN_YEARS / reads.time[-1]), "decades")


def _figure(states: dict[str, StateReads], found: dict[str, Result], loss: float) -> Figure:
    first = next(iter(states.values()))
    run = Panel(Axis("time", "s"), Axis(first.quantity, first.unit, len(states) > 1), "The run")
    decade = Panel(Axis("time", "s", True), Axis(first.quantity, first.unit, True), "To ten years")
    for colour, (name, reads) in enumerate(states.items()):
        for panel in (run, decade):
            panel.points(reads.time, reads.level, name or "reads", colour=colour)
        if (lifetime := found[name].number("retention_time_s")) <= reads.time[-1]:
            run.vertical(lifetime, f"{name} changed by {100 * loss:g} %".strip())
        if not reads.can_be_extended:
            continue
        best = reads.drift.best
        during = np.union1d(reads.time[:50], np.linspace(reads.time[0], reads.time[-1], 200))
        for panel in (run, decade):
            panel.line(during, np.exp(best.at(during)[:, 0]), "fit", "fit")
        later, law, low, high = to_ten_years(reads)
        decade.band(later, low, high, "extrapolation, 95 %").line(later, law, role="fit")
    return Figure("Retention", run, decade.vertical(TEN_YEARS, "ten years"))


def to_ten_years(reads: StateReads) -> tuple[Floats, Floats, Floats, Floats]:
    """Times after the last read, with the fitted law there and the ends of its 95 % interval."""
    best, allowed, _ = reads.drift
    later = np.geomspace(reads.time[-1], TEN_YEARS, 100)
    law, laws = best.at(later)[:, 0], allowed.at(later)
    ends = np.clip([laws.min(axis=1), laws.max(axis=1)], *reads.log[0] + np.r_[-1, 1] * reads.reach)
    kept = np.abs(law - reads.log[0]) <= reads.reach
    low, high = np.exp(ends[:, kept])
    return later[kept], np.exp(law[kept]), low, high
