"""Keithley 2600A and 2600B, whose commands are Lua."""

import itertools
import re
from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from instruments.core.roles import Floats, Status
from instruments.source_meters.meter import (
    Metering,
    Points,
    SourceMeter,
    Staircase,
    flagged,
    number,
)
from instruments.source_meters.ratings import K2600_SERIES, Ratings
from instruments.transport.scpi import tsp_error, whole

_SMUS = {1: "smua", 2: "smub"}
_VALUES_IN_A_LINE = 50
_BLOCK_TIME = 0.25
_PER_READING = 0.4e-3  # seconds left for a reading's own work, within a period
_LONGEST_RANGE_SEARCH = 2.0
_END = "labctl done"

# A late step starts a new count, so that the next is not cut short. To print could stretch a
# pulse, so its rows are kept until the end.
_SCRIPT = """\
loadscript labctl_steps
local levels = {{
{levels}
}}
local kept, due, stopped = {{}}, 0, false
{smu}.source.rangev = {peak}
timer.reset()
for lap = 1, {repeats} do
  for _, level in ipairs(levels) do
    local early = due - timer.measure.t()
    if early > 0 then delay(early) elseif early < -{period} / 10 then due = due - early end
    due = due + {period}
    {smu}.source.levelv = level
    local began = timer.measure.t()
    if {delay} > 0 then delay({delay}) end
    local {names} = {values}
    if {keep} then table.insert(kept, {{began, {names}}}) else print(began, {names}) end
    stopped = {stop} and own + other > 0
    if stopped then break end
  end
  if stopped then break end
end
{smu}.source.levelv = 0
{smu}.source.autorangev = 1
for _, row in ipairs(kept) do print(unpack(row)) end
print("{end}")
endscript"""


def ratings_of(identity: str) -> Ratings:
    return K2600_SERIES[re.findall(Keithley2600.identity_pattern, identity, re.IGNORECASE)[0]]


def _numbers(reply: str, count: int) -> Floats:
    return np.array(reply.split("\t"), float).reshape(count)


class Keithley2600(SourceMeter):
    """A list is a script. That can read both channels at each step, and stop at the compliance."""

    title: ClassVar[str] = "Keithley 2600"
    identity_pattern: ClassVar[str] = rf"KEITHLEY.*MODEL ({'|'.join(K2600_SERIES)})[AB]\b"
    separator: ClassVar[str] = " "
    line_frequency_query: ClassVar[str] = "print(localnode.linefreq)"

    def play(self, staircase: Staircase) -> Iterator[Points]:
        channel, metering = staircase.channel, staircase.metering
        self.force(channel, 0.0, staircase.compliance)
        self._set_metering(metering, staircase)
        delay = staircase.delay
        if staircase.period:
            reading = self.reading_time(metering) / 3 + _PER_READING * len(metering.channels)
            delay = max(staircase.period - reading, 0.0)
        self.send(self._script(staircase, delay))
        self.raise_errors("loading a script")  # a refused setting would not stop it
        if len(staircase.levels) == 1:
            self._set(channel, self._level(channel, staircase.levels[0]))
            self.clock.sleep(staircase.hold)
        self._forget(channel, "level")
        yield from self._run(staircase, delay)
        self.force(channel, 0.0, staircase.compliance)
        self.stop_metering(metering)

    def _run(self, staircase: Staircase, delay: float) -> Iterator[Points]:
        clock, metering = self.clock, staircase.metering
        step = staircase.period or delay + self.reading_time(metering) / 3
        longest = self.reading_time(metering) + _LONGEST_RANGE_SEARCH
        rows: list[Floats] = []

        def block() -> Points:
            table, rows[:] = np.array(rows), []
            return self._points(start + table[:, 0] + delay, table[:, 1:], metering)

        with self.exchange():
            start = flushed = clock.now()
            self.write("labctl_steps()")
            due = start + step * (staircase.steps if staircase.is_pulsed else 1)
            try:
                for steps_left in itertools.count(staircase.steps, -1):
                    clock.check_stop()
                    if steps_left > 0 and due > clock.now():
                        clock.sleep(due - clock.now())
                    with self.link.allowing(longest):
                        if (line := self.read().strip()) == _END:
                            break
                    try:
                        rows.append(_numbers(line, len(metering.channels) + 3))
                    except ValueError:
                        raise self.link.garbled(line) from None
                    due = start + rows[-1][0] + 2 * step
                    if due > flushed + _BLOCK_TIME and not staircase.is_pulsed:
                        flushed = clock.now()
                        yield block()
            finally:
                if rows:
                    yield block()

    def _script(self, staircase: Staircase, delay: float) -> str:
        levels = [f"{number(level)}," for level in staircase.levels]
        lines = range(0, len(levels), _VALUES_IN_A_LINE)
        currents = (f"i{channel}" for channel in staircase.metering.channels)
        return _SCRIPT.format(
            levels="\n".join("".join(levels[first : first + _VALUES_IN_A_LINE]) for first in lines),
            smu=_SMUS[staircase.channel],
            peak=number(max(*map(abs, staircase.levels), 0.1)),
            repeats=staircase.repeats,
            period=number(staircase.period or 0.0),
            delay=number(delay),
            names=", ".join([*currents, "own", "other"]),
            values=self._reading(staircase.metering),
            keep=str(staircase.is_pulsed).lower(),
            stop=str(staircase.stop_on_compliance).lower(),
            end=_END,
        )

    def _reading(self, metering: Metering) -> str:
        """Each current, and then whether the driven channel and the other one are limited."""
        driven = metering.channels[0]
        limited = (
            f"{_SMUS[channel]}.source.compliance and 1 or 0" if channel in self._compliance else "0"
            for channel in (driven, 3 - driven)
        )
        return ", ".join([*(f"{_SMUS[each]}.measure.i()" for each in metering.channels), *limited])

    def _read(self, metering: Metering) -> Points:
        time, count = np.array([self.clock.now()]), len(metering.channels) + 2
        row = self.query(f"print({self._reading(metering)})", lambda text: _numbers(text, count))
        return self._points(time, row[None], metering)

    def _points(self, time: Floats, table: Floats, metering: Metering) -> Points:
        points = flagged(time, table[:, :-2], table[:, -2], self._compliance[metering.channels[0]])
        points.status[table[:, -1] != 0] |= np.uint8(Status.OTHER_COMPLIANCE)
        return points

    def _identify(self) -> str:
        self.write("abort")  # a dead process may have left a script running
        self.link.device_clear()
        return super()._identify()

    def _resynchronise(self) -> None:
        self.link.reopen()
        self.write("abort")
        super()._resynchronise()

    def _recognise(self) -> Ratings:
        return ratings_of(self.identity)

    def _reset(self) -> None:
        self.send("reset() errorqueue.clear()")

    def _turn_off(self, channels: list[int]) -> bool:
        smus = [_SMUS[channel] for channel in channels]
        off = "{0}.abort() {0}.source.output = 0 {0}.source.levelv = 0"
        self.send(" ".join(map(off.format, smus)))
        total = " + ".join(f"{smu}.source.output" for smu in smus)
        return bool(self.query(f"print({total})", whole))

    def _base_settings(self, channel: int) -> dict[str, str]:
        smu = _SMUS[channel]
        return {
            "functions": f"{smu}.source.func = 1 {smu}.source.autorangev = 1",
            "sensing": f"{smu}.sense = {self.cabling.four_wire:d}",
            "readings": f"{smu}.measure.count = 1 format.asciiprecision = 10",
        }

    def _level(self, channel: int, voltage: float) -> dict[str, str]:
        return {"level": f"{_SMUS[channel]}.source.levelv = {number(voltage)}"}

    def _limit(self, channel: int, compliance: float) -> dict[str, str]:
        return {"compliance": f"{_SMUS[channel]}.source.limiti = {number(compliance)}"}

    def _range(self, channel: int, full_scale: float | None) -> dict[str, str]:
        setting = f"rangei = {full_scale:g}" if full_scale else "autorangei = 1"
        return {"range": f"{_SMUS[channel]}.measure.{setting}"}

    def _integration(
        self, channel: int, cycles: float, auto_zero: bool, paced: bool
    ) -> dict[str, str]:
        measure = f"{_SMUS[channel]}.measure"
        zero, delay = 2 if auto_zero else 1, 0 if paced else -1  # 1 is once, and -1 automatic
        return {
            "integration": f"{measure}.nplc = {cycles:g} {measure}.autozero = {zero} "
            f"{measure}.delay = {delay}"
        }

    def _switch_on(self, channel: int) -> dict[str, str]:
        return {"output": f"{_SMUS[channel]}.source.output = 1"}

    def _next_error(self) -> tuple[int, str]:
        return self.query("print(errorqueue.next())", tsp_error)

    def _forget_errors(self) -> None:
        self.send("errorqueue.clear()")
