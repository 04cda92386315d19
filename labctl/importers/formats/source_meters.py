"""What a Keithley source meter's buffer, or KickStart, adds to a plain table."""

from itertools import pairwise

import numpy as np

from instruments.core.roles import Status
from labctl.importers.records import FileRecord, number_in

_UNITS = {"Amp DC": "A", "Volt DC": "V", "Ohm": "ohm", "Watt DC": "W"}


def describe_source_meter(record: FileRecord) -> None:
    settings = {key.lstrip("."): value for key, value in record.source.settings.items()}
    if record.columns.keys() >= {"Reading", "Unit"}:
        record.layout = "Keithley buffer"
        _describe_buffer(record)
    elif "Source to Measure Delay" in settings:
        record.layout = "KickStart"
        limit = number_in(settings.get("Limit"))  # none if several channels each have one
        if limit and settings.get("Function", "").startswith("Voltage"):
            record.limits["current"] = (limit, limit)


def _describe_buffer(record: FileRecord) -> None:
    """Each unit stands in a column of its own, after the values that it belongs to."""
    for name, following in pairwise(record.columns):
        if following.startswith("Unit") and record.columns[following].dtype == object:
            units = sorted(set(record.columns[following]))
            if len(units) == 1:
                record.units[name] = _UNITS.get(units[0], units[0])
            else:
                record.warnings.append(f"{name} mixes readings in {' and '.join(units)}.")
    if "Source Limit" in record.columns:
        is_limited = record.columns["Source Limit"].astype(str) == "T"
        record.flags = is_limited[:, None] * np.uint8(Status.COMPLIANCE)
    record.expect_rows(number_in(record.source.settings.get("Count")), "Count")
