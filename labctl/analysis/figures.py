"""A stored run's figures: its declared plots, and the evidence of its analyses."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from instruments.core.errors import Refused
from labctl.analysis.core.registry import result_of
from labctl.analysis.core.results import Missing, Result, Value
from labctl.analysis.default_analyses import usual_result
from labctl.analysis.tables.plot_tables import plot_table
from labctl.analysis.tables.table import Table
from labctl.analysis.wording import result_rows
from labctl.plotting import Figure, Panel
from labctl.plotting.declared import new_sketch, plots_to_show
from labctl.plotting.grouping import STORED
from labctl.plotting.sketches import Block, Grid, Sketch, plotted_columns
from labctl.plugins.procedures import all_procedures, replacing_plugin
from labctl.storage.reader import Run
from procedures.framework.streams import Plot

Span = tuple[float, float]

_BYTES_READ_AT_ONCE = 4 * 2**20


def sketch_of(table: Table, plot: Plot, within: Span | None = None) -> Sketch:
    """From the file, a piece at a time. `within` keeps only the rows in that span of x."""
    sketch, names = new_sketch(plot, table.units, STORED), plotted_columns(plot, table.units)
    if isinstance(sketch, Grid) and (classes := table.classes.get(plot.y[0])):
        # Runs of labctl 0.2 have the key of the classes as the title.
        sketch.classes, sketch.plot = classes, plot._replace(title=plot.stream.capitalize())
    row_bytes = max(table.read(name, slice(1)).nbytes for name in names)
    step = max(_BYTES_READ_AT_ONCE // max(row_bytes, 1), 1)
    for first in range(0, table.rows, step):
        block: Block = {name: table.read(name, slice(first, first + step)) for name in names}
        if within:
            inside = (block[plot.x] >= within[0]) & (block[plot.x] <= within[1])
            block = _rows_inside(block, inside, plot)
        sketch.add(block)
    return sketch


def _rows_inside(block: Block, inside: NDArray[np.bool_], plot: Plot) -> Block:
    """A curve that lies outside keeps a row with no x, so the others keep colours and names."""
    split = block[plot.split or plot.x]
    kept = inside | (np.r_[True, split[1:] != split[:-1]] if plot.split else False)
    x = np.where(inside[kept], block[plot.x][kept], np.nan)
    return {name: values[kept] for name, values in block.items()} | {plot.x: x}


def sketches_of(run: Run, plots: tuple[Plot, ...] | None = None) -> list[Sketch]:
    """A run that was cut short has nothing for some of its plots."""
    streams = {name: stream.units for name, stream in run.streams.items()}
    table = cache(partial(plot_table, run))
    sketches = []
    for plot in plots or plots_to_show(run.plots, streams, live=False):
        with suppress(Refused):
            sketches.append(sketch_of(table(plot.stream), plot))
    return [sketch for sketch in sketches if not sketch.is_blank]


def figure_of(run: Run, plot: Plot) -> Figure:
    """Raises Refused if the run has no rows for this plot, or no columns that suit it."""
    sketch = sketch_of(plot_table(run, plot.stream), plot)
    if not sketch.rows:
        raise Refused(f"{run.path} has no rows for '{plot.title}'.")
    return Figure(sketch.plot.title, sketch.panel(), simulated=run.simulated)


def evidence_of(run: Run, undrawn: list[str]) -> Iterator[tuple[str, Figure]]:
    """The figure of each analysis in the run's summary, or an import's usual one, by name.

    A run stores no figures, so the analyses are done again. `undrawn` is told of any that fails.
    """
    if note := missing_plugin(run.procedure, run.summary):
        undrawn.append(note)
    results = imported_results(run, undrawn) or _summarised(run)
    today: dict[str, Any] = {}
    for result in results.values():
        today |= result.summary()
    changed = {
        key
        for key in today.keys() & run.summary.keys()
        if result_rows({key: today[key]}) != result_rows({key: run.summary[key]})
    }
    for name, result in results.items():
        try:
            figure = result.figure
        except Exception as error:  # it may be a user's own, and must not cost the other figures
            undrawn.append(f"The figure of '{name}' is not drawn. {error}")
            continue
        if figure:
            if changed & result.keys() and isinstance(first := figure.panels[0], Panel):
                first.note = ", ".join(filter(None, (first.note, "differs from the summary")))
            yield name, figure


def imported_results(run: Run, undrawn: list[str]) -> dict[str, Result]:
    """An import stores no results, so it gets those of the analysis that suits its columns."""
    try:
        return dict([usual_result(run)]) if run.procedure == "import" else {}
    except Refused as refusal:
        undrawn.append(f"It is not analysed. {refusal}")
        return {}


def missing_plugin(procedure: str, summary: Mapping[str, Any]) -> str:
    """Says so if a run's analyses cannot be drawn, because its procedure is not loaded."""
    kind, advice = all_procedures().get(procedure), "Load it with --plugin FILE."
    if kind and summary.get("plugin") and not replacing_plugin(kind):
        return (
            f"The plug-in {summary['plugin']} made runs of '{procedure}' and is not loaded, so the "
            f"figures of its analyses are missing. {advice}"
        )
    has_results = any("temperature" not in key for key in summary)
    if kind or procedure in ("import", "plan", "torch", "torch-deploy") or not has_results:
        return ""
    return (  # a script's own session looks the same
        f"No procedure named '{procedure}' is loaded. If a plug-in made its runs, the figures of "
        f"its analyses are missing. {advice}"
    )


def _summarised(run: Run) -> dict[str, Result]:
    if not (kind := all_procedures().get(run.procedure)) or not run.summary:
        return {}
    names, results = kind.analyses, {}
    with suppress(Exception):  # an old run's parameters may have had other names
        names = kind(**run.parameters).declare_analyses()
    for name in names:
        with suppress(Exception):  # the run's log says why an analysis gave no result
            results[name] = result_of(run, name)
    kept = {name: each for name, each in results.items() if each.keys() & run.summary.keys()}
    return {name: each for name, each in kept.items() if not _does_not_apply(each)} or kept


def _does_not_apply(result: Result) -> bool:
    """As `resistance` does not to a loop: it gives a reason, and nothing but counts."""
    entries = list(result.flat())
    found = (e for e in entries if isinstance(e, Value) and not isinstance(e.number, int))
    return any(isinstance(each, Missing) for each in entries) and not any(found)
