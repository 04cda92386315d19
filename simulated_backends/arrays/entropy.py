"""A layer of unprogrammed cells, each read through an amplifier for its noise."""

from functools import lru_cache

import numpy as np

from instruments.core.clock import Clock
from instruments.core.roles import Cost, Floats, Indices, Singles
from simulated_backends.arrays.bulk import read_variance
from simulated_backends.arrays.threads import in_blocks
from simulated_backends.circuit.noise import gaussian
from simulated_backends.devices.base import ROOM_TEMPERATURE, DeviceModel, Stimulus

_AMPLIFIER_NOISE = 13e-15  # A/√Hz: the thermal floor at a gain of 1e8 V/A
_SAMPLE_TIME = 100e-6  # within that amplifier's 7 kHz
_ROUNDS = 512, 1024  # the fewest and most that are drawn together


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
        self._at_bias = lru_cache(2**20 // size)(self._spread_and_current)

    def set_temperature(self, kelvin: float) -> None:
        self.temperature = kelvin

    def sample(self, sources: Indices, voltage: float, rounds: int) -> Singles:
        spread, current = self._at_bias(voltage, self.temperature)
        spread = spread[sources]
        samples = np.empty((rounds, len(sources)), np.float32)

        def sample_block(block: slice, rng: np.random.Generator) -> None:
            np.multiply(gaussian(rng, *samples[block].shape), spread, out=samples[block])

        in_blocks(sample_block, rounds, _ROUNDS, self._rng)
        duration = rounds * _SAMPLE_TIME
        self._cost.reads += samples.size
        self._cost.energy += float(current[sources].sum()) * voltage * duration
        self._clock.wait(duration)
        return samples

    def _spread_and_current(self, voltage: float, kelvin: float) -> tuple[Singles, Floats]:
        at = Stimulus(voltage, 0.0, kelvin)
        white, flicker = read_variance(self._model, self._cells, at, _SAMPLE_TIME)
        spread = np.sqrt(white + flicker + _AMPLIFIER_NOISE**2 * 0.5 / _SAMPLE_TIME)
        return spread.astype(np.float32), self._model.current(self._cells, at)
