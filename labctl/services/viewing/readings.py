"""The readings of a run as a sheet, or as a plot of the columns that the user chooses."""

from pathlib import Path
from typing import Any, NamedTuple

from numpy.typing import NDArray

from instruments.core.errors import Refused
from instruments.core.units import SYMBOLS
from labctl.analysis.figures import sketch_of
from labctl.analysis.tables.derived_columns import viewable_tables, viewed_table
from labctl.analysis.tables.quantities import heading_of
from labctl.analysis.tables.table import Table
from labctl.plotting.axes import spoken
from labctl.services.viewing.titled_panels import Titled
from labctl.storage.reader import Run, load
from procedures.framework.streams import Plot

ROWS_IN_A_SHEET = 50_000

_WIDEST = 64  # numbers in one row of a column; more are an image
_SPAN_DECADES = ("resistance", "conductance", "current_density")


class ShownReadings(NamedTuple):
    tables: list[str]
    table: str
    rows: int  # in the whole table
    first: int
    columns: dict[str, NDArray[Any]]  # by heading
    simulated: bool


class ChosenPlot(NamedTuple):
    tables: list[str]
    headings: dict[str, str]  # by column
    plot: Plot
    content: Titled


def sheet_of(path: Path, name: str, first: int) -> ShownReadings:
    run = load(path)
    tables, name, table = _table(run, name)
    rows, columns = slice(first := first * (first < table.rows), first + ROWS_IN_A_SHEET), {}
    for column, unit in table.units.items():
        if (width := table.read(column, slice(1)).size) <= _WIDEST:
            for number, each in enumerate(table.read(column, rows).reshape(-1, width or 1).T, 1):
                columns[_heading(column + f" {number}" * (width > 1), unit)] = each
    return ShownReadings(tables, name, table.rows, first, columns, run.simulated)


def chosen_plot(path: Path, name: str, x: str, y: str) -> ChosenPlot:
    """What the run lacks of the choice is replaced, so that a choice can last from run to run."""
    run = load(path)
    tables, name, table = _table(run, name)
    firsts = {column: table.read(column, slice(1)) for column in table if column != "status"}
    columns = [c for c, first in firsts.items() if first.ndim == 1 and first.dtype.kind in "fiub"]
    if not columns:
        raise Refused(f"The table '{name}' has no column of single numbers.")
    curves = (e for e in run.plots if e.stream == name and e.kind in ("line", "points"))
    usual = next(curves, Plot("", name, columns[0], (columns[-1],), "points"))
    x = next(each for each in (x, usual.x, columns[0]) if each in columns)
    y = next(each for each in (y, "resistance", *usual.y, columns[-1]) if each in columns)
    is_log_y = y in _SPAN_DECADES or (usual.log_y and y in usual.y)
    title = f"{spoken(y).capitalize()} against {spoken(x)}"
    is_log_x = usual.log_x and x == usual.x
    plot = usual._replace(title=title, x=x, y=(y,), log_x=is_log_x, log_y=is_log_y)
    headings = {column: _heading(column, table.units[column]) for column in columns}
    return ChosenPlot(tables, headings, plot, Titled.of(sketch_of(table, plot), run.simulated))


def _table(run: Run, name: str) -> tuple[list[str], str, Table]:
    if not (tables := viewable_tables(run)):
        raise Refused("This run has no readings yet.")
    name = name if name in tables else tables[0]
    return tables, name, viewed_table(run, name)


def _heading(column: str, unit: str) -> str:
    return heading_of(spoken(column), SYMBOLS.get(unit, unit))
