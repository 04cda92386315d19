"""Checks every request against the device profile, and keeps count of the stress it allows."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from instruments.errors import Refused, unknown
from instruments.profile import Limits, Profile
from instruments.requests import Stress
from instruments.units import format_quantity
from instruments.wiring import PULSER_RESISTANCE, PulseProtection

_ROUNDING = 1e-9  # relative slack, so that a limit can be met exactly


@dataclass
class Exposure:
    """The worst that some requests can do to the device."""

    lowest: float = 0.0
    highest: float = 0.0
    current: float = 0.0
    pulses: int = 0


class Limiter:
    def __init__(
        self, profile: Profile, terminals: Iterable[str], protection: PulseProtection | None
    ) -> None:
        self.profile = profile
        self._terminals = {*terminals, profile.drive, profile.reference, *profile.limits}
        self._protection = protection
        self.forming = False
        self.exposure = Exposure()
        self._cell = 0
        self._pulses_of: dict[int, int] = {}

    def restart(self, *, forming: bool) -> None:
        self.forming, self.exposure, self._pulses_of = forming, Exposure(), {}

    def turn_to(self, cell: int) -> None:
        """Each cell of an array has its own count of pulses."""
        self._pulses_of[self._cell] = self.exposure.pulses
        self._cell, self.exposure.pulses = cell, self._pulses_of.get(cell, 0)

    def limits(self, terminal: str) -> Limits:
        """A terminal with no stated limits may only be held at 0 V."""
        if terminal not in self._terminals:
            raise unknown("terminal", terminal, self._terminals)
        stated = self.profile.limits
        limits = stated.get(terminal) or Limits(
            voltage=(0, 0), current=max(each.current for each in stated.values())
        )
        if self.forming and self.profile.forming and terminal == self.profile.drive:
            reach = (*limits.voltage, self.profile.forming.voltage)
            return Limits(voltage=(min(reach), max(reach)), current=limits.current)
        return limits

    def admit(self, stresses: Iterable[Stress], held: Mapping[str, float], total: Exposure) -> None:
        """Add simultaneous stresses to `total`, or refuse them. `held` gives standing biases."""
        stresses = list(stresses)
        spans = {terminal: (voltage, voltage) for terminal, voltage in held.items()}
        spans |= {stress.terminal: (stress.low, stress.high) for stress in stresses}
        floor, ceiling = spans.get(self.profile.reference, (0.0, 0.0))
        for terminal, (low, high) in spans.items():
            self._check_voltage(terminal, low, high)
            if terminal != self.profile.reference and (floor or ceiling):
                self._check_voltage(terminal, low - ceiling, high - floor)
        currents = [self._worst_current(stress) for stress in stresses]
        pulses = total.pulses + sum(stress.pulses for stress in stresses)
        self.check_budget(pulses)
        total.lowest = min([total.lowest, *(stress.low for stress in stresses)])
        total.highest = max([total.highest, *(stress.high for stress in stresses)])
        total.current = max([total.current, *currents])
        total.pulses = pulses

    def check_budget(self, pulses: int) -> None:
        budget = self.profile.pulse_budget
        if budget is not None and pulses > budget:
            raise Refused(
                f"This would bring one cell to {pulses:,} pulses, over the device's budget of "
                f"{budget:,}. Ask for fewer, or raise device.pulse_budget in the bench file."
            )

    def _check_voltage(self, terminal: str, *voltages: float) -> None:
        low, high = self.limits(terminal).voltage
        for voltage in voltages:
            if not low * (1 + _ROUNDING) <= voltage <= high * (1 + _ROUNDING):
                raise Refused(
                    f"{format_quantity(voltage, 'V')} on '{terminal}' is outside the device's "
                    f"limits of {format_quantity(low, 'V')} to {format_quantity(high, 'V')}. "
                    f"Use a smaller voltage, or change device.limits.{terminal} in the bench file."
                )

    def _worst_current(self, stress: Stress) -> float:
        limit = self.limits(stress.terminal).current
        if stress.compliance is None:
            return self._worst_pulse_current(stress, limit) if stress.pulses else 0.0
        if not 0 < stress.compliance <= limit * (1 + _ROUNDING):
            raise Refused(
                f"A compliance of {format_quantity(stress.compliance, 'A')} on '{stress.terminal}' "
                f"is not within the device's limit of {format_quantity(limit, 'A')}. Use a smaller "
                f"positive one, or change device.limits.{stress.terminal} in the bench file."
            )
        return stress.compliance if stress.low or stress.high else 0.0

    def _worst_pulse_current(self, stress: Stress, limit: float) -> float:
        protection = self._protection
        if protection is None:
            raise Refused(
                "Pulse generators have no compliance, so this bench refuses pulses. Add a [pulses] "
                "table with voltage_limit and one of series_resistor, series_transistor = true "
                "or unlimited_current = true."
            )
        peak = max(-stress.low, stress.high)
        if peak > protection.voltage_limit * (1 + _ROUNDING):
            raise Refused(
                f"A pulse of {format_quantity(peak, 'V')} is over the bench's limit of "
                f"{format_quantity(protection.voltage_limit, 'V')}. Use a smaller amplitude, or "
                "raise pulses.voltage_limit in the bench file."
            )
        if protection.series_transistor:
            return limit
        into_short = peak / ((protection.series_resistor or 0.0) + PULSER_RESISTANCE)
        if into_short > limit and not protection.unlimited_current:
            raise Refused(
                f"A pulse of {format_quantity(peak, 'V')} can drive "
                f"{format_quantity(into_short, 'A')} through the series resistor, over the "
                f"device's limit of {format_quantity(limit, 'A')}. Fit at least "
                f"{format_quantity(math.ceil(peak / limit), 'ohm')}, or use a smaller amplitude."
            )
        return into_short
