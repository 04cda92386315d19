"""What an analysis or a plot sees: named columns of equal length, each with its unit."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from instruments.core.roles import Indices

Columns = dict[str, NDArray[Any]]


class Sliceable(Protocol):
    """An array, or a column that stays on disk until its rows are asked for."""

    def __getitem__(self, rows: slice, /) -> NDArray[Any]: ...

    def __len__(self) -> int: ...


class Table(Mapping[str, NDArray[Any]]):
    """The data that an analysis works on: columns by name, in SI units.

    Each is given with its unit, as in `Table(time=(seconds, "s"))`.
    """

    imported = False
    """Another program made it, and may have left out what labctl records, such as the pulses."""

    classes: Mapping[str, tuple[str, ...]] = {}
    """For a column whose numbers stand for classes: the name of each, from 0."""

    def __init__(self, /, **columns: tuple[Sliceable, str]) -> None:
        self._columns = {name: values for name, (values, _) in columns.items()}
        self.units = {name: units for name, (_, units) in columns.items()}
        self.rows = min(map(len, self._columns.values()), default=0)

    @property
    def applied(self) -> NDArray[Any]:
        """The voltage at the source. `voltage` is that less the drop in a series resistor."""
        return self["applied_voltage" if "applied_voltage" in self else "voltage"]

    def read(self, column: str, rows: slice) -> NDArray[Any]:
        """Part of a column, for records too long to hold in memory."""
        return self._columns[column][rows]

    def where(self, rows: slice | NDArray[Any]) -> "Table":
        """The rows that a mask, a slice or their numbers choose."""
        return self.having(**{name: (self[name][rows], unit) for name, unit in self.units.items()})

    def having(self, /, **columns: tuple[Sliceable, str]) -> "Table":
        """The table with these columns added or replaced."""
        own = {name: (values, self.units[name]) for name, values in self._columns.items()}
        table = Table(**own | columns)
        table.imported = self.imported
        return table

    def only(self, names: Iterable[str]) -> "Table":
        """Those of these columns that it has."""
        table = Table(**{n: (self._columns[n], self.units[n]) for n in names if n in self})
        table.imported = self.imported
        return table

    def unflagged(self) -> "Table":
        return self.where(self["status"] == 0)

    def __getitem__(self, column: str) -> NDArray[Any]:
        self._columns[column] = values = self._columns[column][:]
        return values

    def __contains__(self, column: object) -> bool:
        return column in self._columns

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
