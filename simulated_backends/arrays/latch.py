"""CMOS latches released from balance, as the entropy source that cells are compared with.

A latch falls to the side of its input's offset plus noise. The offset is fixed, while thermal
noise shrinks and traps slow down in the cold, so its bits grow biased and correlated as it cools.
Every figure is an assumption of a plausible size, and none is fitted.
"""

import math
from statistics import NormalDist

import numpy as np

from instruments.core.clock import Clock
from instruments.core.roles import Cost, Indices, Singles
from simulated_backends.devices.base import BOLTZMANN, CHARGE, ROOM_TEMPERATURE

_CAPACITANCE = 2e-15  # of a node, whose kT/C noise is 1.4 mV at 25 °C
_SUPPLY = 1.0
_SHARED_OFFSET = 0.1e-3  # volts, from the layout
_MISMATCH = 0.15e-3  # volts RMS, left after trimming
_TRAP_STEP = 0.5e-3  # volts either way, on average, from each latch's one trap
_TRAP_ENERGY = 0.40, 0.05  # electronvolts: mean and spread
_ATTEMPT_TIME = 1e-13
_SAMPLE_TIME = 1e-6
_LOAD = 1e6  # ohms: the converter's RMS current is its reference voltage over this

# A sample is a word of decisions, turned into equally likely Gaussian levels. The first decision
# is its sign, so a sample's sign is a raw bit of the latch.
_WORD = 4
_LEVELS = np.array([NormalDist().inv_cdf((word + 0.5) / 2**_WORD) for word in range(2**_WORD)])


class SimulatedLatches:
    voltage_range = (0.1, 1.0)  # of the converter's reference, which leaves the latches alone

    def __init__(self, size: int, clock: Clock, cost: Cost, rng: np.random.Generator) -> None:
        self.size = size
        self.temperature = ROOM_TEMPERATURE
        self._offset = rng.normal(_SHARED_OFFSET, _MISMATCH, size)
        self._trap_step = rng.exponential(_TRAP_STEP, size)
        self._trap_energy = rng.normal(*_TRAP_ENERGY, size) * CHARGE
        self._clock = clock
        self._cost = cost
        self._rng = rng

    def set_temperature(self, kelvin: float) -> None:
        self.temperature = kelvin

    def sample(self, sources: Indices, voltage: float, rounds: int) -> Singles:
        """About the converter's mid-scale, so a latch's bias shows as a mean."""
        chance = self._chance_of_one(sources, rounds)
        words = np.zeros(chance.shape, np.uint8)
        for _ in range(_WORD):
            words += words + (self._rng.random(chance.shape, np.float32) < chance)
        self._cost.reads += words.size
        self._cost.energy += words.size * _WORD * _CAPACITANCE * _SUPPLY**2
        self._clock.wait(rounds * _SAMPLE_TIME)
        samples: Singles = (_LEVELS * voltage / _LOAD / _LEVELS.std()).astype(np.float32)[words]
        return samples

    def _chance_of_one(self, sources: Indices, rounds: int) -> Singles:
        from scipy.special import ndtr  # slow to import, and most benches have no latch

        thermal = BOLTZMANN * self.temperature
        dwell = _ATTEMPT_TIME * np.exp(self._trap_energy[sources] / thermal)
        flipping = -np.expm1(-2 * _SAMPLE_TIME / dwell) / 2
        draws = self._rng.random((rounds, len(sources)), np.float32)
        flips = draws < flipping.astype(np.float32)
        flips[:1] = draws[:1] < 0.5  # a trap's state is not kept from one call to the next
        offset, step = self._offset[sources], self._trap_step[sources]
        noise = math.sqrt(thermal / _CAPACITANCE)
        filled, empty = ndtr(np.array([offset + step, offset - step]) / noise).astype(np.float32)
        chance: Singles = np.where(np.logical_xor.accumulate(flips), filled, empty)
        return chance
