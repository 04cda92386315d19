"""What a report shows: sections of figures, each with its conditions and its source table."""

import csv
import io
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from instruments.core.errors import Refused
from labctl.analysis.core.plot_tables import plot_table
from labctl.analysis.core.quantities import heading_of
from labctl.analysis.core.results import Result
from labctl.analysis.wording import label_of, origin, result_rows
from labctl.reports.distributions import draw_distribution, statistics
from labctl.reports.figures import draw
from labctl.reports.population import Observation, Population
from labctl.reports.selection import with_rows
from labctl.reports.thinning import plotted_columns
from labctl.storage.csv_tables import write_table
from labctl.storage.formulas import as_text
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
    run = with_rows(run)
    for plot in run.plots:
        try:
            figure = draw(run, plot)
        except Refused as refusal:
            if undrawn is not None:
                undrawn.append(f"{plot.title} is not drawn. {refusal}")
            continue
        yield Exhibit(plot.title, figure, conditions, partial(_write_plotted, run, plot))


def population_exhibits(population: Population) -> Iterator[Exhibit]:
    simulated = population.simulated
    for name, values in population.distributions.items():
        numbers = statistics(name, values)
        conditions = result_rows({"data": origin(simulated)} | population.conditions)
        source = partial(_write_values, name, values, simulated)
        figure, words = draw_distribution(name, values, simulated), label_of(values[0].found)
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
    import pyarrow as pa
    import pyarrow.csv

    table = plot_table(run, plot.stream)

    def columns(rows: slice) -> dict[str, Any]:
        found = {}
        for name in plotted_columns(table, plot):
            heading, values = heading_of(name, table.units[name]), table.read(name, rows)
            for number, each in enumerate(values.reshape(len(values), -1).T):
                found[heading if values.ndim == 1 else f"{heading} [{number}]"] = each
        return found | ({"simulated": np.ones(len(values), bool)} if run.simulated else {})

    top = io.StringIO()
    csv.writer(top, lineterminator="\n").writerow(map(as_text, columns(slice(1))))
    with path.open("xb") as file:
        file.write(top.getvalue().encode("utf-8-sig"))
        for first in range(0, table.rows, _ROWS_AT_ONCE):
            part = columns(slice(first, first + _ROWS_AT_ONCE))
            cells = pa.table({key: pa.array(each, from_pandas=True) for key, each in part.items()})
            pyarrow.csv.write_csv(cells, file, pyarrow.csv.WriteOptions(include_header=False))
