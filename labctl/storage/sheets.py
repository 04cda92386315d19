"""A table on its way to another program, with nothing of any file format in it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from numpy.typing import NDArray


class SheetColumn(NamedTuple):
    name: str
    unit: str
    values: NDArray[Any] | Sequence[Any]  # None and NaN stand for no value
    comment: str = ""
    flagged: NDArray[Any] | None = None


class Sheet(NamedTuple):
    """Columns may differ in length. Those of a `ledger` have their units in their names."""

    name: str
    columns: list[SheetColumn]
    ledger: bool = False
