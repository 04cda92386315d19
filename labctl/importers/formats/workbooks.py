"""Clarius and KITE workbooks, and any other with tables in its sheets."""

import csv
import io
import math
import re
import zipfile
from collections.abc import Callable

from python_calamine import CalamineWorkbook

from instruments.core.errors import Refused
from labctl.importers.formats.delimited import Row, settings_in
from labctl.importers.records import (
    LARGEST_INPUT,
    FileRecord,
    ImportOptions,
    add_setting,
    iso_time,
    number_in,
    unique_name,
)
from procedures.framework.table_lines import trimmed

SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")

_MOST_CELLS = 20_000_000
_TOO_LARGE = (
    f"the workbook unpacks to over {LARGEST_INPUT // 10**6} MB or {_MOST_CELLS:,} cells a sheet. "
    "Split it, or save its sheets as CSV."
)


def read_workbook(
    data: bytes, options: ImportOptions, read_text: Callable[[str, ImportOptions], list[FileRecord]]
) -> list[FileRecord]:
    sheets = _sheets(data)
    settings = next((name for name in sheets if name.lower() == "settings"), None)
    runs = _runs(sheets[settings], list(sheets)) if settings else {}
    records: list[FileRecord] = []
    notes: dict[str, str] = {}
    for name, rows in sheets.items():
        if name == settings or not any(rows):
            continue
        try:
            found = read_text(_as_text(rows), options.model_copy(update={"delimiter": "tab"}))
        except Refused as error:
            if name.lower() != "calc" and not str(error).startswith("no table"):
                raise Refused(f"sheet {name}, {str(error).replace('line', 'row', 1)}") from None
            notes[f"sheet {name}"] = _as_text(rows)
            continue
        for record in found:
            record.name = name if record.name == "data" else record.name
            record.sheet = name
            record.layout = "workbook" if record.layout == "delimited text" else record.layout
        records += found
    if not records:
        raise Refused("no sheet holds a table of numbers.")
    measured = [each for each in records if each.name.lower() != "calc"]
    if any(row[0] == "Device Terminal" for rows in runs.values() for row in rows):
        _describe_runs(measured, runs)
    elif settings:
        notes |= settings_in(sheets[settings])
    for record in records:
        if measured and record.name.lower() == "calc":  # worked out from the other sheets
            record.source.repeats = measured[0].name
    records[0].source.settings |= notes
    return records


def _sheets(data: bytes) -> dict[str, list[Row]]:
    try:
        if data.startswith(SIGNATURES[0]):
            _refuse_huge(data)
        sheets = {}
        with CalamineWorkbook.from_filelike(io.BytesIO(data)) as book:
            for name in book.sheet_names:
                sheet = book.get_sheet_by_name(name, load_merged_cells=False)
                if math.prod(last + 1 for last in sheet.end or ()) > _MOST_CELLS:
                    raise Refused(_TOO_LARGE)
                rows = sheet.to_python(skip_empty_area=False)
                sheets[name] = [trimmed(list(map(_written, row))) for row in rows]
        return sheets
    except (Refused, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # the reader is in Rust, whose panics are not Exceptions
        raise Refused(f"the workbook is damaged or locked ({error}). Save it again.") from None


def _written(cell: object) -> str:
    return repr(cell).removesuffix(".0") if isinstance(cell, float) else str(cell).strip()


def _refuse_huge(data: bytes) -> None:
    """A small file can unpack to gigabytes, or name a cell far enough out to need them."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if sum(each.file_size for each in archive.infolist()) > LARGEST_INPUT:
            raise Refused(_TOO_LARGE)
        if not any(name.lower() == "xl/workbook.xml" for name in archive.namelist()):
            raise Refused("this is an archive, but not an .xlsx workbook. Unpack it first.")
        for member in archive.infolist():
            places = re.findall(
                rb"""r(?<=\sr)\s*=\s*["']([A-Za-z]*)(\d{1,12})""", archive.read(member)
            )
            columns = max(map(_column_number, {letters for letters, _ in places}), default=0)
            rows = max(map(int, {digits for _, digits in places}), default=0)
            if rows * max(columns, 1) > _MOST_CELLS:
                raise Refused(_TOO_LARGE)


def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**place for place, letter in enumerate(letters[:8].upper()[::-1]))


def _as_text(rows: list[Row]) -> str:
    """Without the empty columns at its left."""
    margin = min(next(n for n, cell in enumerate(row) if cell) for row in rows if row)
    width = max(map(len, rows))
    text = io.StringIO()
    padded = ((row + [""] * (width - len(row)))[margin:] for row in rows)
    csv.writer(text, delimiter="\t", lineterminator="\n").writerows(padded)
    return text.getvalue()


def _runs(rows: list[Row], sheets: list[str]) -> dict[str, list[Row]]:
    """The Settings sheet's rows, by the name that heads each block of them."""
    runs: dict[str, list[Row]] = {}
    name, rows = "", [row for row in rows if row]
    ruled = [bool(re.fullmatch("=+", row[0])) for row in rows] + [False]
    for number, row in enumerate(rows):
        is_cycle = re.fullmatch(r"(?i)cycle ?\d+", row[0])
        is_heading = ruled[number - 1] and (ruled[number + 1] or row[0] != "Formulas")
        if ruled[number]:
            continue
        if len(row) > 1 or not (is_heading or is_cycle):
            runs.setdefault(name, []).append(row)
        elif not is_cycle or not name or name in runs:
            name = unique_name(row[0], runs)
        elif name not in sheets and row[0] in sheets:
            name = row[0]
    return runs


def _describe_runs(records: list[FileRecord], runs: dict[str, list[Row]]) -> None:
    """A sheet that the user renamed takes the next block that no other sheet is named after."""
    spare = [name for name in runs if name not in {record.name for record in records}]
    for place, record in enumerate(records):
        name = record.name if record.name in runs else spare[0] if spare else None
        if name in spare and len(runs) > 1:
            spare.remove(name)
        if name is not None:
            _describe_run(record, runs[name])
        number = re.fullmatch(r"(?i)(?:run|append|cycle) ?(\d+)", name or record.name)
        # Clarius puts its newest run first. KITE has the oldest in Data, and appends the rest.
        record.source.order = int(number[1]) if number else -place


def _describe_run(record: FileRecord, rows: list[Row]) -> None:
    start = next((n for n, row in enumerate(rows) if row[0] == "Device Terminal"), len(rows))
    end = next((n for n, row in enumerate(rows) if n > start and row[0] == "Formulas"), len(rows))
    settings = record.source.settings
    for key, *values in rows[:start]:
        add_setting(settings, key, ", ".join(values))
    for row in rows[end + 1 :]:
        add_setting(settings, "Formulas", " ".join(row))
    record.source.time = iso_time(settings.get("Last Executed", ""))
    for column, terminal in enumerate(rows[start][1:] if start < end else [], 1):
        own = {row[0]: row[column] for row in rows[start + 1 : end] if column < len(row)}
        settings |= {f"{terminal}: {key}": value for key, value in own.items()}
        _describe_terminal(record, terminal, own)
        record.layout = "KITE" if "KTEI Version" in settings else "Clarius"


def _describe_terminal(record: FileRecord, terminal: str, own: dict[str, str]) -> None:
    mode = (own.get("Operation Mode") or own.get("Forcing Function", "")).lower()
    if not mode.startswith(("voltage", "current")):
        return
    forced_letter, limited_letter = "VI" if mode.startswith("voltage") else "IV"
    forced, limited = own.get("Name") or terminal + forced_letter, terminal + limited_letter
    recorded = {re.sub(r"\(\d+\)$", "", name) for name in record.columns}
    if limited not in recorded:
        limited = limited_letter.join(forced.rsplit(forced_letter, 1))
    if "sweep" in mode:
        record.driven += (forced, limited)
    if limited != forced and (limit := number_in(own.get("Compliance"))):
        record.limits[limited] = (limit, limit)
    start = number_in(own.get("Start/Bias") or own.get("Start/Level"))
    step = number_in(own.get("Step")) if "step" in mode else 0.0
    if "sweep" not in mode and forced not in recorded and start is not None and step is not None:
        curves = range(max(record.source.curves, 1))
        record.source.levels[forced] = [round(start + n * step, 15) for n in curves]
