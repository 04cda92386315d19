"""Temptronic ATS ThermoStream, over GPIB. Not yet tried on hardware."""

import math
from collections.abc import Callable
from typing import ClassVar

from instruments.core.checks import check_range
from instruments.core.clock import Clock
from instruments.core.errors import InstrumentError
from instruments.core.units import ROOM
from instruments.transport.link import Link
from instruments.transport.scpi import ScpiInstrument, finite, whole

AMBIENT = 25.0

_HOT_POINT, _AMBIENT_POINT, _COLD_POINT = range(3)
_SETTABLE = (-99.9, 225.0)
_INVALID_ABOVE = 400.0
_CYCLE_SCREENS = (0, 6)
_AT_TEMPERATURE = 1
_COMPRESSOR_OFF, _FLOW_ON, _READY = 8, 32, 64
_NO_RAMP = 9999  # K/min
_POLL = 2.0
_PATIENCE = 1800.0  # seconds allowed beyond the ramp and the soak
_CLEARING_TIME = 4.0
_FAULTS = {
    1: "overheat",
    2: "air open loop",
    4: "set point out of range",
    8: "low air flow",
    16: "low air pressure",
    32: "air sensor open",
    128: "internal error",
    256: "device sensor open loop",
    512: "flow sensor failure",
    16384: "no device sensor selected",
}
_TP04300_FAULTS = _FAULTS | {32: "no purge flow"}


class Temptronic(ScpiInstrument):
    """Not built on pymeasure's ATS drivers, which clip set points and time out in silence.

    It never moves the head, which could hit the probes.
    """

    title: ClassVar[str] = "Temptronic ThermoStream"
    identity_pattern: ClassVar[str] = r"TEMPTRONIC|THERMOSTREAM|INTEST|\bATS-?\d"

    def __init__(
        self, link: Link, clock: Clock, allowed: tuple[float, float], window: float, soak: float
    ) -> None:
        super().__init__(link, clock)
        self._allowed = sorted(allowed)
        self._window = round(window, 1)
        self._soak = soak
        self._held = False  # at a temperature that `settle` was given
        self.resting = _nearest_set_point(AMBIENT, *self._allowed)

    def check(self, celsius: float) -> None:
        low, high = self._allowed
        check_range("The temperature", celsius, low, high, "degC", "the bench's [thermal] range")
        check_range("The temperature", celsius, *_SETTABLE, "degC", f"the {self.title}")

    def temperature(self) -> float:
        celsius = self.query("TEMP?", finite)
        if celsius > _INVALID_ABOVE:
            raise InstrumentError(
                f"The {self.title} has no valid temperature. Check its thermocouple."
            )
        return celsius

    def settle(self, celsius: float) -> None:
        """Return once the temperature has stayed within the window for the soak time."""
        self.check(celsius)
        self.clock.check_stop()
        target = round(celsius, 1)
        self._check_ready(target)
        try:
            self._approach(target, {"WNDW": self._window, "SOAK": round(self._soak)}, "FLOW 1")
        except InstrumentError:
            self.rest()  # the chosen set point may still hold someone else's value
            raise
        self._held = True
        self._wait_for(
            target,
            lambda celsius: round(abs(celsius - target), 3) <= self._window,
            self._reports_settled,
            f"within {self._window:g} K of {target:g} °C",
            "Check the air supply, the compressor and the air limits, or widen thermal.window.",
        )

    def rest(self) -> None:
        """Aim for the resting temperature, whoever set another. The air stays on or off."""
        self._held = False
        try:
            self._aim_for_rest()
        except InstrumentError:
            self._aim_for_rest()  # over a fresh link; doing it twice does no harm

    def come_to_rest(self) -> None:
        """The sample lags behind the air, so a reading at rest must last for a soak.

        With the head up or the air off, the machine never reports a soak, and a hot reading is
        the only sign that the sample may be hot too.
        """
        try:
            if self._held:
                self._approach(self.resting, {})
        finally:
            self.rest()
        if self.is_at_rest(self.temperature()) and (
            self._reports_settled() or not self._blows_on_the_sample()
        ):
            return
        self._wait_for(
            self.resting,
            self.is_at_rest,
            lambda: True,
            f"near {self.resting:g} °C",
            "Do not touch the sample. Check that the air is on and the head is down.",
        )

    def wait_until_steady(self) -> None:
        celsius = None if self._held else self.sample_temperature()
        if celsius is not None and not self.is_at_rest(celsius):
            self.come_to_rest()

    def sample_temperature(self) -> float | None:
        """With its head up and no sensor on the sample, it measures only its own air."""
        near = self.query("HEAD?", whole) or self.query("DUTM?", whole)
        return self.temperature() if near else None

    def is_at_rest(self, celsius: float) -> bool:
        """Whether this is the resting temperature, that of a room, or between the two."""
        lowest = min(self.resting - self._window, ROOM[0])
        return lowest <= celsius <= max(self.resting + self._window, ROOM[1])

    def reads_the_sample(self) -> bool:
        """If not, `temperature` is that of the air in the head."""
        return bool(self.query("DUTM?", whole)) or self._blows_on_the_sample()

    def errors(self) -> list[tuple[int, str]]:
        """Read the fault bits and clear them."""
        bits = self.query("EROR?", whole)
        if bits:
            self.send("CLER")
            self.clock.wait(_CLEARING_TIME)
        codes = [1 << bit for bit in range(bits.bit_length()) if bits >> bit & 1]
        names = _TP04300_FAULTS if "TP04" in self.identity.upper() else _FAULTS
        return [(code, names.get(code, "fault")) for code in codes]

    def make_safe(self) -> None:
        """The temperature stays: a sudden change harms a sample more than a steady one."""

    def _forget_errors(self) -> None:
        """Its faults are those of the machine, so they stand until `errors` reports them."""

    def _check_ready(self, target: float) -> None:
        self.raise_errors("idle")
        if self._on_cycle_screen():
            raise InstrumentError(
                f"The {self.title} is on its cycle screen. Go to the operator screen."
            )
        if not (self.query("HEAD?", whole) or self.query("DUTM?", whole)):
            raise InstrumentError(
                f"The {self.title} has its head up and measures only its own air, so the sample "
                "would not follow. Lower the head yourself, or control on a sensor at the sample."
            )
        if not (conditions := self.query("AUXC?", whole)) & _READY:
            raise InstrumentError(f"The {self.title} is still starting up. Wait until it is ready.")
        if conditions & _COMPRESSOR_OFF and target < ROOM[0]:
            raise InstrumentError(
                f"The {self.title} cannot reach {target:g} °C with its compressor off. Start that "
                "at the panel."
            )
        low, high = self.query("LLIM?", finite), self.query("ULIM?", finite)
        owner = f"the {self.title}, with the air limits set at its panel,"
        check_range("The temperature", target, low, high, "degC", owner)

    def _on_cycle_screen(self) -> bool:
        return self.query("WHAT?", whole) in _CYCLE_SCREENS

    def _blows(self) -> bool:
        return bool(self.query("AUXC?", whole) & _FLOW_ON)

    def _blows_on_the_sample(self) -> bool:
        return self._blows() and bool(self.query("HEAD?", whole))

    def _reports_settled(self) -> bool:
        return bool(self.query("TECR?", whole) & _AT_TEMPERATURE)

    def _aim_for_rest(self) -> None:
        if not self._on_cycle_screen():
            if self.query("SETP?", finite) != self.resting:
                self._aim(self.resting, {})
        elif self._blows():
            raise InstrumentError(
                f"The {self.title} is on its cycle screen with the air on, so it may be heating "
                "or cooling the sample. Stop the cycle, and go to the operator screen."
            )

    def _approach(self, target: float, others: dict[str, float], *starting: str) -> None:
        """Move the set point at the rate that the panel has for the target. A TP04300 keeps to
        that rate by itself only while it cycles. `starting` is sent with the first step in force.
        """
        origin = self.temperature()
        self._aim(target, others)  # only the chosen set point tells its rate
        per_minute = self.query("RAMP?", finite)
        distance = target - origin
        seconds = 60 * abs(distance) / per_minute if 0 < per_minute < _NO_RAMP else 0.0
        steps = math.ceil(seconds / _POLL)
        for step in range(1, steps):
            self._aim(round(origin + distance * step / steps, 1), {})
            if step == 1:
                self.send(*starting)
            self.raise_errors(f"going to {target:g} °C")
            self.clock.sleep(_POLL)
        if steps > 1:
            self._aim(target, others)
        else:
            self.send(*starting)

    def _aim(self, celsius: float, others: dict[str, float]) -> None:
        point = _COLD_POINT if celsius <= 20 else _AMBIENT_POINT if celsius < 30 else _HOT_POINT
        settings = {"SETN": point, "SETP": celsius, **others}
        # One message, so that the air never heads for the value that this set point held before.
        self.send(";".join(f"{header} {value:g}" for header, value in settings.items()))
        self.confirm(settings)

    def _wait_for(
        self,
        target: float,
        is_near: Callable[[float], bool],
        machine_agrees: Callable[[], bool],
        where: str,
        advice: str,
    ) -> None:
        """The soak is timed here too, since the instrument's bit may describe the last target."""
        start = self.clock.now()
        per_minute = self.query("RAMP?", finite)
        ramp = 60 * abs(target - self.temperature()) / per_minute if per_minute > 0 else 0.0
        entered = None
        while True:
            self.raise_errors(f"going to {target:g} °C")
            celsius, now = self.temperature(), self.clock.now()
            if not is_near(celsius):
                entered = None
            elif entered is None:
                entered = now
            elif now - entered >= self._soak and machine_agrees():
                return
            if now - start > _PATIENCE + ramp + 2 * self._soak:
                raise InstrumentError(
                    f"The temperature did not settle {where} in {(now - start) / 60:.0f} min, "
                    f"and is {celsius:g} °C. {advice}"
                )
            self.clock.sleep(_POLL)


def _nearest_set_point(celsius: float, low: float, high: float) -> float:
    """Set points go in tenths of a degree, so the ends of the range are rounded inwards."""
    lowest, highest = math.ceil(round(low * 10, 6)), math.floor(round(high * 10, 6))
    return min(max(round(celsius * 10), lowest), highest) / 10
