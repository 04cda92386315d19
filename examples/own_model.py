"""A device model of your own, with its preset in own_model.toml.

labctl run pulse --bench sim:b1500:examples/own_model.toml --plugin examples/own_model.py
"""

from typing import ClassVar

import numpy as np

import labctl

BOLTZMANN = 1.380649e-23


class SoftBounds(labctl.DeviceModel):
    """A conductance that moves towards one of two bounds, at a rate that grows as sinh(V)."""

    name: ClassVar[str] = "soft-bounds"

    low: float
    high: float
    rate: float
    voltage_scale: float

    def create(self, level, rng):
        return {"level": level.copy(), "size": rng.lognormal(0, 0.1, len(level))}

    def conductance(self, cells):
        return cells["size"] * (self.low + (self.high - self.low) * cells["level"])

    def current(self, cells, at):
        return self.conductance(cells) * at.voltage

    def advance(self, cells, at, duration):
        """Exact for any duration, as labctl may pass nanoseconds or hours."""
        dose = self.rate * np.abs(np.sinh(at.voltage / self.voltage_scale)) * duration
        bound = np.greater(at.voltage, 0)
        return {"level": bound + (cells["level"] - bound) * np.exp(-dose)}

    def noise(self, cells, at):
        thermal = 4 * BOLTZMANN * at.temperature * self.conductance(cells)
        return labctl.Noise(white=thermal, flicker=np.zeros_like(thermal))
