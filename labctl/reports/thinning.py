"""The rows that a figure shows of a table too long to draw whole."""

from collections.abc import Callable
from functools import partial

import numpy as np

from instruments.core.roles import Indices
from labctl.analysis.core.table import Columns, Table
from procedures.framework.streams import Plot

_MOST_POINTS = 50_000
_MOST_SPANS = 4000  # of a trace: more than the pixels across a printed figure
_STRETCH = 2000  # rows, enough for whole loops
_ROWS_AT_ONCE = 1_000_000
_SHORTEST_SPAN = 4
_SELDOM = 0.01


def plotted_columns(table: Table, plot: Plot) -> list[str]:
    names = dict.fromkeys((plot.split, plot.x, *plot.y, "status"))
    return [name for name in names if name and name in table]


def thinned(table: Table, plot: Plot) -> tuple[Columns, Indices, str]:
    """The plot's columns, a number for each row that changes where a line must break, and what
    was done, in words.

    A trace keeps its extremes, so that no spike or flag is lost. Loops keep whole stretches, as
    single rows from each would cut their corners.
    """
    opening = table.read(plot.x, slice(_STRETCH))
    is_trace = plot.kind == "line" and np.sum(opening[1:] < opening[:-1]) < _SELDOM * len(opening)
    stride = -(-table.rows // (_MOST_SPANS if is_trace else _MOST_POINTS))
    choose: Callable[[Columns], Indices]
    if is_trace and stride > _SHORTEST_SPAN:
        choose, words = partial(_extremes, plot, stride), f"extremes of each {stride:,} rows"
    elif not is_trace and stride > 1:
        length = _STRETCH if plot.kind == "line" else 1
        choose, words = partial(_stretches, plot, length, stride), f"1 in {stride:,} rows"
    else:
        whole = {name: table[name] for name in plotted_columns(table, plot)}
        return whole, np.zeros(table.rows, np.intp), ""
    parts, kept = [], []
    for first in range(0, table.rows, _ROWS_AT_ONCE):
        some = slice(first, first + _ROWS_AT_ONCE)
        part = {name: table.read(name, some) for name in plotted_columns(table, plot)}
        rows = choose(part)
        parts.append({name: values[rows] for name, values in part.items()})
        kept.append(first + rows)
    rows = np.concatenate(kept)
    stretch = np.zeros_like(rows) if is_trace else rows - np.arange(len(rows))
    return {name: np.concatenate([p[name] for p in parts]) for name in parts[0]}, stretch, words


def _stretches(plot: Plot, length: int, stride: int, part: Columns) -> Indices:
    return np.flatnonzero(np.arange(len(part[plot.x])) // length % stride == 0)


def _extremes(plot: Plot, span: int, part: Columns) -> Indices:
    count = len(part[plot.x])
    order = np.argsort(part[plot.split], kind="stable") if plot.split else np.arange(count)
    spans = np.pad(order, (0, -count % span), "edge").reshape(-1, span)
    kept = [order[:span], order[-1:]] if plot.log_x else [order[[0, -1]]]
    for name in part.keys() & {*plot.y, "status"}:
        for column in part[name].reshape(count, -1).T:
            values = (np.abs(column) if plot.log_y else column)[spans].astype(float)
            for signed in (values, -values):
                highest = np.where(np.isnan(signed), -np.inf, signed).argmax(axis=1)
                kept.append(spans[np.arange(len(spans)), highest])
    return np.unique(np.concatenate(kept))
