"""Runs one system-mode test and fetches its readings, while it runs if it takes long."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from instruments.core.errors import InstrumentError, LabctlError
from instruments.core.roles import LIMITING, Flags, Floats, Status
from instruments.k4200.mainframe import K4200
from instruments.k4200.replies import (
    NOT_MEASURED,
    ReplyColumn,
    is_whole,
    parse_numbers,
    parse_stamps,
)

SLOWEST_RANGING = 2.0

_BLOCK_TIME = 0.25
_FIRST_BLOCK = 0.5
_SHORTEST_POLL = 0.01
_PATIENCE = 10.0
_SLOWEST_START = 2.0
_TRANSFER_TIME = 1e-3  # for one reading
_AT_LIMIT = 0.995


class Test(NamedTuple):
    """A test that has been set up, and the least time that it takes."""

    driven: int
    recorded: list[int]
    limits: Mapping[int, float]  # the compliance of each SMU that is on; all are measured
    readings: int
    lead: float
    per_point: float


class SystemPoints(NamedTuple):
    time: Floats
    current: dict[int, Floats]
    status: Flags


def merged_status(driven: int, columns: Mapping[int, ReplyColumn]) -> Flags:
    """Another terminal's own compliance already shows as OTHER_COMPLIANCE."""
    status = columns[driven].status.copy()
    for column in columns.values():
        status |= column.status & np.uint8(Status.OVERFLOW | Status.UNSETTLED)
    return status


class RunningTest:
    """Compliance is worked out from the currents, since RD gives bare numbers during the test, and
    the letters that DO gives after it may be missing or hidden. Letters add to what is found so."""

    def __init__(self, k4200: K4200, test: Test) -> None:
        self._k4200 = k4200
        self._test = test
        self._delivered: list[int] = []  # the status of each point
        self._lead_uncounted: bool | None = None
        k4200.testing, k4200.reacted = True, False
        self._start = k4200.clock.now()
        k4200.command("ME1")

    def early_points(self) -> Iterator[SystemPoints]:
        """Blocks until the test ends. There are none from firmware whose RD waits for the end."""
        clock, test = self._k4200.clock, self._test
        planned = test.lead + test.readings * test.per_point
        patience = 1.5 * planned + _PATIENCE + test.readings * len(test.limits) * SLOWEST_RANGING
        behind = False
        while self._running():
            elapsed = clock.now() - self._start
            if elapsed > patience:
                raise InstrumentError("The 4200 is still measuring long after it was due to end.")
            if elapsed >= max(_FIRST_BLOCK, test.lead):
                yield from self._catch_up()
                behind = clock.now() - self._start - elapsed >= _BLOCK_TIME
            pause = planned - elapsed if elapsed < planned else (elapsed - planned) / 4
            longest = max(_BLOCK_TIME, test.per_point / 2)
            clock.sleep(0.0 if behind else min(max(pause, _SHORTEST_POLL), longest))
        self._k4200.testing = False

    def last_points(self) -> SystemPoints:
        k4200, test, done = self._k4200, self._test, len(self._delivered)
        k4200.confirm("ME1")
        with k4200.link.allowing(test.readings * _TRANSFER_TIME):
            stamps = self._stamps(f"DO 'CH{test.driven}T'")
            parse = partial(parse_numbers, count=len(stamps))
            columns = {smu: k4200.fetch(f"DO 'I{smu}'", parse) for smu in test.recorded}
            status = merged_status(test.driven, columns)
            if not columns[test.driven].lettered:
                others = (smu for smu in test.limits if smu not in columns)
                columns |= {smu: k4200.fetch(f"DO 'I{smu}'", parse) for smu in others}
        if not done <= len(status) <= test.readings:
            raise InstrumentError(f"The 4200 gave {len(status)} of {test.readings} readings.")
        missed = np.flatnonzero((status[:done] > 0) & (np.array(self._delivered) == 0))
        if len(missed):
            raise InstrumentError(
                f"After the test the 4200 flagged {len(missed)} readings, from number "
                f"{missed[0] + 1}, as {Status(int(status[missed[0]])).name}. They had already been "
                "recorded as good, so do not use them. Check the probes and cables for oscillation."
            )
        currents = {smu: column.values[done:] for smu, column in columns.items()}
        status = status[done:]
        status |= np.where(status & LIMITING, 0, self._limited(currents)).astype(np.uint8)
        return SystemPoints(self._times(stamps)[done:], currents, status)

    def _running(self) -> bool:
        """A poll can come before the test has begun, even after ME1 was acknowledged."""
        k4200 = self._k4200
        while not (busy := k4200.busy()) and not k4200.reacted:
            if k4200.clock.now() > self._start + _SLOWEST_START:
                break
            k4200.clock.sleep(_SHORTEST_POLL)
        return busy

    def _catch_up(self) -> Iterator[SystemPoints]:
        clock, rows = self._k4200.clock, list[list[float]]()
        until = clock.now() + _BLOCK_TIME
        try:
            while clock.now() < until and (row := self._row(len(self._delivered) + len(rows) + 1)):
                rows.append(row)
                clock.check_stop()
        except LabctlError:
            if rows:
                yield self._judged(np.array(rows))
            raise
        if rows:
            yield self._judged(np.array(rows))

    def _row(self, index: int) -> list[float]:
        """Each current and then the timestamp, or nothing if the point is yet to be measured."""
        test, row = self._test, list[float]()
        if index > test.readings:
            return []
        for smu in test.limits:
            if (current := self._k4200.fetch(f"RD 'I{smu}', {index}", _parse_reading)) is None:
                return []
            row.append(current)
        stamps = self._stamps(f"RD 'CH{test.driven}T', {index}")
        return [*row, stamps[0]] if len(stamps) == 1 and (stamps[0] or index == 1) else []

    def _stamps(self, query: str) -> Floats:
        """On GPIB a number with no exponent may have been cut short, so it is asked for twice."""
        k4200 = self._k4200
        reply, stamps = k4200.fetch(query, lambda reply: (reply, parse_stamps(reply)))
        if not (k4200.ethernet or is_whole(reply) or k4200.fetch(query, str) == reply):
            raise k4200.link.garbled(reply)
        return stamps

    def _limited(self, currents: Mapping[int, Floats]) -> Flags:
        limits = self._test.limits
        at_limit = {smu: np.abs(each) >= _AT_LIMIT * limits[smu] for smu, each in currents.items()}
        status = np.zeros(len(currents[self._test.driven]), np.uint8)
        status[np.any(list(at_limit.values()), axis=0)] = Status.OTHER_COMPLIANCE
        status[at_limit[self._test.driven]] = Status.COMPLIANCE
        return status

    def _judged(self, rows: Floats) -> SystemPoints:
        test = self._test
        currents = {smu: rows[:, position] for position, smu in enumerate(test.limits)}
        status = self._limited(currents)
        for smu in test.recorded:
            status[np.isnan(currents[smu])] |= np.uint8(Status.OVERFLOW)
        self._delivered += status.tolist()
        return SystemPoints(self._times(rows[:, -1]), currents, status)

    def _times(self, stamps: Floats) -> Floats:
        """Timestamps may count from the start of the test or from its first reading."""
        if self._lead_uncounted is None and len(stamps):
            self._lead_uncounted = bool(stamps[0] < 0.99 * self._test.lead)
        return self._start + bool(self._lead_uncounted) * self._test.lead + stamps


def _parse_reading(reply: str) -> float | None:
    return None if reply == NOT_MEASURED else float(parse_numbers(reply, 1).values[0])
