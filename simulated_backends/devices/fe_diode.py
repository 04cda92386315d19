"""A hafnium-zirconium oxide ferroelectric diode. docs/device-models.md gives the equations."""

from typing import ClassVar

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat

from instruments.roles import Floats
from simulated_backends.devices.base import (
    CHARGE,
    VACUUM_PERMITTIVITY,
    Cells,
    DeviceModel,
    Noise,
    Stimulus,
    spread,
)

_TINY_VOLTAGE = 1e-9  # keeps 1/V finite


class FeDiode(DeviceModel):
    """The state `switched` is the share of the area that is polarised up.

    That share conducts by Schottky emission, and the rest by trap-assisted tunnelling.
    """

    name: ClassVar[str] = "fe-diode"
    steady_for: ClassVar[float] = 1000.0

    area: PositiveFloat
    thickness: PositiveFloat
    permittivity: PositiveFloat
    remanent_polarisation: PositiveFloat

    attempt_time: PositiveFloat
    activation_up: PositiveFloat
    activation_down: PositiveFloat
    rate_shape: PositiveFloat

    richardson: PositiveFloat
    barrier: PositiveFloat
    optical_permittivity: PositiveFloat
    tunnelling_density: PositiveFloat
    tunnelling_voltage: PositiveFloat
    rectification: PositiveFloat

    fano: PositiveFloat
    flicker_on: NonNegativeFloat
    flicker_off: NonNegativeFloat
    slow_trap_voltage: PositiveFloat
    slow_trap_width: PositiveFloat

    range_spread: NonNegativeFloat
    step_spread: NonNegativeFloat
    cycle_spread: NonNegativeFloat

    def create(self, level: Floats, rng: np.random.Generator) -> Cells:
        return {
            "switched": level.copy(),
            "size": spread(self.range_spread, len(level), rng),
            "speed": spread(self.step_spread, len(level), rng),
            "luck": np.ones_like(level),
        }

    def redraw(self, cells: Cells, rng: np.random.Generator) -> Cells:
        return {"luck": spread(self.cycle_spread, len(cells["luck"]), rng)}

    def advance(self, cells: Cells, at: Stimulus, duration: Floats | float) -> Cells:
        up = np.greater(at.voltage, 0)
        activation = np.where(up, self.activation_up, self.activation_down)
        rate = np.exp(-((activation / (np.abs(at.voltage) + _TINY_VOLTAGE)) ** 2))
        dose = rate * duration * cells["speed"] * cells["luck"] / self.attempt_time
        # Regions nucleate at gamma-distributed rates, which leaves (1 + dose / k)^-k of them.
        shape = self.rate_shape
        waiting = np.abs(up - cells["switched"])
        waiting = waiting * (1 + dose / shape * waiting ** (1 / shape)) ** -shape
        return {"switched": np.abs(up - waiting)}

    def current(self, cells: Cells, at: Stimulus) -> Floats:
        emission, tunnelling = self._conduction(cells, at)
        return emission + tunnelling

    def charge(self, cells: Cells, at: Stimulus) -> Floats:
        dielectric = VACUUM_PERMITTIVITY * self.permittivity * at.voltage / self.thickness
        return self.area * (dielectric + self.remanent_polarisation * (2 * cells["switched"] - 1))

    def noise(self, cells: Cells, at: Stimulus) -> Noise:
        emission, tunnelling = self._conduction(cells, at)
        shot = 2 * CHARGE * np.abs(emission + self.fano * tunnelling)
        overdrive = (np.abs(at.voltage) - self.slow_trap_voltage) / self.slow_trap_width
        slow_traps = (1 + np.tanh(overdrive / 2)) / 2
        # Independent traps average out, so relative 1/f noise falls with area.
        flicker = self.flicker_on * emission**2 + self.flicker_off * slow_traps * tunnelling**2
        return Noise(shot, flicker / self.area)

    def _conduction(self, cells: Cells, at: Stimulus) -> tuple[Floats, Floats]:
        """The emission and tunnelling currents."""
        magnitude = np.abs(at.voltage) + _TINY_VOLTAGE
        direction = np.where(np.less(at.voltage, 0), -1 / self.rectification, np.sign(at.voltage))
        image_force = CHARGE / (4 * np.pi * VACUUM_PERMITTIVITY * self.optical_permittivity)
        lowering = np.minimum(np.sqrt(image_force / self.thickness * magnitude), self.barrier)
        emission = (
            self.richardson
            * at.temperature**2
            * np.exp((lowering - self.barrier) / at.thermal_voltage)
            * -np.expm1(-magnitude / at.thermal_voltage)
        )
        tunnelling = self.tunnelling_density * np.exp(-self.tunnelling_voltage / magnitude)
        area, switched = self.area * direction * cells["size"], cells["switched"]
        return area * switched * emission, area * (1 - switched) * tunnelling
