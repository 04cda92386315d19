"""Numbers as text with tabs, which Origin and Excel paste as columns."""

import csv
import io
import math
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import Any

import numpy as np
from numpy.typing import NDArray

from instruments.core.errors import Refused
from labctl.analysis.tables.quantities import heading_of
from labctl.plotting import Axis, Heatmap, Panel
from labctl.plotting.figures import AnyPanel, simulated_suffix
from labctl.storage.formulas import as_text

Columns = Sequence[tuple[str, NDArray[Any]]]

_MOST_CELLS = 1_000_000


def columns_text(columns: Columns, origin: str) -> str:
    """The first heading says so if the data are simulated."""
    if sum(len(values) for _, values in columns) > _MOST_CELLS:
        raise Refused(f"That is over {_MOST_CELLS:,} numbers. Use Export on the Runs tab.")
    headings = [heading for heading, _ in columns]
    headings[:1] = [each + simulated_suffix(bool(origin), origin) for each in headings[:1]]
    rows = zip_longest(*(values.tolist() for _, values in columns), fillvalue=math.nan)
    text = io.StringIO()
    csv.writer(text, "excel-tab", lineterminator="\n").writerows(
        map(_cell, row) for row in (headings, *rows)
    )
    return text.getvalue()


def panel_text(panel: AnyPanel, origin: str) -> str:
    """A pair of columns for each curve, or a map as its rows and columns."""
    if isinstance(panel, Panel):
        return columns_text(list(_curves(panel)), origin)
    if not isinstance(panel, Heatmap):
        raise Refused("Images have no table to copy. Use Export on the Runs tab.")
    rows, columns = panel.values.shape
    corner = f"{_heading(panel.scale)} by {panel.y.quantity} and {panel.x.quantity}"
    across = panel.x.names or map(str, range(columns))
    down = np.array(panel.y.names) if panel.y.names else np.arange(rows)
    return columns_text([(corner, down), *zip(across, panel.values.T, strict=False)], origin)


def _curves(panel: Panel) -> Iterator[tuple[str, NDArray[Any]]]:
    for mark in panel.marks:
        if mark.shape in ("line", "steps", "points"):
            yield _heading(panel.x), mark.x
            yield ", ".join(filter(None, (_heading(panel.y), mark.label))), mark.y


def _heading(axis: Axis) -> str:
    return heading_of(axis.quantity, axis.unit)


def _cell(value: object) -> object:
    if isinstance(value, int | float):
        return value if math.isfinite(value) else ""
    return as_text(value.decode(errors="replace") if isinstance(value, bytes) else str(value))
