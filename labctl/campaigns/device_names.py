"""Lists of devices that are typed, counted up or laid out as a grid."""

import re

from instruments.core.errors import Refused
from labctl.campaigns.device_lists import DeviceRow

MOST_DEVICES = 2500

_SPAN = re.compile(r"(.+?)\s*(?:\.{2,3}|…|\sto\s)\s*(.+)")


def next_device(name: str) -> str:
    """Adds one to the last number, and keeps its leading zeros."""
    if (match := re.search(r"(\d+)(\D*)$", name)) is None:
        return f"{name}1"
    return f"{name[: match.start()]}{int(match[1]) + 1:0{len(match[1])}d}{match[2]}"


def counted_up(first: str, count: int) -> list[str]:
    names = [first or next_device("D")]
    while len(names) < count:
        names.append(next_device(names[-1]))
    return names


def typed_names(text: str) -> list[str]:
    """Names between commas or on lines of their own. `A1..A5` stands for five."""
    names = []
    for word in filter(None, map(str.strip, re.split(r"[,;\t\n]", text))):
        if not (span := _SPAN.fullmatch(word)):
            names.append(word)
        elif span[2] in (counted := counted_up(span[1], MOST_DEVICES)):
            names += counted[: counted.index(span[2]) + 1]
        else:
            raise Refused(f"Counting up from {span[1]} does not reach {span[2]}. Write as A1..A5.")
        _check_count(len(names))
    return names


def grid_of_devices(rows: int, columns: int) -> list[DeviceRow]:
    """Row by row from the top left, which is r1c1. As on any map, y rises upwards."""
    _check_count(rows * columns)
    return [
        {"device": f"r{row}c{column}", "x": str(column), "y": str(rows + 1 - row)}
        for row in range(1, rows + 1)
        for column in range(1, columns + 1)
    ]


def _check_count(count: int) -> None:
    if count > MOST_DEVICES:
        raise Refused(f"That is over {MOST_DEVICES:,} devices. List so many in a CSV file.")
