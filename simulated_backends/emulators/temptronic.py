"""A Temptronic ATS-525 on its operator screen, which sets the temperature of the circuit."""

import math
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, ClassVar

from instruments.core.clock import Clock
from simulated_backends.circuit.sample import Circuit
from simulated_backends.emulators.scpi import (
    OUT_OF_RANGE,
    ScpiEmulator,
    ScpiError,
    integer,
    number,
)

_ROOM = 25.0
_KELVIN = 273.15
# No figures were found for these three. They are of the order that a small sample would see.
_FASTEST = 2.0  # K/s
_LAG = 15.0  # s
_STATUS_DELAY = 1.0  # s for which the status still describes the previous set point
_AT_TEMPERATURE, _NOT_AT_TEMPERATURE = 1, 2
_NO_RAMP = "no-ramp"  # it goes at full speed whatever the rate, as a TP04300 that is not cycling
_STARTING = "starting-up"  # it is not ready yet
_PER_SET_POINT = {
    "SETP": number(-99.9, 225),
    "WNDW": number(0.1, 9.9),
    "SOAK": integer(0, 9999),
    "RAMP": number(0, 9999),
}
_SETTINGS = {
    "SETN": (1, integer(0, 2)),
    "FLOW": (0, integer(0, 1)),
    "HEAD": (1, integer(0, 1)),
    "COOL": (1, integer(0, 1)),
    "DUTM": (0, integer(0, 1)),
    "DSNS": (0, integer(0, 2)),
    "DUTC": (100, integer(20, 500)),
    "LLIM": (-60, number(-60, 25)),
    "ULIM": (225, number(25, 225)),
    "ADMD": (300, number(10, 300)),
    "TTIM": (0, integer(0, 9999)),
}


@dataclass
class _Approach:
    """A linear ramp of the air, which the sample follows with a first-order lag."""

    start: float
    origin: float
    target: float
    rate: float
    window: float
    lead: float = 0.0  # of the air over the sample, at the start

    def air(self, time: float) -> float:
        distance, most = self.target - self.origin, self.rate * (time - self.start)
        return self.origin + min(max(distance, -most), most)

    def celsius(self, time: float) -> float:
        distance, elapsed = self.target - self.origin, max(time - self.start, 0.0)
        ramping = min(elapsed, abs(distance) / self.rate)
        behind = -_LAG * math.expm1(-ramping / _LAG) * math.exp((ramping - elapsed) / _LAG)
        followed = math.copysign(self.rate, distance) * (ramping - behind)
        return self.origin + followed - self.lead * math.exp(-elapsed / _LAG)

    @cached_property
    def arrival(self) -> float:
        """When the temperature comes within the window."""
        early, late = self.start, self.start + abs(self.target - self.origin) / self.rate + 9 * _LAG
        for _ in range(30):
            middle = (early + late) / 2
            inside = abs(self.celsius(middle) - self.target) <= self.window
            early, late = (early, middle) if inside else (middle, late)
        return early


class TemptronicEmulator(ScpiEmulator):
    """Its commands are not SCPI, but are flat enough for the same parser."""

    identity = "TEMPTRONIC,ATS-525,SIMULATED,Ver 1.0.0"
    error_query: ClassVar[bool] = False
    known_variants = (_NO_RAMP, _STARTING)

    def __init__(
        self, circuit: Circuit, clock: Clock, variants: frozenset[str] = frozenset()
    ) -> None:
        super().__init__(clock)
        self.variants = variants
        self.circuit = circuit
        self.faults = 0
        self._points = _factory_set_points()
        self._approach = _Approach(clock.now(), _ROOM, _ROOM, _FASTEST, 1.0)
        self._stale_status = _NOT_AT_TEMPERATURE
        self._latched = 0
        for header, (default, parse) in _SETTINGS.items():
            self.setting(header, default, parse, "{:g}".format)
        for header, parse in _PER_SET_POINT.items():
            self.on(header, partial(self._set, header), parse)
            self.on(f"{header}?", partial(self._get, header))
        for header in ("TEMP?", "TMPA?", "TMPD?"):
            self.on(header, self._temperature)
        for header in ("%RM", "%GL", "%LL"):
            self.on(header, lambda: None)
        self.on("TECR?", lambda: str(self._status()))
        self.on("AUXC?", self._conditions)
        self.on("TESR?", self._take_latched)
        self.on("EROR?", lambda: str(self.faults))
        self.on("CLER", self._clear_faults)
        self.on("WHAT?", lambda: "5")
        self.on("RSTO", self.reset)

    def queue_error(self, code: int) -> None:
        """A positive code is a set of fault bits. Mistakes on the bus show only in `*ESR?`."""
        super().queue_error(code)
        self.faults |= max(code, 0)

    def play_until(self, time: float) -> bool:
        self.circuit.temperature = self._approach.celsius(time) + _KELVIN
        return False

    def change(self, key: str, value: Any) -> None:
        super().change(key, value)
        self._steer()

    def reset(self) -> None:
        super().reset()
        self._points = _factory_set_points()
        self._steer()

    @property
    def _point(self) -> dict[str, float]:
        return self._points[int(self.settings["SETN"])]

    def _get(self, header: str) -> str:
        return f"{self._point[header]:g}"

    def _set(self, header: str, value: float) -> None:
        if header == "SETP" and not self.settings["LLIM"] <= value <= self.settings["ULIM"]:
            raise ScpiError(OUT_OF_RANGE)
        self._point[header] = round(value, 1)
        self._steer()

    def _steer(self) -> None:
        now, point, settings = self.clock.now(), self._point, self.settings
        lowest = settings["LLIM"] if settings["COOL"] else _ROOM
        air = min(max(point["SETP"], lowest), settings["ULIM"])
        target = air if settings["FLOW"] and settings["HEAD"] else _ROOM
        ramp = 0 if _NO_RAMP in self.variants else point["RAMP"]
        rate = min(ramp / 60 or _FASTEST, _FASTEST)
        old = self._approach
        if (target, rate, point["WNDW"]) == (old.target, old.rate, old.window):
            return
        self.circuit.catch_up(now)
        if self not in self.circuit.players:
            self.circuit.players.append(self)
        air = old.air(now)
        self._approach = _Approach(now, air, target, rate, point["WNDW"], air - old.celsius(now))

    def _temperature(self) -> str:
        now = self.clock.now()
        if abs(self._approach.celsius(now) + _KELVIN - self.circuit.temperature) > 0.5:
            self.circuit.catch_up(now)  # so that the sample ages at the temperatures on the way
        return f"{round(self._approach.celsius(now), 1):g}"

    def _status(self) -> int:
        now, approach, point = self.clock.now(), self._approach, self._point
        if now - approach.start >= _STATUS_DELAY:
            aimed = self.settings["FLOW"] and abs(approach.target - point["SETP"]) <= point["WNDW"]
            soaked = aimed and now >= approach.arrival + point["SOAK"]
            self._stale_status = _AT_TEMPERATURE if soaked else _NOT_AT_TEMPERATURE
        self._latched |= self._stale_status
        return self._stale_status

    def _conditions(self) -> str:
        settings = self.settings
        bits = {
            8: True,  # operated by hand, not by a program of its own
            6: _STARTING not in self.variants,
            5: settings["FLOW"],
            4: settings["DUTM"],
            3: not settings["COOL"],
            2: not settings["HEAD"],
        }
        return str(sum(1 << bit for bit, is_set in bits.items() if is_set))

    def _take_latched(self) -> str:
        latched, self._latched = self._status() | self._latched, 0
        return str(latched)

    def _clear_faults(self) -> None:
        self.faults = 0


def _factory_set_points() -> list[dict[str, float]]:
    return [{"SETP": each, "WNDW": 1.0, "SOAK": 30, "RAMP": 9999} for each in (125, _ROOM, -55)]
