"""Tables worked out from a run, such as a spectrum. A plot may name one in place of a stream."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from instruments.roles import Indices

Columns = dict[str, NDArray[Any]]


class Table(Mapping[str, NDArray[Any]]):
    """Reads like a stored stream."""

    def __init__(self, **columns: tuple[NDArray[Any], str]) -> None:
        """Each column is its values and their units."""
        self._columns = {name: values for name, (values, _) in columns.items()}
        self.units = {name: units for name, (_, units) in columns.items()}
        self.rows = min(map(len, self._columns.values()), default=0)

    def read(self, column: str, rows: slice) -> NDArray[Any]:
        return self._columns[column][rows]

    def __getitem__(self, column: str) -> NDArray[Any]:
        return self._columns[column]

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(self._columns)


def groups(*keys: NDArray[Any]) -> Iterator[tuple[tuple[Any, ...], Indices]]:
    """Each combination of values in these columns, in rising order, and the rows that have it."""
    order = np.lexsort(keys[::-1])
    changes = np.any([key[order[1:]] != key[order[:-1]] for key in keys], axis=0)
    for rows in np.split(order, np.flatnonzero(changes) + 1) if len(order) else ():
        yield tuple(key[rows[0]].item() for key in keys), rows
