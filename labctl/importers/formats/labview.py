"""LabVIEW's measurement files: text (.lvm) and binary (.tdms)."""

import io
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from instruments.core.errors import Refused
from instruments.core.units import base_of
from labctl.analysis.tables.quantities import split_heading
from labctl.importers.formats.cells import TableCells
from labctl.importers.formats.delimited import Row
from labctl.importers.formats.lines import TextLines
from labctl.importers.records import FileRecord, ImportOptions, number_in

TDMS_SIGNATURE = b"TDSm"

_NO_CLOCK = 1.0  # the interval that LabVIEW writes for readings that came with none


def is_lvm(lines: TextLines) -> bool:
    is_marked = lines[:1].matching("^LabVIEW Measurement").any()
    return bool(is_marked and lines.matching("^X_Value").any())


def read_lvm(lines: TextLines, options: ImportOptions) -> list[FileRecord]:
    """One record for each segment. Its header has a cell above each channel."""
    if lines[:1].matching("Measurement[\t,]").any():
        lines = replace(lines, delimiter=lines.text[0].as_py()[len("LabVIEW Measurement")])
    headings = np.flatnonzero(lines.matching("^X_Value")).tolist()
    starts = np.flatnonzero(lines.matching(r"^(?:Channels|Notes|X_Value|\*\*\*)"))
    ends = np.append(starts, len(lines))[np.searchsorted(starts, headings, "right")].tolist()
    records, header = [], dict[str, Row]()
    for heading, (top, end) in zip(headings, pairwise([0, *ends]), strict=True):
        header |= {row[0]: row for row in lines[top:heading].rows() if row[1:]}
        decimal = "".join(header.get("Decimal_Separator", [])[1:]) or None
        cells = TableCells(lines[heading + 1 : end], options.decimal or decimal)
        records.append(_segment(lines[heading : heading + 1].rows()[0], cells, header))
    return records


def _segment(names: Row, cells: TableCells, header: dict[str, Row]) -> FileRecord:
    def above(key: str, column: int) -> str:
        return "".join(header.get(key, [])[column : column + 1])

    record = FileRecord(layout="LabVIEW")
    record.source.settings = {key: ", ".join(row[1:]) for key, row in header.items()}
    for column, name in enumerate(names):
        if name == "Comment":
            if column < len(cells.columns):
                record.add(name, cells.text(column))
        elif name != "X_Value":
            own = split_heading(name)[1]
            units = own if base_of(own) else above("Y_Unit_Label", column) or own
            record.add(name, cells.values(column, True), units)
        else:
            values = cells.values(column, True)
            first, step = (number_in(above(key, column + 1)) for key in ("X0", "Delta_X"))
            if above("X_Columns", 1) == "No":
                if step in (None, _NO_CLOCK):
                    continue
                values = (first or 0.0) + (step or 0.0) * np.arange(len(values))
            units = {"Time": "s", "Frequency": "Hz"}.get(above("X_Dimension", column + 1), "")
            record.add(name, values, above("X_Unit_Label", column + 1) or units)
    return record


def read_tdms(data: bytes) -> list[FileRecord]:
    """The channels of a group make one record, as far as they share a length and a clock."""
    from nptdms import TdmsFile

    try:
        file = TdmsFile.read(io.BytesIO(data))
        channels = [(g, each, each[:]) for g in file.groups() for each in g.channels() if len(each)]
    except Exception as error:  # the library has no one kind of error for a bad file
        raise Refused(f"the TDMS file is damaged ({error}). Save it again.") from None
    records: dict[tuple[Any, ...], FileRecord] = {}
    for group, channel, values in channels:
        own = channel.properties
        first, step = own.get("wf_start_offset", 0.0), own.get("wf_increment", _NO_CLOCK)
        if (record := records.get(key := (group.name, len(values), first, step))) is None:
            record = records[key] = FileRecord(group.name, "LabVIEW TDMS")
            record.source.settings = _texts({**file.properties, **group.properties})
            if step != _NO_CLOCK:
                axis = first + step * np.arange(len(values))
                record.add(own.get("wf_xname") or "Time", axis, own.get("wf_xunit_string") or "s")
            if file.file_status.incomplete_final_segment:
                record.warnings.append("The file is cut off. The readings before that are kept.")
        units = str(own.get("unit_string") or split_heading(channel.name)[1])
        is_numeric = values.dtype.kind in "fiub"
        column = values.astype(float) if is_numeric else values.astype(str).astype(object)
        name = record.add(channel.name, column, units)
        record.source.settings |= _texts(own, f"{name}: ")
    if not records:
        raise Refused("the TDMS file holds no readings.")
    return list(records.values())


def _texts(properties: dict[str, Any], prefix: str = "") -> dict[str, str]:
    return {prefix + key: str(value) for key, value in properties.items()}
