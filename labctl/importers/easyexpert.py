"""Keysight EasyEXPERT's CSV, with or without the tags that start its rows."""

import re
from dataclasses import replace
from datetime import datetime
from itertools import pairwise

import numpy as np
import pyarrow.compute as pc

from instruments.errors import Refused
from labctl.importers.blocks import Block, blocks_of
from labctl.importers.cells import Cells
from labctl.importers.delimited import Row, record_of, take_headings
from labctl.importers.lines import Lines, is_number
from labctl.importers.records import Options, Record, add_setting, number_in

_TITLE = r'(?i)^"?Setup ?Title"?\s*(?:[,;\t]|$)'
_GROUPS = ("testparameter", "dutparameter", "metadata", "analysissetup", "test parameter")
_TIME_FORMATS = ("%m/%d/%Y %H:%M:%S", "%m/%d/%Y %I:%M:%S %p", "%m/%d/%Y %H:%M", "%Y/%m/%d %H:%M:%S")
_SEARCHED_LINES = 400


def is_easyexpert(lines: Lines) -> bool:
    opening = lines[:_SEARCHED_LINES]
    return bool(opening.matching(rf'{_TITLE}|^"?(?:DataName|Channel\.VName)\b').any())


def read_easyexpert(lines: Lines, options: Options) -> list[Record]:
    is_value = lines.matching(r'(?i)^"?DataValue\b')
    text = np.flatnonzero(~is_value)
    titles = text[lines[text].matching(_TITLE)]
    starts = titles if len(titles) else text[lines[text].matching(r'(?i)^"?DataName\b')]
    edges = [0, *starts[1:].tolist(), len(lines)]
    records = []
    for start, end in pairwise(edges):
        part, tagged = lines[start:end], is_value[start:end]
        if tagged.any() and (names := _data_names(part[np.flatnonzero(~tagged)])):
            records.append(_tagged(part, tagged, names, options))
        else:
            records += _untagged(part, options)
    for order, record in enumerate(reversed(records) if len(titles) else records):
        record.layout, record.source.order = "EasyEXPERT", order
    return records


def _data_names(text: Lines) -> list[Row]:
    return text[np.flatnonzero(text.matching(r'(?i)^"?DataName\b'))].rows()


def _tagged(lines: Lines, is_value: np.ndarray, names: list[Row], options: Options) -> Record:
    first, last = np.flatnonzero(is_value)[[0, -1]]
    if not is_value[first:].all():
        stray = first + int(is_value[first:].argmin())
        if stray < last or len(names) > 1 or re.search(r"\d", lines.text[stray].as_py()):
            raise Refused(
                f"line {lines.numbers[stray]} is among the DataValue rows, but is not one. "
                "The file is damaged there. Mend or remove that line."
            )
    rows = [*lines[:first].rows(), *lines[last + 1 :].rows()]
    table = lines[first : last + 1]
    tag = len(table.text[0].as_py().split(lines.delimiter)[0]) + 1
    table = replace(table, text=pc.utf8_slice_codeunits(table.text, tag))
    units = next((row[1:] for row in rows if row and re.match("(?i)DataUnit", row[0])), [])
    opening = table[:1].rows()[0]
    if opening and not any(is_number(cell) or cell == "NaN" for cell in opening):
        units, table = opening, table[1:]
    elif not units and rows[first - 2 : first - 1] == names[:1]:
        units = rows[first - 1][-len(names[0]) + 1 :]
    return _described(record_of(Cells(table, options.decimal), names[0][1:], units), rows)


def _untagged(lines: Lines, options: Options) -> list[Record]:
    is_tagged = lines.matching(r'(?i)^"?(?:MetaData|TestParameter|DataName)\b').any()
    blocks = blocks_of(lines)
    records = []
    for block in blocks:
        rows = block.above.rows()
        is_table = len(block.table) and (not is_tagged or not _is_setting(block))
        if not is_table:
            names = next((row[1:] for row in _data_names(lines)), [])
            return [_described(record_of(Cells(lines[:0], None), names, []), lines.rows())]
        cells = Cells(block.table, options.decimal)
        names, units = take_headings(rows, block, len(cells.columns))
        names = names[1:] if names[:1] == ["DataName"] else names
        records.append(_described(record_of(cells, names, units), rows + block.below))
    return records


def _is_setting(block: Block) -> bool:
    return not is_number(block.table[:1].rows()[0][0])


def _described(record: Record, rows: list[Row]) -> Record:
    listed = _listed(rows, record.source.settings)

    def setting(*keys: str) -> str:
        return next((", ".join(listed[key]) for key in keys if listed.get(key)), "")

    record.name = setting("setuptitle", "setup title") or record.name
    record.source.device = setting("testrecord.testtarget", "device id")
    when = setting("testrecord.recordtime") or f"{setting('test date')} {setting('test time')}"
    record.source.time = iso_time(when)
    record.family = setting("testrecord.linkkey")
    record.is_parent = setting("testrecord.entrypoint").lower() == "true"
    for key, values in listed.items():
        if key.endswith("axis.name"):
            units = listed.get(key.removesuffix("name") + "unit", [])
            for name, unit in zip(values, units, strict=False):
                if name in record.units:
                    record.units[name] = record.units[name] or unit
    points, curves = (_largest(listed.get(f"dimension{n}", [])) for n in (1, 2))
    record.expect_rows(points and points * (curves or 1), "Dimension1 × Dimension2")
    stated = number_in(setting("measurement.secondary.count")) or 1
    if points and (curves or 1) > 1:
        record.source.points = int(min(points, record.rows))
    elif not curves and stated > 1 and record.rows % stated == 0:
        record.source.points = int(record.rows // stated)
    _read_channels(record, listed)
    _read_application_limits(record, listed)
    return record


def _listed(rows: list[Row], settings: dict[str, str]) -> dict[str, Row]:
    """Each setting's values, by its key in lower case. `settings` gets them as they are written."""
    listed: dict[str, Row] = {}
    for row in rows:
        key, *values = row[1:] if len(row) > 1 and row[0].lower() in _GROUPS else row or [""]
        pairs = [(key, values)]
        if key == "Value" and "name" in listed:  # an application test has its names in one row
            pairs = [(n, [v]) for n, v in zip(listed.pop("name"), values, strict=False)]
            settings.pop("Name", None)
        for name, each in pairs:
            listed[name.lower()] = each
            add_setting(settings, name, ", ".join(each))
    settings.pop("DataName", None)
    return listed


def _largest(values: Row) -> float | None:
    return max((n for n in map(number_in, values) if n is not None and n >= 0), default=None)


def _read_channels(record: Record, listed: dict[str, Row]) -> None:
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


def _read_application_limits(record: Record, listed: dict[str, Row]) -> None:
    """An application test states one compliance, or one for each of its two sweeps."""
    values = {key: number_in(each[0]) for key, each in listed.items() if each and "." not in key}
    single = values.get("compliance") or values.get("icomp") or 0.0
    limits = [single, single]
    sweeps = [(values.get(f"vstop{n}"), values.get(f"compliance{n}")) for n in (1, 2)]
    for stop, limit in sweeps:
        if stop and limit:
            limits[stop > 0] = max(limits[stop > 0], abs(limit))
    if any(limits) and not record.limits:
        record.limits["current"] = (limits[0], limits[1])


def iso_time(text: str) -> str:
    """Both EasyEXPERT and Clarius put the month first."""
    for pattern in _TIME_FORMATS:
        try:
            return datetime.strptime(text.strip(), pattern).isoformat()
        except ValueError:
            continue
    return ""
