"""Finds the tables among the lines of a file, and the text around each."""

import re
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from instruments.core.errors import Refused
from labctl.importers.names import is_quantity
from procedures.framework.table_lines import MISSING, NUMBER, TextLines, is_number

_LEADING_COLUMNS = 8  # one of these holds a number in every row
_SHORT = 2  # rows
_FEWEST_ACROSS = 3
_DATED = r'^ *"?(?:\d+[-/.]\w+[-/.]\d+|\d+:\d\d)'
_MOST_TABLES = 20_000


@dataclass
class TextBlock:
    above: TextLines
    table: TextLines
    below: list[list[str]] = field(default_factory=list)


def blocks_of(lines: TextLines) -> list[TextBlock]:
    """The rows of a table are the lines that have a number in one of its first columns, or that
    start with a date or a time of day."""
    is_row = has_number(lines, 0)
    if _longest(is_row) <= _SHORT:
        if turned := transposed(lines):
            return blocks_of(turned)
        others = [has_number(lines, column) for column in range(1, _LEADING_COLUMNS)]
        if _longest(best := max(others, key=_longest)) > _longest(is_row) + 1 or not is_row.any():
            is_dated = lines.matching(_DATED)  # such a line is a row even where its value is not
            is_row = is_dated if 2 * (is_dated & best).sum() > best.sum() else best
    return blocks_around(lines, is_row)


def blocks_around(lines: TextLines, is_row: NDArray[np.bool_]) -> list[TextBlock]:
    """Text between rows of numbers starts another table."""
    spans = _spans(is_row)
    if len(spans) > _MOST_TABLES:
        raise Refused(f"text breaks the numbers into over {_MOST_TABLES:,} tables. Split the file.")
    blocks: list[TextBlock] = []
    done = 0
    for (start, end), following in zip(spans, [*spans[1:], None], strict=False):
        if not (following and _is_setting(lines, start, end, following[0])):
            blocks.append(TextBlock(lines[done:start], lines[start:end]))
            done = end
    if not blocks:
        return [TextBlock(lines, lines[:0])]
    for before, block in pairwise(blocks):
        _refuse_broken_row(block.above, before.table, block.above.rows()[-1:], between=True)
    _refuse_broken_row(lines[done:], blocks[-1].table, [], between=False)
    blocks[-1].below = lines[done:].rows()
    return blocks


def has_number(lines: TextLines, column: int) -> NDArray[np.bool_]:
    """Or an empty or NaN cell, in a line that has a number elsewhere."""
    between = r"\s+" if lines.delimiter == " " else re.escape(lines.delimiter)
    other = r"\S*" if lines.delimiter == " " else f"[^{between}]*"
    before = f'^ *(?:(?: *"[^"]*" *|{other}){between}){{{column}}} *"? *'
    after = f' *"? *(?:{between}|$)'
    found = lines.matching(before + NUMBER + after)
    rest = np.flatnonzero(~found)
    others = lines[rest]
    numeric = others.matching(f'(?:^|{between}) *"?{NUMBER}{after}')
    only_missing = others.matching(f'^(?: *"?(?:{MISSING})?{after})+$')
    lacking = others.matching(before + (MISSING if other == r"\S*" else f"(?:{MISSING})?") + after)
    is_rule = others.matching(r'^[-\s,;|"]+$') | others.matching("^#(?:[^A-Z]|[A-Z][a-z])")
    is_setting = others.matching(f"[=:]{after}")
    found[rest] = (only_missing | (lacking & numeric & (column == 0))) & ~is_rule & ~is_setting
    return found


def _spans(is_row: NDArray[np.bool_]) -> list[list[int]]:
    edges = np.flatnonzero(np.diff(is_row, prepend=False, append=False))
    spans: list[list[int]] = edges.reshape(-1, 2).tolist()
    return spans


def _longest(is_row: NDArray[np.bool_]) -> int:
    return max((end - start for start, end in _spans(is_row)), default=0)


def _is_setting(lines: TextLines, start: int, end: int, following: int) -> bool:
    """A year as a title, or a count of points, stands alone above the next table's names."""
    if end - start > _SHORT:
        return False
    names = lines[following - 1 : following].rows()[0]
    above = lines[max(start - 1, 0) : start].rows()
    if any(map(is_number, names)) or (above and len(above[0]) > 1 and is_quantity(above[0][0])):
        return False
    numbers = [[cell for cell in row if is_number(cell)] for row in lines[start:end].rows()]
    counts = [len(row) < 2 or "".join(row).isdigit() for row in numbers]
    is_a_list = counts[0] and len(numbers[0]) != len(numbers[-1])  # how many steps, and then each
    return above != [names] and (all(counts) or is_a_list)


def _refuse_broken_row(
    text: TextLines, table: TextLines, last: list[list[str]], between: bool
) -> None:
    """Text straight after a table may be one of its rows, with a spoilt first cell."""
    if not len(text):
        return
    cells, usual = text[:1].rows()[0], table[len(table) - 1 :].rows()[0]
    first = cells[0] if cells else "#"
    if first.startswith("#") or first.endswith(("=", ":")):
        return
    alike = len(cells) == len(usual) and (len(cells) == 1 or any(map(is_number, cells[1:])))
    is_alone = between and last == [cells] and not is_quantity(first)
    spoilt = re.match(r"[-+(]?\.?\d", first) and not re.search(r"\d[-/:]\d+[-/:]\d", first)
    if (alike and (is_alone or re.search(r"\d", first))) or (spoilt and len(text) == 1):
        raise not_a_number(int(text.numbers[0]), first)


def not_a_number(line: int, cell: str) -> Refused:
    return Refused(
        f"line {line}: '{cell[:60]}' is not a plain number. Write it like -1234.5 or 1.5e-3, with "
        "no units and no thousands separators, or leave the cell empty."
    )


def transposed(lines: TextLines) -> TextLines | None:
    """A table with one quantity in each line, laid out again with one in each column."""
    between = re.escape(lines.delimiter)
    value = f" *(?:{NUMBER}|{MISSING})? *"
    across = lines.matching(f"^(?:[^{between}]*{between}){{1,3}} *{NUMBER} *(?:{between}{value})+$")
    for start, end in _spans(across):
        start += int(lines[start:end].matching("^Dimension[12]").sum())
        rows = [row[row[0] in ("DataName", "DataValue") :] for row in lines[start:end].rows()]
        above = lines[max(start - 1, 0) : start].rows()
        width = max(map(len, rows), default=0)
        has_names = above and len(above[0]) >= width and "DataValue" not in above[0]
        if has_names or width <= _FEWEST_ACROSS or not all(rows):
            continue
        if any(is_number(row[0]) for row in rows) or not any(is_quantity(row[0]) for row in rows):
            continue
        padded = [row + [""] * (width - len(row)) for row in rows]
        table = [lines.delimiter.join(cells) for cells in zip(*padded, strict=True)]
        before = lines[: start - bool(above and above[0][-1:] == ["DataValue"])]
        text = [*before.text.to_pylist(), *table, *lines[end:].text.to_pylist()]
        numbers = [before.numbers, np.full(width, lines.numbers[start]), lines.numbers[end:]]
        return replace(lines, text=pa.array(text), numbers=np.concatenate(numbers))
    return None
