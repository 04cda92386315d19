"""How results read, on the command line, in the window and in reports alike."""

import math
import re
from collections.abc import Mapping
from typing import Any

from instruments.core.units import value_text
from labctl.analysis.core.results import COUNTED_IN, SHARE, Part, Result, ResultEntry, Value

_LONGEST_LIST = 12
_LABELS = {"stand_in_device": "simulated device"}  # scripts read the keys, so those stay


def result_rows(results: Result | Mapping[str, Any]) -> list[tuple[str, str]]:
    """A name and a text for each entry of a Result, or of a stored summary."""
    rows = []
    for entry in (
        results if isinstance(results, Result) else Result.from_summary(results)
    ).values():
        name = label_of(entry)
        if isinstance(entry, Part):
            rows += [(f"{name}: {inner}", text) for inner, text in result_rows(entry.result)]
        elif isinstance(entry, Value) and isinstance(entry.error, list | tuple):
            rows += [(name, _entry_text(entry)), (f"{name} error", _text(entry.error, entry.unit))]
        elif isinstance(entry, Value) and entry.error is not None and not math.isnan(entry.error):
            rows.append((name, f"{_entry_text(entry)} ± {error_text(entry.error, entry.unit)}"))
        else:
            rows.append((name, _entry_text(entry)))
    return rows


def label_of(entry: ResultEntry) -> str:
    """Its name in words, without a unit that stands with the number."""
    is_counted = isinstance(entry, Value) and entry.unit in COUNTED_IN
    name = entry.key if is_counted else entry.name
    return _LABELS.get(name, name.replace("_", " "))


def symbol_of(value: Value) -> str:
    """The unit that stands with the number, if any does."""
    return "" if value.unit in COUNTED_IN else value.unit


def error_text(error: float, unit: str) -> str:
    """To two figures, as no error is known better than that."""
    return _text(float(f"{error:.2g}"), unit)


def origin(simulated: bool) -> str:
    return "SIMULATED" if simulated else "measured"


def _entry_text(entry: ResultEntry) -> str:
    return _text(entry.stored, entry.unit if isinstance(entry, Value) else "")


def _text(value: Any, unit: str) -> str:
    if isinstance(value, list | tuple):
        more = f", … ({len(value)} in all)" if len(value) > _LONGEST_LIST else ""
        # A thousands separator would read as one more item.
        items = (_text(item, unit) for item in value[:_LONGEST_LIST])
        return ", ".join(re.sub(r"(?<=\d),(?=\d{3})", "", item) for item in items) + more
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "none"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if not isinstance(value, int | float):
        return str(value)
    is_a_count = unit in COUNTED_IN and unit != SHARE
    return value_text(value, "" if is_a_count else unit.removeprefix("1"))
