"""Writes CSV files that a spreadsheet opens with all text kept as text."""

import csv
import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from labctl.storage.drafts import drafted
from labctl.storage.formulas import as_text, as_written


def write_csv(
    path: Path,
    lines: Iterable[Iterable[object]],
    blocks: Iterable[Sequence[NDArray[Any]]] = (),
    *,
    blank_nan: bool = False,
    replace: bool = False,
) -> None:
    """Write a new file: `lines` cell by cell, and then `blocks` of columns in bulk."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_cell, line) for line in lines)
    with drafted(path, replace=replace) as draft, draft.open("wb") as file:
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


def correct_table(
    path: Path, key: str, changes: Mapping[str, tuple[Mapping[str, Any], Mapping[str, Any]]]
) -> None:
    """Change the cells that differ between the old and the new row of each `key`, and no others.

    A table that is gone, or that was saved again in another layout, is left as it is.
    """
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            headings, *lines = ([_as_read(cell) for cell in line] for line in csv.reader(file))
    except (FileNotFoundError, ValueError, csv.Error):
        return
    names = list(map(str, headings))
    if key not in names or len(set(names)) < len(names) or any(len(e) > len(names) for e in lines):
        return
    rows: list[dict[str, Any]] = [dict(zip(names, line, strict=False)) for line in lines]
    for row in rows:
        old, new = (dict(flattened(each)) for each in changes.get(str(row.get(key)), ({}, {})))
        row |= {name: new.get(name) for name in old | new if old.get(name) != new.get(name)}
    names = list(dict.fromkeys(name for row in [names, *rows] for name in row))
    write_csv(path, [names, *(map(row.get, names) for row in rows)], replace=True)


def _as_read(cell: str) -> object:
    """What `_cell` writes as this text."""
    for kind in (int, float):
        with suppress(ValueError):
            if cell.startswith("-") and str(number := kind(cell)) == cell:
                return number
    return as_written(cell)


def _cell(value: object) -> object:
    return value if value is None or isinstance(value, int | float) else as_text(str(value))


def _cells(values: NDArray[Any]) -> NDArray[Any] | list[str]:
    if values.dtype.kind == "S":
        values = np.strings.decode(values, errors="replace")
    if values.dtype.kind in "OU":
        return list(map(as_text, values.tolist()))
    return values.astype(np.uint8) if values.dtype == bool else values
