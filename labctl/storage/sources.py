"""What an imported stream keeps beside its columns."""

from collections.abc import Iterable
from dataclasses import dataclass, field


@dataclass
class Source:
    """Where a record came from, and how its columns are to be read."""

    file: str = ""
    device: str = ""
    time: str = ""  # ISO 8601
    order: int = 0  # among the run's records, oldest first
    repeats: str = ""  # the stream that holds the same readings
    quantities: dict[str, str] = field(default_factory=dict)  # "current": "I1"
    levels: dict[str, list[float]] = field(default_factory=dict)  # set, not recorded; one a curve
    points: int = 0  # of each curve, where curves follow each other
    curves: int = 0  # where they stand side by side, as NAME(1), NAME(2)...
    beside: dict[str, list[str]] = field(default_factory=dict)  # "current": one column a curve
    shunt: float = 0.0  # ohms; the current's column holds the voltage across it
    settings: dict[str, str] = field(default_factory=dict)

    @property
    def width(self) -> int:
        """How many curves stand side by side. Each has a column of flags."""
        return max(self.curves, 1, *map(len, self.beside.values()))


def columns_by_quantity(sources: Iterable[Source]) -> dict[str, str]:
    found: dict[str, dict[str, None]] = {}
    for source in sources:
        for quantity, column in source.quantities.items():
            if several := source.beside.get(quantity):
                column = f"{several[0]} to {several[-1]} ({len(several)} side by side)"
            found.setdefault(quantity, {})[column] = None
    return {quantity: ", ".join(columns) for quantity, columns in found.items()}
