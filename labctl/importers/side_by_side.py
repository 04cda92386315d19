"""Finds cycles, devices or pulses that stand side by side in one table."""

import re
from collections.abc import Mapping
from contextlib import suppress

import numpy as np

from instruments.core.errors import Refused
from instruments.core.roles import Floats
from instruments.core.units import parse_quantity
from labctl.analysis.curves import varies
from labctl.analysis.tables.choosing import repeats_of
from labctl.analysis.tables.quantities import CONDITION, is_beyond_amperes
from labctl.importers.names import GATE, Meaning, meaning_of
from labctl.importers.records import FileRecord

_RESPONSES = (
    "current",
    "resistance",
    "conductance",
    "polarisation",
    "on_resistance",
    "on_conductance",
    "current_density",
    "charge",
)
_COUNTED = re.compile(r"(?i)cycle|sweep|loop|run|dev|cell|sample|trace|curve|[#=@]")
_NUMBERED = re.compile(
    r"(?i)(?:cycle|sweep|loop|run|dev(?:ice)?|cell|curve)[ _#]*\d+|\d+(?:st|nd|rd|th)(?: cycle)?"
)
_NEAR_ZERO = 0.02  # of the highest voltage
_CHANNEL = re.compile(r"(?i)(?:smu|pmu|ch|port)\W?\d")
_BRANCH = re.compile(
    r"(?i)(?:re)?set|form(?:ing)?|[hl]rs|fwd|for?ward|rev(?:erse)?|back(?:ward)?|up|down"
    r"|pos(?:itive)?|neg(?:ative)?"
)
_ALIKE = 0.2  # in size, and in the number of levels
_MOST_TERMINALS = 4
_BALANCED = 0.05  # of the currents: those of a device's terminals add up to nothing


def find_side_by_side(
    record: FileRecord, found: Mapping[str, Mapping[str, Meaning]], values: Mapping[str, Floats]
) -> None:
    """The headings come again, or differ only in a number that is not that of a terminal."""
    if _are_branches(record):
        return
    alike = {role: _alike(list(names), record, role) for role, names in found.items() if names}
    response = next((role for role in _RESPONSES if len(alike.get(role, ())) > 1), None)
    if response is None:
        _read_condition(record, [record.source.quantities.get("current", "")])
        return
    columns = alike[response]
    beside = {role: names for role, names in alike.items() if len(names) == len(columns)}
    voltages = [values[name] for name in alike.get("voltage", ())]
    if len(voltages) not in (0, 1, len(columns)):
        return
    is_counted = len(columns) > _MOST_TERMINALS or bool(_COUNTED.search(columns[0]))
    is_counted |= bool(_NUMBERED.fullmatch(columns[0]))
    if (
        response == "current"
        and not is_counted
        and not _are_one_terminal(record, columns, voltages)
    ):
        return
    if response == "current" and _CHANNEL.search(columns[0]):
        return
    record.source.beside = beside
    record.source.quantities |= {role: names[0] for role, names in beside.items()}
    _read_condition(record, columns)


def numbered_currents(record: FileRecord, voltage: str) -> list[str]:
    """Beside a swept voltage, `Cycle 1` or `2nd` holds a current if it is nearly 0 at 0 V."""
    numbers = record.numbers()
    if voltage not in numbers or not varies(numbers[voltage]):
        return []
    size = np.abs(numbers[voltage])
    at_rest = size <= _NEAR_ZERO * np.nanmax(size)
    named = [name for name in numbers if _NUMBERED.fullmatch(name) and not record.units[name]]
    readings = [np.nan_to_num(np.abs(numbers[name])) for name in named]
    are_pinched = at_rest.any() and all(
        each[at_rest].max() < _ALIKE * each.max() and not is_beyond_amperes(each)
        for each in readings
    )
    return named if are_pinched else []


def _are_branches(record: FileRecord) -> bool:
    """As in `V_set, I_set, V_reset, I_reset`: each part of a loop has its own pair of columns."""
    parts: dict[str, dict[str, str]] = {}
    for name, readings in record.numbers().items():
        if (part := _BRANCH.search(name)) and varies(readings):
            role = meaning_of(_BRANCH.sub("", name).strip(" _-"), record.units[name]).quantity
            parts.setdefault(part[0].lower(), {}).setdefault(role, name)
    pairs = [each for each in parts.values() if each.keys() >= {"voltage", "current"}]
    if len(pairs) < 2:
        return False
    beside = {role: [each[role] for each in pairs] for role in ("voltage", "current")}
    record.source.beside = beside
    record.source.quantities = {role: names[0] for role, names in beside.items()}
    return True


def _are_one_terminal(record: FileRecord, currents: list[str], voltages: list[Floats]) -> bool:
    """A few currents are rather those of several terminals, unless each has a sweep of its own."""
    readings = np.nan_to_num([record.columns[name] for name in currents])
    is_balanced = np.abs(readings.sum(axis=0)).sum() < _BALANCED * np.abs(readings).sum()
    is_repeated = currents == repeats_of(currents[0], currents)
    if len(voltages) < 2:
        return is_repeated and not is_balanced
    sizes = [np.abs(each).max(initial=0) for each in voltages]
    levels = [len(np.unique(np.round(each / (max(sizes) or 1), 2))) for each in voltages]
    are_alike = min(sizes) > _ALIKE * max(sizes) and min(levels) > _ALIKE * max(levels)
    is_driven = is_repeated or all(map(varies, voltages))
    return bool(are_alike and is_driven and not (is_balanced and len(currents) == 2))


def _read_condition(record: FileRecord, columns: list[str]) -> None:
    """A heading such as `Id (Vg=2V)` or `I@0.2V` gives a voltage that has no column."""
    matches = [match for name in columns if (match := CONDITION.search(name))]
    if len(matches) < len(columns):
        return
    name = matches[0][1] or matches[0][2] or "read voltage"
    meaning, source = meaning_of(name), record.source
    role = "gate_voltage" if re.fullmatch(GATE, meaning.terminal) else "voltage"
    if meaning.quantity == "voltage" and role not in source.quantities:
        with suppress(Refused):
            if all(re.search("[Vv]$", each[3]) or not each[0].count("@") for each in matches):
                source.levels[name] = [parse_quantity(each[3], "V") for each in matches]
                source.quantities[role] = name


def _alike(names: list[str], record: FileRecord, role: str) -> list[str]:
    """The chosen column, or else the first, with those named as it is."""
    first = record.source.quantities.get(role, names[0])
    if len(repeated := repeats_of(first, names)) > 1:
        return repeated
    stems = {
        name: re.sub(r"[\W_]*\d+(?:st|nd|rd|th)?", "", CONDITION.sub("", name)) for name in names
    }
    return [name for name in names if stems[name] == stems[first]]
