"""Keysight EasyEXPERT's CSV, with or without the tags that start its rows."""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from instruments.core.errors import Refused
from instruments.core.units import base_of
from labctl.importers.formats.blocks import blocks_around, has_number, transposed
from labctl.importers.formats.cells import TableCells
from labctl.importers.formats.delimited import Row, are_units, record_of, take_headings
from labctl.importers.formats.lines import NUMBER, TextLines, is_number
from labctl.importers.records import (
    FileRecord,
    ImportOptions,
    add_setting,
    iso_time,
    number_in,
    symbol_for,
)

_TITLE = r'(?i)^"?Setup ?Title"?\s*(?:[,;\t]|$)'
_GROUPS = ("testparameter", "dutparameter", "metadata", "analysissetup", "test parameter")
_SEARCHED_LINES = 400
_MOST_TRANSPOSED = 8  # tagged rows


def is_easyexpert(lines: TextLines) -> bool:
    opening = lines[:_SEARCHED_LINES]
    return bool(opening.matching(f"{_TITLE}|{_tag('(?:DataName|Channel.VName)')}").any())


def read_easyexpert(lines: TextLines, options: ImportOptions) -> list[FileRecord]:
    is_value = lines.matching(_tag("DataValue"))
    text = np.flatnonzero(~is_value)
    others = lines[text]
    titles = text[others.matching(_TITLE)]
    starts = titles if len(titles) else text[others.matching(_tag("DataName"))]
    records = []
    for start, end in pairwise([0, *starts[1:].tolist(), len(lines)]):
        part, tagged = lines[start:end], is_value[start:end]
        if tagged.sum() <= _MOST_TRANSPOSED and (turned := transposed(part)):
            records += _untagged(turned, options)
        elif tagged.any():
            records.append(_tagged(part, tagged, options))
        else:
            records += _untagged(part, options)
    known = {(each.family, name): u for each in records for name, u in each.units.items() if u}
    for record in filter(lambda each: each.family, records):  # only a parent has the settings
        record.units = {n: u or known.get((record.family, n), "") for n, u in record.units.items()}
    for order, record in enumerate(reversed(records) if len(titles) else records):
        record.layout, record.source.order = "EasyEXPERT", order
    return records


def _tag(name: str) -> str:
    return rf'(?i)^[ "]*{name}\b'


def _tagged(lines: TextLines, is_value: NDArray[np.bool_], options: ImportOptions) -> FileRecord:
    first, last = np.flatnonzero(is_value)[[0, -1]]
    rows, below = lines[:first].rows(), lines[last + 1 :].rows()
    named = next((n for n in reversed(range(first)) if _has_tag(rows[n], "dataname")), first)
    between = rows[named + 1 :]
    strays = [first + n for n in np.flatnonzero(~is_value[first:last])[:1]]
    for start, text in ((named + 1, between), (last + 1, below)):
        strays += [n for n, row in enumerate(text, start) if _is_broken_value(row)]
    if strays:
        raise Refused(
            f"line {lines.numbers[min(strays)]} is among the DataValue rows, but is not one. "
            "The file is damaged there. Mend or remove that line."
        )
    cells = TableCells(lines[first : last + 1], options.decimal, skip=1)
    names, units = rows[named][1:] if named < first else [], between[-1][1:] if between else []
    opening = lines[first : first + 1].rows()[0][1:]
    if not any(map(is_number, opening)) and are_units(opening):
        cells, units = TableCells(lines[first + 1 : last + 1], options.decimal, skip=1), opening
    if between and base_of(between[-1][0]):  # a row of units with no tag
        units = between[-1]
    return _described(record_of(cells, names, units), rows + below)


def _has_tag(row: Row, tag: str) -> bool:
    return bool(row) and row[0].lower() == tag


def _is_broken_value(row: Row) -> bool:
    is_known = not row or row[0].lower().startswith((*_GROUPS, "dimension"))
    return not is_known and (any(map(is_number, row)) or "DataValue".startswith(row[0]))


def _untagged(lines: TextLines, options: ImportOptions) -> list[FileRecord]:
    if not lines.matching(f'^[ "]*{NUMBER}').any():  # a record with settings only
        rows = lines.rows()
        named = next((n for n, row in enumerate(rows) if _has_tag(row, "dataname")), len(rows))
        if any(map(_is_broken_value, rows[named + 1 :])):
            raise Refused(f"line {lines.numbers[named + 1]} should start with DataValue.")
        names = rows[named][1:] if named < len(rows) else []
        return [_described(record_of(TableCells(lines[:0], None), names, []), rows)]
    records = []
    for block in blocks_around(lines, has_number(lines, 0)):
        rows = [row[_has_tag(row, "dataname") :] for row in block.above.rows()]
        cells = TableCells(block.table, options.decimal)
        names, units = take_headings(rows, block, cells.width)
        records.append(_described(record_of(cells, names, units), rows + block.below))
    return records


def _described(record: FileRecord, rows: list[Row]) -> FileRecord:
    listed = _listed(rows, record.source.settings)

    def setting(*keys: str) -> str:
        return next((", ".join(listed[key]) for key in keys if listed.get(key)), "")

    record.name = setting("setuptitle", "setup title") or record.name
    record.source.device = setting("testrecord.testtarget", "device id")
    when = setting("testrecord.recordtime") or f"{setting('test date')} {setting('test time')}"
    record.source.time = iso_time(when)
    record.family = setting("testrecord.linkkey")
    record.is_parent = setting("testrecord.entrypoint").lower() == "true"
    for axis in ("analysis.setup.vector.graph.xaxis", "analysis.setup.vector.graph.yaxis"):
        names, units = listed.get(f"{axis}.name", []), listed.get(f"{axis}.unit", [])
        for name, unit in zip(names, units, strict=False):
            if name in record.units:
                record.units[name] = record.units[name] or symbol_for(unit)
    points, curves = (_largest(listed.get(f"dimension{n}", [])) for n in (1, 2))
    record.expect_rows(points and points * (curves or 1), "Dimension1 × Dimension2")
    stated = number_in(setting("measurement.secondary.count")) or 1
    if points and (curves or 1) > 1:
        record.source.points = int(min(points, record.rows))
    elif not curves and stated > 1 and record.rows % stated == 0:
        record.source.points = int(record.rows // stated)
    _read_channels(record, listed)
    _read_application_limits(record, listed)
    for channel in "12":  # of the WGFMU's pattern editor
        mode = setting(f"operationmode{channel}")[-5:]
        if f"MeasResult{channel}_value" in record.units and mode in ("Vmeas", "Imeas"):
            record.units[f"MeasResult{channel}_value"] = "V" if mode == "Vmeas" else "A"
        if f"MeasResult{channel}_time" in record.units:
            record.units[f"MeasResult{channel}_time"] = "s"
    return record


def _listed(rows: list[Row], settings: dict[str, str]) -> dict[str, Row]:
    """Each setting's values, by its key in lower case. `settings` gets them as they are written."""
    listed: dict[str, Row] = {}
    for row in filter(None, rows):
        place = len(row) > 1 and row[0].lower() in _GROUPS
        key, values = row[place], row[place + 1 :]
        if key == "Value" and "name" in listed:  # an application test has its names in one row
            pairs = zip(listed.pop("name"), values, strict=False)
            listed |= _listed([list(pair) for pair in pairs], settings)
            settings.pop("Name", None)
        else:
            listed[key.lower()] = values
            add_setting(settings, key, ", ".join(values))
    settings.pop("DataName", None)
    return listed


def _largest(values: Row) -> float | None:
    return max((n for n in map(number_in, values) if n is not None and n >= 0), default=None)


def _read_channels(record: FileRecord, listed: dict[str, Row]) -> None:
    """Each channel's limit, and the voltage of those that were stepped or held but not recorded."""
    voltages, currents = listed.get("channel.vname", []), listed.get("channel.iname", [])
    count = min(len(voltages), len(currents))
    functions = (listed.get("channel.func", []) + ["CONST"] * count)[:count]
    modes = (listed.get("channel.mode", []) + ["V"] * count)[:count]
    groups = {"VAR1": "primary", "VAR2": "secondary", "CONST": "bias"}

    def setting(channel: int, name: str) -> float | None:
        values = listed.get(f"measurement.{groups.get(functions[channel])}.{name}", [])
        place = channel if len(values) == count else functions[:channel].count(functions[channel])
        return number_in(values[place]) if place < len(values) else None

    curves = -(-record.rows // record.source.points) if record.source.points else 1
    for channel, (function, mode) in enumerate(zip(functions, modes, strict=True)):
        forced, limited = voltages[channel], currents[channel]
        if mode.startswith("I"):
            forced, limited = limited, forced
        if function == "VAR1":
            record.driven += (forced, limited)
        if mode != "COMMON" and (limit := setting(channel, "compliance")):
            record.limits[limited] = (limit, limit)
        start = setting(channel, "source" if function == "CONST" else "start")
        step = setting(channel, "step") if function == "VAR2" else 0.0
        is_lacking = function != "VAR1" and mode != "COMMON" and forced not in ("", *record.columns)
        if is_lacking and start is not None and step is not None:
            record.source.levels[forced] = [round(start + n * step, 15) for n in range(curves)]
        for name, units in ((voltages[channel], "V"), (currents[channel], "A")):
            if name in record.columns:
                record.units[name] = record.units[name] or units


def _read_application_limits(record: FileRecord, listed: dict[str, Row]) -> None:
    """An application test states one compliance, or one for each of its two sweeps."""
    values = {key: number_in(each[0]) for key, each in listed.items() if "." not in key and each}
    single = values.get("compliance") or values.get("icomp") or 0.0
    limits = [single, single]
    sweeps = [(values.get(f"vstop{n}"), values.get(f"compliance{n}")) for n in (1, 2)]
    for stop, limit in sweeps:
        if stop and limit:
            limits[stop > 0] = max(limits[stop > 0], abs(limit))
    if any(limits) and not record.limits:
        record.limits["current"] = (limits[0], limits[1])
