"""The [bulk_array] table of a bench file: an array that exists only in simulation."""

from typing import Annotated, Self

import numpy as np
from pydantic import Field, PositiveInt, model_validator

from instruments.core.clock import Clock
from instruments.core.errors import Refused
from instruments.core.profile import Profile
from instruments.core.roles import Cost
from instruments.core.settings import Settings, measured_in
from simulated_backends.arrays.bulk import SimulatedArray
from simulated_backends.arrays.crossbar import CrossbarLines, PulseBias, ReadBias, SimulatedCrossbar
from simulated_backends.devices.base import DeviceModel

_MOST_CELLS = 2**25  # about 3 GB


class Crossbar(Settings):
    """The lines of an array that has no selectors."""

    read_bias: ReadBias = "grounded"
    pulse_bias: PulseBias = "V/3"
    line_resistance: Annotated[float, Field(ge=0), measured_in("ohm")] = 0.0

    @model_validator(mode="after")
    def _can_be_solved(self) -> Self:
        if self.line_resistance and self.read_bias != "grounded":
            raise ValueError('line_resistance is simulated only with read_bias = "grounded"')
        return self


class BulkArray(Settings):
    rows: PositiveInt
    columns: PositiveInt
    layers: PositiveInt = 1
    converter_bits: int = Field(8, ge=2, le=16)
    stuck_fraction: float | None = Field(None, ge=0, le=1)  # the preset's, if not given
    drift: bool = True
    crossbar: Crossbar | None = None

    @model_validator(mode="after")
    def _fits_in_memory(self) -> Self:
        if self.layers * self.rows * self.columns > _MOST_CELLS:
            raise ValueError(f"an array can have at most {_MOST_CELLS:,} cells")
        return self

    def build(
        self,
        model: DeviceModel,
        profile: Profile,
        clock: Clock,
        cost: Cost,
        rng: np.random.Generator,
    ) -> SimulatedArray:
        if model.gate_selects:
            raise Refused("A bulk array has no select gates. Use sim:array:rram for such cells.")
        if self.stuck_fraction is not None:
            model = model.model_copy(update={"stuck_fraction": self.stuck_fraction})
        shape = self.layers * self.rows, self.columns
        read = profile.need("read.voltage"), profile.read.time
        arguments = model, shape, *read, clock, cost, rng, self.converter_bits, self.drift
        if (crossbar := self.crossbar) is None:
            return SimulatedArray(*arguments)
        if len(model.terminals) > 2:
            raise Refused(
                "A crossbar holds two-terminal cells, and this device has a gate. Use "
                "sim:array-9x3:transistor, or a bench file with no [bulk_array.crossbar] table."
            )
        lines = CrossbarLines(
            self.layers, crossbar.read_bias, crossbar.pulse_bias, crossbar.line_resistance
        )
        return SimulatedCrossbar(lines, *arguments)
