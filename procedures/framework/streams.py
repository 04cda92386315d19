"""How a procedure declares what it records, and how that is best drawn."""

from collections.abc import Mapping
from typing import Literal, NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike


class Column(NamedTuple):
    """Describes one column of a stream: its unit, its NumPy type, and the shape of one row."""

    units: str = ""
    dtype: str = "f8"
    shape: tuple[int, ...] = ()  # of one row


Streams = Mapping[str, Mapping[str, Column]]

TIME = Column("s")
VOLTS = Column("V")
AMPERES = Column("A")
SIEMENS = Column("S")
NUMBER = Column()
INDEX = Column(dtype="i8")
STATUS = Column(dtype="u1")


class Plot(NamedTuple):
    """Says how to draw a stream, or a table that an analysis works out. It is stored with the run.

    Besides curves, `counts` is a table of how often each x met each y, `map` colours y over the
    columns x and `split`, and `images` shows rows of a two-dimensional y, each captioned by x.
    """

    title: str
    stream: str
    x: str
    y: tuple[str, ...]
    kind: Literal["line", "points", "counts", "map", "images"] = "line"
    log_x: bool = False
    log_y: bool = False  # of the magnitude
    split: str | None = None  # one curve for each value of this column


class Sink(Protocol):
    """Where a procedure's output goes."""

    def record(self, stream: str, /, **columns: ArrayLike) -> None:
        """Append a block of rows. A single value is repeated down its column."""

    def log(self, message: str) -> None: ...

    def note_temperature(self) -> None:
        """Store what the thermometer reads now as the run's temperature."""

    def checkpoint(self, state: Mapping[str, ArrayLike], rng: np.random.Generator) -> None: ...
