"""Keithley 2450, in its own SCPI."""

from collections.abc import Iterator
from functools import partial
from typing import ClassVar

import numpy as np

from instruments.core.errors import InstrumentError
from instruments.source_meters import ratings
from instruments.source_meters.meter import Metering, Points, Staircase, flagged, number
from instruments.source_meters.scpi_meter import ScpiSourceMeter, table_of
from instruments.transport.scpi import whole

_BUFFER = '"defbuffer1"'
_LIMITED = 32
_UNDER_WAY = ("RUNNING", "WAITING", "BUILDING")
_POLL, _QUICK_POLL = 0.25, 0.02
_PATIENCE = 10.0  # seconds with no new reading, beyond the time of a step
_MOST_IN_A_REPLY = 1000


class Keithley2450(ScpiSourceMeter):
    """It answers during a list, so readings are fetched as they come."""

    title: ClassVar[str] = "Keithley 2450"
    identity_pattern: ClassVar[str] = r"KEITHLEY.*MODEL 2450\b"

    def _step_through(self, staircase: Staircase) -> Iterator[Points]:
        self._load(staircase.levels)
        # Left to itself, it would end every sweep at the compliance.
        stop = "ON" if staircase.stop_on_compliance else "OFF"
        self.send(
            f":TRAC:CLE {_BUFFER}",
            f":SOUR:SWE:VOLT:LIST 1,{number(staircase.delay)},{staircase.repeats},{stop},{_BUFFER}",
        )
        self.raise_errors("setting up a list")
        start = self.clock.now() + staircase.delay
        self.send(":INIT")
        fetched = 0
        for count, ended in self._progress(staircase):
            try:
                if ended:
                    self.send(":ABOR")
                    self._back_to_zero(staircase)
            finally:
                for first in range(fetched, count, _MOST_IN_A_REPLY):
                    yield self._fetch(first, min(first + _MOST_IN_A_REPLY, count), start)
            fetched = count

    def _progress(self, staircase: Staircase) -> Iterator[tuple[int, bool]]:
        """How many readings there are, and whether the list has ended."""
        clock, step = self.clock, self._least_step_time(staircase)
        # A list that stops at the compliance may hold that level until it is told otherwise.
        poll = _QUICK_POLL if staircase.stop_on_compliance else _POLL
        if staircase.is_pulsed:  # a message could stretch a step
            poll = staircase.steps * step
        count, was_idle, last_news = 0, False, clock.now()
        while True:
            clock.sleep(_QUICK_POLL if was_idle else min(poll, (staircase.steps - count) * step))
            idle = not self.query(":TRIG:STAT?", str.upper).startswith(_UNDER_WAY)
            before, count = count, self.query(f":TRAC:ACT? {_BUFFER}", whole)
            if not before <= count <= staircase.steps:
                raise self.link.garbled(str(count))
            # Just after the start it may not yet say that it is running.
            ended = count == staircase.steps or (idle and (was_idle or count > 0))
            yield count, ended
            if ended:
                return
            was_idle, last_news = idle, clock.now() if count > before else last_news
            if clock.now() - last_news > _PATIENCE + poll + 3 * step:
                self.raise_errors("running a list")
                raise InstrumentError(f"The {self.title} stalled after {count} readings.")

    def _fetch(self, first: int, end: int, start: float) -> Points:
        question = f":TRAC:DATA? {first + 1},{end},{_BUFFER},READ,REL,SOURSTAT"
        table = self.query(question, partial(table_of, rows=end - first, columns=3))
        limited = table[:, 2].astype(int) & _LIMITED
        return flagged(start + table[:, 1], table[:, :1], limited, self._compliance[1])

    def _read(self, metering: Metering) -> Points:
        time = np.array([self.clock.now()])
        table = self.query(f":READ? {_BUFFER},READ,SOURSTAT", partial(table_of, rows=1, columns=2))
        return flagged(time, table[:, :1], table[:, 1].astype(int) & _LIMITED, self._compliance[1])

    def _recognise(self) -> ratings.Ratings:
        language = self.query("*LANG?", str.upper)
        if language == "SCPI2400":
            raise InstrumentError(
                f'This {self.title} is set to speak as a 2400. Write model = "k2400", or choose '
                "the command set SCPI under Menu, System, Settings."
            )
        if language != "SCPI":
            raise InstrumentError(
                f"This {self.title} is set to the command set {language[:20]}, so labctl could not "
                "turn its output off. Choose SCPI under Menu, System, Settings."
            )
        return ratings.K2450

    def _base_settings(self, channel: int) -> dict[str, str]:
        return super()._base_settings(channel) | {
            "sensing": f":SENS:CURR:RSEN {self.cabling.four_wire:d}",
            "readings": ":SOUR:VOLT:DEL 0;:SOUR:VOLT:READ:BACK OFF;:SENS:COUN 1",
        }

    def _limit(self, channel: int, compliance: float) -> dict[str, str]:
        return {"compliance": f":SOUR:VOLT:ILIM {number(compliance)}"}

    def _integration(
        self, channel: int, cycles: float, auto_zero: bool, paced: bool
    ) -> dict[str, str]:
        zero = ":SENS:CURR:AZER ON" if auto_zero else ":SENS:CURR:AZER OFF;:SENS:AZER:ONCE"
        return {"integration": f":SENS:CURR:NPLC {cycles:g};{zero}"}
