"""Follows an array's temperature, since heat lowers the voltage that disturbs its cells."""

from instruments.core.roles import Thermal
from instruments.core.units import ROOM

WARM_ROOM = ROOM[1]  # °C, up to which the usual disturb limits hold


class FollowedThermal:
    """The thermal role, which also remembers how hot the sample is."""

    def __init__(self, thermal: Thermal) -> None:
        self._thermal = thermal
        self.resting = thermal.resting
        self._last: float | None = None
        self._is_held = False

    def celsius(self) -> float:
        """The thermometer is asked only at first, and while a hot sample cools."""
        if self._last is None or (self._last > WARM_ROOM and not self._is_held):
            reading = self.sample_temperature()
            self._last = WARM_ROOM if reading is None else reading
        return self._last

    def is_at_rest(self, celsius: float) -> bool:
        return self._thermal.is_at_rest(celsius)

    def check(self, celsius: float) -> None:
        self._thermal.check(celsius)

    def settle(self, celsius: float) -> None:
        self._last, self._is_held = max(celsius, self._last or celsius), True
        self._thermal.settle(celsius)
        self._last = celsius

    def temperature(self) -> float:
        return self._thermal.temperature()

    def sample_temperature(self) -> float | None:
        return self._thermal.sample_temperature()

    def wait_until_steady(self) -> None:
        self._thermal.wait_until_steady()

    def rest(self) -> None:
        self._is_held = False
        self._thermal.rest()

    def come_to_rest(self) -> None:
        self._is_held = False
        self._thermal.come_to_rest()
