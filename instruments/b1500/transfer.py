"""Fetches a measurement while it runs, never blocking for long enough to delay a stop."""

from collections.abc import Iterator
from typing import NamedTuple

from instruments.b1500.mainframe import B1500
from instruments.core.errors import Aborted, InstrumentError
from instruments.transport.link import Link

_BLOCK_TIME = 0.25
_POINT_OVERHEAD = 1e-3
_SLOWEST_RANGING = 2.0


class LeastTime(NamedTuple):
    """The least time that a measurement takes."""

    lead: float
    per_point: float
    steady: bool  # False when ranging can make any point far slower
    overhead: float = _POINT_OVERHEAD  # what a steady point may take beyond `per_point`
    even: bool = False  # not steady, but every point takes as long as the first ones did


def fetch_points(
    b1500: B1500, points: int, point_bytes: int, pace: LeastTime, binary: bool = False
) -> Iterator[bytes]:
    """Whole points, a few times a second, until `points` have come or the reply ends.

    Nothing is written meanwhile: a command waiting behind XE would keep AB from acting.
    """
    clock, link = b1500.clock, b1500.link
    read = _read_binary if binary else _read_text
    per_read = max(1, int(_BLOCK_TIME / (pace.per_point + pace.overhead))) if pace.steady else 1
    delivered = clock.now()
    due = began = delivered + pace.lead
    planned = points
    waiting, ended = bytearray(), False
    try:
        while not ended:
            count = min(per_read, points)
            points -= count
            due += count * pace.per_point
            if pace.per_point > _BLOCK_TIME:
                due = max(due, clock.now() + pace.per_point)
            clock.sleep(due - clock.now())
            with link.allowing(count * pace.per_point + _SLOWEST_RANGING):
                data, ended = read(link, count * point_bytes, points == 0)
            if len(data) % point_bytes or not (
                ended or (points and len(data) == count * point_bytes)
            ):
                raise link.garbled(data[-60:])
            if pace.even and not pace.steady:
                so_far = max((clock.now() - began) / (planned - points), pace.per_point)
                per_read = max(1, min(2 * per_read, int(_BLOCK_TIME / so_far)))
            waiting += data
            if waiting and (
                ended or clock.now() + per_read * pace.per_point - delivered >= _BLOCK_TIME
            ):
                yield bytes(waiting)
                waiting, delivered = bytearray(), clock.now()
    except (Aborted, InstrumentError) as error:
        if waiting:
            yield bytes(waiting)
        if isinstance(error, InstrumentError) and (reported := b1500.abort_and_explain()):
            raise InstrumentError(f"The measurement stopped. {reported}") from error
        raise


def _read_text(link: Link, size: int, last: bool) -> tuple[bytes, bool]:
    data = link.read_bytes(size + last, break_on_termchar=True)
    if data.endswith(b"\r"):
        data += link.read_bytes(1)
    return data.removesuffix(b"\n"), data.endswith(b"\r\n")


def _read_binary(link: Link, size: int, last: bool) -> tuple[bytes, bool]:
    """The data may hold line feeds, so only EOI can end a read early."""
    terminator, link.read_termination = link.read_termination, ""
    try:
        data = link.read_bytes(size + 2 * last, break_on_termchar=True)
    finally:
        link.read_termination = terminator
    ended = len(data) % 8 == 2 and data.endswith(b"\r\n")
    return data[:-2] if ended else data, ended
