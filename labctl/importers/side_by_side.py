"""Finds cycles, devices or pulses that stand side by side in one table."""

import re
from collections.abc import Mapping

import numpy as np

from instruments.core.roles import Floats
from labctl.analysis.core.choosing import repeats_of
from labctl.analysis.core.curves import varies
from labctl.importers.names import Meaning
from labctl.importers.records import FileRecord

_RESPONSES = ("current", "resistance", "conductance", "polarisation", "on_resistance")
_COUNTED = re.compile(r"(?i)cycle|sweep|loop|run|dev|cell|sample|trace|curve|#")
_MOST_TERMINALS = 4
_BALANCED = 0.05  # of the currents: those of a device's terminals add up to nothing


def find_side_by_side(
    record: FileRecord, found: Mapping[str, Mapping[str, Meaning]], values: Mapping[str, Floats]
) -> None:
    """The headings come again, or differ only in a number that is not that of a terminal."""
    alike = {role: _alike(list(names), record, role) for role, names in found.items() if names}
    response = next((role for role in _RESPONSES if len(alike.get(role, ())) > 1), None)
    if response is None:
        return
    columns = alike[response]
    beside = {role: names for role, names in alike.items() if len(names) == len(columns)}
    if len({varies(values[name]) for name in beside.get("voltage", ())}) > 1:
        return
    if "voltage" not in beside and len(alike.get("voltage", ())) > 1:
        return
    is_repeated = columns == repeats_of(columns[0], columns)
    is_counted = len(columns) > _MOST_TERMINALS or bool(_COUNTED.search(columns[0]))
    has_own_sweeps = "voltage" in beside and varies(values[beside["voltage"][0]])
    if response == "current" and not is_counted and (len(columns) == 2 or not has_own_sweeps):
        currents = np.nan_to_num([record.columns[name] for name in columns])
        if np.abs(currents.sum(axis=0)).sum() < _BALANCED * np.abs(currents).sum():
            return
    if is_repeated or is_counted or has_own_sweeps:
        record.source.beside = beside
        record.source.quantities |= {role: names[0] for role, names in beside.items()}


def _alike(names: list[str], record: FileRecord, role: str) -> list[str]:
    """The chosen column, or else the first, with those named as it is."""
    first = record.source.quantities.get(role, names[0])
    if len(repeated := repeats_of(first, names)) > 1:
        return repeated
    stems = {name: re.sub(r"[\W_]*\d+", "", name) for name in names}
    return [name for name in names if stems[name] == stems[first]]
