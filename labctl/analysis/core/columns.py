"""How an analysis finds its data, whichever procedure or program made the run."""

import copy
import re
from dataclasses import replace
from fnmatch import fnmatchcase
from itertools import pairwise

import numpy as np

from instruments.errors import Refused, unknown
from labctl.analysis.core.curves import varies
from labctl.analysis.core.imported_records import Record, resolve_choice
from labctl.analysis.core.quantities import QUANTITIES
from labctl.analysis.core.table import Columns, Table
from labctl.storage.reader import Run, Stream
from labctl.storage.sources import Source

_MOST_LISTED = 20


def is_imported(stream: Stream | Table) -> bool:
    return isinstance(stream, Stream) and stream.source is not None


def find_stream(run: Run, *names: str) -> Stream | Table:
    """The first stream that has these columns, or the imported records that do, in time order."""
    for stream in run.streams.values():
        if not is_imported(stream) and all(name in stream for name in names):
            if stream.rows == 0:
                raise Refused(f"{run.path} holds no data.")
            return stream
    if not any(map(is_imported, run.streams.values())):
        raise Refused(f"{run.path} has no stream with the columns {', '.join(names)}.")
    table = _joined(list(records_with(run, *names).values()), names)
    return Table(**{name: (values, QUANTITIES.get(name, "")) for name, values in table.items()})


def columns(run: Run, *names: str, optional: tuple[str, ...] = ()) -> Columns:
    """The named columns and `status`, with flagged rows still in them."""
    stream = find_stream(run, *names)
    found = {name: stream[name] for name in (*names, *optional, "status") if name in stream}
    return {"status": np.zeros(stream.rows, np.uint8)} | found


def unflagged(table: Columns) -> Columns:
    good = table["status"] == 0
    return {name: values[good] for name, values in table.items()}


def choose(run: Run, record: object = None, **quantities: object) -> Run:
    """The same run with only some records, or with columns named, as in `current="I2"`.

    `record` takes names, patterns such as `Set*`, devices, numbers and ranges, between commas.
    """
    streams = run.streams if record is None else _chosen_streams(run, str(record))
    streams = {name: copy.copy(stream) for name, stream in streams.items()}
    for stream in streams.values():
        if stream.source or quantities:
            own = {name: name for name in stream if name in QUANTITIES or name == "status"}
            source = stream.source or Source(quantities=own)
            stream.source = replace(source, quantities=dict(source.quantities))
            if record is not None:
                stream.source.device = ""  # the user has said which belong together
    records = {name: Record(name, stream) for name, stream in streams.items()}
    for quantity, choice in quantities.items():
        if quantity not in QUANTITIES:
            raise unknown("quantity", quantity, QUANTITIES)
        found = {n: resolve_choice(quantity, str(choice), r.names) for n, r in records.items()}
        if not any(found.values()):
            raise unknown("column", str(choice), {n for r in records.values() for n in r.names})
        records = {name: each for name, each in records.items() if found[name]}
        for name, each in records.items():
            assign(each.source, quantity, str(found[name]))
    return replace(run, streams={name: streams[name] for name in records})


def assign(source: Source, quantity: str, column: str) -> None:
    """What was recognised gives way to what the user says."""
    displaced = {f"drain_{quantity}"}
    if quantity in ("potentiation", "depression", "resistance"):
        displaced = {"conductance"}
    kept = {q: c for q, c in source.quantities.items() if q not in displaced}
    source.quantities = kept | {quantity: column}


def records_with(run: Run, *names: str) -> dict[str, Columns]:
    """The imported records that hold these quantities, oldest first, and each sweep once."""
    records = [Record(name, each) for name, each in run.streams.items() if each.source]
    records = sorted((r for r in records if r.stream.rows), key=lambda each: each.source.order)
    if not records:
        raise Refused(f"{run.path} holds no data.")
    tables = {each.name: each.read(names) for each in records}
    found = [each for each in records if tables[each.name].keys() >= set(names)]
    if not found:
        nearest = max(records, key=lambda each: len(tables[each.name].keys() & names))
        raise _missing(run, nearest, [name for name in names if name not in tables[nearest.name]])
    held = {each.name for each in found}
    found = [each for each in found if each.source.repeats not in held]
    if names[0].endswith("voltage"):  # reads between sweeps are not part of them
        found = [each for each in found if _is_swept(tables[each.name], names[0])] or found
    if len({each.source.device for each in found} - {""}) > 1:
        devices = _listed(sorted({each.source.device for each in found} - {""}))
        raise Refused(
            f"{run.path} holds several devices: {devices}. Pass record=DEVICE, or record=* for all."
        )
    if names[0] == "time" and "voltage" not in names and len(found) > 1:
        raise Refused(
            f"{run.path} holds several records, each with its own clock: "
            f"{_listed([each.name for each in found])}. Pass record=NAME."
        )
    return {each.name: tables[each.name] for each in found}


def _is_swept(table: Columns, name: str) -> bool:
    return varies(table[name][table["curve"] == table["curve"][0]])


def _joined(tables: list[Columns], names: tuple[str, ...]) -> Columns:
    """`curve` counts the records and their curves, and stands in for a missing `cycle`."""
    for name in ("curve", "cycle"):
        if all(name in table for table in tables):
            for before, table in pairwise(tables):
                ended, began = np.fmax.reduce(before[name]), np.fmin.reduce(table[name])
                table[name] = table[name] + max(ended + 1 - began, 0)
    shared = [name for name in tables[0] if all(name in table for table in tables)]
    joined = {name: np.concatenate([table[name] for table in tables]) for name in shared}
    # A voltage sweep shows its own cycles, and its set and reset may be in separate records.
    if joined["curve"][-1] > 0 and (names[0] != "voltage" or "time" in names):
        joined.setdefault("cycle", joined["curve"])
    return joined


def _missing(run: Run, record: Record, missing: list[str]) -> Refused:
    if not set(missing) <= QUANTITIES.keys():
        return Refused(f"{run.path} has no record with the columns {', '.join(missing)}.")
    remedy = " ".join(f"{name}=COLUMN" for name in missing)
    if "conductance" in missing:
        remedy += " (or potentiation=COLUMN depression=COLUMN, or current=COLUMN voltage=0.2V)"
    return Refused(
        f"It is not clear which column of {run.path} is the {', or the '.join(missing)}. "
        f"Pass {remedy}. Its columns are: {_listed(record.names)}."
    )


def _chosen_streams(run: Run, choice: str) -> dict[str, Stream]:
    if choice in run.streams:
        return {choice: run.streams[choice]}
    chosen: dict[str, Stream] = {}
    for word in map(str.strip, choice.split(",")):
        span = re.fullmatch(r"(\d{1,9})(?:-(\d{1,9}))?", word)
        numbers = range(int(span[1]), int(span[2] or span[1]) + 1) if span else range(0)
        of_device = {n: s for n, s in run.streams.items() if s.source and s.source.device == word}
        matches = of_device or {  # a device may be named by a number, which then is no record's
            name: stream
            for number, (name, stream) in enumerate(run.streams.items(), 1)
            if number in numbers or (not span and fnmatchcase(name.lower(), word.lower()))
        }
        if not matches:
            raise unknown("record", word, run.streams)
        chosen |= matches
    return chosen


def _listed(names: list[str]) -> str:
    return ", ".join(names[:_MOST_LISTED]) + (", …" if len(names) > _MOST_LISTED else "")
