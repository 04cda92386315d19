"""Reads the corners of a waveform from a text file, as people save it."""

import re
from pathlib import Path

import numpy as np

from instruments.core.errors import Refused
from instruments.core.roles import Floats
from instruments.core.units import parse_quantity, scale_to
from procedures.framework.table_lines import GROUPED, decoded, read_lines, split, trimmed

_LARGEST_FILE = 5_000_000  # bytes
_HEADING = re.compile(r"([^\W\d_]+)[\s_/(\[]*(?:in )?([^\W\d_]*)[)\]]?")
_STARTS_AS_A_NUMBER = re.compile(r"[-+−]?[.,]?\d")
_UNIT_AFTER_A_SPACE = re.compile(r"(?<=\w) +(?=[(\[]|[^\W\d]?[sV](?:\s|$))")
_NAMES = {
    "s": ("t", "time", "times"),
    "V": ("v", "u", "volts", "voltage", "voltages", "level", "amplitude"),
}


def read_corners(path: Path) -> tuple[Floats | None, Floats]:
    """The times and the voltages. A file with one column has no times."""
    try:
        if path.stat().st_size > _LARGEST_FILE:
            raise Refused(f"there are over {_LARGEST_FILE // 10**6} MB. Use fewer corners.")
        columns = _columns(_rows(decoded(path.read_bytes())))
    except OSError as error:
        raise Refused(f"{path} cannot be read: {error.strerror}.") from None
    except Refused as error:
        raise Refused(f"In {path}, {error}") from None
    return columns.get("s"), columns["V"]


def _rows(text: str) -> dict[int, list[str]]:
    """By their line numbers. The delimiter is not guessed from numbers, as 0,1 could be one."""
    text = re.sub(r"(?m)^#.*$", "", re.sub(r"\r+\n|\r", "\n", text))
    delimiter = next((mark for mark in ";\t," if mark in text), " ")
    if delimiter == " ":
        text = _UNIT_AFTER_A_SPACE.sub("", text)
    lines = read_lines(text, delimiter)
    cells = (trimmed(split(line, lines.delimiter)) for line in lines.text.to_pylist())
    return dict(zip(lines.numbers.tolist(), cells, strict=True))


def _columns(rows: dict[int, list[str]]) -> dict[str, Floats]:
    first = next(iter(rows.values()), [])
    if len(first) not in (1, 2):
        raise Refused(f"there are {len(first)} columns. Keep one of times and one of voltages.")
    units = [(unit, 1.0) for unit in _NAMES][-len(first) :]
    if not any(map(_STARTS_AS_A_NUMBER.match, first)):
        units = [_unit_of(heading) for heading in rows.pop(min(rows))]
    if sorted(unit for unit, _ in units) not in (["V"], ["V", "s"]) or not rows:
        raise Refused("there is no column of voltages. Give one, and at most one of times.")
    values = []
    for number, row in rows.items():
        try:
            if len(row) != len(units):
                raise Refused(f"it has {len(row)} values, and the first line has {len(units)}.")
            values.append([_number(cell, *unit) for cell, unit in zip(row, units, strict=True)])
        except Refused as error:
            raise Refused(f"line {number}: {error}") from None
    return {unit: column for (unit, _), column in zip(units, np.transpose(values), strict=True)}


def _unit_of(heading: str) -> tuple[str, float]:
    """The SI unit of a column, and the factor that leads to it."""
    found = _HEADING.fullmatch(heading)
    for unit, names in _NAMES.items():
        if found and found[1].lower() in names and (scale := scale_to(unit, found[2])):
            return unit, scale.factor
    raise Refused(f"the heading '{heading}' is not like 'time (us)' or 'voltage (V)'. Rename it.")


def _number(cell: str, unit: str, factor: float) -> float:
    if factor != 1 and re.match(GROUPED, cell):
        raise Refused(f"the comma in '{cell}' may mark decimals or thousands. Write it without.")
    has_own_unit = cell[-1:].isalpha()
    return parse_quantity(cell.replace(",", "."), unit) * (1.0 if has_own_unit else factor)
