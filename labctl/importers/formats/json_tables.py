"""JSON: a list of rows, or an object whose longest arrays are the columns and the rest settings."""

import json
from typing import Any

import numpy as np

from instruments.core.errors import Refused
from labctl.analysis.tables.quantities import split_heading
from labctl.importers.names import is_quantity
from labctl.importers.records import FileRecord


def read_arrays(text: str) -> list[FileRecord]:
    try:
        content = json.loads(text, parse_int=float)
    except json.JSONDecodeError as error:
        raise Refused(f"line {error.lineno} is not valid JSON: {error.msg}.") from None
    except RecursionError:
        raise Refused("the JSON is nested too deeply to be a table.") from None
    if isinstance(content, list):
        content = _by_column(content)
    arrays = {
        key: value
        for key, value in content.items()
        if isinstance(value, list) and not any(isinstance(each, list | dict) for each in value)
    }
    if not arrays:
        raise Refused('the JSON has no arrays of values, as in {"V": [0, 1], "I": [0, 2]}.')
    record, rows = FileRecord(layout="JSON arrays"), max(map(len, arrays.values()))
    for key, value in content.items():
        if key in arrays and len(value) == rows:
            record.add(key, _column(key, value), split_heading(key)[1])
        else:
            record.source.settings[key] = value if isinstance(value, str) else json.dumps(value)
            if key in arrays and is_quantity(key) and 2 * len(value) > rows:
                record.warnings.append(
                    f"{key} has {len(value)} values where other arrays have {rows}, "
                    "so it is kept as a setting."
                )
    return [record]


def _by_column(rows: list[Any]) -> dict[str, list[Any]]:
    """Rows are objects or lists. A value that a row lacks is NaN."""
    named: list[dict[str, Any]] = []
    for number, row in enumerate(rows, 1):
        if isinstance(row, list):
            row = {f"column{place}": value for place, value in enumerate(row, 1)}
        if not isinstance(row, dict) or (named and not row.keys() <= named[0].keys()):
            raise Refused(f"row {number} of the JSON list does not have the first row's columns.")
        named.append(row)
    return {name: [row.get(name) for row in named] for name in named[0]}


def _column(key: str, values: list[Any]) -> np.ndarray:
    try:
        return np.array([np.nan if each == "" else each for each in values], float)
    except ValueError as error:
        if is_quantity(key) and any(isinstance(each, float) for each in values):
            raise Refused(f"{key} holds text among its numbers: {error}.") from None
        written = ("" if each is None else str(each).replace("\0", "") for each in values)
        return np.array([each.encode(errors="replace").decode() for each in written], object)
