"""Measurement data: in FMT 21, whose status never hides one flag behind another, or in binary.

Parsers take whole points, and raise ValueError for anything else.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from instruments.core.roles import Flags, Floats, Status

ELEMENT_BYTES = 19  # with the comma, or the CR of the final CR LF
BINARY_ELEMENT_BYTES = 8

# The places in an element such as `008AI+009.5350E-12,`.
_CODE, _CHANNEL, _KIND, _VALUE, _END = slice(0, 3), 3, 4, slice(5, 18), 18
_LARGEST_POWER = 110
_POWERS = 10.0 ** np.arange(-_LARGEST_POWER, _LARGEST_POWER + 1).clip(0)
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
    elements = np.frombuffer(data, np.uint8).reshape(-1, ELEMENT_BYTES)
    places = elements.T.copy()  # one row for each character, so that every step is on whole rows
    if not ((places[_END] == ord(",")) | (places[_END] == ord("\r"))).all():
        raise ValueError("elements are out of step")
    values = _usual_numbers(places[_VALUE])
    if values is None:
        values = elements[:, _VALUE].view("S13")[:, 0].astype(np.float64)
    values[~(np.abs(values) < _MISSING)] = np.nan
    digits = (places[_CODE] - np.uint8(ord("0"))) * (places[_CODE] != ord(" "))
    hundreds, tens, ones = digits.astype(np.int16)
    codes = np.where(digits.max(axis=0) <= 9, 100 * hundreds + 10 * tens + ones, -1)
    channels = (places[_CHANNEL] - np.uint8(ord("A") - 1)) * (places[_KIND] == ord("I"))
    shape = -1, per_point
    return Elements(values.reshape(shape), codes.reshape(shape), channels.reshape(shape))


def _usual_numbers(places: NDArray[np.uint8]) -> Floats | None:
    """Several times faster than `astype`, if all are as `+n.nnnnnnE-nn`, with the point after one,
    two or three digits."""
    signs = ord(",") - places[[0, 10]].astype(np.int16)  # the comma lies between + and -
    is_point = places[2:5] == ord(".")
    digits = places - np.uint8(ord("0"))
    digits[2:5] *= ~is_point
    digits[[0, 9, 10]] = 0
    if not (
        digits.max(initial=0) <= 9
        and (np.abs(signs) == 1).all()
        and (places[9] == ord("E")).all()
        and (is_point.sum(axis=0, dtype=np.uint8) == 1).all()
    ):
        return None
    whole = digits[1].astype(np.int32)
    for place in range(2, 9):
        whole *= 10 - np.uint8(9) * is_point[place - 2] if place < 5 else 10
        whole += digits[place]
    decimals = 6 - is_point[1].view(np.int8) - 2 * is_point[2].view(np.int8)
    power = (signs[1] * (10 * digits[11] + digits[12]) - decimals).astype(np.intp)
    # Only powers of ten above 1 are exact, so each number is multiplied or divided by one.
    numbers: Floats = whole * signs[0] * _POWERS[_LARGEST_POWER + power]
    numbers /= _POWERS[_LARGEST_POWER - power]
    return numbers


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
