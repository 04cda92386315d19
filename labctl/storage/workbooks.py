"""Writes an Excel workbook in which numbers are numbers, and text is never a formula or a date."""

import io
import itertools
import math
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import xlsxwriter

from labctl.storage.drafts import drafted
from labctl.storage.sheets import Sheet, SheetColumn

MOST_ROWS, MOST_COLUMNS = 1_048_576 - 3, 16_384  # of a sheet, below its headings
_LONGEST_TEXT, _LONGEST_NAME = 32_767, 25  # a sheet's name keeps room for " (123)"


def sheet_name(words: str) -> str:
    """As Excel allows it."""
    return re.sub(r"[^\w.+-]+|[^\0-\uffff]", " ", words)[:_LONGEST_NAME].strip()


def write_workbook(path: Path, sheets: Iterable[Sheet]) -> None:
    """A sheet that is too long or too wide for Excel goes on in `NAME (2)`."""
    content = io.BytesIO()
    book = xlsxwriter.Workbook(content, {"in_memory": True})
    styles = {
        # The prefix keeps text as it is also after somebody has edited the cell.
        "text": book.add_format({"quote_prefix": True}),
        "heading": book.add_format({"quote_prefix": True, "bold": True}),
        "flagged": book.add_format({"bg_color": "#FFE0B2"}),
    }
    for sheet in sheets:
        for number, columns in enumerate(_pieces(sheet.columns), 1):
            page = book.add_worksheet(sheet.name + f" ({number})" * (number > 1))
            page.freeze_panes(1 if sheet.ledger else 3, 0)
            for place, column in enumerate(columns):
                _write_column(page, place, column, sheet.ledger, styles)
    book.close()
    with drafted(path) as draft:
        draft.write_bytes(content.getbuffer())


def _pieces(columns: list[SheetColumn]) -> Iterator[list[SheetColumn]]:
    longest = max((len(each.values) for each in columns), default=0)
    corners = range(0, len(columns), MOST_COLUMNS), range(0, longest or 1, MOST_ROWS)
    for left, top in itertools.product(*corners):
        rows = slice(top, top + MOST_ROWS)
        yield [
            each._replace(
                values=each.values[rows],
                flagged=None if each.flagged is None else each.flagged[rows],
            )
            for each in columns[left : left + MOST_COLUMNS]
        ]


def _write_column(
    page: Any, place: int, column: SheetColumn, ledger: bool, styles: dict[str, Any]
) -> None:
    """Origin takes three rows of headings as a column's long name, units and comment."""
    headings = [column.name] if ledger else [column.name, column.unit, column.comment]
    page.set_column(place, place, min(max(12, *map(len, headings)), 40) + 2)
    for row, text in enumerate(headings):
        _write_text(page, row, place, text, styles["heading"])
    values = column.values.tolist() if isinstance(column.values, np.ndarray) else column.values
    flags = [False] * len(values) if column.flagged is None else column.flagged.tolist()
    for row, (value, is_flagged) in enumerate(zip(values, flags, strict=True), len(headings)):
        if isinstance(value, bool):
            page.write_boolean(row, place, value)
        elif isinstance(value, int | float):
            if math.isfinite(value):
                page.write_number(row, place, value, styles["flagged"] if is_flagged else None)
        elif value is not None:
            _write_text(page, row, place, str(value), styles["text"])


def _write_text(page: Any, row: int, place: int, text: str, style: Any) -> None:
    text = text.encode(errors="replace").decode()
    text = text if len(text) <= _LONGEST_TEXT else text[: _LONGEST_TEXT - 1] + "…"
    if text.startswith("<r>"):  # XlsxWriter would copy this into the file as markup
        page.write_rich_string(row, place, text[:1], text[1:2], text[2:], style)
    elif text:
        page.write_string(row, place, text, style)
