"""The [entropy] table of a bench file: the noise source of a simulated array."""

from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import PositiveInt

from instruments.core.clock import Clock
from instruments.core.roles import Cost
from instruments.core.settings import Settings
from labctl.benches.presets import load_preset
from simulated_backends.arrays.entropy import SimulatedEntropy
from simulated_backends.arrays.latch import SimulatedLatches


class EntropyTable(Settings):
    source: Literal["cells", "latch"] = "cells"
    device: str = "fe-diode-pad"  # of the cells
    sources: PositiveInt = 512

    def build(
        self, folder: Path, clock: Clock, cost: Cost, rng: np.random.Generator
    ) -> SimulatedEntropy | SimulatedLatches:
        if self.source == "latch":
            return SimulatedLatches(self.sources, clock, cost, rng)
        preset = load_preset(self.device, folder)
        voltages = preset.device.need("entropy_voltage")
        return SimulatedEntropy(preset.build(), self.sources, voltages, clock, cost, rng)
