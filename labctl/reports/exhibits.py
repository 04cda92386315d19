"""What a report shows: sections of figures, each with its conditions and its source table."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from instruments.core.errors import Refused
from labctl.analysis.core.results import Result
from labctl.analysis.figures import evidence_of, figure_of
from labctl.analysis.tables.plot_tables import plot_table
from labctl.analysis.tables.quantities import heading_of
from labctl.analysis.wording import label_of, origin, result_rows
from labctl.plotting import Axis, Figure, Heatmap, Panel
from labctl.plotting.figures import AnyPanel
from labctl.plotting.sketches import plotted_columns
from labctl.reports.distributions import distribution_figure, statistics
from labctl.reports.population import Observation, Population
from labctl.reports.selection import with_rows
from labctl.storage.csv_tables import write_csv, write_table
from labctl.storage.reader import Run
from procedures.framework.streams import Plot

_ROWS_AT_ONCE = 200_000


class Exhibit(NamedTuple):
    title: str
    figure: Figure
    conditions: list[tuple[str, str]]
    write_source: Callable[[Path], None]
    statistics: Result | None = None
    quantity: str = ""  # that the statistics are of, in words


def run_exhibits(run: Run, undrawn: list[str] | None = None) -> Iterator[Exhibit]:
    """`undrawn` is told of each plot that is missing, as when a run was cut short."""
    about = {"data": origin(run.simulated), "file": run.path.name, "bench": run.bench}
    about |= {
        key: getattr(run, key) for key in ("procedure", "status", "start_time", "sample", "device")
    }
    conditions = result_rows({key: value for key, value in about.items() if value} | run.parameters)
    run, undrawn = with_rows(run), [] if undrawn is None else undrawn
    for plot in run.plots:
        try:
            figure = figure_of(run, plot)
        except Refused as refusal:
            undrawn.append(f"{plot.title} is not drawn. {refusal}")
            continue
        yield Exhibit(plot.title, figure, conditions, partial(_write_plotted, run, plot))
    for name, figure in evidence_of(run, undrawn):
        analysed = [*conditions, ("analysis", name)]
        yield Exhibit(f"{name} analysis", figure, analysed, partial(_write_drawn, figure))


def population_exhibits(population: Population) -> Iterator[Exhibit]:
    simulated = population.simulated
    for name, values in population.distributions.items():
        numbers = statistics(name, values)
        conditions = result_rows({"data": origin(simulated)} | population.conditions)
        source = partial(_write_values, name, values, simulated)
        figure, words = distribution_figure(name, values, simulated), label_of(values[0].found)
        yield Exhibit(name, figure, conditions + result_rows(numbers), source, numbers, words)


def _write_values(name: str, values: Sequence[Observation], simulated: bool, path: Path) -> None:
    rows = [
        {"device": v.device, "file": v.source, name: v.value, "censored": v.censored}
        | {"simulated": simulated}
        for v in values
    ]
    write_table(rows, path)


def _write_plotted(run: Run, plot: Plot, path: Path) -> None:
    """Every row, also where the figure shows fewer."""
    table = plot_table(run, plot.stream)

    def columns(rows: slice) -> dict[str, Any]:
        found = {}
        for name in plotted_columns(plot, table.units):
            heading, values = heading_of(name, table.units[name]), table.read(name, rows)
            for number, each in enumerate(values.reshape(len(values), -1).T):
                found[heading if values.ndim == 1 else f"{heading} [{number}]"] = each
        return found | ({"simulated": np.ones(len(values), bool)} if run.simulated else {})

    starts = range(0, table.rows, _ROWS_AT_ONCE)
    blocks = (list(columns(slice(first, first + _ROWS_AT_ONCE)).values()) for first in starts)
    write_csv(path, [columns(slice(1))], blocks, blank_nan=True)


def _write_drawn(figure: Figure, path: Path) -> None:
    """The points of an analysis's figure as they are drawn, in SI units."""
    rows: list[dict[str, Any]] = []
    for number, panel in enumerate(figure.panels, 1):
        for about, columns in _drawn(panel):
            for values in zip(*(each.tolist() for each in columns.values()), strict=True):
                known = {k: v for k, v in zip(columns, values, strict=True) if not math.isnan(v)}
                rows.append({"panel": number, **about, "simulated": figure.simulated, **known})
    write_table(rows, path)


def _drawn(panel: AnyPanel) -> Iterator[tuple[dict[str, str], dict[str, NDArray[Any]]]]:
    def heading(axis: Axis, ending: str = "") -> str:
        return heading_of(axis.quantity + ending, axis.unit)

    if isinstance(panel, Heatmap):
        rows, columns = np.indices(panel.values.shape).reshape(2, -1)
        places = {heading(panel.x): columns, heading(panel.y): rows}
        yield {}, places | {heading(panel.scale): panel.values.ravel()}
    elif isinstance(panel, Panel):
        names = (
            f"x: {heading(panel.x)}",
            *(f"y: {heading(panel.y, end)}" for end in ("", " from", " to")),
        )
        for mark in panel.marks:
            parts = zip(names, (mark.x, mark.y, mark.low, mark.high), strict=True)
            about = {"label": mark.label, "role": mark.role, "shape": mark.shape}
            yield about, {name: part for name, part in parts if part is not None and part.size}
