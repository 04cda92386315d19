"""Results as a CSV table, one row for each run or device."""

import csv
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from labctl.storage.formulas import as_text


def flattened(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """A summary's single values. Descriptions of methods stay in the run files."""
    for key, value in values.items():
        if isinstance(value, Mapping):
            yield from flattened(value, "" if key == "summary" else f"{prefix}{key}_")
        elif not key.endswith("method") and not (isinstance(value, list) and len(value) > 8):
            yield prefix + key, value


def write_table(rows: list[dict[str, Any]], path: Path) -> None:
    """As CSV that a spreadsheet opens with all text kept as text."""
    flat = [dict(flattened(row)) for row in rows]
    headings = list(dict.fromkeys(key for row in flat for key in row))
    with path.open("x", encoding="utf-8-sig", errors="replace", newline="") as file:
        lines: list[list[Any]] = [headings, *([row.get(key) for key in headings] for row in flat)]
        csv.writer(file).writerows([_cell(value) for value in line] for line in lines)


def _cell(value: object) -> object:
    return value if value is None or isinstance(value, int | float) else as_text(str(value))
