"""What a row of the benchmark declares.

Rows are imported by labctl's interpreter and by the peers', so each contender imports its own
library, and a row's module imports only NumPy.
"""

import time
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import NamedTuple, Self


class Turn(NamedTuple):
    seconds: float
    evidence: str  # that the work was done


Contender = Callable[[Path], Turn]
"""Does the work once, given the row's folder, and asserts that the result is right."""


class Peer(NamedTuple):
    contender: Contender
    target: float | None = None  # how many times as fast labctl should be


class Row(NamedTuple):
    title: str
    ours: Contender
    peers: Mapping[str, Peer] = {}
    prepare: Callable[[Path], None] = lambda folder: None  # leaves the common input in the folder
    amount: tuple[int, str] | None = None  # of work in a turn, such as 1000 rows
    limit: float | None = None  # seconds that labctl may take
    server: Callable[[Path], AbstractContextManager] = nullcontext  # runs beside the turns


class Stopwatch:
    seconds: float

    def __enter__(self) -> Self:
        self._began = time.perf_counter()
        return self

    def __exit__(self, *exception: object) -> None:
        self.seconds = time.perf_counter() - self._began
