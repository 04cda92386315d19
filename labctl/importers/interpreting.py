"""Settles what the records of one run hold, from their names and from what the user says."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from instruments.core.errors import Refused
from labctl.analysis.tables.choosing import add_shunt, assign, find_choice, own_quantities
from labctl.importers.recognition import flag, recognise
from labctl.importers.record_names import name_devices, name_temperatures
from labctl.importers.records import FileRecord, ImportOptions

_SAME_SWEEP = 0.9  # of the currents


def interpret(
    records: Sequence[FileRecord], settings: ImportOptions, choices: Mapping[str, str]
) -> None:
    for record in records:
        if record.origin.is_measured_here:
            record.source.quantities = own_quantities(record.columns)
        elif not (record.origin.is_intact or record.is_described):
            recognise(record)
    _apply_choices(records, choices)
    name_temperatures(records)
    name_devices([each for each in records if each.sheet and each.source.quantities])
    for record in records if settings.shunt else ():
        add_shunt(record.source, settings.shunt or 0.0, record.numbers(), record.units)
    known = [each for each in records if each.source.quantities]
    if settings.compliance and not any("current" in each.source.quantities for each in known):
        raise Refused(
            "It is not clear which column the compliance limits. Pass current=COLUMN too."
        )
    for record in records:
        is_placed = record.source.quantities or record.source.repeats or record.is_described
        if known and record.rows and not is_placed:
            record.warnings.append("None of its columns was recognised, so analyses leave it out.")
        if settings.compliance:
            record.limits["current"] = (settings.compliance, settings.compliance)
        flag(record)
    _mark_repeats(records)


def _apply_choices(records: Sequence[FileRecord], choices: Mapping[str, str]) -> None:
    for quantity, choice in choices.items():
        found = find_choice(quantity, choice, ((each.columns, each.source) for each in records))
        for record, columns in zip(records, found, strict=True):
            for place, column in enumerate(columns):
                name, _, units = column.removesuffix(")").rpartition(" (")
                if column not in record.columns and name in record.columns:
                    columns[place], record.units[name] = name, units
            if columns:
                assign(record.source, quantity, columns)


def _mark_repeats(records: Sequence[FileRecord]) -> None:
    """An application test may save the sweep of a test that it ran as its own."""
    families: dict[str, dict[str, np.ndarray]] = defaultdict(dict)
    by_name = {each.name: each for each in records}
    for record in records:
        current = record.numbers().get(record.source.quantities.get("current", ""))
        if record.family and current is not None and np.isfinite(current).any():
            families[record.family][record.name] = np.abs(current[np.isfinite(current)])
    for family in families.values():
        children = {name: each for name, each in family.items() if not by_name[name].is_parent}
        for parent in family.keys() - children.keys() if children else ():
            own = family[parent]
            shares = {name: np.isin(each, own).mean() for name, each in children.items()}
            if np.isin(own, np.concatenate(list(children.values()))).mean() >= _SAME_SWEEP:
                by_name[parent].source.repeats = max(shares, key=shares.__getitem__)
                continue
            for name in (name for name, share in shares.items() if share >= _SAME_SWEEP):
                by_name[name].source.repeats = parent
