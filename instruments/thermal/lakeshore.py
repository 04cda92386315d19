"""Lake Shore 335 and 336 temperature controllers. Not yet tried on hardware."""

import math
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

from instruments.core.checks import check_range
from instruments.core.clock import Clock
from instruments.core.errors import InstrumentError, Refused
from instruments.core.units import ROOM, ZERO_CELSIUS
from instruments.transport.link import Link
from instruments.transport.scpi import ScpiInstrument, finite, whole

HEATER_RANGES = ("off", "low", "medium", "high")

_INPUTS = {1: "A", 2: "B", 3: "C", 4: "D"}
_CLOSED_LOOP, _KELVIN, _CELSIUS = 1, 1, 2
_PAUSE = 0.05  # that it needs after each message
_POLL = 2.0
_PATIENCE, _PROGRESS = 600.0, 0.1  # the seconds in which it must come so many kelvin nearer
_SETTLING = 3600.0  # seconds allowed from the first time in the window, beyond the soak
_OVERSHOOT = 5.0  # kelvin above the bench's range
_EVENTS = {32: "unknown command", 16: "cannot execute", 4: "query error"}
_HEATER_FAULTS = {1: "heater open", 2: "heater shorted"}
_SENSOR_FAULTS = {1: "invalid", 16: "below its range", 32: "above its range", 64: "zero"}


class HeaterLoop(NamedTuple):
    """What the bench file says. Temperatures are in °C."""

    allowed: tuple[float, float]
    window: float
    soak: float
    output: int
    heater_range: str
    sensor: str | None  # at the sample, if that is not the loop's own
    resting: float


def _fields(count: int) -> Callable[[str], list[float]]:
    def parse(reply: str) -> list[float]:
        if len(values := [finite(each) for each in reply.split(",")]) != count:
            raise ValueError(reply)
        return values

    return parse


class LakeShore(ScpiInstrument):
    """It only heats, and has no flag for a settled temperature, so that is judged here.

    The PID values, the sensor curves and the heater's set-up stay as the operator made them.
    """

    title: ClassVar[str] = "Lake Shore controller"
    identity_pattern: ClassVar[str] = r"LSCI,\s*MODEL33[56]\b"

    _last_message = -math.inf

    def __init__(self, link: Link, clock: Clock, loop: HeaterLoop) -> None:
        super().__init__(link, clock)
        self.resting = loop.resting
        self._loop = loop
        self._held = False  # at a temperature that `settle` was given
        if "335" in self.identity.split(",")[1] and loop.sensor in ("C", "D"):
            raise Refused(f"A 335 has no input {loop.sensor}. Name A or B as its sensor.")
        self._forget_errors()

    def check(self, celsius: float) -> None:
        low, high = sorted(self._loop.allowed)
        check_range("The temperature", celsius, low, high, "degC", "the bench's [thermal] range")
        if celsius < self.resting - self._loop.window:
            raise Refused(
                f"The {self.title} only heats, and {celsius:g} °C is below the {self.resting:g} °C "
                "of a stage that is left alone. If yours is cooled, give that as thermal.resting."
            )

    def temperature(self) -> float:
        return self._read(self._loop.sensor or self._control_input())

    def sample_temperature(self) -> float:
        return self.temperature()

    def is_at_rest(self, celsius: float) -> bool:
        """With its heater off, a stage can be no colder than it is."""
        in_a_room = ROOM[1] if self.resting >= ROOM[0] else -math.inf
        return celsius <= max(self.resting + self._loop.window, in_a_room)

    def settle(self, celsius: float) -> None:
        """Return once the temperature has stayed within the window for the soak time."""
        self.check(celsius)
        self.clock.check_stop()
        self._held = True
        try:
            self._aim(celsius)
            self._wait_for(
                celsius,
                lambda now: round(abs(now - celsius), 3) <= self._loop.window,
                "Check that the sensor is on the stage, the PID values and thermal.heater_range.",
            )
        except InstrumentError:
            self.rest()  # a heater that cannot be followed may be running away
            raise

    def rest(self) -> None:
        """Turn the heater off, whoever turned it on."""
        self._held = False
        try:
            self._set_range(0)
        except InstrumentError:
            self._set_range(0)  # over a fresh link; doing it twice does no harm

    def come_to_rest(self) -> None:
        self.rest()
        if not self.is_at_rest(self.temperature()):
            advice = "Do not touch the sample. If the stage rests there, give thermal.resting."
            self._wait_for(self.resting, self.is_at_rest, advice)

    def wait_until_steady(self) -> None:
        if not self._held and not self.is_at_rest(self.temperature()):
            self.come_to_rest()

    def other_heater_is_on(self) -> bool:
        return bool(self.query(f"RANGE? {3 - self._loop.output}", whole))

    def cut_out(self) -> float | None:
        """The temperature above which it turns its heaters off by itself, if one is set."""
        kelvin = self.query(f"TLIMIT? {self._control_input()}", finite)
        return kelvin - ZERO_CELSIUS if kelvin else None

    def errors(self) -> list[tuple[int, str]]:
        """It has no queue. Reading its two registers clears them."""
        events = self.query("*ESR?", whole)
        heater = self.query(f"HTRST? {self._loop.output}", whole)
        found = [(bit, text) for bit, text in _EVENTS.items() if events & bit]
        return found + [(heater, _HEATER_FAULTS.get(heater, "heater fault"))] * bool(heater)

    def make_safe(self) -> None:
        """The temperature stays, for the next run. `rest` is what turns the heater off."""

    def write(self, command: str, **options: Any) -> None:
        self.clock.wait(self._last_message + _PAUSE - self.clock.now())
        super().write(command, **options)
        self._last_message = self.clock.now()

    def read(self, **options: Any) -> str:
        reply: str = super().read(**options)
        self._last_message = self.clock.now()
        return reply

    def _read(self, sensor: str) -> float:
        """A bad sensor gives a number too, so its status is asked for."""
        kelvin = self.query(f"KRDG? {sensor}", finite)
        if (status := self.query(f"RDGST? {sensor}", whole)) or kelvin <= 0:
            why = ", ".join(text for bit, text in _SENSOR_FAULTS.items() if status & bit)
            raise InstrumentError(
                f"The {self.title} has no valid reading on input {sensor} "
                f"({why or 'beyond its range'}). Check that sensor, its cable and its curve."
            )
        return round(kelvin - ZERO_CELSIUS, 4)

    def _control_input(self) -> str:
        mode, sensor, _ = self.query(f"OUTMODE? {self._loop.output}", _fields(3))
        if mode != _CLOSED_LOOP or sensor not in _INPUTS:
            raise InstrumentError(
                f"Output {self._loop.output} of the {self.title} is not in closed-loop PID mode on "
                "an input from A to D. Set that under Output Setup, or name another thermal.output."
            )
        return _INPUTS[int(sensor)]

    def _aim(self, celsius: float) -> None:
        """The heater comes on last, so that it never heads for an old set point."""
        output, sensor = self._loop.output, self._control_input()
        units = self.query(f"INTYPE? {sensor}", _fields(5))[4]
        if units not in (_KELVIN, _CELSIUS):
            raise InstrumentError(
                f"Input {sensor} of the {self.title} is shown in sensor units, so a set point "
                "would be too. Choose kelvin or Celsius under Input Setup."
            )
        offset, present = ZERO_CELSIUS * (units == _KELVIN), self._read(sensor)
        ramps, rate = self.query(f"RAMP? {output}", _fields(2))
        if ramps:  # a ramp starts from the old set point, which may be far above both
            self.send(f"RAMP {output},0,{rate:g}")
            try:
                self._set_point(present + offset)
            finally:
                self.send(f"RAMP {output},1,{rate:g}")
            self.send(f"SETP {output},{celsius + offset:.3f}")
        else:
            self._set_point(celsius + offset)
        self.raise_errors(f"being set to {celsius:g} °C")
        self._set_range(HEATER_RANGES.index(self._loop.heater_range))

    def _set_point(self, value: float) -> None:
        self.send(f"SETP {self._loop.output},{value:.3f}")
        if abs((found := self.query(f"SETP? {self._loop.output}", finite)) - value) > 0.02:
            raise InstrumentError(
                f"The {self.title} took a set point of {found:g} for {value:g}. Check the limit "
                "of the sensor's curve."
            )

    def _set_range(self, wanted: int) -> None:
        self.send(f"RANGE {self._loop.output},{wanted}")
        if self.query(f"RANGE? {self._loop.output}", whole) != wanted:
            raise InstrumentError(
                f"The {self.title} did not set its heater to {HEATER_RANGES[wanted]}. Check its "
                "panel for a fault or a temperature limit."
            )

    def _check_heating(self, celsius: float, began_at: float) -> None:
        """The loop's own sensor may be far hotter than one at the sample."""
        hottest = max(celsius, self._read(self._control_input())) if self._loop.sensor else celsius
        if hottest > max(*self._loop.allowed, began_at) + _OVERSHOOT:
            raise InstrumentError(
                f"The stage is at {hottest:g} °C, over the bench's [thermal] range, so its heater "
                "was turned off. Check the PID values, or use a lower thermal.heater_range."
            )
        if not self.query(f"RANGE? {self._loop.output}", whole):
            raise InstrumentError(
                f"The {self.title} has turned its heater off at {celsius:g} °C. Check its "
                "temperature limit."
            )

    def _wait_for(self, target: float, is_near: Callable[[float], bool], advice: str) -> None:
        nearest, entered, deadline = math.inf, None, math.inf
        began_at = self.temperature()
        while True:
            self.raise_errors(f"going to {target:g} °C")
            celsius, now = self.temperature(), self.clock.now()
            if self._held:
                self._check_heating(celsius, began_at)
            if is_near(celsius):
                if nearest:
                    nearest, deadline = 0.0, now + _SETTLING + self._loop.soak
                entered = now if entered is None else entered
                if now - entered >= self._loop.soak:
                    return
            else:
                entered = None
                if abs(celsius - target) < nearest - _PROGRESS:
                    nearest, deadline = abs(celsius - target), now + _PATIENCE
            if now > deadline:
                raise InstrumentError(
                    f"The temperature is {celsius:g} °C, and does not settle at {target:g} °C. "
                    f"{advice}"
                )
            self.clock.sleep(_POLL)
