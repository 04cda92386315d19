"""What oscilloscopes add to a plain table."""

import numpy as np

from instruments.core.errors import Refused
from labctl.importers.formats.cells import TableCells
from labctl.importers.formats.delimited import record_of, settings_in
from labctl.importers.formats.lines import TextLines, is_number
from labctl.importers.records import FileRecord, ImportOptions, number_in, symbol_for

_RIGOL = r"(?i)CH.*\W(?:Start\W+Increment\W*$|t0 ?=.*tInc ?=)"
_OPENING = 20  # lines
_TDS_WIDTH = 6  # cells for each channel: key, value, units, time, reading and an empty one


def is_tektronix_tds(lines: TextLines) -> bool:
    first = next(iter(lines[:1].rows()), [])
    return len(first) >= 5 and first[0].lower() == "record length" and bool(is_number(first[3]))


def read_tektronix_tds(lines: TextLines, options: ImportOptions) -> list[FileRecord]:
    """The settings stand beside the first readings, not above them."""
    cells = TableCells(lines, options.decimal)
    cells.check_widths(0)
    records = []
    for first in range(0, len(cells.columns) - 4, _TDS_WIDTH):
        stated = np.flatnonzero(cells.filled(first))
        keys, values = (cells.columns[first + n].take(stated).to_pylist() for n in (0, 1))
        settings = dict(zip(keys, values, strict=True))
        record = FileRecord(settings.get("Source") or "data", "Tektronix scope")
        record.source.settings = settings
        record.add("", cells.values(first + 3, True))
        record.add("", cells.values(first + 4, True))
        _describe(record, "Horizontal Units", "Vertical Units", "Record Length")
        records.append(record)
    return records


def is_rigol(lines: TextLines) -> bool:
    return bool(lines[:_OPENING].matching(_RIGOL).any())


def read_rigol(lines: TextLines, options: ImportOptions) -> list[FileRecord]:
    """The first time and the interval follow the names, or the units in the line below them."""
    first = int(lines[:_OPENING].matching(_RIGOL).argmax())
    above, lines = lines[:first].rows(), lines[first:]
    names, below = [*lines[:2].rows(), []][:2]
    has_units = names[-1].lower() == "increment"
    stated = [*(below if has_units else names)[len(names) - 2 :], "", ""][:2]
    start, step = (number_in(each.rpartition("=")[2].removesuffix("s")) for each in stated)
    if start is None or not step:
        raise Refused("the first time and the interval are missing from the top. Save it again.")
    cells = TableCells(lines[1 + has_units :], options.decimal)
    channels = record_of(cells, names[:-2], below if has_units else [])
    record = FileRecord(layout="Rigol scope")
    record.source.settings = settings_in(above) | {"Start": repr(start), "Increment": repr(step)}
    if not names[0].startswith("Time"):  # X counts the samples, and not always from 0
        record.add("Time", start + step * channels.columns.pop("X", np.arange(channels.rows)), "s")
    for name, values in channels.columns.items():
        record.add(name, values, channels.units[name] or "V")
    return [record]


def is_lecroy(lines: TextLines) -> bool:
    return bool(lines[:1].matching("^LECROY.*Waveform").any())


def read_lecroy(lines: TextLines, options: ImportOptions) -> list[FileRecord]:
    """The segments of a sequence follow each other, each with its own times."""
    if not (named := lines.matching("^Time")).any():
        raise Refused("there is no line that starts with Time. Save the waveform again.")
    *above, names = lines[: (first := int(named.argmax()) + 1)].rows()
    record = record_of(TableCells(lines[first:], options.decimal), names, [])
    record.layout, record.source.settings = "LeCroy scope", settings_in(above)
    record.units = {name: "s" if name == "Time" else "V" for name in record.units}
    for row in above:
        if row[:1] == ["Segments"] and len(row) == 4:
            segments, size = number_in(row[1]) or 0, number_in(row[3]) or 0
            record.expect_rows(segments * size, "Segments × SegmentSize")
            record.source.points = int(size) if segments > 1 and size > 0 else 0
    return [record]


def describe_waveform(record: FileRecord) -> None:
    settings = record.source.settings
    if len(record.columns) < 2:
        return
    if "XInc" in settings and "XOrg" in settings:
        record.layout = "Keysight scope"
        _describe(record, "XUnits", "YUnits", "Points")
        _rebuild_time(record)
    elif "Record Length" in settings and "Sample Interval" in settings:
        record.layout = "Tektronix scope"
        _describe(record, "Horizontal Units", "Vertical Units", "Record Length")
    elif "x-axis" in record.columns:
        record.layout = "Keysight scope"
    elif next(iter(record.columns)) == "X" and list(record.columns)[1].startswith("CH"):
        record.layout, record.units["X"] = "Rigol scope", record.units["X"] or "s"


def _describe(record: FileRecord, time_units: str, units: str, length: str) -> None:
    """A setting has one value for each channel, among which its key may come again."""

    def values(key: str, default: str) -> list[str]:
        listed = record.source.settings.get(key, "").split(", ")
        return [each for each in listed if each not in ("", key)] or [default]

    time = _time_column(record)
    channels = [name for name in record.columns if name != time]
    record.units[time] = record.units[time] or symbol_for(values(time_units, "s")[0])
    stated = values(units, "V")
    for number, name in enumerate(channels):
        record.units[name] = record.units[name] or symbol_for(stated[min(number, len(stated) - 1)])
    record.expect_rows(number_in(values(length, "")[0]), length)


def _time_column(record: FileRecord) -> str:
    rising = (name for name, each in record.numbers().items() if (each[1:] >= each[:-1]).all())
    return next(rising, next(iter(record.columns)))


def _rebuild_time(record: FileRecord) -> None:
    """The file prints its times with too few digits to tell them apart."""
    origin, step = (
        number_in(record.source.settings[key].split(", ")[0]) for key in ("XOrg", "XInc")
    )
    name = _time_column(record)
    printed = record.columns[name]
    if origin is not None and step and printed.dtype == float and np.isfinite(step * record.rows):
        exact = origin + step * np.arange(record.rows)
        if np.allclose(exact, printed, rtol=1e-4, atol=abs(step) / 2):
            record.columns[name] = exact
