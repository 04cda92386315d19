"""Measurement data as bytes, in each `FMT` format."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from instruments.core.roles import Floats
from simulated_backends.emulators.b1500.smu.ranges import COUNTS

OVERFLOW, UNSETTLED, OTHER_COMPLIANCE, COMPLIANCE = 1, 2, 4, 8
LAST_STEP = 16  # on source values only

_MISSING_DECADE = 101  # a missing reading is sent as 199.999E+99

_Bytes = NDArray[np.uint8]
_Integers = NDArray[np.int64]


class DataColumn(NamedTuple):
    """What stays the same about an element from one point to the next."""

    letter: str
    channel: int
    source: bool = False
    adc: int = 0  # 0 high-speed, 1 high-resolution, 2 the CMU's


class Format(NamedTuple):
    head: int  # characters before the number
    digits: int  # 0 in a binary format
    size: int
    ending: bytes

    @property
    def stride(self) -> int:
        return self.size + bool(self.digits)

    def encode(
        self, columns: Sequence[DataColumn], value: Floats, scale: Floats, status: _Integers
    ) -> bytes:
        """Arrays are points × columns. `scale` is the range, or 0 for a value that has none.

        In ASCII every element is followed by a comma.
        """
        if not self.digits:
            pack = _four_bytes if self.size == 4 else _eight_bytes
            words = [pack(c, value[:, n], scale[:, n], status[:, n]) for n, c in enumerate(columns)]
            return np.column_stack(words).astype(f">u{self.size}").tobytes()
        text = np.full((*value.shape, self.stride), ord(","), np.uint8)
        if self.head:
            for n, column in enumerate(columns):
                text[:, n, : self.head] = _heads(column, self.head)[status[:, n]]
        _write_numbers(text[..., self.head : -1], value, scale, status & OVERFLOW > 0, self.digits)
        return text.tobytes()


FORMATS = {
    1: Format(3, 6, 15, b"\r\n"),
    2: Format(0, 6, 12, b"\r\n"),
    3: Format(0, 0, 4, b"\r\n"),
    4: Format(0, 0, 4, b""),
    5: Format(3, 6, 15, b","),
    11: Format(3, 7, 16, b"\r\n"),
    12: Format(0, 7, 13, b"\r\n"),
    13: Format(0, 0, 8, b"\r\n"),
    14: Format(0, 0, 8, b""),
    15: Format(3, 7, 16, b","),
    21: Format(5, 7, 18, b"\r\n"),
    22: Format(0, 7, 13, b"\r\n"),
    25: Format(5, 7, 18, b","),
}

_STATUSES = range(2 * LAST_STEP)
_BY_SEVERITY = (OTHER_COMPLIANCE, COMPLIANCE, OVERFLOW, UNSETTLED)
_SEVERITY = np.array(
    [max((n for n, bit in enumerate(_BY_SEVERITY, 1) if s & bit), default=0) for s in _STATUSES]
)


@cache
def _heads(column: DataColumn, width: int) -> _Bytes:
    """The characters before the number, for each status."""
    text = "".join(_spell_head(column, status, width) for status in _STATUSES)
    return np.frombuffer(text.encode(), np.uint8).reshape(-1, width)


def _spell_head(column: DataColumn, status: int, width: int) -> str:
    summed = width == 5
    letter = column.letter.lower() if summed and column.source else column.letter
    if column.source:
        state = "E" if status & LAST_STEP else "W"
    elif summed:
        state = f"{status:03d}"
    else:
        state = ("NTCVU" if column.adc == 2 else "NTCVX")[_SEVERITY[status]]
    return f"{state}{'ZABCDEFGHIJ'[column.channel]}{letter}".rjust(width)


def _write_numbers(
    text: _Bytes, value: Floats, scale: Floats, missing: NDArray[np.bool_], digits: int
) -> None:
    """The point and the exponent follow the range, so small readings keep leading zeros."""
    size = np.where(scale > 0, scale, np.abs(value) * (1 + 10.0**-digits))
    decade = np.floor(np.log10(np.where(size > 1e-90, size, 1.0)) + 1e-12).astype(np.int32)
    mantissa = np.minimum(np.rint(np.abs(value) * 10.0 ** (digits - 1 - decade)), 10**digits - 1)
    decade[missing], mantissa[missing] = _MISSING_DECADE, 199999 * 10 ** (digits - 6)
    powers, blanks = _layouts(digits)
    text[...] = blanks[decade] + mantissa.astype(np.int32)[..., None] // powers[decade] % 10
    text[..., 0][(value < 0) & ~missing] = ord("-")


@cache
def _layouts(digits: int) -> tuple[NDArray[np.int32], _Bytes]:
    """For each decade, the power of ten that each character shows, and the text of a zero.

    Negative decades count from the end. A character that is no digit has a power beyond them all.
    """
    powers, blanks = [], []
    for decade in (*range(_MISSING_DECADE + 1), *range(-_MISSING_DECADE + 2, 0)):
        whole = decade % 3 + 1
        blank = f"+{'0' * whole}.{'0' * (digits - whole)}E{decade - whole + 1:+03d}"
        places = [*range(digits - 1, -1, -1)]
        places = [digits, *places[:whole], digits, *places[whole:], *[digits] * len("E+00")]
        powers.append([10**place for place in places])
        blanks.append(list(blank.encode()))
    return np.array(powers, np.int32), np.array(blanks, np.uint8)


_VOLTAGE_SCALES = np.array([0.5, 2, 5, 20, 40, 100, 200])
_VOLTAGE_CODES = np.array([8, 11, 9, 12, 13, 14, 15])
_PARAMETERS = {"V": 0, "I": 1, "X": 6, "F": 7, "Z": 12}  # a CMU sends R and X, both lettered Z


def _range_code(letter: str, scale: Floats) -> _Integers:
    if letter == "V":
        return np.asarray(_VOLTAGE_CODES[np.searchsorted(_VOLTAGE_SCALES, scale)])
    decade: _Integers = np.rint(np.log10(np.where(scale > 0, scale, 1.0))).astype(np.int64)
    return decade + 20 * (letter == "I")


def _count(value: Floats, scale: Floats, per_range: int, status: _Integers, bits: int) -> _Integers:
    """Two's complement. A value with no range is sent as it is, and overflow as the largest."""
    count = np.divide(value * per_range, scale, out=value.copy(), where=scale > 0)
    most = 2 ** (bits - 1) - 1
    count = np.where(status & OVERFLOW, most, np.clip(np.rint(count), -most, most))
    return count.astype(np.int64) & ((1 << bits) - 1)


def _four_bytes(column: DataColumn, value: Floats, scale: Floats, status: _Integers) -> _Integers:
    per_range = COUNTS if column.source else 2**12 if column.letter == "Z" else 50000
    word: _Integers = (
        (not column.source) << 31
        | (column.letter == "I") << 30
        | _range_code(column.letter, scale) << 25
        | _count(value, scale, per_range, status, 17) << 8
        | (1 + status // LAST_STEP if column.source else _SEVERITY[status]) << 5
        | column.channel
    )
    return word


def _eight_bytes(column: DataColumn, value: Floats, scale: Floats, status: _Integers) -> _Integers:
    if column.letter == "T":
        microseconds = np.where(status & OVERFLOW, 2**47, np.rint(value * 1e6)).astype(np.int64)
        return 3 << 56 | (microseconds & (2**48 - 1)) << 8 | column.channel
    first = _PARAMETERS[column.letter] - (0 if column.source else 128)  # the top bit is the sign
    word: _Integers = (
        first << 56
        | _range_code(column.letter, scale) << 48
        | _count(value, scale, 2**24 if column.letter == "Z" else 10**6, status, 32) << 16
        | (1 + status // LAST_STEP if column.source else status) << 8
        | column.adc << 5
        | column.channel
    )
    return word
