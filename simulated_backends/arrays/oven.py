"""The temperature of what is simulated in bulk."""

from typing import Protocol

from simulated_backends.devices.base import ROOM_TEMPERATURE

_ZERO_CELSIUS = 273.15


class Heated(Protocol):
    def set_temperature(self, kelvin: float) -> None: ...


class Oven:
    """An ideal temperature source: exact, and there at once."""

    resting = ROOM_TEMPERATURE - _ZERO_CELSIUS

    def __init__(self, *contents: Heated) -> None:
        self._contents = contents
        self._kelvin = ROOM_TEMPERATURE

    def check(self, celsius: float) -> None:
        """It reaches any temperature."""

    def settle(self, celsius: float) -> None:
        self._kelvin = celsius + _ZERO_CELSIUS
        for each in self._contents:
            each.set_temperature(self._kelvin)

    def rest(self) -> None:
        self.settle(self.resting)

    def is_at_rest(self, celsius: float) -> bool:
        return abs(celsius - self.resting) < 1

    def come_to_rest(self) -> None:
        self.rest()

    def wait_until_steady(self) -> None:
        """It always is."""

    def sample_temperature(self) -> float:
        return self.temperature()

    def temperature(self) -> float:
        return self._kelvin - _ZERO_CELSIUS
