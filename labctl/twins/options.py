"""What the user can tell a fit."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, PositiveInt, model_validator

from instruments.core.settings import Celsius, Seconds, Settings, Siemens, Volts


def _between_commas(value: Any) -> Any:
    return [word.strip() for word in value.split(",")] if isinstance(value, str) else value


class FitOptions(Settings):
    """Conditions apply only to the files that do not record their own."""

    data: Literal["iv", "pulses", "noise", "retention"] | None = None
    set_amplitude: Volts | None = None
    reset_amplitude: Volts | None = None
    set_width: Seconds | None = None
    reset_width: Seconds | None = None
    read_voltage: Volts | None = None
    read_time: Seconds | None = None
    step_time: Seconds | None = None
    temperature: Celsius | None = None
    range: Annotated[tuple[Siemens, Siemens], BeforeValidator(_between_commas)] | None = None
    burst: PositiveInt | None = None
    free: Annotated[tuple[str, ...], BeforeValidator(_between_commas)] | None = None
    time_limit: Seconds = 20.0

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if 0 in (self.set_amplitude, self.reset_amplitude, self.read_voltage):
            raise ValueError("amplitudes and the read voltage cannot be 0 V")
        if (self.set_amplitude or 0) * (self.reset_amplitude or 0) > 0:
            raise ValueError("set_amplitude and reset_amplitude must have opposite signs")
        if self.range and self.range[0] >= self.range[1]:
            raise ValueError("range must be lowest,highest")
        return self
