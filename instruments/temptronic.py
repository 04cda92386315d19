"""Temptronic ATS ThermoStream, over GPIB. Not yet tried on hardware."""

from typing import ClassVar

from instruments.checks import check_range
from instruments.clock import Clock
from instruments.errors import InstrumentError
from instruments.link import Link
from instruments.scpi import ScpiInstrument, finite, whole

AMBIENT = 25.0

_HOT_POINT, _AMBIENT_POINT, _COLD_POINT = range(3)
_SETTABLE = (-99.9, 225.0)
_INVALID_ABOVE = 400.0
_CYCLE_SCREENS = (0, 6)
_AT_TEMPERATURE = 1
_POLL = 2.0
_PATIENCE = 1800.0  # seconds allowed beyond the ramp and the soak
_CLEARING_TIME = 4.0
_FAULTS = {
    1: "overheat",
    2: "air open loop",
    8: "low air flow",
    16: "low air pressure",
    32: "air sensor open",
    16384: "no device sensor selected",
}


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
        self._changed = False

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
        self._changed = True
        try:
            self._aim(target, {"WNDW": self._window, "SOAK": round(self._soak)})
        except InstrumentError:
            self._aim(AMBIENT, {})  # the chosen set point may still hold someone else's value
            raise
        self._wait_for(target)

    def rest(self) -> None:
        if self._changed:
            self._changed = False
            self._aim(AMBIENT, {})

    def come_to_rest(self) -> None:
        if self._changed:
            self.rest()
            self._wait_for(AMBIENT)

    def errors(self) -> list[tuple[int, str]]:
        """Read the fault bits and clear them."""
        bits = self.query("EROR?", whole)
        if bits:
            self.send("CLER")
            self.clock.wait(_CLEARING_TIME)
        codes = [1 << bit for bit in range(bits.bit_length()) if bits >> bit & 1]
        return [(code, _FAULTS.get(code, "fault")) for code in codes]

    def make_safe(self) -> None:
        """The temperature stays: a sudden change harms a sample more than a steady one."""

    def close(self) -> None:
        try:
            self.rest()
        finally:
            super().close()

    def _forget_errors(self) -> None:
        """Its faults are those of the machine, so they stand until `errors` reports them."""

    def _check_ready(self, target: float) -> None:
        self.raise_errors("idle")
        if self.query("WHAT?", whole) in _CYCLE_SCREENS:
            raise InstrumentError(
                f"The {self.title} is on its cycle screen. Go to the operator screen."
            )
        if not (self.query("HEAD?", whole) or self.query("DUTM?", whole)):
            raise InstrumentError(
                f"The {self.title} has its head up and measures only its own air, so the sample "
                "would not follow. Lower the head yourself, or control on a sensor at the sample."
            )
        low, high = self.query("LLIM?", finite), self.query("ULIM?", finite)
        owner = f"the {self.title}, with the air limits set at its panel,"
        check_range("The temperature", target, low, high, "degC", owner)

    def _aim(self, celsius: float, others: dict[str, float]) -> None:
        point = _COLD_POINT if celsius <= 20 else _AMBIENT_POINT if celsius < 30 else _HOT_POINT
        settings = {"SETN": point, "SETP": celsius, **others}
        # One message, so that the air never heads for the value that this set point held before.
        self.send(";".join(f"{header} {value:g}" for header, value in settings.items()))
        self.confirm(settings)
        self.send("FLOW 1")

    def _wait_for(self, target: float) -> None:
        """The soak is timed here too, since the instrument's bit may describe the last target."""
        start = self.clock.now()
        per_minute = self.query("RAMP?", finite)
        ramp = 60 * abs(target - self.temperature()) / per_minute if per_minute > 0 else 0.0
        entered = None
        while True:
            self.raise_errors(f"going to {target:g} °C")
            celsius, now = self.temperature(), self.clock.now()
            if round(abs(celsius - target), 3) > self._window:
                entered = None
            elif entered is None:
                entered = now
            elif now - entered >= self._soak and self.query("TECR?", whole) & _AT_TEMPERATURE:
                return
            if now - start > _PATIENCE + ramp + 2 * self._soak:
                raise InstrumentError(
                    f"The temperature did not settle within {self._window:g} K of {target:g} °C "
                    f"in {(now - start) / 60:.0f} min, and is {celsius:g} °C. Check the air "
                    "supply, the compressor and the air limits, or widen thermal.window."
                )
            self.clock.sleep(_POLL)
