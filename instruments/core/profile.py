"""The user's own conditions and limits for a device."""

from typing import Any, Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from instruments.core.errors import Refused
from instruments.core.settings import (
    Amperes,
    Celsius,
    PositiveVolts,
    Seconds,
    Settings,
    Siemens,
    Volts,
)

SETTLE_WIDTHS = 150
STEP_UNITS = {
    "voltage": "V",
    "compliance": "A",
    "amplitude": "V",
    "width": "s",
    "time": "s",
    "gate": "V",
}


class Limits(Settings):
    """What a terminal may be given. Voltages count from the reference terminal and from ground."""

    voltage: tuple[Volts, Volts]
    current: Amperes

    @model_validator(mode="after")
    def _includes_zero(self) -> Self:
        if not self.voltage[0] <= 0 <= self.voltage[1]:
            raise ValueError("voltage must be [lowest, highest], with 0 V between them")
        return self


class ReadSettings(Settings):
    voltage: Volts | None = None
    compliance: Amperes | None = None
    time: Seconds = 1e-3
    mode: Literal["fast", "smu"] | None = None  # in place of the choice that the bench would make
    gate: Volts | None = None


class Switching(Settings):
    """How to set or reset: by a DC sweep to `voltage`, or by pulses. Signs give the polarity."""

    voltage: Volts | None = None
    compliance: Amperes | None = None
    amplitude: Volts | None = None
    width: Seconds | None = None
    burst: PositiveInt | None = None  # pulses in one nominal step, for a device that needs many
    gate: Volts | None = None  # on a select transistor, which then limits the current


class FormingConditions(Settings):
    """The forming sweep. Its voltage is also a limit, which only `forming` may use."""

    voltage: Volts
    compliance: Amperes
    gate: Volts | None = None


class HotLimit(Settings):
    """The most that an unselected cell may see for minutes, at up to this temperature."""

    voltage: PositiveVolts
    temperature: Celsius


class Profile(Settings):
    name: str = "device"
    drive: str = "top"  # swept and read
    reference: str = "bottom"  # held at 0 V
    gate: str | None = None
    pulsed: str | None = None  # takes the programming pulses; `drive` if not given
    limits: dict[str, Limits] = Field(min_length=1)
    read: ReadSettings = Field(default_factory=ReadSettings)
    set: Switching = Field(default_factory=Switching)
    reset: Switching = Field(default_factory=Switching)
    forming: FormingConditions | None = None
    conductance: tuple[Siemens, Siemens] | None = None  # the nominal range at the read voltage
    levels: tuple[Siemens, ...] | None = None  # the states of a multi-level cell, lowest first
    area: PositiveFloat | None = None  # in m²
    entropy_voltage: tuple[Volts, Volts] | None = None
    disturb_limit: PositiveVolts | None = None  # on an unselected cell, during pulses
    dc_disturb_limit: PositiveVolts | None = None  # the same, for minutes
    hot_disturb_limit: HotLimit | None = None
    pulse_budget: PositiveInt | None = None  # for one cell in one run

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.drive not in self.limits:
            raise ValueError(f"limits must give the voltage and current of terminal '{self.drive}'")
        if self.conductance and self.conductance[0] >= self.conductance[1]:
            raise ValueError("conductance must be [lowest, highest]")
        if self.read.voltage == 0:
            raise ValueError("the read voltage cannot be 0 V")
        for name in ("read", "set", "reset", "forming"):
            if self.get(f"{name}.gate") is not None and self.gate is None:
                raise ValueError(f'{name}.gate needs a gate terminal, such as gate = "gate"')
        return self

    @property
    def settling_time(self) -> float:
        """The usual wait after a pulse, in which what is volatile fades."""
        return SETTLE_WIDTHS * (self.set.width or 0.0)

    @property
    def select_gate(self) -> str | None:
        """The gate of a transistor in series with the cell, as in 1T1R. Pulses go elsewhere."""
        return None if self.gate == self.pulse_terminal else self.gate

    @property
    def has_selector(self) -> bool:
        """Whether a positive gate voltage connects the cell, and 0 V shuts it off."""
        return bool(self.select_gate) and (self.read.gate or 0.0) > 0

    def way_of(self, volts: float) -> str:
        """Whether a voltage of this sign on the pulsed terminal would "set" or "reset"."""
        sets = self.set.amplitude or self.set.voltage or -(self.reset.amplitude or -1.0)
        return "set" if volts * sets >= 0 else "reset"

    def held_for(self, operation: str) -> dict[str, float]:
        """The gate's voltage during "read", "set", "reset" or "forming", if it has one."""
        volts = self.get(f"{operation}.gate")
        return {} if self.gate is None or volts is None else {self.gate: volts}

    @property
    def pulse_terminal(self) -> str:
        return self.pulsed or self.drive

    def limits_of(self, terminal: str) -> Limits:
        """A terminal with no stated limits may only be held at 0 V."""
        if terminal in self.limits:
            return self.limits[terminal]
        return Limits(voltage=(0, 0), current=max(each.current for each in self.limits.values()))

    def get(self, path: str) -> Any:
        """The entry at a dotted path such as `set.voltage`, or None."""
        value: Any = self
        for name in path.split("."):
            value = getattr(value, name, None)
        return value

    def need(self, path: str) -> Any:
        if (value := self.get(path)) is None:
            raise Refused(f"The bench file has no device.{path}. Add it to the [device] table.")
        return value
