"""Draws a run's declared plots."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator
from numpy.typing import NDArray

from instruments.core.errors import Refused, unknown
from instruments.core.roles import Floats, Indices
from labctl.analysis.core.plot_tables import plot_table
from labctl.analysis.core.quantities import heading_of
from labctl.analysis.core.table import Columns, Table
from labctl.analysis.wording import simulated_suffix
from labctl.reports.finishing import finish
from labctl.reports.thinning import thinned
from labctl.storage.reader import Run
from procedures.framework.streams import Plot

_MOST_SHADES = 24
_MOST_NAMED = 6
_MOST_VECTOR_MARKS = 2000  # lines always stay vectors, as filling them in as pixels is far slower
_MOST_IMAGES = 8
_MARKED_UP_TO = 150
_LARGEST = 1e100  # the arithmetic of an axis overflows far beyond any reading
_PREFIXED_UNITS = ("A", "V", "S", "s", "F", "Hz", "C", "J", "W")


def draw(run: Run, plot: Plot) -> Figure:
    """Raises Refused if the run has no rows for this plot, or no columns that suit it."""
    table = plot_table(run, plot.stream)
    if table.rows == 0:
        raise Refused(f"{run.path} has no rows for '{plot.title}'.")
    _check_columns(table, plot)
    figure = Figure(figsize=(4.8, 3.6), layout="constrained")
    remark = simulated_suffix(run.simulated)
    if plot.kind == "images":
        _draw_images(figure, table, plot)
    elif plot.kind == "map":
        _draw_map(figure, table, plot)
    elif plot.kind == "counts":
        _draw_counts(figure.subplots(), table[plot.x], table[plot.y[0]])
        _label_axes(figure.axes[0], table, plot)
    else:
        shown, stretch, words = thinned(table, plot)
        remark += f", {words}" if words else ""
        _draw_curves(figure.subplots(), shown, stretch, plot, table.units.get(plot.split or "", ""))
        _label_axes(figure.axes[0], table, plot)
    return finish(figure, plot.title, remark)


def _check_columns(table: Table, plot: Plot) -> None:
    """A plot may be a user's own, or come from an exported file that was edited."""
    for name in filter(None, (plot.x, *plot.y, plot.split)):
        if name not in table:
            raise unknown("column", name, table)
        if table.read(name, slice(1)).dtype.kind not in "fiub":
            raise Refused(f"The column '{name}' does not hold numbers.")
    places = {"map": (plot.x, plot.split), "counts": (plot.x, plot.y[0])}.get(plot.kind, ())
    if not all(name and table[name].dtype.kind in "iu" for name in places):
        raise Refused(f"A plot of the kind '{plot.kind}' needs two columns of whole numbers.")
    if plot.kind == "images" and table.read(plot.y[0], slice(1)).ndim != 3:
        raise Refused(f"The column '{plot.y[0]}' does not hold an image in each row.")


def _label(name: str, units: str) -> str:
    return heading_of(name, units).replace("_", " ")


def _label_axes(axes: Axes, table: Table, plot: Plot) -> None:
    y_name = plot.y[0] if len(plot.y) == 1 else plot.title.lower()
    for axis, name, column in ((axes.xaxis, plot.x, plot.x), (axes.yaxis, y_name, plot.y[0])):
        units = table.units[column]
        axis.set_label_text(_label(name, units))
        if axis.get_scale() != "linear":
            continue
        if table.read(column, slice(0)).dtype.kind in "iu":
            axis.set_major_locator(MaxNLocator(integer=True))
        elif units in _PREFIXED_UNITS and np.abs(axis.get_view_interval()).max() < 0.1:
            axis.set_major_formatter(EngFormatter(sep=""))


def _colour_scale(values: NDArray[Any], plot: Plot) -> Normalize:
    shown = values[np.isfinite(values) & ((values > 0) | (not plot.log_y))]
    low, high = (float(shown.min()), float(shown.max())) if shown.size else (1.0, 1.0)
    return LogNorm(low, high) if plot.log_y else Normalize(low, high)


def _draw_map(figure: Figure, table: Table, plot: Plot) -> None:
    assert plot.split
    rows, columns, values = table[plot.split], table[plot.x], table[plot.y[0]]
    grid = np.full((rows.max() + 1, columns.max() + 1), np.nan)
    grid[rows, columns] = values
    axes = figure.subplots()
    image = axes.imshow(
        grid, norm=_colour_scale(grid, plot), aspect="auto", interpolation="nearest"
    )
    figure.colorbar(image, label=_label(plot.y[0], table.units[plot.y[0]]))
    axes.set(xlabel=plot.x, ylabel=plot.split)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))


def _draw_images(figure: Figure, table: Table, plot: Plot) -> None:
    chosen = np.unique(np.linspace(0, table.rows - 1, _MOST_IMAGES).round().astype(int))
    images = np.array([table.read(plot.y[0], slice(row, row + 1))[0] for row in chosen], float)
    across = min(len(chosen), 4)
    panels = figure.subplots(-(-len(chosen) // across), across, squeeze=False).ravel()
    scale = _colour_scale(images, plot)
    for axes in panels:
        axes.set_axis_off()
    for axes, image, caption in zip(panels, images, table[plot.x][chosen], strict=False):
        aspect = (
            1.0 if 0.3 < image.shape[0] / image.shape[1] < 3.1 else image.shape[1] / image.shape[0]
        )
        drawn = axes.imshow(image, norm=scale, aspect=aspect, interpolation="nearest")
        axes.set_title(f"{plot.x.replace('_', ' ')} {caption:.3g}", fontsize=8)
    if units := table.units[plot.y[0]]:
        figure.colorbar(drawn, ax=list(panels), label=_label(plot.y[0], units))


def _draw_curves(axes: Axes, table: Columns, stretch: Indices, plot: Plot, units: str) -> None:
    """`units` are those of the column that tells the curves apart."""
    x = _drawable(table[plot.x])
    flagged = table["status"] > 0 if "status" in table else np.zeros(len(x), bool)
    values, curve = np.unique(table.get(plot.split or "", 0 * stretch), return_inverse=True)
    shades = _shades(curve, stretch)
    ends = values[np.linspace(0, len(values) - 1, len(shades)).round().astype(int)]
    style: dict[str, Any] = {"linewidth": 1.2, "marker": "." if len(x) <= _MARKED_UP_TO else ""}
    if plot.kind == "points":
        style = {"linestyle": "", "marker": ".", "markersize": 2 if len(x) > _MARKED_UP_TO else 6}
        style["rasterized"] = len(x) > _MOST_VECTOR_MARKS
    curves = {}
    for name in plot.y:
        columns = _drawable(table[name].reshape(len(x), -1))
        for number, y in enumerate(columns.T, 1):
            label = name.replace("_", " ") + (f" {number}" if columns.shape[1] > 1 else "")
            curves[label] = np.where(y == 0, np.nan, np.abs(y)) if plot.log_y else y
    for label, y in curves.items():
        for rank, rows in enumerate(shades):
            if len(shades) > 1:
                style["color"] = colormaps["viridis"](0.9 * rank / (len(shades) - 1))
                label = f"{plot.split} {ends[rank]:g} {units}".replace("_", " ").strip()
            named = len(shades) <= _MOST_NAMED or rank in (0, len(shades) - 1)
            line = (np.where(rows < 0, np.nan, each[rows]) for each in (x, y))
            axes.plot(*line, label=label if named else "", **style)
    if flagged.any():
        marked = np.tile(x[flagged], len(curves)), np.hstack([y[flagged] for y in curves.values()])
        (crosses,) = axes.plot(*marked, "x", color="crimson", markersize=4, label="flagged")
        crosses.set_rasterized(len(marked[0]) > _MOST_VECTOR_MARKS)
    # An axis with nothing above 0 on it cannot be logarithmic.
    if plot.log_x and (x > 0).any():
        axes.set_xscale("log")
    if plot.log_y and any((y > 0).any() for y in curves.values()):
        axes.set_yscale("log")
    axes.grid(alpha=0.3)
    if 1 < len(axes.get_legend_handles_labels()[0]) <= _MOST_SHADES:
        axes.legend(fontsize=8)


def _drawable(values: NDArray[Any]) -> Floats:
    return np.where(np.abs(floats := values.astype(float)) < _LARGEST, floats, np.nan)


def _shades(curve: Indices, stretch: Indices) -> list[Indices]:
    """The rows of each colour, with -1 where its line breaks. Many curves share a few colours,
    as each line that is drawn costs far more than its points."""
    order, count = np.argsort(curve, kind="stable"), int(curve.max()) + 1
    curve, stretch = curve[order], stretch[order]
    breaks = np.flatnonzero((np.diff(curve) != 0) | (np.diff(stretch) != 0)) + 1
    shade = curve * min(count, _MOST_SHADES) // count
    rows, shade = np.insert(order, breaks, -1), np.insert(shade, breaks, shade[breaks - 1])
    return np.split(rows, np.flatnonzero(np.diff(shade)) + 1)


def _draw_counts(axes: Axes, x: NDArray[Any], y: NDArray[Any]) -> None:
    size = int(max(x.max(), y.max())) + 1
    counts = np.zeros((size, size), int)
    np.add.at(counts, (y, x), 1)
    axes.imshow(np.log1p(counts), cmap="Blues", aspect="auto", interpolation="none")
    for (row, column), count in np.ndenumerate(counts):
        if count and size <= 20:
            colour = "white" if np.log1p(count) > 0.6 * np.log1p(counts.max()) else "black"
            axes.text(column, row, str(count), ha="center", va="center", fontsize=7, color=colour)
