"""What a report shows: sections of figures, each with its conditions and its source table."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from matplotlib.figure import Figure

from instruments.errors import Refused
from labctl.analysis.quantities import heading_of
from labctl.analysis.tables import table_of
from labctl.reports.distributions import draw_distribution, statistics
from labctl.reports.figures import draw
from labctl.reports.population import Population, Value
from labctl.storage.formulas import as_text
from labctl.storage.reader import Run
from labctl.tabulating import write_table
from labctl.wording import origin, result_rows
from procedures.streams import Plot


class Exhibit(NamedTuple):
    title: str
    figure: Figure
    conditions: list[tuple[str, str]]
    write_source: Callable[[Path], None]
    statistics: dict[str, Any]


def run_exhibits(run: Run) -> Iterator[Exhibit]:
    about = {"data": origin(run.simulated), "file": run.path.name, "bench": run.bench}
    about |= {
        key: getattr(run, key) for key in ("procedure", "status", "start_time", "sample", "device")
    }
    conditions = result_rows({key: value for key, value in about.items() if value} | run.parameters)
    for plot in run.plots:
        with suppress(Refused):  # a run that was cut short has nothing for some of its plots
            yield Exhibit(
                plot.title, draw(run, plot), conditions, partial(_write_plotted, run, plot), {}
            )


def population_exhibits(population: Population) -> Iterator[Exhibit]:
    for name, values in population.quantities.items():
        if len(values) > 1:
            figure = draw_distribution(name, values, population.simulated)
            numbers = statistics(name, values)
            conditions = result_rows(
                {"data": origin(population.simulated)} | population.conditions | numbers
            )
            yield Exhibit(name, figure, conditions, partial(_write_values, name, values), numbers)


def _write_values(name: str, values: Sequence[Value], path: Path) -> None:
    rows = [
        {"device": v.device, "file": v.source, name: v.value, "censored": v.censored}
        for v in values
    ]
    write_table(rows, path)


def _write_plotted(run: Run, plot: Plot, path: Path) -> None:
    table = table_of(run, plot.stream)
    names = [
        name for name in dict.fromkeys((plot.split, plot.x, *plot.y, "status")) if name in table
    ]
    columns = {}
    for name in filter(None, names):
        heading, values = heading_of(name, table.units[name]), table[name]
        if values.ndim == 1:
            columns[heading] = values
        else:
            flat = values.reshape(len(values), -1).T
            columns |= {f"{heading} [{number}]": each for number, each in enumerate(flat)}
    frame = pd.DataFrame(columns).rename(columns=as_text)
    frame.to_csv(path, mode="x", index=False, encoding="utf-8-sig")
