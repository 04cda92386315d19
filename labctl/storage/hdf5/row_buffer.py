"""Rows that have been checked, and wait in memory to be written."""

import struct
from collections import deque
from collections.abc import Mapping
from itertools import groupby
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from instruments.core.errors import Refused
from procedures.framework.streams import Column

T = TypeVar("T")
Block = dict[str, NDArray[Any]]

_ARRAY_OVERHEAD = 200  # bytes, about what Python holds for an array beside its values
_CODES = {np.dtype(code): code for code in "bBhHiIqQfd"}  # NumPy and `struct` agree on these


class WaitingRows:
    """Of one stream. A bad value is refused at once, so it cannot spoil the rows beside it.

    One thread may `take` while others add. Adding returns about how many bytes that took.
    """

    def __init__(self, stream: str, columns: Mapping[str, Column]) -> None:
        self._stream = stream
        self._columns = columns
        self._names = tuple(columns)
        self._entries: deque[Block | bytes] = deque()
        self._packed = np.dtype([(name, column.dtype) for name, column in columns.items()])
        codes = ["" if c.shape else _CODES.get(np.dtype(c.dtype), "") for c in columns.values()]
        self._pack = struct.Struct("=" + "".join(codes)).pack if all(codes) else None
        self._row_size = self._packed.itemsize + bytes.__basicsize__

    def add_row(self, values: Mapping[str, float]) -> int:
        if self._pack and tuple(values) == self._names:
            try:
                self._entries.append(self._pack(*values.values()))
                return self._row_size
            except (struct.error, TypeError, OverflowError):
                pass  # `add_block` converts the value, or says what is wrong with it
        elif self._pack and values.keys() == self._columns.keys():
            return self.add_row({name: values[name] for name in self._names})
        return self.add_block(values)

    def add_block(self, given: Mapping[str, ArrayLike]) -> int:
        if given.keys() != self._columns.keys():
            raise Refused(
                f"Stream '{self._stream}' takes {', '.join(self._names)}, not {', '.join(given)}."
            )
        block = {name: _as_rows(given[name], column) for name, column in self._columns.items()}
        if len(lengths := set(map(len, block.values()))) > 1:
            if len(lengths - {1}) > 1:
                raise Refused(
                    f"The columns given for '{self._stream}' differ in length: {sorted(lengths)}."
                )
            (rows,) = lengths - {1}
            block = {n: a if len(a) == rows else a.repeat(rows, axis=0) for n, a in block.items()}
        self._entries.append(block)
        return sum([array.nbytes + _ARRAY_OVERHEAD for array in block.values()])

    def take(self) -> Block:
        """All that waits, as one block. Empty if nothing does."""
        parts: list[Any] = []
        for kind, group in groupby(drained(self._entries), type):
            entries: list[Any] = list(group)
            parts += [np.frombuffer(b"".join(entries), self._packed)] if kind is bytes else entries
        return {name: np.concatenate([p[name] for p in parts]) for name in self._names if parts}


def drained(queue: deque[T]) -> list[T]:
    """Safe while another thread appends."""
    return [queue.popleft() for _ in range(len(queue))]


def _as_rows(values: ArrayLike, column: Column) -> NDArray[Any]:
    """A copy, since the caller may reuse its array before it is written."""
    try:
        array = np.array(values, column.dtype, ndmin=1 + len(column.shape))
    except (TypeError, ValueError, OverflowError) as error:
        raise Refused(f"A value does not fit a column of type {column.dtype}: {error}.") from None
    if array.shape[1:] != column.shape:
        raise Refused(
            f"Rows of shape {array.shape[1:]} do not fit a column of shape {column.shape}."
        )
    return array
