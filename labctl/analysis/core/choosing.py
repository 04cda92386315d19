"""What the user says about the data: which records to use, and which column is which."""

import copy
import re
from collections.abc import Iterable
from dataclasses import replace
from fnmatch import fnmatchcase

from instruments.core.errors import unknown
from instruments.core.units import parse_quantity
from labctl.analysis.core.imported_records import column_names
from labctl.analysis.core.quantities import QUANTITIES, bare, split_heading
from labctl.storage.reader import Run, Stream
from labctl.storage.sources import Source


def choose(run: Run, record: object = None, **quantities: object) -> Run:
    """The same run with only some records, or with columns named, as in `current="I2"`.

    `record` takes names, patterns such as `Set*`, devices, numbers and ranges, between commas.
    """
    streams = run.streams if record is None else _chosen_streams(run, str(record))
    streams = {name: copy.copy(stream) for name, stream in streams.items()}
    for stream in streams.values():
        if stream.source or quantities:
            source = stream.source or Source(quantities=own_quantities(stream))
            stream.source = replace(source, quantities=dict(source.quantities))
            if record is not None:
                stream.source.device = ""  # the user has said which belong together
    for quantity, choice in quantities.items():
        if quantity not in QUANTITIES:
            raise unknown("quantity", quantity, QUANTITIES)
        records = {name: (each, each.source) for name, each in streams.items() if each.source}
        found = find_choice(quantity, str(choice), records.values())
        for (name, (_, source)), column in zip(records.items(), found, strict=True):
            if column:
                assign(source, quantity, column)
            else:
                del streams[name]
    return replace(run, streams=streams)


def own_quantities(columns: Iterable[str]) -> dict[str, str]:
    """The columns of labctl's own runs are named after what they hold."""
    return {name: name for name in columns if name in QUANTITIES or name == "status"}


def find_choice(
    quantity: str, choice: str, records: Iterable[tuple[Iterable[str], Source]]
) -> list[str | None]:
    """What the user's choice means in each record. Raises Refused if it means nothing in any."""
    names = [column_names(columns, source) for columns, source in records]
    found = [_resolve(quantity, choice, each) for each in names]
    if not any(found):
        raise unknown("column", choice, {name for each in names for name in each})
    return found


def assign(source: Source, quantity: str, column: str) -> None:
    """What was recognised gives way to what the user says."""
    displaced = {f"drain_{quantity}"}
    if quantity in ("potentiation", "depression", "resistance"):
        displaced = {"conductance"}
    kept = {q: c for q, c in source.quantities.items() if q not in displaced}
    source.quantities = kept | {quantity: column}


def _resolve(quantity: str, choice: str, names: list[str]) -> str | None:
    """A column by name or number, perhaps with its units in brackets, or a constant value."""
    label, units = split_heading(choice)
    for wanted, ending in ((choice, ""), (label, f" ({units})")):
        alike = [name for name in names if name.lower() == wanted.lower()]
        alike = alike or [name for name in names if bare(split_heading(name)[0]) == bare(wanted)]
        numbered = {str(number): name for number, name in enumerate(names, 1)}
        found = wanted if wanted in names else alike[0] if len(alike) == 1 else numbered.get(wanted)
        if found:
            return found + ending
    if QUANTITIES[quantity] and re.fullmatch(r"[-+.\d][-+.\deE]*\s*[^\W\d]+", choice):
        return f"{parse_quantity(choice, QUANTITIES[quantity])!r} {QUANTITIES[quantity]}"
    return None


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
