"""Tables worked out from a run, such as a spectrum. A plot may name one in place of a stream."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from numpy.typing import NDArray

import labctl.analysis
from instruments.errors import unknown
from labctl.discovery import import_modules_of
from labctl.storage.reader import Run, Stream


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


Derivation = Callable[[Run], Table]

_DERIVATIONS: dict[str, Derivation] = {}


def register_table(name: str) -> Callable[[Derivation], Derivation]:
    def register(function: Derivation) -> Derivation:
        _DERIVATIONS[name] = function
        return function

    return register


def table_of(run: Run, name: str) -> Stream | Table:
    """Raises Refused if the run does not hold what the table needs."""
    if name in run.streams:
        return run.streams[name]
    import_modules_of(labctl.analysis)
    if name not in _DERIVATIONS:
        raise unknown("stream", name, [*run.streams, *_DERIVATIONS])
    return _DERIVATIONS[name](run)
