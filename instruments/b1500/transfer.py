"""Fetches a measurement while it runs, never blocking for long enough to delay a stop."""

from collections.abc import Iterator
from typing import NamedTuple

from instruments.b1500.mainframe import B1500
from instruments.errors import LabctlError

_BLOCK_TIME = 0.25
_POINT_OVERHEAD = 1e-3
_SLOWEST_RANGING = 2.0


class Pace(NamedTuple):
    """The least time that a measurement takes."""

    lead: float
    per_point: float
    steady: bool  # False when autoranging can make any point far slower
    overhead: float = _POINT_OVERHEAD  # what a steady point may take beyond `per_point`


def fetch_points(b1500: B1500, points: int, point_bytes: int, pace: Pace) -> Iterator[bytes]:
    """Whole points, a few times a second, until `points` have come or the reply ends.

    Nothing is written meanwhile: a command waiting behind XE would keep AB from acting.
    """
    clock, link = b1500.clock, b1500.link
    per_read = max(1, int(_BLOCK_TIME / (pace.per_point + pace.overhead))) if pace.steady else 1
    delivered = clock.now()
    due = delivered + pace.lead
    waiting = bytearray()
    try:
        while points > 0:
            count = min(per_read, points)
            due += count * pace.per_point
            if pace.per_point > _BLOCK_TIME:
                due = max(due, clock.now() + pace.per_point)
            clock.sleep(due - clock.now())
            with link.allowing(count * pace.per_point + _SLOWEST_RANGING):
                data = link.read_bytes(count * point_bytes, break_on_termchar=True)
                if data.endswith(b"\r"):
                    data += link.read_bytes(1)
            ended = data.endswith(b"\r\n")
            data = data.removesuffix(b"\n")
            points -= count
            if len(data) % point_bytes or not (
                ended or (points and len(data) == count * point_bytes)
            ):
                raise link.garbled(data[-60:])
            waiting += data
            if ended:
                break
            if clock.now() + per_read * pace.per_point - delivered >= _BLOCK_TIME:
                yield bytes(waiting)
                waiting, delivered = bytearray(), clock.now()
    except LabctlError:
        if waiting:
            yield bytes(waiting)
        raise
    yield bytes(waiting)
