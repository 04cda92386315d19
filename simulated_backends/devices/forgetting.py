"""How a cell that is left alone drifts. docs/how-to/fit-a-twin.md gives the equation."""

import math

from pydantic import BaseModel, Field, NonNegativeFloat, PositiveFloat

from instruments.core.roles import Floats
from simulated_backends.devices.base import BOLTZMANN, CHARGE, DeviceModel
from simulated_backends.devices.maths import expm1, log, maximum

_STRAIGHT = 1e-9  # a stretch that keeps the quotient finite


class Forgetting(BaseModel):
    """The distance to `resting_conductance` shrinks by the factor exp(−`decay`)."""

    model_config = DeviceModel.model_config

    resting_conductance: NonNegativeFloat
    rate: NonNegativeFloat  # e-foldings of that distance for one of time, at the onset
    stretch: float = Field(ge=-2, le=2)  # 0 for a power law, and 1 for an exponential
    onset: PositiveFloat  # the age at which drift starts
    temperature: PositiveFloat  # kelvin, at which age is plain time
    activation_energy: NonNegativeFloat  # electronvolts; 0 if it is not known
    spread: NonNegativeFloat  # of the rate, between cells

    def speed(self, temperature: float) -> float:
        """The age that a cell gains in a second."""
        warmer = 1 / self.temperature - 1 / temperature
        return math.exp(min(self.activation_energy * CHARGE / BOLTZMANN * warmer, 200.0))

    def decay(self, age: Floats | float) -> Floats:
        stretch = self.stretch or _STRAIGHT
        decay: Floats = self.rate * expm1(stretch * log(maximum(age / self.onset, 1.0))) / stretch
        return decay
