"""Turns dates and times of day into the seconds since the first reading."""

import re
from datetime import datetime
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from instruments.core.roles import Floats
from labctl.analysis.tables.quantities import bare
from labctl.importers.records import FileRecord

_DAY = 86400.0
_DATE = r"(?P<date>\d{1,4}[-/.](?:\d\d?|[A-Za-z]{3})[-/.]\d{1,4})"
_CLOCK = (
    r"(?P<h>\d+):(?P<m>\d\d)(?::(?P<s>\d\d(?:[.,]\d+)?))? ?(?P<half>[AaPp][Mm])?"
    r"(?:Z|(?P<zone>[-+]\d\d):?(?P<zone_m>\d\d))?$"
)
_DATE_FORMATS = ("%Y-%m-%d", "%m-%d-%Y", "%d-%m-%Y", "%d-%b-%Y", "%m-%d-%y", "%d-%m-%y", "%d-%b-%y")


def add_elapsed_time(record: FileRecord) -> None:
    """From a date, a time of day and fractional seconds, in whichever columns hold them."""
    numbers = {bare(name): values for name, values in record.numbers().items()}
    texts = [each for each in record.columns.values() if each.dtype == object and len(each)]
    dates, clock = _parts(texts, f"^{_DATE}"), _parts(texts, f"(?:^|[ T_]){_CLOCK}")
    seconds = numbers.get("fractionalseconds", np.zeros(record.rows))
    if clock is not None:
        seconds = seconds + _seconds_of_day(clock)
    elif "fractionalseconds" in numbers and "seconds" in numbers:
        seconds = seconds + numbers["seconds"]
    elif dates is None:
        return
    if dates is None:  # midnight shows as a step back of most of a day
        seconds = seconds + _DAY * np.cumsum(np.diff(seconds, prepend=seconds[0]) < -_DAY / 2)
    elif (dated := _with_dates(seconds, dates.field("date"))) is not None:
        seconds = dated
    else:
        record.warnings.append(
            "It is not clear whether its dates put the day or the month first, so they give no "
            "time. Write them like 2024-03-01."
        )
        return
    if np.ptp(seconds) > 0:
        record.source.quantities["time"] = record.add("elapsed time", seconds - seconds.min(), "s")


def _parts(columns: list[NDArray[Any]], pattern: str) -> pa.StructArray | None:
    """From the first column in which every cell fits the pattern."""
    for column in columns:
        if re.search(pattern, column[0]):
            found = pc.extract_regex(pa.array(column, pa.string()), pattern)
            if not found.null_count:
                return found
    return None


def _seconds_of_day(clock: pa.StructArray) -> Floats:
    def number(name: str) -> Floats:
        text = pc.replace_substring(clock.field(name), ",", ".")
        return np.asarray(pc.if_else(pc.equal(text, ""), "0", text).cast(pa.float64()))

    half = np.asarray(pc.utf8_lower(clock.field("half")))
    hours = np.where(half == "", number("h"), number("h") % 12 + 12 * (half == "pm"))
    minutes = number("m") - np.copysign(number("zone_m"), number("zone"))
    return np.asarray(3600 * (hours - number("zone")) + 60 * minutes + number("s"))


def _with_dates(seconds: Floats, dates: pa.Array) -> Floats | None:
    """Where 01/02 can be read both ways, the way that leaves no gap of a day or more."""
    coded = dates.dictionary_encode()
    written = [re.sub("[/.]", "-", each) for each in coded.dictionary.to_pylist()]
    ways = set()
    for pattern in _DATE_FORMATS:
        try:
            days = [datetime.strptime(each, pattern).toordinal() for each in written]
        except ValueError:
            continue
        ways.add(tuple(day - days[0] for day in days))
    found = [seconds + _DAY * np.array(days)[coded.indices.to_numpy()] for days in ways]
    if len(found) > 1:
        found = [each for each in found if np.abs(np.diff(each)).max() < _DAY]
    return found[0] if len(found) == 1 else None
