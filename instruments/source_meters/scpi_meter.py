"""What the 2400 and the 2450 share: one channel, SCPI, and lists with no timer."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from instruments.core.errors import InstrumentError
from instruments.core.roles import Floats
from instruments.core.units import format_quantity
from instruments.source_meters.meter import Metering, Points, SourceMeter, Staircase, number
from instruments.transport.scpi import whole

_VALUES_IN_A_LINE = 100
_TRIAL_TIME, _TRIAL_STEPS = 0.5, (3, 21)  # enough for time stamps that count in milliseconds
_SHORTEST_DELAY = 50e-6  # other than none
_TOLERANCE = 1.05


def table_of(reply: str, rows: int, columns: int) -> Floats:
    """Each row has a current, perhaps a time stamp, and a status word."""
    table = np.array(reply.split(","), float).reshape(rows, columns)
    if not ((table[:, 1:] >= 0) & (table[:, 1:] < 2**31)).all():
        raise ValueError(reply)
    return table


class ScpiSourceMeter(SourceMeter):
    """A step lasts its delay and its reading. So to keep a period, the driver first times some
    readings at 0 V, and takes that off the delay."""

    def play(self, staircase: Staircase) -> Iterator[Points]:
        self.force(1, 0.0, staircase.compliance)
        if period := staircase.period:
            staircase = replace(staircase, delay=self._delay_for(period, staircase))
        if len(staircase.levels) == 1:
            self.force(1, staircase.levels[0], staircase.compliance)
            self.clock.sleep(staircase.hold)
        self._set_metering(staircase.metering, staircase)
        yield from self._step_through(staircase)

    @cached_property
    def _reading_times(self) -> dict[Metering, float]:
        return {}

    def _delay_for(self, period: float, staircase: Staircase) -> float:
        fixed = staircase.metering.current_range or self.ratings.range_for(staircase.compliance)
        metering = staircase.metering._replace(current_range=fixed)
        if metering not in self._reading_times:
            steps = int(np.clip(_TRIAL_TIME / self.reading_time(metering), *_TRIAL_STEPS))
            self._set_metering(metering, staircase)
            trial = self._step_through(Staircase((0.0,) * steps, staircase.compliance, metering))
            time = np.concatenate([points.time for points in trial])
            self._reading_times[metering] = float(time[-1] - time[0]) / (steps - 1)
        if (reading := self._reading_times[metering]) > period * _TOLERANCE:
            raise InstrumentError(
                f"This {self.title} takes {format_quantity(reading, 's', 2)} for a step, so it "
                f"cannot make steps of {format_quantity(period, 's')}. Ask for longer ones."
            )
        return round(period - reading, 6) if period - reading >= _SHORTEST_DELAY else 0.0

    def _least_step_time(self, staircase: Staircase) -> float:
        return staircase.period or staircase.delay + self.reading_time(staircase.metering) / 3

    def _load(self, levels: tuple[float, ...]) -> None:
        parts = (
            ",".join(map(number, levels[first : first + _VALUES_IN_A_LINE]))
            for first in range(0, len(levels), _VALUES_IN_A_LINE)
        )
        self.send(*(f":SOUR:LIST:VOLT{':APP' * bool(n)} {part}" for n, part in enumerate(parts)))
        if (held := self.query(":SOUR:LIST:VOLT:POIN?", whole)) != len(levels):
            self.raise_errors("loading a list")
            raise InstrumentError(f"The {self.title} took {held} of {len(levels)} levels.")

    def _back_to_zero(self, staircase: Staircase) -> None:
        self._forget(1, "level", "output")
        self.force(1, 0.0, staircase.compliance)

    def _reset(self) -> None:
        self.send("*RST", "*CLS")

    def _turn_off(self, channels: list[int]) -> bool:
        self.send(":ABOR", ":OUTP OFF", ":SOUR:VOLT 0")
        return bool(self.query(":OUTP?", whole))

    def _level(self, channel: int, voltage: float) -> dict[str, str]:
        return {"level": f":SOUR:VOLT {number(voltage)}"}

    def _range(self, channel: int, full_scale: float | None) -> dict[str, str]:
        return {"range": ":SENS:CURR:RANG" + (f" {full_scale:g}" if full_scale else ":AUTO ON")}

    def _switch_on(self, channel: int) -> dict[str, str]:
        return {"output": ":OUTP ON"}

    def _base_settings(self, channel: int) -> dict[str, str]:
        return {
            "terminals": f":ROUT:TERM {'REAR' if self.cabling.rear else 'FRON'}",
            "functions": ':SOUR:FUNC VOLT;:SENS:FUNC "CURR";:SOUR:VOLT:RANG:AUTO ON',
        }

    def _step_through(self, staircase: Staircase) -> Iterator[Points]:
        """Run the list with its `delay`, and be back at 0 V before the last block."""
        raise NotImplementedError
