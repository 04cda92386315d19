"""Measurement data in the FMT 21 format, whose status never hides one flag behind another."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from instruments.roles import Flags, Floats, Status

ELEMENT_BYTES = 19  # with the comma, or the CR of the final CR LF

_ELEMENT = np.dtype(
    [("status", "u1", 3), ("channel", "u1"), ("kind", "u1"), ("value", "S13"), ("end", "u1")]
)
_MISSING = 1e99
_STATUS = np.zeros(1000, np.uint8)
for _bit, _flag in (
    (1, Status.OVERFLOW),
    (2, Status.UNSETTLED),
    (4, Status.OTHER_COMPLIANCE),
    (8, Status.COMPLIANCE),
    (64, Status.OVERFLOW),  # invalid data
):
    _STATUS[np.arange(1000) & _bit > 0] |= np.uint8(_flag)


class Elements(NamedTuple):
    """Points × elements of each point."""

    records: NDArray[np.void]
    values: Floats

    def currents(self, column: int, channel: int) -> tuple[Floats, Flags]:
        """One column, which must be this channel's currents. Raises ValueError if it is not."""
        records = self.records[:, column]
        characters = records["status"]
        digits = np.where(characters == ord(" "), 0, characters - np.uint8(ord("0")))
        if (digits > 9).any():
            raise ValueError("not a status")
        status = _STATUS[digits @ np.array([100, 10, 1])]
        current = self.values[:, column]
        missing = np.isnan(current) | (status & Status.OVERFLOW.value > 0)
        ours = (records["channel"] == ord("A") + channel - 1) & (records["kind"] == ord("I"))
        if not (ours | missing).all():
            raise ValueError("not this channel's current")
        return np.where(missing, np.nan, current), status | missing * np.uint8(Status.OVERFLOW)


def parse_elements(data: bytes, per_point: int) -> Elements:
    """Whole points, each element with its separator. Raises ValueError for anything else."""
    records = np.frombuffer(data, _ELEMENT).reshape(-1, per_point)
    if not ((records["end"] == ord(",")) | (records["end"] == ord("\r"))).all():
        raise ValueError("elements are out of step")
    values = records["value"].astype(np.float64)
    values[~(np.abs(values) < _MISSING)] = np.nan
    return Elements(records, values)
