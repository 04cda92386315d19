"""A layer of unprogrammed cells, each read through an amplifier for its noise."""

import numpy as np

from instruments.clock import Clock
from instruments.roles import Cost, Indices, Singles
from simulated_backends.array import read_variance
from simulated_backends.devices.base import ROOM_TEMPERATURE, DeviceModel, Stimulus
from simulated_backends.noise import gaussian

_AMPLIFIER_NOISE = 13e-15  # A/√Hz: the thermal floor at a gain of 1e8 V/A
_SAMPLE_TIME = 100e-6  # within that amplifier's 7 kHz


class SimulatedEntropy:
    def __init__(
        self,
        model: DeviceModel,
        size: int,
        voltage_range: tuple[float, float],
        clock: Clock,
        cost: Cost,
        rng: np.random.Generator,
    ) -> None:
        self.size = size
        self.voltage_range = voltage_range
        self.temperature = ROOM_TEMPERATURE
        self._model = model
        self._cells = model.populate(size, rng)
        self._clock = clock
        self._cost = cost
        self._rng = rng

    def set_temperature(self, kelvin: float) -> None:
        self.temperature = kelvin

    def sample(self, sources: Indices, voltage: float, rounds: int) -> Singles:
        cells = {name: values[sources] for name, values in self._cells.items()}
        at = Stimulus(voltage, 0.0, self.temperature)
        white, flicker = read_variance(self._model, cells, at, _SAMPLE_TIME)
        spread = np.sqrt(white + flicker + _AMPLIFIER_NOISE**2 * 0.5 / _SAMPLE_TIME)
        samples = gaussian(self._rng, rounds, len(sources))
        samples *= spread.astype(np.float32)
        duration = rounds * _SAMPLE_TIME
        self._cost.reads += samples.size
        self._cost.energy += float(self._model.current(cells, at).sum()) * voltage * duration
        self._clock.wait(duration)
        return samples
