"""A hafnium-zirconium oxide ferroelectric diode.

docs/explanations/devices/fe-diode.md gives the equations.
"""

import math
from typing import ClassVar

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat

from instruments.core.roles import Floats
from simulated_backends.devices.base import (
    BOLTZMANN,
    CHARGE,
    ROOM_TEMPERATURE,
    VACUUM_PERMITTIVITY,
    Cells,
    DeviceModel,
    Noise,
    Stimulus,
    spread,
)
from simulated_backends.devices.maths import (
    absolute,
    exp,
    expm1,
    minimum,
    sign,
    sqrt,
    tanh,
    where,
)

_TINY_VOLTAGE = 1e-9  # keeps 1/V finite
_HOTTEST = 398.15  # kelvin: the top of the working range
_UNNOTICED = 1e-3  # a share of the state, less than the noise of one read


class FeDiode(DeviceModel):
    """The state `switched` is the share of the free regions that is polarised up.

    They conduct by Schottky emission, and the rest of the area by trap-assisted tunnelling.
    `cycles` counts all switching so far, which first frees pinned regions and later pins more.
    """

    name: ClassVar[str] = "fe-diode"
    takes_floats: ClassVar[bool] = True

    area: PositiveFloat
    thickness: PositiveFloat
    permittivity: PositiveFloat
    remanent_polarisation: PositiveFloat

    attempt_time: PositiveFloat
    activation_up: PositiveFloat
    activation_down: PositiveFloat
    rate_shape: PositiveFloat
    softening: NonNegativeFloat

    retention_time: PositiveFloat
    retention_energy: NonNegativeFloat
    pinned: float = Field(ge=0, lt=1)
    wake_up_cycles: PositiveFloat
    fatigue_cycles: PositiveFloat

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

    @property
    def steady_for(self) -> float:  # type: ignore[override]
        return self.steady_at(_HOTTEST)

    def steady_at(self, temperature: float) -> float:
        return _UNNOTICED / self._back_switching(temperature)

    def create(self, level: Floats, rng: np.random.Generator) -> Cells:
        return {
            "switched": level.copy(),
            "cycles": np.zeros_like(level),
            "size": spread(self.range_spread, len(level), rng),
            "speed": spread(self.step_spread, len(level), rng),
            "luck": np.ones_like(level),
        }

    def redraw(self, cells: Cells, rng: np.random.Generator) -> Cells:
        return {"luck": spread(self.cycle_spread, len(cells["luck"]), rng)}

    def advance(self, cells: Cells, at: Stimulus, duration: Floats | float) -> Cells:
        activation = where(at.voltage > 0.0, self.activation_up, self.activation_down)
        softer = math.exp(-self.softening * (at.temperature - ROOM_TEMPERATURE))
        barrier = (activation * softer / (absolute(at.voltage) + _TINY_VOLTAGE)) ** 2
        driven = sign(at.voltage) * exp(-barrier) / self.attempt_time
        rate = driven * cells["speed"] * cells["luck"] - self._back_switching(at.temperature)
        # Regions nucleate at gamma-distributed rates, which leaves (1 + dose / k)^-k of them.
        up, dose, shape = rate > 0.0, absolute(rate) * duration, self.rate_shape
        waiting = abs(up - cells["switched"])
        left = waiting * (1.0 + dose * waiting ** (1 / shape) / shape) ** -shape
        return {"switched": abs(up - left), "cycles": cells["cycles"] + (waiting - left) / 2}

    def current(self, cells: Cells, at: Stimulus) -> Floats:
        emission, tunnelling = self._conduction(cells, at)
        return emission + tunnelling

    def charge(self, cells: Cells, at: Stimulus) -> Floats:
        capacitance = self.area * VACUUM_PERMITTIVITY * self.permittivity / self.thickness
        switchable = 2 * self.area * self.remanent_polarisation
        return capacitance * at.voltage + switchable * self._polarised_up(cells)

    def noise(self, cells: Cells, at: Stimulus) -> Noise:
        biased = at._replace(voltage=where(at.voltage == 0.0, _TINY_VOLTAGE, at.voltage))
        emission, tunnelling = self._conduction(cells, biased)
        # Emission goes both ways over the barrier, which leaves 4kTG where the two cancel.
        both_ways = 1 / tanh((absolute(biased.voltage) + _TINY_VOLTAGE) / (2 * at.thermal_voltage))
        shot = 2 * CHARGE * abs(both_ways * emission + self.fano * tunnelling)
        overdrive = (absolute(at.voltage) - self.slow_trap_voltage) / self.slow_trap_width
        slow_traps = (1 + tanh(overdrive / 2)) / 2
        # Independent traps average out, so relative 1/f noise falls with area.
        flicker = self.flicker_on * emission**2 + self.flicker_off * slow_traps * tunnelling**2
        return Noise(shot, flicker / self.area)

    def _back_switching(self, temperature: float) -> float:
        """The rate at which the depolarising field turns regions down again."""
        warmer = 1 / ROOM_TEMPERATURE - 1 / temperature
        return math.exp(self.retention_energy * CHARGE / BOLTZMANN * warmer) / self.retention_time

    def _polarised_up(self, cells: Cells) -> Floats:
        """The share of the whole area. Pinned regions point down."""
        cycles, waking, tiring = cells["cycles"], self.wake_up_cycles, self.fatigue_cycles
        woken = 1.0 - self.pinned * waking / (waking + cycles)
        return cells["switched"] * woken * tiring / (tiring + cycles)

    def _conduction(self, cells: Cells, at: Stimulus) -> tuple[Floats, Floats]:
        """The emission and tunnelling currents."""
        magnitude = absolute(at.voltage) + _TINY_VOLTAGE
        direction = where(at.voltage < 0.0, -1 / self.rectification, sign(at.voltage))
        image_force = CHARGE / (4 * math.pi * VACUUM_PERMITTIVITY * self.optical_permittivity)
        lowering = minimum(sqrt(image_force / self.thickness * magnitude), self.barrier)
        thermal = at.thermal_voltage
        emission = (
            -self.richardson
            * at.temperature**2
            * exp((lowering - self.barrier) / thermal)
            * expm1(magnitude / -thermal)
        )
        tunnelling = self.tunnelling_density * exp(-self.tunnelling_voltage / magnitude)
        area = self.area * direction * cells["size"]
        up = area * self._polarised_up(cells)
        return up * emission, (area - up) * tunnelling
