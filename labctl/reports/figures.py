"""Draws a run's declared plots."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator
from numpy.typing import NDArray

from instruments.errors import Refused
from labctl.analysis.quantities import heading_of
from labctl.analysis.tables import Table, table_of
from labctl.storage.reader import Run, Stream
from procedures.streams import Plot

_MOST_POINTS = 200_000
_MOST_IMAGES = 8
_MARKED_UP_TO = 150
_PREFIXED_UNITS = ("A", "V", "S", "s", "F", "Hz", "C", "J", "W")


def draw(run: Run, plot: Plot) -> Figure:
    """Raises Refused if the run has no rows for this plot."""
    table = table_of(run, plot.stream)
    if table.rows == 0:
        raise Refused(f"{run.path} has no rows for '{plot.title}'.")
    figure = Figure(figsize=(4.8, 3.6), layout="constrained")
    title = f"{plot.title}{' (simulated)' if run.simulated else ''}"
    if plot.kind == "images":
        _draw_images(figure, table, plot)
    elif plot.kind == "map":
        _draw_map(figure, table, plot)
    elif plot.kind == "counts":
        _draw_counts(figure.subplots(), table[plot.x], table[plot.y[0]])
        _label_axes(figure.axes[0], table, plot)
    else:
        stride = -(-table.rows // _MOST_POINTS)
        title += f", one row in {stride}" if stride > 1 else ""
        _draw_curves(figure.subplots(), table, plot, slice(None, None, stride))
        _label_axes(figure.axes[0], table, plot)
    figure.suptitle(title, fontsize=10, parse_math=False)
    return figure


def _label(name: str, units: str) -> str:
    return heading_of(name, units).replace("_", " ")


def _label_axes(axes: Axes, table: Stream | Table, plot: Plot) -> None:
    y_name = plot.y[0] if len(plot.y) == 1 else plot.title.lower()
    for axis, name, column in ((axes.xaxis, plot.x, plot.x), (axes.yaxis, y_name, plot.y[0])):
        units = table.units[column]
        axis.set_label_text(_label(name, units), parse_math=False)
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


def _draw_map(figure: Figure, table: Stream | Table, plot: Plot) -> None:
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


def _draw_images(figure: Figure, table: Stream | Table, plot: Plot) -> None:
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


def _draw_curves(axes: Axes, stream: Stream | Table, plot: Plot, every: slice) -> None:
    x = stream.read(plot.x, every)
    flagged = stream.read("status", every) > 0 if "status" in stream else np.zeros(len(x), bool)
    groups = stream.read(plot.split, every) if plot.split else np.zeros(len(x))
    order = np.argsort(groups, kind="stable")
    values, starts = np.unique(groups[order], return_index=True)
    style: dict[str, Any] = {"linewidth": 1.2, "marker": "." if len(x) <= _MARKED_UP_TO else ""}
    if plot.kind == "points":
        style = {"linestyle": "", "marker": ".", "markersize": 2 if len(x) > _MARKED_UP_TO else 6}
    for name in plot.y:
        columns = stream.read(name, every).reshape(len(x), -1).astype(float)
        if plot.log_y:
            columns = np.where(columns == 0, np.nan, np.abs(columns))
        for number, y in enumerate(columns.T, 1):
            label = name.replace("_", " ") + (f" {number}" if columns.shape[1] > 1 else "")
            for rank, rows in enumerate(np.split(order, starts[1:])):
                if len(values) > 1:
                    style["color"] = colormaps["viridis"](0.9 * rank / (len(values) - 1))
                    label = f"{plot.split} {values[rank]:g}"
                named = len(values) <= 6 or rank in (0, len(values) - 1)
                axes.plot(
                    x[rows],
                    y[rows],
                    label=label if named else "",
                    rasterized=len(x) > 5000,
                    **style,
                )
            if flagged.any():
                axes.plot(
                    x[flagged], y[flagged], "x", color="crimson", markersize=4, label="flagged"
                )
    axes.set(xscale="log" if plot.log_x else "linear", yscale="log" if plot.log_y else "linear")
    axes.grid(alpha=0.3)
    if len(axes.get_legend_handles_labels()[0]) > 1:
        axes.legend(fontsize=8)


def _draw_counts(axes: Axes, x: NDArray[Any], y: NDArray[Any]) -> None:
    size = int(max(x.max(), y.max())) + 1
    counts = np.zeros((size, size), int)
    np.add.at(counts, (y, x), 1)
    axes.imshow(np.log1p(counts), cmap="Blues", aspect="auto", interpolation="none")
    for (row, column), count in np.ndenumerate(counts):
        if count and size <= 20:
            colour = "white" if np.log1p(count) > 0.6 * np.log1p(counts.max()) else "black"
            axes.text(column, row, str(count), ha="center", va="center", fontsize=7, color=colour)
