"""Measurement data: in FMT 21, whose status never hides one flag behind another, or in binary.

Parsers take whole points, and raise ValueError for anything else.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from instruments.roles import Flags, Floats, Status

ELEMENT_BYTES = 19  # with the comma, or the CR of the final CR LF
BINARY_ELEMENT_BYTES = 8

_TEXT = np.dtype(
    [("status", "u1", 3), ("channel", "u1"), ("kind", "u1"), ("value", "S13"), ("end", "u1")]
)
_BINARY = np.dtype(
    [("kind", "u1"), ("range", "u1"), ("count", ">i4"), ("status", "u1"), ("channel", "u1")]
)
_MISSING = 1e99
_INVALID = 64
_FLAGS = {
    1: Status.OVERFLOW,
    2: Status.UNSETTLED,
    4: Status.OTHER_COMPLIANCE,
    8: Status.COMPLIANCE,
    _INVALID: Status.OVERFLOW,
}
_STATUS = np.bitwise_or.reduce(
    [(np.arange(1000) & bit > 0) * np.uint8(flag) for bit, flag in _FLAGS.items()]
)


class Elements(NamedTuple):
    """Points × elements of each point."""

    values: Floats
    codes: NDArray[np.integer]  # the instrument's status, or -1 where it is not a number
    channels: NDArray[np.integer]  # of the currents, and 0 for other elements

    def status(self, column: int) -> Flags:
        if (self.codes[:, column] < 0).any():
            raise ValueError("not a status")
        status: Flags = _STATUS[self.codes[:, column]]
        return status

    def currents(self, column: int, channel: int) -> tuple[Floats, Flags]:
        """One column, which must be this channel's currents."""
        status, current = self.status(column), self.values[:, column]
        missing = np.isnan(current) | (status & Status.OVERFLOW.value > 0)
        if not ((self.channels[:, column] == channel) | missing).all():
            raise ValueError("not this channel's current")
        return np.where(missing, np.nan, current), status | missing * np.uint8(Status.OVERFLOW)


def parse_elements(data: bytes, per_point: int) -> Elements:
    records = np.frombuffer(data, _TEXT).reshape(-1, per_point)
    if not ((records["end"] == ord(",")) | (records["end"] == ord("\r"))).all():
        raise ValueError("elements are out of step")
    values = records["value"].astype(np.float64)
    values[~(np.abs(values) < _MISSING)] = np.nan
    characters = records["status"]
    digits = (characters - np.uint8(ord("0"))) * (characters != ord(" "))
    hundreds, tens, ones = (digits[..., place].astype(np.int16) for place in range(3))
    is_number = np.maximum(np.maximum(hundreds, tens), ones) <= 9
    codes = np.where(is_number, 100 * hundreds + 10 * tens + ones, -1)
    channels = (records["channel"] - np.uint8(ord("A") - 1)) * (records["kind"] == ord("I"))
    return Elements(values, codes, channels)


def parse_binary_samples(data: bytes, per_point: int) -> Elements:
    """FMT 13: an index and then currents. Which status bit means what is not settled, so the
    bits are read as in FMT 21, and any other makes the reading unsettled."""
    records = np.frombuffer(data, _BINARY).reshape(-1, per_point)
    ranges, codes = records["range"][:, 1:], records["status"].astype(np.int16)
    if not ((ranges >= 8) & (ranges <= 20)).all():
        raise ValueError("not a current range")
    values = records["count"].astype(np.float64)
    values[:, 1:] *= 10.0 ** (ranges - 26.0)
    codes[(codes > 0) & (_STATUS[codes] == 0)] = 2
    return Elements(values, codes, (records["channel"] & 31) * (records["kind"] >> 7))
