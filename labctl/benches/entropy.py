"""The [entropy] table of a bench file: the noise source of a simulated array."""

from pathlib import Path

import numpy as np
from pydantic import PositiveInt

from instruments.clock import Clock
from instruments.roles import Cost
from instruments.settings import Settings
from labctl.benches.presets import load_preset
from simulated_backends.entropy import SimulatedEntropy


class EntropyTable(Settings):
    device: str = "fe-diode-pad"
    sources: PositiveInt = 512

    def build(
        self, folder: Path, clock: Clock, cost: Cost, rng: np.random.Generator
    ) -> SimulatedEntropy:
        preset = load_preset(self.device, folder)
        voltages = preset.device.need("entropy_voltage")
        return SimulatedEntropy(preset.build(), self.sources, voltages, clock, cost, rng)
