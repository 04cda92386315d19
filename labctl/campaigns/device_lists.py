"""Reads a plan's devices from a CSV file, as a spreadsheet saves it or a person types it."""

import csv
import io
import re
import unicodedata
from pathlib import Path

from instruments.core.errors import Refused
from labctl.storage.labels import TEXT_LABELS, checked_labels
from procedures.framework.table_lines import decoded

DeviceRow = dict[str, str]
"""The key `device`, perhaps `preset`, and any labels."""

_LARGEST_FILE = 5_000_000
_DELIMITERS = ",;\t|"
_OF_THE_DEVICE = ("device", "device_name", "device_id", "devices", "name")
_NAME_AND_UNIT = re.compile(r"(.+?)\s*(?:[(\[](.+)[)\]]|(?:/| in )\s*(\S+))")
_OWN_NAME_AND_UNIT = re.compile(
    r"(?i)(area|thickness|temperature|x|y)[_ ]([cmuμn]?m\^?2?|(?:deg|°)?C|K)"
)
_COMMENT = re.compile(r"#(?!\d)|```")
_OF_A_SUM = re.compile(r"(?i)(?:grand )?(?:total|sum|mean|average):?")
_NO_VALUE = re.compile(r"(?i)n/?a|#n/a|null|nan|[-–—]+")
_NUMBER = re.compile(r"([-+−]?\d[\d.,]*(?:[eE][-+]?\d+)?|[-+−]?\.\d+)(\s*[^\d\s.,].*)?")
_SPACED = re.compile(r"[1-9]\d{0,2}(?:\s\d{3})+(?:[.,]\d+)?")
_GROUPED = re.compile(r"[-+−]?[1-9]\d{0,2}[.,]\d{3}")


def read_devices(path: Path) -> list[DeviceRow]:
    """One row a device. A heading may give its column's unit, as `area (um2)` does."""
    try:
        with path.open("rb") as file:
            data = file.read(_LARGEST_FILE + 1)
        if len(data) > _LARGEST_FILE:
            raise Refused("there are over 5 MB, which is too much for a list of devices.")
        if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
            raise Refused("this is a workbook. Save its sheet as CSV.")
        return _devices_in(decoded(data))
    except OSError as error:
        raise Refused(f"The list of devices {path} cannot be read: {error.strerror}.") from None
    except (Refused, csv.Error) as error:
        raise Refused(f"In {path}, {error}") from None


def _devices_in(text: str) -> list[DeviceRow]:
    tables = [(_from_headings(text, each), each) for each in _DELIMITERS]
    rows, delimiter = max(tables, key=lambda each: len(each[0][0][1]) if each[0] else 0)
    if not rows:
        raise Refused("no column is headed 'device'. Put that above the devices' names.")
    (_, headings), *lines = rows
    columns = _columns(headings)
    if lines and _holds_units(units := lines[0][1], columns):  # as Origin has them
        below = [unit.strip("()[]-–—") for unit in units] + [""] * len(columns)
        columns = [(name, unit or low) for (name, unit), low in zip(columns, below, strict=False)]
        del lines[0]
    numbers = [found[1] for _, cells in lines for cell in cells if (found := _NUMBER.match(cell))]
    devices, decimal = [], _decimal_mark(numbers, delimiter)
    for line, cells in lines:
        try:
            if cells != headings:  # as where two lists were joined
                devices.append(_device(cells, columns, decimal))
        except Refused as refusal:
            raise Refused(f"line {line}: {refusal}") from None
    if devices and _OF_A_SUM.fullmatch(devices[-1]["device"]):
        raise Refused(f"line {lines[-1][0]} adds the others up, and is no device. Remove it.")
    if not devices:
        raise Refused("no device is listed below the headings.")
    return devices


def _from_headings(text: str, delimiter: str) -> list[tuple[int, list[str]]]:
    """The rows that hold anything, each with its line number. Titles above them are left out."""
    rows: list[tuple[int, list[str]]] = []
    source = io.StringIO(text.replace("\xa0", " ").rstrip("\x1a\0"), newline=None)
    reader = csv.reader(source, delimiter=delimiter, skipinitialspace=True)
    for row in reader:
        cells = [cell.strip() for cell in row]
        while cells and not cells[-1]:
            cells.pop()
        is_heading = any(_heading(cell)[0] in _OF_THE_DEVICE for cell in cells)
        if cells and (is_heading or (rows and not _COMMENT.match(cells[0]))):
            rows.append((reader.line_num, cells))
    return rows


def _heading(text: str) -> tuple[str, str]:
    text = unicodedata.normalize("NFKC", text[:200]).strip()
    match = _NAME_AND_UNIT.fullmatch(text) or _OWN_NAME_AND_UNIT.fullmatch(text)
    name, unit = (match[1], match[match.lastindex or 0]) if match else (text, "")
    return re.sub(r"\W+", "_", name).strip("_").lower(), unit.strip()


def _columns(headings: list[str]) -> list[tuple[str, str]]:
    columns = list(map(_heading, headings))
    names = [name for name, _ in columns]
    columns[names.index(next(each for each in _OF_THE_DEVICE if each in names))] = "device", ""
    for name in filter(None, names):
        if names.count(name) > 1:
            raise Refused(f"two columns are headed '{name}'. Rename one.")
    return columns


def _holds_units(cells: list[str], columns: list[tuple[str, str]]) -> bool:
    named = dict(zip((name for name, _ in columns), cells, strict=False))
    return not named.get("device") and not any(map(_NUMBER.match, cells))


def _decimal_mark(numbers: list[str], delimiter: str) -> str:
    """Empty if no number tells, so that 1,000 could be one or a thousand."""
    plain = [each for each in numbers if not _GROUPED.fullmatch(each)]
    if delimiter != "," and any("," in each for each in plain):
        return ","
    return "." if delimiter != ";" or any("." in each for each in plain) else ""


def _device(cells: list[str], columns: list[tuple[str, str]], decimal: str) -> DeviceRow:
    if len(cells) > len(columns):
        raise Refused("it has more cells than there are headings. Quote a cell that has a comma.")
    device = {}
    for place, (cell, (name, unit)) in enumerate(zip(cells, columns, strict=False)):
        if cell and not name and place:  # pandas heads its row numbers with nothing
            raise Refused(f"'{cell}' has no heading above it.")
        if cell and name in (*TEXT_LABELS, "preset", "position"):
            device[name] = cell
        elif cell and name and not _NO_VALUE.fullmatch(cell):
            device[name] = _value(cell, unit, decimal)
    if "device" not in device:
        raise Refused("the device has no name.")
    checked_labels(device)
    return device


def _value(cell: str, unit: str, decimal: str) -> str:
    if unit and _SPACED.fullmatch(cell):
        cell = "".join(cell.split())
    if not (match := _NUMBER.fullmatch(cell)) or re.fullmatch(r"\d+(?:([.,])\d+){2,}", cell):
        return cell  # words, or such as a date
    number = match[1]
    if _GROUPED.fullmatch(number) and (not decimal or decimal not in number):
        raise Refused(
            f"the mark in '{cell}' may part decimals or thousands. Write a thousand as 1000, and "
            "decimals with one digit more or less."
        )
    if not unit and "," not in number:
        return cell
    return f"{number.replace(',', '.')} {(match[2] or unit).strip()}".strip()
