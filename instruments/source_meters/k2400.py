"""Keithley 2400 and 2401, and a 2450 that is set to speak as one."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import ClassVar

import numpy as np

from instruments.core.errors import Aborted
from instruments.core.roles import Floats
from instruments.source_meters import ratings
from instruments.source_meters.meter import Metering, Points, Staircase, flagged, number
from instruments.source_meters.scpi_meter import ScpiSourceMeter, table_of
from instruments.transport.scpi import whole

_LIMITED = 1 << 3 | 1 << 16  # by the compliance, and by a fixed range
_SLOW_STEP = 0.2
_MOST_PER_READING = 0.1  # seconds to find a range, and to send the reading at 9600 baud
_FIXED = ":SOUR:VOLT:MODE FIX;:SOUR:DEL 0;:TRIG:COUN 1"


class Keithley2400(ScpiSourceMeter):
    """It hears nothing but a device clear during a list, and gives the readings at the end.

    A list is never split, since the level between two parts is not documented. The computer paces
    slow steps, so that each reading is stored as it is taken.
    """

    title: ClassVar[str] = "Keithley 2400"
    identity_pattern: ClassVar[str] = r"KEITHLEY.*MODEL 24(00|01|50)\b"

    _listing = False

    def play(self, staircase: Staircase) -> Iterator[Points]:
        if (staircase.period or staircase.delay) < _SLOW_STEP:
            yield from super().play(staircase)
            return
        levels, compliance = staircase.levels * staircase.repeats, staircase.compliance
        self.force(1, levels[0], compliance, staircase.metering.current_range)
        due = self.clock.now() + staircase.hold
        for step, level in enumerate(levels, 1):
            self._set(1, self._level(1, level))
            self.clock.sleep(due - self.clock.now() if staircase.period else staircase.delay)
            points = self.read_after(0.0, staircase.metering)
            due = max(due + (staircase.period or 0.0), self.clock.now())
            if step == len(levels) or (staircase.stop_on_compliance and points.status[0]):
                break
            yield points
        try:
            self._back_to_zero(staircase)
        finally:
            yield points

    def _step_through(self, staircase: Staircase) -> Iterator[Points]:
        left, most = staircase.repeats, self.ratings.longest_list // len(staircase.levels)
        while left:
            part = replace(staircase, repeats=min(left, most))
            left -= part.repeats
            start = self._start(part, then=part.levels[-1] if left else 0.0)
            try:
                self.clock.sleep(part.steps * self._least_step_time(part))
            except Aborted:
                self._interrupt()
                self._back_to_zero(part)
                yield self._fetch(part, start)
                raise
            points = self._fetch(part, start)
            try:
                if not left:
                    self._back_to_zero(part)
            finally:
                yield points

    def _start(self, staircase: Staircase, then: float) -> float:
        self._load(staircase.levels)
        self.send(
            f":TRAC:FEED:CONT NEV;:TRAC:CLE;:TRAC:POIN {staircase.steps};:TRAC:FEED SENS",
            f":TRAC:FEED:CONT NEXT;:TRIG:COUN {staircase.steps}",
            f":SOUR:SWE:CAB {'LATE' if staircase.stop_on_compliance else 'NEV'}",
            f":SOUR:SWE:RANG BEST;:SOUR:DEL {number(staircase.delay)};:SOUR:VOLT:MODE LIST",
        )
        self.raise_errors("setting up a list")
        self._listing, start = True, self.clock.now()
        # The second line waits in the instrument, which so leaves the last level without delay.
        self.send(":INIT", f"{_FIXED};:SOUR:VOLT {number(then)}")
        return start + staircase.delay

    def _interrupt(self) -> None:
        self.link.device_clear()
        self.send(":ABOR", f"{_FIXED};:SOUR:VOLT 0")
        self._listing = False

    def _fetch(self, staircase: Staircase, start: float) -> Points:
        per_reading = self.reading_time(staircase.metering) + _MOST_PER_READING
        with self.link.allowing(staircase.steps * per_reading):
            count = self.query(":TRAC:POIN:ACT?", whole)
            self._listing = False
            parse = partial(table_of, rows=count, columns=3)
            table = self.query(":TRAC:DATA?", parse) if count else np.empty((0, 3))
        self.send(":TRAC:FEED:CONT NEV")
        return self._points(table, start + table[:, 1] - table[:1, 1])

    def _read(self, metering: Metering) -> Points:
        start = self.clock.now()
        table = self.query(":READ?", partial(table_of, rows=1, columns=3))
        return self._points(table, np.array([start]))

    def _points(self, table: Floats, time: Floats) -> Points:
        return flagged(time, table[:, :1], table[:, 2].astype(int) & _LIMITED, self._compliance[1])

    def _identify(self) -> str:
        self.link.device_clear()  # a dead process may have left a list running
        return super()._identify()

    def _recognise(self) -> ratings.Ratings:
        return ratings.K2401 if "MODEL 2401" in self.identity.upper() else ratings.K2400

    def _turn_off(self, channels: list[int]) -> bool:
        if self._listing:
            self._interrupt()
        self.send(":DISP:ENAB ON")
        return super()._turn_off(channels)

    def _base_settings(self, channel: int) -> dict[str, str]:
        return {
            "one function": ":SENS:FUNC:CONC OFF",
            **super()._base_settings(channel),
            "sensing": f":SYST:RSEN {self.cabling.four_wire:d}",
            "readings": f"{_FIXED};:FORM:ELEM CURR,TIME,STAT",
        }

    def _limit(self, channel: int, compliance: float) -> dict[str, str]:
        return {"compliance": f":SENS:CURR:PROT {number(compliance)}"}

    def _integration(
        self, channel: int, cycles: float, auto_zero: bool, paced: bool
    ) -> dict[str, str]:
        zero = ":SYST:AZER ON" if auto_zero else ":SYST:AZER OFF;:SYST:AZER ONCE"
        # Its display slows the steps, and makes them uneven.
        return {"integration": f":SENS:CURR:NPLC {cycles:g};{zero};:DISP:ENAB {not paced:d}"}
