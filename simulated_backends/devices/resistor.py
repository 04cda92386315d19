"""A plain resistor: the known answer that checks a bench."""

from typing import ClassVar

import numpy as np
from pydantic import PositiveFloat

from instruments.core.roles import Floats
from simulated_backends.devices.base import BOLTZMANN, Cells, DeviceModel, Noise, Stimulus


class Resistor(DeviceModel):
    name: ClassVar[str] = "resistor"
    takes_floats: ClassVar[bool] = True
    steady_for: ClassVar[float] = np.inf

    resistance: PositiveFloat

    def create(self, level: Floats, rng: np.random.Generator) -> Cells:
        return {"conductance": np.full_like(level, 1 / self.resistance)}

    def current(self, cells: Cells, at: Stimulus) -> Floats:
        return cells["conductance"] * at.voltage

    def noise(self, cells: Cells, at: Stimulus) -> Noise:
        thermal = 4 * BOLTZMANN * at.temperature * cells["conductance"]
        return Noise(thermal, 0.0 * thermal)
