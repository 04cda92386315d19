"""The figures of a report, each with its conditions and its source table."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from instruments.core.errors import Refused
from labctl.analysis.figures import evidence_of, figure_of
from labctl.analysis.tables.plot_tables import plot_table
from labctl.analysis.tables.quantities import heading_of
from labctl.analysis.wording import origin, result_rows
from labctl.comparing.comparisons import Comparison
from labctl.comparing.source_data import write_source
from labctl.plotting import Figure
from labctl.plotting.sketches import plotted_columns
from labctl.storage.csv_tables import write_csv
from labctl.storage.reader import Run
from procedures.framework.streams import Plot

_ROWS_AT_ONCE = 200_000


class Exhibit(NamedTuple):
    title: str
    figure: Figure
    conditions: list[tuple[str, str]]
    write_source: Callable[[Path], None]


def run_exhibits(run: Run, undrawn: list[str] | None = None) -> Iterator[Exhibit]:
    """`undrawn` is told of each plot that is missing, as when a run was cut short."""
    about = {"data": origin(run.simulated), "file": run.path.name, "bench": run.bench}
    about |= {
        key: getattr(run, key) for key in ("procedure", "status", "start_time", "sample", "device")
    }
    conditions = result_rows({key: value for key, value in about.items() if value} | run.parameters)
    undrawn = [] if undrawn is None else undrawn
    for plot in run.plots:
        try:
            figure = figure_of(run, plot)
        except Refused as refusal:
            undrawn.append(f"{plot.title} is not drawn. {refusal}")
            continue
        yield Exhibit(plot.title, figure, conditions, partial(_write_plotted, run, plot))
    for name, figure in evidence_of(run, undrawn):
        analysed = [*conditions, ("analysis", name)]
        yield Exhibit(f"{name} analysis", figure, analysed, partial(write_source, figure, ()))


def comparison_exhibit(
    title: str, comparison: Comparison, conditions: list[tuple[str, str]]
) -> Exhibit:
    figure, series, _ = comparison
    source = partial(write_source, figure, series)
    return Exhibit(title, figure, [("caption", figure.caption), *conditions], source)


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
