"""How a device's terminals reach the instruments, and what protects it from pulses."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from instruments.settings import Hertz, Ohms, PositiveVolts, Settings, measured_in


class Terminal(Settings):
    """The channels cabled to one terminal. In a bench file it may also be "ground" or "open"."""

    smu: PositiveInt | None = None
    pulser: PositiveInt | None = None
    selector: NonNegativeInt | None = None  # the port that switches between the two
    cmu: Literal["high", "low"] | None = None  # the side of the capacitance unit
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
        if self.ground and (self.smu or self.pulser or self.cmu):
            raise ValueError("a grounded terminal cannot also have a source")
        return self


class Amplifier(Settings):
    """The transimpedance amplifier between the device's reference terminal and the scope."""

    gain: Annotated[float, measured_in("V/A")]  # negative if it inverts
    bandwidth: Hertz
    noise: Annotated[float, Field(ge=0), measured_in("A/rtHz")]  # referred to its input
    output_limit: PositiveVolts = 10.0

    @model_validator(mode="after")
    def _has_gain(self) -> Self:
        if self.gain == 0:
            raise ValueError("gain cannot be 0")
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
