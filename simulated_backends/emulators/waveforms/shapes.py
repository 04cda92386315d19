"""What a pulse channel plays and measures. Times are whole ticks, so loops gather no error."""

from collections.abc import Sequence
from typing import NamedTuple

TICK = 1e-10
FASTEST_SAMPLING = 50  # ticks


def ticks(seconds: float) -> int:
    return round(seconds / TICK)


class MeasuringWindow(NamedTuple):
    start: int
    stop: int
    spot: bool  # one mean, as against every sample

    def samples(self, interval: int) -> int:
        return -((self.start - self.stop) // interval)


class Shape(NamedTuple):
    """One period: corners with their open-circuit levels, and the relay between each two."""

    times: Sequence[int]
    levels: Sequence[float]
    closed: Sequence[bool]
    windows: Sequence[MeasuringWindow] = ()
    averaged: bool = False  # the periods give one set of points between them


class Cycle(NamedTuple):
    shapes: dict[int, Shape]  # by channel
    loops: int
    played_before: int = 0  # just before, so that its stretches can be long from the start

    @property
    def period(self) -> int:
        return max(shape.times[-1] for shape in self.shapes.values())
