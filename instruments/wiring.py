"""How a device's terminals reach the instruments, and what protects it from pulses."""

from typing import Any, Self

from pydantic import NonNegativeInt, PositiveInt, model_validator

from instruments.settings import Ohms, PositiveVolts, Settings


class Terminal(Settings):
    """The channels cabled to one terminal. In a bench file it may also be "ground" or "open"."""

    smu: PositiveInt | None = None
    pulser: PositiveInt | None = None
    selector: NonNegativeInt | None = None  # the port that switches between the two
    ground: bool = False

    @model_validator(mode="before")
    @classmethod
    def _from_word(cls, value: Any) -> Any:
        if isinstance(value, str):
            if value.lower() not in ("ground", "open"):
                raise ValueError('must be "ground", "open" or channels such as { smu = 1 }')
            return {"ground": value.lower() == "ground"}
        return value

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if self.ground and (self.smu or self.pulser):
            raise ValueError("a grounded terminal cannot also have a source")
        return self


class PulseProtection(Settings):
    """Pulse generators have no compliance, so a bench file says what limits their current."""

    voltage_limit: PositiveVolts
    series_resistor: Ohms | None = None  # in the lead of the device's drive terminal
    series_transistor: bool = False
    unlimited_current: bool = False

    @model_validator(mode="after")
    def _limits_current(self) -> Self:
        if not (self.series_resistor or self.series_transistor or self.unlimited_current):
            raise ValueError(
                "give series_resistor, series_transistor = true or unlimited_current = true"
            )
        return self
