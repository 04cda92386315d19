"""Decides which column is the voltage, the current and so on, and flags doubtful readings."""

import re
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from instruments.core.errors import Refused
from instruments.core.roles import Floats, Status
from instruments.core.units import base_of, parse_quantity, scale_to
from labctl.analysis.curves import varies
from labctl.analysis.tables.imported_records import curve_names
from labctl.analysis.tables.quantities import QUANTITIES, bare, is_beyond_amperes, split_heading
from labctl.importers.clocks import add_elapsed_time
from labctl.importers.names import DRAIN, GATE, Meaning, meaning_of, state_in, twinned_meanings
from labctl.importers.records import FileRecord
from labctl.importers.side_by_side import find_side_by_side, numbered_currents

_SENTINEL = 9.89e37  # SCPI instruments write 9.9e37 for over range, and the B1500 199.999e99
_ELECTRICAL_SENTINEL = 0.99e22  # the 4200 writes 1e22 and 7e22
_AT_LIMIT = 0.995
_LEAST_OHMS = 10.0
_OPENING, _APART = 5, 1.2  # the first reads of two states, and their least ratio
_GROUNDED = 0.02  # of the largest voltage


def recognise(record: FileRecord) -> None:
    """A quantity that more than one column could be is left for the user to name."""
    values = _by_name(record)
    found: dict[str, dict[str, Meaning]] = defaultdict(dict)
    twinned = twinned_meanings(values)
    for name, readings in values.items():
        units = record.units.get(name) or record.units.get(f"{name}(1)", "")
        repeated = re.sub(r"_\d+$", "", name)
        meaning = meaning_of(repeated if repeated in values else name, units)
        meaning = meaning if meaning.quantity or units else twinned.get(name, meaning)
        role = meaning.quantity
        if role in ("voltage", "current") and re.fullmatch(GATE, meaning.terminal):
            role = f"gate_{role}"
        is_count = role == "current" and not units and readings.any() and not (readings % 1).any()
        is_ground = role == "voltage" and readings.size and not readings.any()
        if role and not is_count and not is_ground:  # an ID is not a drain current
            found[role][name] = meaning
            if role == "voltage" and (scale := scale_to("V", units)) and scale.factor != 1:
                values[name] = readings * scale.factor  # channels are compared by their size
    if found.keys() <= {"voltage", "time"} and len(found.get("voltage", ())) == 1:
        currents = numbered_currents(record, *found["voltage"])
        found |= {"current": dict.fromkeys(currents, Meaning("current"))} if currents else {}
    chosen: dict[str, str] = {}
    for role in sorted(found, key=lambda role: role != "voltage"):
        paired = found["voltage"][chosen["voltage"]].terminal if "voltage" in chosen else None
        if best := _best(role, found[role], values, record.driven, paired):
            chosen[role] = best
            if role in ("voltage", "current") and re.fullmatch(DRAIN, found[role][best].terminal):
                chosen[f"drain_{role}"] = best
    record.source.quantities = chosen
    is_one_test = record.layout == "EasyEXPERT" and "DataName" not in record.columns
    if record.source.curves == 0 and not record.driven and not is_one_test:
        find_side_by_side(record, found, values)
    _settle_pairs(record, found, values)
    _settle_states(record, values)
    _read_held_terminal(record)
    if bare(chosen.get("time", "")) in ("", "seconds"):  # whole seconds may have a fraction apart
        add_elapsed_time(record)
    for role, meanings in found.items():
        for name in meanings:
            if QUANTITIES[role] != "A" or not is_beyond_amperes(values[name]):
                for column in _columns_of(record, name):
                    record.units[column] = record.units[column] or QUANTITIES[role]


def _settle_pairs(
    record: FileRecord, found: dict[str, dict[str, Meaning]], values: dict[str, Floats]
) -> None:
    chosen = record.source.quantities
    # Whether programming raises or lowers the conductance depends on the kind of device.
    if len(pair := list(found.get("conductance", ()))) == 2 and "conductance" not in chosen:
        falling, rising = sorted((np.sign(np.diff(values[name])).sum(), name) for name in pair)
        if falling[0] < 0 < rising[0]:
            chosen |= {"potentiation": rising[1], "depression": falling[1]}
    # Clarius lists both reads again under each test of a cycle.
    states = {role: list(found.get(role, ())) for role in ("on_current", "off_current")}
    if all(len(names) > 1 for names in states.values()):
        chosen |= {role: names[0] for role, names in states.items()}
        pairs = ", ".join(map(" and ".join, zip(*states.values(), strict=False)))
        record.warnings.append(f"Each cycle was read more than once: {pairs}. The first is used.")


def _settle_states(record: FileRecord, values: dict[str, Floats]) -> None:
    """`R_set` and `R_reset` are the two states only if the readings bear that out.

    Such names are also given to the branches of a sweep, and to the trains of a pulse response.
    """
    chosen = record.source.quantities
    if any(varies(each) for n, each in values.items() if meaning_of(n).quantity == "voltage"):
        return
    named = {}
    for name, readings in values.items():
        is_in_ohms = readings.size and np.median(readings) > _LEAST_OHMS
        units = record.units.get(name) or "ohm" * bool(is_in_ohms)
        named[state_in(name, record.units.get(name, "")) or state_in(name, units)] = name
    for size in ("resistance", "current", "conductance"):
        pair = f"on_{size}", f"off_{size}"
        if named.keys() >= set(pair) and chosen.keys().isdisjoint(pair):
            on, off = (np.abs(values[named[each]][:_OPENING]) for each in pair)
            high, low = (off, on) if size == "resistance" else (on, off)
            if on.size and off.size and high.min() > _APART * low.max():
                columns = {each: named[each] for each in pair}
                for role in [role for role, name in chosen.items() if name in columns.values()]:
                    del chosen[role]
                chosen |= columns
    if any(each.startswith("on_") for each in chosen) and chosen.keys().isdisjoint(
        ("cycle", "time")
    ):
        first = next(iter(values))
        is_a_count = bare(first) in ("n", "no", "number") or chosen.get("pulse") == first
        if is_a_count and (np.diff(values[first]) > 0).all():
            chosen["cycle"] = first


def _read_held_terminal(record: FileRecord) -> None:
    """A setting such as `V_G = -0.8` gives the voltage of a transistor's other terminal."""
    chosen = record.source.quantities
    for role, terminal in (("gate_voltage", GATE), ("drain_voltage", DRAIN)):
        if "drain_current" not in chosen or role in chosen:
            continue
        for key, value in record.source.settings.items():
            meaning = meaning_of(key)
            if meaning.quantity == "voltage" and re.fullmatch(terminal, meaning.terminal):
                with suppress(Refused):
                    chosen[role] = f"{parse_quantity(value + split_heading(key)[1], 'V')!r} V"


def _best(
    role: str,
    meanings: dict[str, Meaning],
    values: dict[str, Floats],
    driven: tuple[str, ...],
    paired: str | None,
) -> str | None:
    spans = {name: float(np.ptp(values[name])) if values[name].size else 0.0 for name in meanings}
    sizes = {name: float(np.abs(values[name]).max(initial=0)) for name in meanings}
    preferences: list[Callable[[str], object]] = [
        lambda name: not meanings[name].is_second_best,
        lambda name: name in driven,
        lambda name: role != "voltage" or sizes[name] > _GROUNDED * max(sizes.values()),
        lambda name: role == "current" and meanings[name].terminal == paired,
        lambda name: re.fullmatch(DRAIN, meanings[name].terminal),
        lambda name: role == "voltage" and spans[name] > _GROUNDED * max(sizes.values()),
        lambda name: not meanings[name].terminal,
    ]
    names = list(meanings)
    for preferred in preferences:
        names = list(filter(preferred, names)) or names
    first = values[names[0]]
    return names[0] if all(np.array_equal(values[name], first) for name in names[1:]) else None


def _columns_of(record: FileRecord, name: str) -> list[str]:
    numbered = (f"{name}({number + 1})" for number in range(record.source.curves))
    return [each for each in (name, *numbered) if each in record.columns]


def _by_name(record: FileRecord) -> dict[str, Floats]:
    """The finite values of each column that has any, and of each level."""
    numbers = record.numbers()
    values = {}
    for name in curve_names(list(numbers), record.source.curves):
        joined = np.concatenate([numbers.get(each, ()) for each in _columns_of(record, name)])
        if (finite := joined[np.abs(joined) < _ELECTRICAL_SENTINEL]).size or not record.rows:
            values[name] = finite
    return values | {name: np.array(each) for name, each in record.source.levels.items()}


def flag(record: FileRecord) -> None:
    """Sentinels become NaN. They, and readings at their channel's limit, get a status."""
    source, numbers = record.source, record.numbers()
    if "current" in record.limits:  # for whichever column that turned out to be
        record.limits[source.quantities.get("current", "")] = record.limits.pop("current")
    quantities = source.quantities
    # A column that an analysis does not use must not spoil the row, as a 2400's resistance would.
    is_swept = quantities.keys() >= {"voltage", "current"}
    read = {name for role, name in quantities.items() if not (is_swept and role == "resistance")}
    flags = np.zeros((record.rows, source.width), np.uint8)
    if record.flags is not None:
        flags |= record.flags if record.flags.shape == flags.shape else record.flags.max(1)[:, None]
    places = {c: (each[0], n) for each in source.beside.values() for n, c in enumerate(each)}
    curves = {f"{number + 1})": number for number in range(source.curves)}
    for column in numbers:
        name, bracket, ending = column.rpartition("(")
        if bracket and ending in curves:
            places[column] = name, curves[ending]
    columns = {place: column for column, place in places.items()}
    for column, values in numbers.items():
        units, (name, curve) = record.units[column], places.get(column, (column, 0))
        is_electrical = base_of(units) or meaning_of(name).quantity or name.startswith("column")
        over = np.abs(values) >= (_ELECTRICAL_SENTINEL if is_electrical else _SENTINEL)
        values[over] = np.nan
        status = flags[:, curve]
        if name in read:
            status[over] |= Status.OVERFLOW.value
        if name in record.limits:
            swept = quantities.get("voltage", "")
            voltage = numbers.get(columns.get((swept, curve), swept), values)
            negative, positive = record.limits[name]
            limit = np.abs(np.where(voltage < 0, negative, positive))
            scale = scale_to(base_of(units), units)
            limited = np.abs(values) * (scale.factor if scale else 1) >= _AT_LIMIT * limit
            own = name in (quantities.get("current", name), quantities.get("voltage"))
            cause = Status.COMPLIANCE if own else Status.OTHER_COMPLIANCE
            status[limited & (limit > 0)] |= cause.value
    record.flags = flags if flags.any() else None
