"""Gives each device, state or level of a table its own record, and sorts rows when asked to."""

import copy
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from instruments.core.errors import Refused
from labctl.analysis.curves import varies
from labctl.analysis.tables.choosing import find_choice
from labctl.analysis.tables.quantities import bare, state_named
from labctl.importers.names import meaning_of
from labctl.importers.records import FileRecord, ImportOptions

_DEVICE = re.compile(r"(?:device|dev|cell|dut)(?:id|name|no|nr|num|number)?")
_LEVEL = re.compile(r"(?:state|level)(?:id|name|no|nr|num|number)?")
_FEWEST_ROWS = 5  # of a part. With fewer, the table is a list of results.
_MOST_PARTS = 1000
_MOSTLY = 0.9


def rearranged(records: list[FileRecord], options: ImportOptions) -> list[FileRecord]:
    """labctl's own exports, and the files of testers whose layout is known, stay as they are."""
    for split in (_by_row,) if options.each_row else (_by_device, _by_state, _by_own_axis):
        records = [
            part
            for each in records
            for part in ([] if _is_settled(each) else list(split(each))) or [each]
        ]
    if options.sort_by:
        found = find_choice("time", options.sort_by, ((r.columns, r.source) for r in records))
        for place, (record, columns) in enumerate(zip(records, found, strict=True)):
            if columns and columns[0] in record.columns:
                order = np.argsort(record.columns[columns[0]], kind="stable")
                records[place] = _part(record, record.name, order)
    return records


def _is_settled(record: FileRecord) -> bool:
    origin = record.origin
    return origin.is_intact or origin.is_measured_here or record.is_described or not record.rows


def _part(record: FileRecord, name: str, rows: NDArray[Any] | slice) -> FileRecord:
    return replace(
        record,
        name=name,
        columns={heading: values[rows] for heading, values in record.columns.items()},
        units=dict(record.units),
        source=copy.deepcopy(record.source),
        flags=None if record.flags is None else record.flags[rows],
        limits=dict(record.limits),
        warnings=list(record.warnings),
    )


def _by_row(record: FileRecord) -> Iterator[FileRecord]:
    """Each row holds the name of a device, and then its reads."""
    labels, *reads = record.columns.values()
    if record.rows > _MOST_PARTS or not reads or any(each.dtype != float for each in reads):
        raise Refused(
            f"With each_row=device, a table has up to {_MOST_PARTS:,} rows, and each is a name "
            "followed by numbers. Leave that option out if each column is a quantity."
        )
    for name, values in zip(map(_written, labels), np.transpose(reads), strict=True):
        source = replace(copy.deepcopy(record.source), device=name, curves=0)
        part = FileRecord(name, record.layout, source=source, origin=record.origin)
        part.add("", values[: np.flatnonzero(np.isfinite(values)).max(initial=-1) + 1])
        yield part


def _by_device(record: FileRecord) -> Iterator[FileRecord]:
    for heading in filter(lambda each: _DEVICE.fullmatch(bare(each)), record.columns):
        for name, rows in _rows_by_label(record.columns[heading]).items():
            part = _part(record, name, rows)
            part.source.device = name
            yield part
        return


def _by_state(record: FileRecord) -> Iterator[FileRecord]:
    """The branches of a sweep and the trains of a pulse response belong together, and stay so."""
    held = {meaning_of(name, record.units[name]).quantity: name for name in record.numbers()}
    if "target" in held or ("voltage" in held and varies(np.abs(record.columns[held["voltage"]]))):
        return
    is_timed = "time" in held and held.keys().isdisjoint({"pulse", "amplitude", "cycle"})
    for heading, labels in record.columns.items():
        is_level = is_timed and _LEVEL.fullmatch(bare(heading))
        parts = _rows_by_label(labels) if is_level or labels.dtype == object else {}
        are_states = sorted(map(state_named, parts)) == ["off", "on"]
        if are_states and "set" in "".join(parts).lower() and not is_timed:
            are_states = bool(np.mean(labels[1:] != labels[:-1]) > _MOSTLY)
        if parts and (are_states or is_level):
            for name, rows in parts.items():
                part = _part(record, f"{heading} {name}" if name[:1].isdigit() else name, rows)
                part.sheet = ""  # which would make a device of it
                yield part
            return


def _by_own_axis(record: FileRecord) -> Iterator[FileRecord]:
    """As in `Time, LRS, Time, HRS`, where each state was read at its own times or cycles."""
    names = list(record.numbers())
    if len(names) != 4 or names[2] != f"{names[0]}_2":
        return
    axis, first, _, second = (meaning_of(each, record.units[each]).quantity for each in names)
    is_pair = {first.partition("_")[0], second.partition("_")[0]} == {"on", "off"}
    is_shared = np.array_equal(record.columns[names[0]], record.columns[names[2]], equal_nan=True)
    if axis in ("time", "cycle") and is_pair and not is_shared:
        for x, y in (names[:2], names[2:]):
            part = _part(record, y, np.isfinite(record.columns[x]))
            part.columns = {names[0]: part.columns[x], y: part.columns[y]}
            part.units = {names[0]: record.units[x], y: record.units[y]}
            yield part


def _rows_by_label(labels: NDArray[Any]) -> dict[str, NDArray[np.intp]]:
    """In the order in which they first appear. Empty unless several labels each have many rows."""
    if labels.ndim > 1:
        return {}
    kinds, firsts, places, counts = np.unique(labels, True, True, True)
    if not 1 < len(kinds) <= _MOST_PARTS or np.median(counts) < _FEWEST_ROWS:
        return {}
    found = {_written(kinds[n]): np.flatnonzero(places == n) for n in np.argsort(firsts)}
    return {} if found.keys() & {"", "nan"} else found


def _written(label: object) -> str:
    return f"{label:.12g}" if isinstance(label, float) else str(label)
