"""How results read, on the command line and in reports alike."""

import re
from collections.abc import Mapping
from typing import Any

from instruments.units import format_quantity

_UNIT_SUFFIXES = ("V", "A", "S", "ohm", "s", "J", "W", "F", "C", "Hz", "degC")
_SHARES = ("accuracy", "yield", "share")
_LONGEST_LIST = 12


def result_rows(results: Mapping[str, Any]) -> list[tuple[str, str]]:
    """A name and a value for each result. A key's last word may give its unit, as in `energy_J`."""
    rows = []
    for key, value in results.items():
        if isinstance(value, Mapping):
            rows += [
                (f"{key.replace('_', ' ')}: {name}", text) for name, text in result_rows(value)
            ]
            continue
        name, unit = name_and_unit(key)
        rows.append((name, _text(value, "%" if key.split("_")[-1] in _SHARES else unit)))
    return rows


def name_and_unit(key: str) -> tuple[str, str]:
    *words, last = key.split("_")
    is_unit = bool(words) and last in _UNIT_SUFFIXES and words[-1] != "per"
    return (" ".join(words), last) if is_unit else (key.replace("_", " "), "")


def _text(value: Any, unit: str) -> str:
    if value is None:
        return "none"
    if isinstance(value, list | tuple):
        more = f", … ({len(value)} in all)" if len(value) > _LONGEST_LIST else ""
        # A thousands separator would read as one more item.
        items = (_text(item, unit) for item in value[:_LONGEST_LIST])
        return ", ".join(re.sub(r"(?<=\d),(?=\d{3})", "", item) for item in items) + more
    if isinstance(value, bool) or not isinstance(value, int | float):
        return str(value)
    if unit == "%":
        return f"{100 * value:.4g} %"
    if not unit and (isinstance(value, int) or 1e3 <= abs(value) < 1e9):
        return f"{value:,.0f}"
    return format_quantity(value, unit)


def origin(simulated: bool) -> str:
    return "SIMULATED" if simulated else "measured"
