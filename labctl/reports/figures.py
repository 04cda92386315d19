"""Draws a run's declared plots."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator
from numpy.typing import NDArray

from labctl.storage.reader import Run, Stream
from procedures.streams import Plot

_MOST_POINTS = 200_000
_MARKED_UP_TO = 150
_PREFIXED_UNITS = ("A", "V", "S", "s", "F", "Hz", "C", "J", "W")


def draw(run: Run, plot: Plot) -> Figure:
    figure = Figure(figsize=(4.8, 3.6), layout="constrained")
    axes, stream = figure.subplots(), run.streams[plot.stream]
    every = slice(None, None, max(1, -(-stream.rows // _MOST_POINTS)))
    if plot.kind == "counts":
        _draw_counts(axes, stream[plot.x], stream[plot.y[0]])
    else:
        _draw_curves(axes, stream, plot, every)
    thinned = f", every {every.step}th row" if every.step > 1 and plot.kind != "counts" else ""
    axes.set_title(
        f"{plot.title}{' (simulated)' if run.simulated else ''}{thinned}",
        fontsize=10,
        parse_math=False,
    )
    y_name = plot.y[0] if len(plot.y) == 1 else plot.title.lower()
    for axis, name, column in ((axes.xaxis, plot.x, plot.x), (axes.yaxis, y_name, plot.y[0])):
        units = stream.units[column]
        axis.set_label_text(
            name.replace("_", " ") + (f" ({units})" if units else ""), parse_math=False
        )
        if stream.read(column, slice(0)).dtype.kind in "iu":
            axis.set_major_locator(MaxNLocator(integer=True))
        elif (
            units in _PREFIXED_UNITS
            and axis.get_scale() == "linear"
            and np.abs(axis.get_view_interval()).max() < 0.1
        ):
            axis.set_major_formatter(EngFormatter(sep=""))
    return figure


def _draw_curves(axes: Axes, stream: Stream, plot: Plot, every: slice) -> None:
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
