"""Plain tables, with or without names, units and settings. pymeasure's results are among them."""

import re
from dataclasses import replace

import numpy as np
import pyarrow as pa

from instruments.core.errors import Refused
from instruments.core.units import base_of
from labctl.analysis.tables.quantities import bare, split_heading
from labctl.importers.formats.blocks import TextBlock, blocks_of, not_a_number
from labctl.importers.formats.cells import TableCells
from labctl.importers.names import is_quantity
from labctl.importers.records import FileRecord, ImportOptions, add_setting
from procedures.framework.table_lines import TextLines, is_number, split

Row = list[str]

_KEY_AND_VALUE = re.compile(r"([^=:]*?[^=:\d\s][^=:]*?)\s*[=:](?![\\/])\s*(.*)", re.DOTALL)
_LONGEST_KEY = 1000
_LONGEST_NAME = 40
_FEWEST_NUMBERED = 3


def read_delimited(lines: TextLines, options: ImportOptions) -> list[FileRecord]:
    records: list[FileRecord] = []
    names: Row = []
    units: Row = []
    for block in _without_comments(blocks_of(lines)):
        cells = TableCells(block.table, options.decimal)
        above = block.above.rows()
        own_names, own_units = take_headings(above, block, cells.width)
        if records and len(own_names) > 1 == len(set(own_names)) and not is_quantity(own_names[0]):
            raise not_a_number(int(block.above.numbers[-1]), own_names[0])  # as in "error,error"
        if records and own_names and _is_title(own_names, names):
            above, own_names = [*above, own_names], []
        if own_names or len(names) < len(cells.columns):
            names, units = own_names, own_units
        record = record_of(cells, names, units)
        words = len(record.columns) - len(record.numbers())
        is_prose = 2 * words >= len(record.columns) or (words and record.rows == 1)
        if not names and record.rows < 3 and is_prose:
            raise _no_table(lines)
        _take_numbering(record)
        record.source.settings = settings_in([*above, *block.below])
        records.append(record)
    if records[0].source.settings.get("Procedure", "").startswith("<"):
        records[0].layout = "pymeasure results"
    _find_curves(records)
    return records


def _is_title(row: Row, earlier_names: Row) -> bool:
    """Such as `Sweep 2,--`, above rows that go on under the headings of the block before."""
    is_named = any(map(is_quantity, earlier_names))
    words = [cell for cell in row if cell.strip("-")]
    return is_named and len(words) < len(earlier_names) and not any(map(is_quantity, row))


def _take_numbering(record: FileRecord) -> None:
    """Under a heading such as `Cycle`, a first row of 1, 2, 3... names the columns beneath it."""
    if record.rows < 2 or len(numbers := record.numbers()) < len(record.columns):
        return
    firsts = {name: values[0] for name, values in numbers.items() if np.isfinite(values[0])}
    counts = list(firsts.values()) == list(range(1, len(firsts) + 1))
    if len(firsts) < _FEWEST_NUMBERED or next(iter(numbers)) in firsts or not counts:
        return
    title, units = next(iter(firsts)), dict(record.units)
    record.columns, record.units = {}, {}
    for name, values in numbers.items():
        is_unnamed = name in firsts and (name == title or name.startswith("column"))
        heading = f"{title} {firsts[name]:g}" if is_unnamed else name
        record.add(heading, values[1:], units[title if is_unnamed else name])


def record_of(cells: TableCells, names: Row, units: Row) -> FileRecord:
    cells.check_widths(len(names))
    record = FileRecord()
    for column in range(max(len(names), len(cells.columns))):
        name = names[column] if column < len(names) else ""
        stated = units[column].strip("()[] -") if column < len(units) else ""
        unit = stated or split_heading(name)[1]
        unit = "ohm" if name in ("Z'(a)", "Z''(b)") else unit  # ZPlot's letters are not units
        is_measured = (is_quantity(name) or bool(base_of(unit))) if name else None
        record.add(name, cells.values(column, is_measured), unit)
    return record


def take_headings(above: list[Row], block: TextBlock, width: int) -> tuple[Row, Row]:
    """Removes the names, and any units, from the end of the rows above a table."""
    while above and re.fullmatch(r"[-=_*#\s]*", "".join(above[-1])):
        above.pop()
    if not above:
        return [], []
    if origins := _origin_headings(above, width):
        return origins
    last = _headings(above[-1], block.above.delimiter, width)
    before = _headings(above[-2], block.above.delimiter, width) if len(above) > 1 else []
    is_remark = len(last) == 1 and not re.search(r"\d", last[0])  # such as "End Comments"
    if is_remark and width == len(before) and sum(map(is_quantity, before)) > 1:
        del above[-2]
        return before, []
    if before and last and bare(last[0]) == "index" and bare(before[0]) == "cycle":
        last = [f"{before[0]} {last[0]}", *last[1:]]
    has_two_rows = len(before) >= max(len(last), width) and not _is_key(before)
    if has_two_rows and are_units(last):
        del above[-2:]
        return before, last
    line = int(block.above.numbers[len(above) - 1])
    if len(last) == width and all(re.match(r"[-+−(]?\d*[.,]\d", cell) for cell in last[:2]):
        raise not_a_number(line, last[0])
    if any(map(is_number, last)) and not is_quantity(last[0]):
        spoilt = [cell for cell in last if re.search(r"\d", cell) and not is_number(cell)]
        if len(before) == len(last) and any(map(is_quantity, before)) and spoilt:
            raise not_a_number(line, spoilt[0])
        if len(last) <= 2 or len(last) != width:
            return [], []
    if _is_key(last) or not (width or _are_names(last)):
        return [], []
    if len(last) < width and any(map(is_quantity, last)) and len(above[-1]) == len(last):
        if len(split(block.above.text[len(above) - 1].as_py(), block.above.delimiter)) < width:
            raise Refused(
                f"line {line} names {len(last)} columns, but the rows below it have {width}. Name "
                'every column. If commas mark decimals, pass delimiter=";".'
            )
    elif len(last) < width and (len(last) < 2 or 2 * len(last) <= width):
        return [], []
    if len(last) > width > 0 and block.above.delimiter == " ":
        return [], []
    above.pop()
    return last, []


def _origin_headings(above: list[Row], width: int) -> tuple[Row, Row] | None:
    """Origin writes names, units and perhaps comments, and leaves cells of each row empty."""
    for height in (2, 3):
        if len(above) < height or any(len(row) > width for row in above[-height:]):
            continue
        rows = [[*map(_without_escapes, r), *[""] * (width - len(r))] for r in above[-height:]]
        if rows[0][:1] == ["Long Name"]:
            rows = [["", *row[1:]] for row in rows]
        names, units, *comments = rows
        has_units = sum(bool(base_of(each)) for each in units) > 1 or rows[1] != above[1 - height]
        if not (has_units and are_units(units) and sum(map(is_quantity, names)) > 1):
            continue
        if comments:  # they tell apart the columns that have one name
            pairs = zip(names, comments[0], strict=True)
            names = [f"{a} {b}".strip() if names.count(a) > 1 else a for a, b in pairs]
        del above[-height : -1 if comments else None]
        return names, units
    return None


def _without_escapes(cell: str) -> str:
    """Origin writes µ as `\\g(m)`, Ω as `\\g(W)`, and the 2 of cm² as `\\+(2)`."""
    cell = cell.replace(r"\g(m)", "µ").replace(r"\g(W)", "Ω")
    return re.sub(r"\\[-+ib]\(([^()]*)\)", r"\1", cell)


def _headings(row: Row, delimiter: str, width: int) -> Row:
    if row and row[0].startswith(("#", "%")) and (row[0] != "#" or len(row) > width):
        first = row[0].lstrip("#% ")
        row = [first, *row[1:]] if first else row[1:]
    if len(row) == 1 < width:  # names set out otherwise than the numbers
        parts = re.split(r"\s*[,;\t]\s*|\s+(?![(\[])", row[0])
        return parts if len(parts) == width and all(map(is_quantity, parts)) else row
    if delimiter == " " and len(row) > width:
        return re.split(r" (?![(\[])", " ".join(row))
    return row


def _are_names(row: Row) -> bool:
    """With no rows below it, a line has to show for itself that it is not prose."""
    named = [cell for cell in row if is_quantity(cell) and cell[0] not in "+-.0123456789"]
    return 3 * len(named) >= len(row) and max(map(len, row)) <= _LONGEST_NAME


def are_units(row: Row) -> bool:
    """Some of the cells are units, and none of the others names a quantity."""
    cells = [cell for cell in row if cell.strip("-")]
    known = sum(1 for cell in cells if base_of(cell.strip("()[] ")) or cell[0] in "([")
    others = [cell for cell in cells if not base_of(cell.strip("()[] "))]
    return known > 0 and not any(is_quantity(cell) and cell[0] not in "([" for cell in others)


def _is_key(row: Row) -> bool:
    return not row or row[0].endswith((":", "=")) or (len(row) == 1 and ": " in row[0])


def settings_in(rows: list[Row]) -> dict[str, str]:
    """From `key = value`, `key: value` and `key, value`. Any other text is a note."""
    settings: dict[str, str] = {}
    for first, *rest in filter(None, rows):
        first = first.lstrip("#% \t")
        if len(first) < _LONGEST_KEY and (match := _KEY_AND_VALUE.fullmatch(first)):
            add_setting(settings, match[1], ", ".join(filter(None, [match[2], *rest])))
        elif rest and first and first.count(" ") < 4 and any(map(is_number, rest)):
            add_setting(settings, first, ", ".join(rest))
        elif len(rest) == 1 and first and rest[0].count(" ") < 2:
            add_setting(settings, first, rest[0])
        elif (text := ", ".join(filter(None, [first, *rest]))).strip("-=_*` "):
            add_setting(settings, "note", text)
    return settings


def _without_comments(blocks: list[TextBlock]) -> list[TextBlock]:
    """A comment among the rows does not end a table."""
    groups: list[list[TextBlock]] = []
    for block in blocks:
        if groups and block.above.matching(r"^\s*#").all():
            groups[-1].append(block)
        else:
            groups.append([block])
    return [_merged(group) if len(group) > 1 else group[0] for group in groups]


def _merged(group: list[TextBlock]) -> TextBlock:
    text = pa.concat_arrays([each.table.text for each in group])
    numbers = np.concatenate([each.table.numbers for each in group])
    comments = [row for each in group[1:] for row in each.above.rows()]
    table = replace(group[0].table, text=text, numbers=numbers)
    return TextBlock(group[0].above, table, comments + group[-1].below)


def _find_curves(records: list[FileRecord]) -> None:
    for record in records:
        numbers = {m[1] for name in record.columns if (m := re.search(r".\((\d+)\)$", name))}
        if numbers == {str(number + 1) for number in range(len(numbers))}:
            record.source.curves = len(numbers)


def _no_table(lines: TextLines) -> Refused:
    nearly = np.flatnonzero(lines.matching(r'^\s*"?[-+(]?[0-9]'))
    if 2 * len(nearly) >= max(len(lines), 1):
        return not_a_number(int(lines.numbers[nearly[0]]), lines[nearly[:1]].rows()[0][0])
    return Refused("no table of numbers was found. Export the data as CSV, text or a workbook.")
