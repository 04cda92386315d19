"""A resistor with one trap: the known answer for telegraph noise."""

import math
from typing import ClassVar

from pydantic import Field, NonNegativeFloat, PositiveFloat

from simulated_backends.devices.base import (
    BOLTZMANN,
    CHARGE,
    ROOM_TEMPERATURE,
    Cells,
    Noise,
    Stimulus,
    Trap,
)
from simulated_backends.devices.resistor import Resistor


class TrappedResistor(Resistor):
    """A full trap blocks part of the current. Capture and emission are thermally activated."""

    name: ClassVar[str] = "telegraph"
    takes_floats: ClassVar[bool] = True

    blocked: float = Field(gt=0, lt=1)
    full_time: PositiveFloat
    empty_time: PositiveFloat
    activation_energy: NonNegativeFloat

    def noise(self, cells: Cells, at: Stimulus) -> Noise:
        colder = 1 / at.temperature - 1 / ROOM_TEMPERATURE
        slower = math.exp(self.activation_energy * CHARGE / BOLTZMANN * colder)
        step = self.blocked * self.current(cells, at)
        trap = Trap(step, slower * self.full_time, slower * self.empty_time)
        return super().noise(cells, at)._replace(trap=trap)
