"""What KXCI's replies mean. Each parser raises ValueError for one that is cut short or foreign."""

import re
from typing import NamedTuple

import numpy as np

from instruments.core.roles import Flags, Floats, Status

NOT_MEASURED = "0"

# The exponent is required: on GPIB nothing else shows that a number arrived whole.
_NUMBER = r"\s*([+-]?\s*\d+\.?\d*)\s*[Ee]([+-]\d{2,3})"
_READING = re.compile(rf"([NLVXCT]?){_NUMBER}")
_SPOT = re.compile(rf"([NLVXCT])([A-I])I({_NUMBER})")
_STAMP = re.compile(r"[NLVXCT]?\s*([+-]?(?:\d+\.?\d*|\.\d+)(?:[Ee][+-]?\d+)?)")
_ERROR = re.compile(r"(.*?)\s*\(([+-]?\d+)\)\.?", re.DOTALL)
_OVERFLOW_MARK = 1e20  # far above any reading, and below the values that stand for overflow
_LETTERS = {
    "V": Status.OVERFLOW,
    "X": Status.UNSETTLED,
    "C": Status.COMPLIANCE,
    "T": Status.OTHER_COMPLIANCE,
}
_SAYS_NOTHING = ("", "L")  # L, a late sample, hides any other letter
_OVERFLOW_DIGIT, _VOLTAGE_BITS, _CURRENT_BITS = 5, 0b0011, 0b1100


class ReplyColumn(NamedTuple):
    values: Floats
    status: Flags
    lettered: bool  # every reading has a letter that tells whether any SMU was in compliance


class Samples(NamedTuple):
    """One PMU channel's record, with NaN where it overflowed."""

    voltage: Floats
    current: Floats
    time: Floats


def parse_column(reply: str) -> ReplyColumn:
    """Numbers, with or without status letters, whichever delimiter KCon sets."""
    items, lettered = _items(reply), True
    while items and items[-1] == NOT_MEASURED:
        items.pop()
    values, status = np.empty(len(items)), np.empty(len(items), np.uint8)
    for position, item in enumerate(items):
        if (match := _READING.fullmatch(item)) is None:
            raise ValueError(item)
        values[position] = float(f"{match[2].replace(' ', '')}e{match[3]}")
        status[position] = _LETTERS.get(match[1], 0)
        lettered &= match[1] not in _SAYS_NOTHING
    status[np.abs(values) > _OVERFLOW_MARK] |= np.uint8(Status.OVERFLOW)
    values[(status & Status.OVERFLOW) > 0] = np.nan
    return ReplyColumn(values, status, lettered)


def parse_stamps(reply: str) -> Floats:
    """Times in any notation. Unless `is_whole`, the last of them may have been cut short."""
    items = _items(reply)
    while len(items) > 1 and items[-1] == NOT_MEASURED:
        items.pop()
    matches = [_STAMP.fullmatch(item) for item in items]
    if not all(matches):
        raise ValueError(reply)
    return np.array([float(match[1]) for match in matches if match])


def is_whole(reply: str) -> bool:
    return reply in ("", NOT_MEASURED) or bool(re.search(r"[Ee][+-]\d{2,3}$", reply))


def _items(reply: str) -> list[str]:
    return [item.strip() for item in re.split(r"[,;\r\n]", reply) if item.strip()]


def parse_numbers(reply: str, count: int) -> ReplyColumn:
    column = parse_column(reply)
    if len(column.values) != count:
        raise ValueError(reply)
    return column


def parse_spot(reply: str, smu: int) -> ReplyColumn:
    """The reply to TI, such as `NAI 2.994974E-09`. Its second letter names the SMU."""
    match = _SPOT.fullmatch(reply)
    if match is None or ord(match[2]) - ord("A") + 1 != smu:
        raise ValueError(reply)
    return parse_column(match[1] + match[3])


def parse_error(reply: str) -> list[tuple[int, str]]:
    if reply in ("", "ACK"):
        return []
    if (match := _ERROR.fullmatch(reply)) is None:
        raise ValueError(reply)
    return [(int(match[2]), match[1].rstrip("."))] if int(match[2]) else []


def parse_samples(reply: str, count: int) -> Samples:
    """A page of `V,I,t,status` points."""
    return Samples(*_page(reply, count, _VOLTAGE_BITS, _CURRENT_BITS, None))


def parse_currents(reply: str, count: int) -> Floats:
    """A page of `I,status` points."""
    return _page(reply, count, _CURRENT_BITS)[0]


def _page(reply: str, count: int, *overflow_bits: int | None) -> list[Floats]:
    """A column for each field before the status word, with NaN where its bits say overflow."""
    fields, width = reply.replace(",", " ").replace(";", " ").split(), len(overflow_bits) + 1
    words = fields[width - 1 :: width]
    if len(fields) != width * count or any(len(word) != 8 for word in words):
        raise ValueError(reply)
    columns = [np.array(fields[first::width], float) for first in range(width - 1)]
    overflow = np.array([int(word[_OVERFLOW_DIGIT], 16) for word in words], int)
    for values, bits in zip(columns, overflow_bits, strict=True):
        if bits:
            values[((overflow & bits) > 0) | (np.abs(values) > _OVERFLOW_MARK)] = np.nan
    return columns


def parse_version(identity: str) -> tuple[int, int]:
    if (match := re.search(r"[\s,]V?(\d+)\.(\d+)[^,]*$", identity)) is None:
        raise ValueError(identity)
    return int(match[1]), int(match[2])
