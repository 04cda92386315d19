"""What waits to be read: a query's reply, or the data of one measurement."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from instruments.core.roles import Floats
from simulated_backends.emulators.b1500.formats import LAST_STEP, OVERFLOW, DataColumn, Format
from simulated_backends.emulators.base import Reply


class Element(NamedTuple):
    """One value, or one column of many points, before the converter's noise and steps."""

    value: Floats | float
    scale: Floats | float = 0.0
    status: Floats | float = 0
    noise: Floats | float = 0.0
    step: Floats | float = 0.0


class Message:
    """Bytes whose last one carries EOI, once the message is finished."""

    def __init__(self, data: bytes = b"", finished: bool = True) -> None:
        self.data = bytearray(data)
        self.finished = finished

    def take(self, count: int, terminator: bytes | None) -> Reply | None:
        """What a read gets, or None while it has to wait."""
        if terminator and (found := self.data.find(terminator, 0, count)) >= 0:
            count = found + 1
        elif len(self.data) < count and not self.finished:
            return None
        taken = bytes(self.data[:count])
        del self.data[:count]
        return Reply(taken, self.finished and not self.data)


class Report(Message):
    """Points are kept as numbers and encoded together when a read needs them."""

    def __init__(
        self, columns: Sequence[DataColumn], layout: Format, rng: np.random.Generator
    ) -> None:
        super().__init__(finished=False)
        self.pace = 0.0  # points come no faster than this
        self.earliest_end = math.inf  # the paced points do not end before this time
        self._columns = columns
        self._layout = layout
        self._rng = rng
        self._points: list[Sequence[Element]] = []
        self._point_size = len(columns) * layout.stride

    @property
    def elements(self) -> int:
        return self._size // self._layout.stride

    @property
    def _size(self) -> int:
        return len(self.data) + len(self._points) * self._point_size

    def add(self, point: Sequence[Element]) -> None:
        self._points.append(point)

    def add_block(self, columns: Sequence[Element], count: int) -> None:
        self._encode_points()
        block = np.empty((len(Element._fields), count, len(columns)))
        for n, column in enumerate(columns):
            for field, values in enumerate(column):
                block[field, :, n] = values
        self._encode(block)

    def pad(self, count: int) -> None:
        """Stand in for the points that an automatic abort left out."""
        status = np.full(count, float(OVERFLOW))
        last = status + LAST_STEP * (np.arange(count) == count - 1)
        self.add_block(
            [Element(0.0, 0.0, last if c.source else status) for c in self._columns], count
        )

    def finish(self) -> None:
        self._encode_points()
        self.finished = True
        if self.data:
            self.data[len(self.data) - bool(self._layout.digits) :] = self._layout.ending

    def take(self, count: int, terminator: bytes | None) -> Reply | None:
        if self._size >= count or self._may_hold(terminator):
            self._encode_points()
        elif not self.finished:
            return None
        return super().take(count, terminator)

    def not_before(self, now: float, count: int, terminator: bytes | None) -> float:
        """A time up to which a read is sure to be left waiting."""
        points = 0 if self._may_hold(terminator) else (count - self._size) // self._point_size
        return min(now + points * self.pace, self.earliest_end)

    def _may_hold(self, terminator: bytes | None) -> bool:
        """Whether the terminator can come before the end."""
        return terminator is not None and not (self._layout.digits and terminator in b"\r\n")

    def _encode_points(self) -> None:
        if self._points:
            self._encode(np.array(self._points, float).transpose(2, 0, 1))
            self._points.clear()

    def _encode(self, block: Floats) -> None:
        value, scale, status, noise, step = block
        value = value + noise * self._rng.standard_normal(value.shape)
        value = np.where(step > 0, np.rint(value / np.where(step > 0, step, 1.0)) * step, value)
        self.data += self._layout.encode(self._columns, value, scale, status.astype(np.int64))
