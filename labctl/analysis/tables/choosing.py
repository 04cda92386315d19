"""What the user says about the data: which part to use, and which column is which."""

import copy
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from fnmatch import fnmatchcase

import numpy as np

from instruments.core.errors import Refused, unknown
from instruments.core.roles import Floats
from instruments.core.units import parse_quantity, scale_to
from labctl.analysis.tables.imported_records import column_names
from labctl.analysis.tables.quantities import QUANTITIES, bare, split_heading
from labctl.analysis.tables.series_resistor import ohms_in
from labctl.analysis.tables.spans import CHOSEN, SPANS, span_in
from labctl.storage.reader import Run, Stream
from labctl.storage.sources import Source

CHOICES = ("record", *SPANS, "series_resistor", "shunt", *QUANTITIES)
"""The options that every analysis takes."""


def choose(run: Run, record: object = None, **choices: object) -> Run:
    """Narrow a run to some of its data for an analysis, or name columns, as in `current="I2"`.

    `record` takes names, patterns such as `Set*`, devices, numbers and ranges, between commas.
    `time_span`, `cycle_span` and `voltage_span` take `LOW..HIGH`. `series_resistor` and `shunt`
    are in ohms.
    """
    for name in choices.keys() - set(CHOICES):
        raise unknown("quantity", name, CHOICES)
    chosen: dict[str, object] = dict(run.parameters.get(CHOSEN, {}))
    chosen |= {name: span_in(name, choices[name]) for name in SPANS if name in choices}
    if "series_resistor" in choices:
        chosen["series_resistor"] = ohms_in("series_resistor", choices["series_resistor"])
    quantities = {name: str(each) for name, each in choices.items() if name in QUANTITIES}
    streams = run.streams if record is None else _chosen_streams(run, str(record))
    streams = {name: copy.copy(stream) for name, stream in streams.items()}
    for stream in streams.values():
        if stream.source or quantities or "shunt" in choices:
            stream.source = replace(stream.source or Source(quantities=own_quantities(stream)))
            if record is not None:
                stream.source.device = ""  # the user has said which belong together
    for quantity, choice in quantities.items():
        records = {name: (each, each.source) for name, each in streams.items() if each.source}
        found = find_choice(quantity, choice, records.values())
        for (name, (stream, source)), columns in zip(records.items(), found, strict=True):
            if columns:
                before = source.beside.get(quantity, [])
                if stream.flags is not None and set(columns) < set(before):
                    stream.flags = stream.flags[:, [before.index(each) for each in columns]]
                assign(source, quantity, columns)
            else:
                del streams[name]
    for stream in streams.values():
        if stream.source and "shunt" in choices:
            add_shunt(stream.source, ohms_in("shunt", choices["shunt"]), stream, stream.units)
    parameters = run.parameters | {CHOSEN: chosen} if chosen else run.parameters
    return replace(run, streams=streams, parameters=parameters)


def own_quantities(columns: Iterable[str]) -> dict[str, str]:
    """The columns of labctl's own runs are named after what they hold."""
    return {name: name for name in columns if name in QUANTITIES or name == "status"}


def find_choice(
    quantity: str, choice: str, records: Iterable[tuple[Iterable[str], Source]]
) -> list[list[str]]:
    """The columns that the user means in each record. Raises Refused if there are none in any."""
    found, every = [], set()
    for columns, source in records:
        every.update(names := column_names(columns, source))
        # Where the import knew the headings and found no curves, they are those of terminals.
        most = None if source.beside or not source.quantities else 1
        chosen = _one(choice, names)[:most] or _several(choice, names)
        found.append(chosen or _constants(quantity, choice))
    if not any(found):
        if (unit := QUANTITIES[quantity]) and re.fullmatch(r"[-+]?[\d.]+(?:[eE][-+]?\d+)?", choice):
            raise Refused(
                f"There is no column '{choice}'. If that is the {quantity} itself, add its unit, "
                f"as in {quantity}={choice}{unit}. The columns are: {', '.join(sorted(every))}."
            )
        raise unknown("column", choice, every)
    return found


def assign(source: Source, quantity: str, columns: list[str]) -> None:
    """What was recognised gives way to what the user says."""
    displaced = {f"drain_{quantity}"}
    if quantity in ("potentiation", "depression", "resistance"):
        displaced = {"conductance"}
    displaced |= {  # a column is not both a charge and a polarisation
        name
        for name, column in source.quantities.items()
        if column in columns and QUANTITIES.get(name) != QUANTITIES[quantity] and not source.shunt
    }
    kept = {q: c for q, c in source.quantities.items() if q not in displaced}
    beside = {q: c for q, c in source.beside.items() if q not in (quantity, *displaced)}
    before = source.beside.get(quantity, [])
    if before and set(columns) < set(before):  # some of the curves, each with its own other columns
        places = [before.index(each) for each in columns]
        beside = {q: [each[n] for n in places] for q, each in beside.items()}
        kept |= {q: each[0] for q, each in beside.items()}
    source.quantities = kept | {quantity: columns[0]}
    source.beside = {q: each for q, each in (beside | {quantity: columns}).items() if len(each) > 1}


def add_shunt(
    source: Source, ohms: float, columns: Mapping[str, Floats], units: Mapping[str, str]
) -> None:
    """Of two voltage channels, the smaller is across the shunt, unless the user has named it."""
    source.shunt = ohms
    if not ohms or source.quantities.keys() >= {"voltage", "current"}:
        return
    scales = {name: scale_to("V", units[name]) for name in columns if units[name]}
    swings = {name: np.nanstd(columns[name]) * each.factor for name, each in scales.items() if each}
    if len(swings) != 2:
        raise Refused(
            "It is not clear which channel is across the shunt. Pass current=COLUMN for that one, "
            "and voltage=COLUMN for the one across the device and the shunt together."
        )
    named = source.quantities.get("current"), source.quantities.get("voltage")
    small, large = sorted(swings, key=swings.__getitem__)
    if large == named[0] or small == named[1]:
        small, large = large, small
    source.quantities = source.quantities | {"voltage": large, "current": small}


def _one(choice: str, names: list[str]) -> list[str]:
    """A column by name or number, perhaps with its units in brackets.

    A heading that comes again, further right, stands for all its columns.
    """
    label, units = split_heading(choice)
    is_pattern = bool(re.search(r"[*?,]", choice))
    for wanted, ending in ((choice, ""), (label, f" ({units})")):
        alike = [name for name in names if name.lower() == wanted.lower()]
        if not alike and not is_pattern:
            alike = [name for name in names if bare(split_heading(name)[0]) == bare(wanted)]
        numbered = {str(number): name for number, name in enumerate(names, 1)}
        found = wanted if wanted in names else alike[0] if len(alike) == 1 else numbered.get(wanted)
        if found:
            return [each + ending for each in repeats_of(found, names)]
    return []


def _constants(quantity: str, choice: str) -> list[str]:
    """A value with its unit, or one for each of the curves that stand side by side."""
    unit, values = QUANTITIES[quantity], [each.strip() for each in choice.split(",")]
    if unit and all(re.fullmatch(r"[-+.\d][-+.\deE]*\s*[^\W\d]+", each) for each in values):
        return [f"{parse_quantity(each, unit)!r} {unit}" for each in values]
    return []


def repeats_of(name: str, names: Iterable[str]) -> list[str]:
    """`I`, `I_2`, `I_3`..., as the import names a heading that comes again."""
    again = re.compile(re.escape(name) + r"(?:_\d+)?")
    return list(filter(again.fullmatch, names))


def _several(choice: str, names: list[str]) -> list[str]:
    """Columns side by side: a list, a range of numbers, a pattern, `odd` or `even`."""
    label, units = split_heading(choice) if choice.endswith(")") else (choice, "")
    found: list[str] = []
    for word in map(str.strip, label.lower().split(",")):
        if span := re.fullmatch(r"([1-9]\d{0,8})(?:-(\d{1,9}))?", word):
            more = names[int(span[1]) - 1 : int(span[2] or span[1])]
        elif word in ("odd", "even"):
            more = names[word == "even" :: 2]
        else:
            more = [name for name in names if fnmatchcase(name.lower(), word.replace("[", "[[]"))]
        if not more:
            return []
        found += more
    return [f"{name} ({units})" if units else name for name in dict.fromkeys(found)]


def _chosen_streams(run: Run, choice: str) -> dict[str, Stream]:
    devices = {each.source.device for each in run.streams.values() if each.source}
    if choice in run.streams and choice not in devices:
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
