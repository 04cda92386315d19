"""The [bulk_array] table of a bench file: an array that exists only in simulation."""

import numpy as np
from pydantic import Field, PositiveInt

from instruments.clock import Clock
from instruments.profile import Profile
from instruments.roles import Cost
from instruments.settings import Settings
from simulated_backends.array import SimulatedArray
from simulated_backends.devices.base import DeviceModel


class BulkArray(Settings):
    rows: PositiveInt
    columns: PositiveInt
    converter_bits: int = Field(8, ge=2, le=16)

    def build(
        self,
        model: DeviceModel,
        profile: Profile,
        clock: Clock,
        cost: Cost,
        rng: np.random.Generator,
    ) -> SimulatedArray:
        read = profile.need("read.voltage"), profile.read.time
        return SimulatedArray(
            model, (self.rows, self.columns), *read, clock, cost, rng, self.converter_bits
        )
