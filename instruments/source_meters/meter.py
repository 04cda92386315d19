"""What every source meter does: hold a level, take a reading, and step through a list."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from instruments.core.clock import Clock
from instruments.core.errors import InstrumentError
from instruments.core.roles import Flags, Floats, Status
from instruments.source_meters.ratings import Ratings
from instruments.transport.link import Link
from instruments.transport.scpi import ScpiInstrument, finite

_OVERFLOW = 9.9e37
_CLAMPED_BELOW = 0.9  # of the compliance
_SETTING_UP = 0.01  # seconds; until then, the range that cannot clamp the source stays
_ZERO_KEEPS = 60.0  # seconds. To take the zero with every reading would treble its time.


class Cabling(NamedTuple):
    four_wire: bool = False
    rear: bool = False


class Metering(NamedTuple):
    """How currents are read. The driven channel comes first."""

    channels: tuple[int, ...]
    line_cycles: float
    current_range: float | None  # None lets the instrument choose


@dataclass(frozen=True)
class Staircase:
    """Levels that the instrument steps through by itself, reading at each.

    A step is read `delay` after it begins. With a `period`, each step lasts that long instead, and
    is read at its end. A single level is put on `hold` seconds before its first step. Several
    levels must end with 0 V, since models differ in what they do after the last.
    """

    levels: tuple[float, ...]
    compliance: float
    metering: Metering
    repeats: int = 1
    delay: float = 0.0
    period: float | None = None
    hold: float = 0.0
    stop_on_compliance: bool = False

    @property
    def channel(self) -> int:
        return self.metering.channels[0]

    @property
    def steps(self) -> int:
        return len(self.levels) * self.repeats

    @property
    def is_pulsed(self) -> bool:
        return self.period is not None and len(self.levels) > 1


class Points(NamedTuple):
    time: Floats
    current: Floats  # points × channels
    status: Flags


def number(value: float) -> str:
    return f"{value + 0.0:.7g}"


def _mains(reply: str) -> float:
    if (hertz := finite(reply)) not in (50, 60):
        raise ValueError(reply)
    return hertz


def flagged(time: Floats, current: Floats, limited: Floats, compliance: float) -> Points:
    """Readings with their status. `limited` tells where the driven channel was."""
    current = np.where(np.abs(current) < _OVERFLOW, current, np.nan)
    # A fixed range below the compliance may clamp the source, so the device would draw more.
    current[(limited != 0) & (np.abs(current[:, 0]) < _CLAMPED_BELOW * compliance), 0] = np.nan
    overflowed = np.isnan(current).any(axis=1)
    status = (limited != 0) * Status.COMPLIANCE.value | overflowed * Status.OVERFLOW.value
    return Points(time, current, status.astype(np.uint8))


class SourceMeter(ScpiInstrument):
    """A model supplies the commands. This keeps their order safe, and leaves out repeats."""

    separator: ClassVar[str] = ";"  # between the commands of one line
    line_frequency_query: ClassVar[str] = ":SYST:LFR?"

    def __init__(self, link: Link, clock: Clock, cabling: Cabling) -> None:
        super().__init__(link, clock)
        self.cabling = cabling
        self.ratings = self._recognise()
        self._in_force: dict[tuple[int, str], str] = {}
        self._compliance: dict[int, float] = {}  # of each channel that is on, in their order
        self._zeroed: dict[int, float] = {}  # when, at the latest
        self.make_safe()
        self._reset()
        self.line_frequency = self.query(self.line_frequency_query, _mains)

    def force(
        self, channel: int, voltage: float, compliance: float, current_range: float | None = None
    ) -> None:
        """Hold a level. No level goes on before the instrument has accepted its compliance.

        Between readings the range is the compliance's, since a lower one may clamp the source.
        """
        level, before = self._level(channel, voltage), self._compliance.get(channel)
        held = self._range(channel, current_range or self.ratings.range_for(compliance))
        if voltage == 0 and compliance == before:
            self._set(channel, level | held | self._switch_on(channel))
            return
        if before is None:
            self._set(channel, self._base_settings(channel) | self._level(channel, 0.0))
        elif voltage == 0 or compliance > before:
            self._set(channel, level)  # first, so that the old level never meets the higher limit
        if compliance != before:
            # A fixed range and a compliance restrict each other.
            self._set(channel, self._range(channel, None) | self._limit(channel, compliance))
        self._compliance[channel] = compliance
        self._set(channel, held | self._switch_on(channel))
        self._set(channel, level)

    def read_after(self, delay: float, metering: Metering) -> Points:
        """One reading at the levels that are held. The meter is set up during the delay."""
        due = self.clock.now() + delay
        self.clock.sleep(max(delay - _SETTING_UP, 0.0))
        self._set_metering(metering)
        self.clock.sleep(max(due - self.clock.now(), 0.0))
        with self.link.allowing(self.reading_time(metering)):
            return self._read(metering)

    def stop_metering(self, metering: Metering) -> None:
        """Go back to the range of the compliance, which cannot clamp the source."""
        for channel in metering.channels:
            highest = self.ratings.range_for(self._compliance[channel])
            self._set(channel, self._range(channel, highest))

    def play(self, staircase: Staircase) -> Iterator[Points]:
        """Start from 0 V, and be back there before the last block."""
        raise NotImplementedError

    def compliance_of(self, channel: int) -> float:
        return self._compliance[channel]

    def reading_time(self, metering: Metering) -> float:
        """With auto zero, which takes two more conversions."""
        return 3 * metering.line_cycles / self.line_frequency * len(metering.channels)

    def make_safe(self) -> None:
        last_on_first = [*reversed(self._compliance)]
        channels = dict.fromkeys([*last_on_first, *range(1, self.ratings.channels + 1)])
        self._in_force, self._compliance = {}, {}

        def turn_off(_cleared: bool) -> None:
            if self._turn_off(list(channels)):
                raise InstrumentError(f"The {self.title} did not turn its output off.")

        self.link.insist(turn_off)

    def _set(self, channel: int, settings: Mapping[str, str]) -> None:
        """`settings` gives each a name, and the command that makes it."""
        new = {(channel, name): command for name, command in settings.items()}
        if new := {key: text for key, text in new.items() if self._in_force.get(key) != text}:
            self._forget(channel, *settings)
            self.send(self.separator.join(new.values()))
            self.raise_errors(f"setting its {' and '.join(name for _, name in new)}")
            self._in_force |= {(channel, name): command for name, command in settings.items()}

    def _forget(self, channel: int, *names: str) -> None:
        """The instrument may change these settings by itself."""
        for name in names:
            self._in_force.pop((channel, name), None)

    def _set_metering(self, metering: Metering, listed: Staircase | None = None) -> None:
        """The zero is taken once, unless a list would outlast it. Steps of a set length, and so
        noise records too, have no time for it."""
        paced, lasts = False, 0.0
        if listed:
            paced = listed.period is not None
            lasts = listed.steps * (listed.delay + self.reading_time(metering) / 3)
        for channel in metering.channels:
            if self.clock.now() + lasts > self._zeroed.get(channel, -np.inf) + _ZERO_KEEPS:
                self._forget(channel, "integration")
                self._zeroed[channel] = self.clock.now()
            highest = self.ratings.range_for(self._compliance[channel])
            fixed = metering.current_range and min(metering.current_range, highest)
            auto_zero = lasts > _ZERO_KEEPS and not paced
            timing = self._integration(channel, metering.line_cycles, auto_zero, paced)
            self._set(channel, timing | self._range(channel, fixed))

    # What a model supplies.

    def _recognise(self) -> Ratings:
        raise NotImplementedError

    def _reset(self) -> None:
        raise NotImplementedError

    def _turn_off(self, channels: list[int]) -> bool:
        """Stop any list and turn these channels off. True if one still says that it is on."""
        raise NotImplementedError

    def _base_settings(self, channel: int) -> dict[str, str]:
        """Those that can be made only while the output is off."""
        raise NotImplementedError

    def _level(self, channel: int, voltage: float) -> dict[str, str]:
        raise NotImplementedError

    def _limit(self, channel: int, compliance: float) -> dict[str, str]:
        raise NotImplementedError

    def _range(self, channel: int, full_scale: float | None) -> dict[str, str]:
        raise NotImplementedError

    def _integration(
        self, channel: int, cycles: float, auto_zero: bool, paced: bool
    ) -> dict[str, str]:
        raise NotImplementedError

    def _switch_on(self, channel: int) -> dict[str, str]:
        raise NotImplementedError

    def _read(self, metering: Metering) -> Points:
        raise NotImplementedError
