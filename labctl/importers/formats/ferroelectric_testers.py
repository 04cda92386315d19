"""What the text exports of aixACCT and Radiant testers add to plain tables.

The tester's own results, such as Pr and Vc, stay among each record's settings.
"""

import re

import numpy as np

from instruments.core.roles import Status
from labctl.analysis.tables.choosing import repeats_of
from labctl.importers.formats.delimited import read_delimited
from labctl.importers.formats.lines import TextLines
from labctl.importers.records import FileRecord, ImportOptions, iso_time, number_in

_OPENING = 400  # lines
# In a hysteresis, V- mirrors V+, and loops 2 and 3 are those of the relaxed polarisation.
_AIXACCT_COLUMNS = {
    "time": ("Time [s]",),
    "voltage": ("V+ [V]", "V [V]"),
    "current": ("I1 [A]", "I [A]"),
    "polarisation": ("P1 [uC_cm2]", "P [uC_cm2]"),
}


def is_aixacct(lines: TextLines) -> bool:
    title = r"^(?:DynamicHysteresisResult|PulseResult|LeakageResult|Fatigue)\W*$"
    return bool(lines[:1].matching(title).any() or lines[:_OPENING].matching("^TfaModule:").any())


def read_aixacct(lines: TextLines, options: ImportOptions) -> list[FileRecord]:
    """A summary with a row for each measurement, and then a table for each."""
    records = read_delimited(lines, options)
    for record in records:
        source, first = record.source, next(iter(record.columns), "")
        record.layout = "aixACCT"
        if re.match("Index|Table No|Cycles", first):
            record.name, record.is_described = "summary", True
            continue
        titles = re.findall(r"(?m)^(?:Data )?Table .*", source.settings.get("note", ""))
        record.name = re.sub(r",\s*", ".", titles[-1]) if titles else record.name
        source.time = iso_time(source.settings.get("Timestamp", ""))
        found = {
            quantity: repeats_of(name, record.columns)
            for quantity, names in _AIXACCT_COLUMNS.items()
            for name in names
            if name in record.columns
        }
        if found.keys() >= {"time", "voltage"}:
            record.is_described = True
            source.quantities = {quantity: names[0] for quantity, names in found.items()}
            source.beside = {quantity: names for quantity, names in found.items() if names[1:]}
        if status := number_in(source.settings.get("Measurement Status")):
            _heed_status(record, source.settings.get("Error", f"status {status:g}"))
    return records


def _heed_status(record: FileRecord, cause: str) -> None:
    if cause == "underflow":  # the readings are true, and analyses judge their noise
        record.warnings.append("The tester reports underflow: a lower range would be less noisy.")
        return
    record.flags = np.full((record.rows, record.source.width), Status.OVERFLOW.value, np.uint8)
    record.warnings.append(f"The tester reports {cause}, so its readings are flagged.")


def is_radiant(lines: TextLines) -> bool:
    ends = (lines[:_OPENING], lines[max(len(lines) - 1, 0) :])
    return any(each.matching("Vision Version:|Radiant Technologies").any() for each in ends)


def read_radiant(lines: TextLines, options: ImportOptions) -> list[FileRecord]:
    """Vision leaves the unit out of the polarisation's heading."""
    banners = lines.matching(r"^[^\x00-\x7f]{10}")
    records = read_delimited(lines[np.flatnonzero(~banners)], options)
    for record in records:
        record.layout = "Radiant"
        settings = record.source.settings
        record.source.settings = {re.sub(r"^\W{3}\s+", "", k): v for k, v in settings.items()}
        for name in record.columns:
            if "polarization" in name.lower():
                record.units[name] = record.units[name] or "µC/cm2"
        record.expect_rows(number_in(settings.get("Points")), "Points")
    return records
