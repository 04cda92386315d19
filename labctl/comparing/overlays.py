"""The curves of several runs in one panel: endurance, retention, or any plot that they declare."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from instruments.core.errors import Refused, unknown
from labctl.analysis.core.registry import result_of
from labctl.analysis.figures import sketch_of
from labctl.analysis.reliability.both_states import states_by_cycle
from labctl.analysis.reliability.retention import (
    TEN_YEARS,
    StateReads,
    reads_by_state,
    to_ten_years,
)
from labctl.analysis.tables.imported_records import SeveralClocks
from labctl.analysis.tables.plot_tables import plot_table
from labctl.comparing.drawings import Drawing, resting_on
from labctl.comparing.groups import Group, Grouping
from labctl.comparing.members import LeftOut, Member
from labctl.comparing.series import devices_of
from labctl.plotting import Axis, Panel
from labctl.plotting.declared import plots_to_show
from labctl.plotting.grouping import Curves
from labctl.storage.reader import Run
from procedures.framework.streams import Plot

T = TypeVar("T")

ANALYSED = ("fatigue", "pv-loop")

_MOST_RUNS = 200  # in a panel
_MOST_JOINED = 100  # points that a line leads through
_MOST_EXTRAPOLATED = 16


def endurance(grouping: Grouping, left_out: LeftOut) -> Drawing:
    """Runs of one device follow each other."""
    found = _read(grouping, left_out, states_by_cycle)
    unit = found[0][2].units["on"]
    up = Axis("resistance", "ohm", True) if unit == "S" else Axis("current", unit, True)
    last = max(table["cycle"][-1] for _, _, table in found)
    is_log = any(t["cycle"][-1] > 10 * np.median(t["cycle"]) for _, _, t in found) or last > 1000
    panel = Panel(Axis("cycle", log=is_log, whole=True), up, key_title=grouping.key_title)
    done: dict[object, float] = {}
    states: dict[str, list[float]] = {"HRS": [], "LRS": []}
    for group, member, table in sorted(found, key=lambda each: each[1].listed.started):
        if table.units["on"] != unit:
            left_out.append((member.name, "only one of it and the others gives currents"))
            continue
        cycle = table["cycle"] + done.get(member.identity, 0.0)
        done[member.identity] = cycle[-1]
        for column, state in ("off", "HRS"), ("on", "LRS"):
            size = np.where(table["status"] == 0, np.abs(table[column]), np.nan)
            size = 1 / np.where(size > 0, size, np.nan) if unit == "S" else size
            states[state] += size[np.isfinite(size)][: len(size) // 2 + 1].tolist()
            if len(cycle) <= _MOST_JOINED:
                panel.line(cycle, size, role="background", colour=group.colour)
            label, hollow = group.label * (state == "HRS"), state == "LRS"
            panel.points(
                cycle, size, label, colour=group.colour, symbol=group.symbol, hollow=hollow
            )
    panel.marks.sort(key=lambda mark: mark.colour or 0)  # the key follows the groups
    if all(states.values()):
        _name_states(panel, states, last**0.12 if is_log else 0.12 * last)
    what = "Both states against the number of cycles: HRS as filled symbols, and LRS as open ones."
    return _drawing(panel, what, found)


def _name_states(panel: Panel, states: dict[str, list[float]], cycle: float) -> None:
    """Above the upper band of points, and below the lower."""
    lower, upper = sorted(states, key=lambda name: np.median(states[name]))
    top, foot = np.quantile(states[upper], 0.98), np.quantile(states[lower], 0.02)
    room = max(top / foot, 3) ** 0.09
    panel.text(cycle, top * room, upper).text(cycle, foot / room, lower)
    shown = np.concatenate([each.y for each in panel.marks])
    panel.y = replace(panel.y, limits=(np.nanmin(shown) / room, np.nanmax(shown) * room))


def _retention_reads(run: Run) -> dict[str, StateReads]:
    """An import may keep each state in a record of its own."""
    try:
        return reads_by_state(run)[0]
    except SeveralClocks as several:
        return {
            f"{name} {state}".strip(): reads
            for name in several.records
            for state, reads in reads_by_state(replace(run, streams={name: run.streams[name]}))[
                0
            ].items()
        }


def retention(grouping: Grouping, left_out: LeftOut) -> Drawing:
    found = _read(grouping, left_out, _retention_reads)
    every = [(group, *state) for group, _, states in found for state in states.items()]
    first = every[0][2]
    every = [each for each in every if each[2].unit == first.unit]
    levels = np.concatenate([reads.level for _, _, reads in every])
    is_log = bool(levels.max() > 20 * levels.min())
    panel = Panel(Axis("time", "s", True), Axis(first.quantity, first.unit, is_log))
    panel.key_title, has_laws = grouping.key_title, False
    for place, (group, state, reads) in enumerate(every):
        colour = place if state and len(grouping.groups) == 1 else group.colour
        label = ", ".join(filter(None, (group.label, state)))
        panel.points(
            reads.time, reads.level, label, colour=colour, symbol=group.symbol, hollow=state == "on"
        )
        is_extended = len(every) <= _MOST_EXTRAPOLATED and reads.time[-1] < TEN_YEARS
        if is_extended and reads.can_be_extended:
            later, law, low, high = to_ten_years(reads)
            panel.band(later, low, high, colour=colour).line(later, law, "", "fit", colour=colour)
            has_laws = True
    # The reads set the range. A wide interval may run out of it.
    ends = (levels.min() / 4, levels.max() * 4) if is_log else (0.0, levels.max() * 1.4)
    panel.x = replace(
        panel.x, limits=(math.nan, 8 * max(TEN_YEARS, *(e[2].time[-1] for e in every)))
    )
    panel.y = replace(panel.y, limits=ends)
    what = "Retention. Symbols are reads."
    if has_laws:
        what += " Dashed lines extend a fitted law, and shading is its 95 % interval."
    if not all(reads.can_be_extended for _, _, reads in every):
        what += " Reads that show no steady drift are not extended."
    return _drawing(panel.vertical(TEN_YEARS, "10 years", "fit"), what, found)


def analysed(grouping: Grouping, left_out: LeftOut, name: str) -> Drawing:
    """The data in the first panel of an analysis, which has turned them into what papers show."""

    def first_panel(run: Run) -> Panel:
        figure = result_of(run, name).figure
        if not (figure and isinstance(figure.panels[0], Panel)):
            raise Refused(f"The analysis '{name}' finds nothing to draw in it.")
        return figure.panels[0]

    found = _read(grouping, left_out, first_panel)
    panel, kept = Panel(found[0][2].x, found[0][2].y, key_title=grouping.key_title), []
    for group, member, own in found:
        if own.y.unit != panel.y.unit:
            left_out.append((member.name, "only one of it and the others has an area"))
            continue
        kept.append((group, member, own))
        for mark in (each for each in own.marks if each.role == "data"):
            if mark.shape == "points" and len(mark.x) <= _MOST_JOINED:
                panel.line(mark.x, mark.y, role="background", colour=group.colour)
            look: Any = {"label": group.label, "colour": group.colour, "symbol": group.symbol}
            panel.marks.append(replace(mark, **look))
    if all((each.y >= 0).all() for each in panel.marks):  # so that a loss is seen in proportion
        panel.y = replace(panel.y, limits=(0.0, 1.15 * max(e.y.max() for e in panel.marks)))
    return _drawing(panel, f"{panel.y.quantity} against {panel.x.quantity}.", kept)


def declared(grouping: Grouping, left_out: LeftOut, x: str = "", y: Sequence[str] = ()) -> Drawing:
    """The runs' own first plot, or else the columns that are named."""
    plot = _plot_for(grouping.members[0].load(), x, tuple(y))

    def curves(run: Run) -> Curves:
        sketch = sketch_of(plot_table(run, plot.stream), plot)
        assert isinstance(sketch, Curves)
        if sketch.is_blank:
            raise Refused(f"It has no rows for '{plot.title}'.")
        return sketch

    found = _read(grouping, left_out, curves)
    panel = found[0][2].panel()
    if len(found) > 1:
        panel = Panel(panel.x, panel.y, key_title=grouping.key_title)
        for group, _, sketch in found:
            _add_curves(panel, group, sketch, len(grouping.groups) == 1)
    return _drawing(panel, f"{plot.title}.", found)


def _add_curves(panel: Panel, group: Group, sketch: Curves, is_alone: bool) -> None:
    columns = sketch.by_column()
    for place, (name, (x, y)) in enumerate(columns.items()):
        label = ", ".join(filter(None, (group.label, name * (len(columns) > 1))))
        colour, is_second = (place, False) if is_alone else (group.colour, place % 2 == 1)
        if sketch.plot.kind == "line":
            panel.line(x, y, label, "fit" if is_second else "data", colour=colour)
        else:
            panel.points(x, y, label, colour=colour, symbol=group.symbol, hollow=is_second)
    for why, flagged in sketch.flagged.items():
        panel.points(flagged.x, flagged.y, why, "flagged")


def columns_of(run: Run) -> set[str]:
    own = {name for stream in run.streams.values() for name in stream}
    return own | {name for plot in run.plots for name in (plot.x, *plot.y)}


def _plot_for(run: Run, x: str, y: tuple[str, ...]) -> Plot:
    streams = {name: stream.units for name, stream in run.streams.items()}
    plots = [e for e in plots_to_show(run.plots, streams, False) if e.kind in ("line", "points")]
    for plot in plots:
        if x in ("", plot.x) and set(y) <= set(plot.y):
            return plot._replace(y=y or plot.y)
    for plot in plots:  # what is not named stays as it is in a plot of that stream
        wanted = plot._replace(x=x or plot.x, y=y or plot.y, log_x=plot.log_x and not x)
        if {wanted.x, *wanted.y} <= streams.get(plot.stream, {}).keys():
            return wanted._replace(title=f"{', '.join(wanted.y)} against {wanted.x}")
    for name, units in streams.items():
        if x and y and {x, *y} <= units.keys():
            return Plot(f"{', '.join(y)} against {x}", name, x, y)
    for name in {x, *y} - {""} - columns_of(run):
        raise unknown("column", name, columns_of(run))
    raise Refused(f"{run.path} has no such curve to lay over others. Name its x= and y= columns.")


def _read(
    grouping: Grouping, left_out: LeftOut, reader: Callable[[Run], T]
) -> list[tuple[Group, Member, T]]:
    if len(grouping.members) > _MOST_RUNS:
        raise Refused(
            f"{len(grouping.members):,} runs are too many to lay over each other. Choose up to "
            f"{_MOST_RUNS}, as with sample=W3, or use kind=cdf."
        )

    def each() -> Iterator[tuple[Group, Member, T]]:
        for group in grouping.groups:
            for member in group.members:
                try:
                    yield group, member, reader(member.load())
                except Refused as refusal:
                    left_out.append((member.name, str(refusal)))

    if not (found := list(each())):
        raise Refused(f"There is nothing to draw. {left_out[-1][1]}")
    return found


def _drawing(panel: Panel, what: str, found: Sequence[tuple[Group, Member, object]]) -> Drawing:
    members: dict[str, list[Member]] = {}
    for group, member, _ in found:
        members.setdefault(group.label, []).append(member)
    supports = resting_on([(label, devices_of(each)) for label, each in members.items()])
    return Drawing(panel, f"{what} {supports}")
