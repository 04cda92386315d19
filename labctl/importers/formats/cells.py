"""Turns the cells of a table into columns of numbers or of text."""

import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from instruments.core.errors import Refused
from labctl.importers.formats.blocks import not_a_number
from procedures.framework.table_lines import GROUPED, MISSING, NUMBER, TextLines, is_number, matches

_SAMPLED = 20
_MOST_COLUMNS = 200_000
_MOST_CELLS = 200_000_000
_NEARLY_A_NUMBER = r"^[-+−(]?[0-9][0-9.,\s\x{a0}\x{202f}]*(?:[eE][-+]?[0-9]+)?[^0-9]{0,8}$"


class TableCells:
    def __init__(self, table: TextLines, decimal: str | None, skip: int = 0) -> None:
        """The first `skip` cells of each line are not part of the table."""
        self.lines = table.numbers
        self._decimal = decimal
        self.columns: list[pa.Array] = []
        self.width = 0  # of most rows
        if not len(table):
            return
        rows = table.cells()
        offsets, cells = rows.offsets.to_numpy() + skip, rows.values
        widths = np.diff(offsets) - skip
        if widths.max() > _MOST_COLUMNS or int(widths.max()) * len(widths) > _MOST_CELLS:
            raise Refused(f"line {self.lines[widths.argmax()]} has too many cells for a table.")
        for column in range(widths.max()):
            is_lacking = widths <= column
            places = pa.array(offsets[:-1] + column, mask=is_lacking if is_lacking.any() else None)
            self.columns.append(pc.utf8_trim_whitespace(cells.take(places)).fill_null(""))
        while self.columns and not self.filled(len(self.columns) - 1).any():
            self.columns.pop()
        self._widths = np.minimum(widths, len(self.columns))
        self.width = int(np.median(self._widths))

    def filled(self, column: int) -> NDArray[np.bool_]:
        return np.asarray(pc.binary_length(self.columns[column]).to_numpy() > 0)

    def check_widths(self, named: int) -> None:
        """Columns may end one after the other. Otherwise every row is as wide as the rest."""
        if not self.columns or self._widths.min() == self._widths.max():
            return
        widths = self._widths
        is_tapering = (np.diff(widths) <= 0).all() and widths[-1] == widths[-2]
        usual = named if named in widths else self.width
        if not is_tapering or 0 < named < widths[0]:
            odd = int(np.argmax(widths != usual))
            raise Refused(
                f"line {self.lines[odd]} has {widths[odd]} cells where {usual} are expected. "
                "The file is cut off or damaged there. Mend or remove that line."
            )

    def values(self, column: int, is_measured: bool | None) -> NDArray[Any]:
        """Numbers if it can be. Text is refused in a column that is known to be measured, and in
        an unnamed one (None) that is mostly numbers."""
        if column >= len(self.columns):
            return np.full(len(self.lines), np.nan)
        cells = self.columns[column]
        if (plain := self._plain(cells)) is not None:
            return plain
        numeric = matches(cells, f"^{NUMBER}$")
        rest = np.flatnonzero(~numeric)
        words = cells.take(rest)
        if (other := ~matches(words, f"^(?:{MISSING})?$")).any():
            if is_measured is None:
                is_measured = 2 * numeric.sum() > len(cells)
            if is_measured and (numeric.any() or matches(words, _NEARLY_A_NUMBER).any()):
                first = int(rest[other.argmax()])
                raise not_a_number(self.lines[first], cells[first].as_py())
            return self.text(column)
        if not numeric.any() and matches(words, "^#").any():
            return self.text(column)
        values = np.full(len(cells), np.nan)
        values[rest[matches(words, r"(?i)^\+?inf")]] = np.inf
        values[rest[matches(words, "(?i)^-inf")]] = -np.inf
        written = cells.filter(numeric)
        if (plain := self._plain(written)) is None:
            written = pc.replace_substring(written, "−", "-")
            if (commas := matches(written, ",")).any():
                written = self._without_commas(written, commas, self.lines[numeric])
            plain = np.asarray(written.cast(pa.float64()))
        values[numeric] = plain
        return values

    def _plain(self, cells: pa.Array) -> NDArray[np.float64] | None:
        """The quick way, for a column of nothing but numbers. A cast is slow where it fails."""
        sample = cells.take(np.arange(0, len(cells), len(cells) // _SAMPLED + 1)).to_pylist()
        if not all(map(is_number, sample)) or any("−" in cell for cell in sample):
            return None
        if commas := [cell for cell in sample if "," in cell]:
            is_clear = not all(re.match(GROUPED, cell) for cell in commas)
            if self._decimal == "." or not is_clear or matches(cells, r"\.").any():
                return None
            cells = pc.replace_substring(cells, ",", ".")
        try:
            return np.array(cells.cast(pa.float64()))
        except pa.ArrowInvalid:
            return None

    def text(self, column: int) -> NDArray[Any]:
        if column >= len(self.columns):
            return np.full(len(self.lines), "", object)
        cells = pc.replace_substring(self.columns[column], "\0", "")
        return np.array(cells.to_pylist(), object)

    def whole_numbers(self, column: int, kind: str) -> NDArray[Any]:
        """Exactly, which floats are not beyond 2**53."""
        cells = self.columns[column] if column < len(self.columns) else pa.array(self.text(column))
        try:
            return np.asarray(cells.cast(pa.from_numpy_dtype(np.dtype(kind))), kind)
        except pa.ArrowInvalid as error:
            raise Refused(f"column {column + 1} no longer holds whole numbers: {error}.") from None

    def _without_commas(
        self, numbers: pa.Array, commas: NDArray[np.bool_], lines: NDArray[Any]
    ) -> pa.Array:
        first = int(commas.argmax())
        line, cell = lines[first], numbers[first].as_py()
        if self._decimal == ".":
            if not matches(numbers, GROUPED)[commas].all():
                raise Refused(f"line {line}: '{cell}' has a decimal comma. Leave out decimal=.")
            return pc.replace_substring(numbers, ",", "")
        if (points := matches(numbers, r"\.")).any():
            other = int(points.argmax())
            raise Refused(
                f"line {line} has '{cell}' and line {lines[other]} has '{numbers[other].as_py()}'. "
                "Write the column with one kind of decimal mark and no thousands separators."
            )
        if self._decimal is None and not any(map(_has_decimal_comma, self.columns)):
            raise Refused(
                f"line {line}: the comma in '{cell}' may mark decimals or thousands. "
                "Pass decimal=, or decimal=. to say which is the decimal mark."
            )
        self._decimal = ","
        return pc.replace_substring(numbers, ",", ".")


def _has_decimal_comma(cells: pa.Array) -> bool:
    with_comma = cells.filter(matches(cells, r"^[-+−]?[0-9]*,[0-9]+(?:[eE][-+−]?[0-9]+)?$"))
    return not matches(with_comma, GROUPED).all()
