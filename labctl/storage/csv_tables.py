"""Writes CSV files that a spreadsheet opens with all text kept as text."""

import csv
import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from labctl.storage.drafts import drafted
from labctl.storage.formulas import as_text


def write_csv(
    path: Path,
    lines: Iterable[Iterable[object]],
    blocks: Iterable[Sequence[NDArray[Any]]] = (),
    *,
    blank_nan: bool = False,
) -> None:
    """Write a new file: `lines` cell by cell, and then `blocks` of columns in bulk."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_cell, line) for line in lines)
    with drafted(path) as draft, draft.open("wb") as file:
        # The byte-order mark is what tells Excel that the file is UTF-8.
        file.write(text.getvalue().encode("utf-8-sig", errors="replace"))
        for columns in blocks:
            import pyarrow.csv  # slow to import, and small tables do without

            cells = [pyarrow.array(_cells(each), from_pandas=blank_nan) for each in columns]
            table = pyarrow.table(cells, names=[""] * len(cells))
            pyarrow.csv.write_csv(table, file, pyarrow.csv.WriteOptions(include_header=False))


def flattened(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """A summary's single values. Descriptions of methods stay in the run files."""
    for key, value in values.items():
        if isinstance(value, Mapping):
            yield from flattened(value, "" if key == "summary" else f"{prefix}{key}_")
        elif not key.endswith("method") and not (isinstance(value, list) and len(value) > 8):
            yield prefix + key, value


def write_table(rows: list[dict[str, Any]], path: Path) -> None:
    """Write results, one row for each run or device."""
    flat = [dict(flattened(row)) for row in rows]
    headings = list(dict.fromkeys(key for row in flat for key in row))
    write_csv(path, [headings, *([row.get(key) for key in headings] for row in flat)])


def _cell(value: object) -> object:
    return value if value is None or isinstance(value, int | float) else as_text(str(value))


def _cells(values: NDArray[Any]) -> NDArray[Any] | list[str]:
    if values.dtype.kind == "S":
        values = np.strings.decode(values, errors="replace")
    if values.dtype.kind in "OU":
        return list(map(as_text, values.tolist()))
    return values.astype(np.uint8) if values.dtype == bool else values
