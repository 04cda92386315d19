"""Reads a matrix of targets as people save them."""

import re
import zipfile
import zlib
from pathlib import Path

import numpy as np

from instruments.core.errors import Refused
from instruments.core.roles import Floats
from instruments.core.units import parse_quantity
from procedures.framework.table_lines import GROUPED, TextLines, decoded, read_lines, split

_LARGEST_FILE = 500_000_000  # bytes
_UNIT_AFTER_A_SPACE = re.compile(r"(?<=[\d.]) +(?=(?:[^\W\d]?S|%)(?:\s|$))")
_WITH_A_COMMA = re.compile(r"[-+−]?\d*,\d+")
# As numpy.savetxt writes a header, and unlike a spreadsheet's #N/A, #DIV/0! or #####.
_NOTE = re.compile(r"##? +[^\s,;|]|# *$|#+[-=*]{3}|#\w+:? +[^\W\d]{2}")
_ROW_AS_A_NOTE = re.compile(r"##? +(?:\d[-+\d.eE]*+[\s,;|]*+)++$")


def read_targets(path: Path, unit: str, shape: tuple[int, int]) -> Floats:
    """A value for each cell of an array, with NaN where the file gives none.

    A matrix goes in the array's first rows and columns. A list, or a single row or column that is
    too long for that, runs from cell 0.
    """
    try:
        if path.stat().st_size > _LARGEST_FILE:
            raise Refused(f"{path} is over {_LARGEST_FILE // 10**6} MB. Cut the targets down.")
        is_numpy = path.suffix.lower() in (".npy", ".npz")
        values = _from_numpy(path) if is_numpy else _from_text(path, unit)
    except OSError as error:
        raise Refused(f"{path} cannot be read: {error.strerror}.") from None
    if values.ndim not in (1, 2) or np.isnan(values).all():
        raise Refused(f"{path} holds no matrix or list of targets. Save one, with a row a line.")
    placed = _placed(values, shape)
    if placed is None and values.ndim == 2 and np.isnan(values[:, -1]).all():
        placed = _placed(values := values[:, :-1], shape)  # each line ends in a delimiter
    if placed is None:
        raise Refused(
            f"{path} holds {' × '.join(map(str, values.shape))} targets, and the array has "
            f"{shape[0]} × {shape[1]} cells. Transpose the targets, or cut them down."
        )
    return placed.ravel()


def _placed(values: Floats, shape: tuple[int, int]) -> Floats | None:
    placed = np.full(shape, np.nan)
    if values.ndim == 2 and np.less_equal(values.shape, shape).all():
        placed[: len(values), : values.shape[1]] = values
    elif max(values.shape) == values.size <= placed.size:
        placed.flat[: values.size] = values.ravel()
    else:
        return None
    return placed


def _from_numpy(path: Path) -> Floats:
    try:
        with path.open("rb") as file:
            loaded = np.load(file, allow_pickle=False)
            arrays = {"targets": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    except (ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error):
        raise Refused(f"{path} is not a NumPy file of numbers. Save it with numpy.save.") from None
    if len(arrays) != 1 and "targets" not in arrays:
        raise Refused(
            f"{path} holds the arrays {', '.join(arrays) or '(none)'}. Name one of them 'targets'."
        )
    values = arrays.get("targets", next(iter(arrays.values())))
    if values.dtype.kind not in "biuf":
        raise Refused(f"{path} holds values of type {values.dtype}. Save real numbers.")
    return values.astype(float)


def _from_text(path: Path, unit: str) -> Floats:
    try:
        # Python's csv module on Windows ends each line with two carriage returns.
        text = re.sub(r"\r+\n|\r", "\n", decoded(path.read_bytes()))
        return _values(_rows(text), unit)
    except Refused as error:
        raise Refused(f"In {path}, {error}") from None


def _rows(text: str) -> list[list[str]]:
    """A row's place says which cells it is for, so no line that may be a row is left out."""
    written = text.split("\n")
    kept = ["" if _NOTE.match(line) else line for line in written]
    while kept and not kept[-1].strip():
        kept.pop()
    if not kept:
        return []
    # The delimiter is not guessed from the numbers, for which 0,1 could be one or two.
    filled = "".join(line for line in kept if line.strip())
    delimiter = next((mark for mark in ";\t|," if mark in filled), " ")
    table = "\n".join(kept) + "\n"
    if delimiter == " ":
        table = _UNIT_AFTER_A_SPACE.sub("", table)
    lines = read_lines(table, delimiter, empty_rows=True)
    rows = [split(line, delimiter) for line in lines.text.to_pylist()]
    if rows:
        _refuse_gaps(written, lines, is_list=len(rows[0]) == 1)
    return rows


def _refuse_gaps(written: list[str], lines: TextLines, is_list: bool) -> None:
    """A spreadsheet saves a blank in a single column as an empty line, even at the top."""
    first = 0 if is_list and not written[0].startswith("#") else lines.numbers[0]
    for number, line in enumerate(written[first : lines.numbers[-1]], first + 1):
        if not line.strip(" ") or _ROW_AS_A_NOTE.match(line):
            raise Refused(
                f"line {number} has no targets, and may or may not stand for a row. Remove it, or "
                "write NaN for each cell to skip."
            )


def _values(rows: list[list[str]], unit: str) -> Floats:
    width = len(rows[0]) if rows else 0
    if width > 2 and rows[0] == ["", *map(str, range(width - 1))]:
        raise Refused("there are row and column numbers. Save it without a header or an index.")
    for number, row in enumerate(rows, 1):
        if len(row) != width:
            raise Refused(
                f"row {number} has {len(row)} values and the first has {width}. Give every row "
                "as many; an empty one skips its cell."
            )
    commas = (_WITH_A_COMMA.match(cell) for row in rows for cell in row if "," in cell)
    has_decimal_commas = any(found and not re.match(GROUPED, found[0]) for found in commas)
    values = np.full((len(rows), width), np.nan)
    for number, row in enumerate(rows, 1):
        for column, cell in enumerate(row):
            try:
                if cell.lower() not in ("", "nan"):
                    text = cell.replace(",", ".", 1) if has_decimal_commas else cell
                    values[number - 1, column] = parse_quantity(text, unit)
            except Refused as error:
                raise Refused(f"row {number}, column {column + 1}: {error}") from None
    return values
