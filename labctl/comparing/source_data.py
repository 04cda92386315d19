"""The numbers behind a figure, as a CSV file."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from labctl.analysis.tables.quantities import heading_of
from labctl.comparing.series import Series
from labctl.plotting import Axis, Figure, Heatmap, Panel
from labctl.plotting.figures import AnyPanel
from labctl.storage.csv_tables import write_table


def write_source(figure: Figure, series: Sequence[tuple[str, Series]], path: Path) -> None:
    """Every value of the series, or without any the points as they are drawn. Units are SI."""
    rows = [{"group": group} | row for group, each in dict.fromkeys(series) for row in each.rows()]
    write_table(rows or list(_drawn_rows(figure)), path)


def _drawn_rows(figure: Figure) -> Iterator[dict[str, Any]]:
    for number, panel in enumerate(figure.panels, 1):
        for about, columns in _drawn(panel):
            for values in zip(*(each.tolist() for each in columns.values()), strict=True):
                known = {k: v for k, v in zip(columns, values, strict=True) if not math.isnan(v)}
                yield {"panel": number, **about, "simulated": figure.simulated, **known}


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
