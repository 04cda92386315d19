"""The hierarchical part of the network: one σ and one prior for each layer."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from instruments.core.errors import InstrumentError, Refused
from instruments.core.roles import Entropy, Floats, Indices, Singles
from procedures.arrays.calibration import NoiseCurve

USUAL_SIGMA_LIMIT = 0.2  # as a share of the layer's largest weight
MOST_KL_WEIGHT, MOST_SIGMA = 10, 2

_FIRST = 0.05  # of the largest weight
_RATE = 0.01  # of ln σ
_MEMORY = 0.99
_LEAST_REACH = 1.3  # the loudest noise over the quietest


class NoiseSettings(NamedTuple):
    kl_weight: float  # in the loss, of the layer's mean KL divergence from its prior
    sigma_limit: float


def noise_settings(
    kl_weight: float | Sequence[float], sigma_limit: float | Sequence[float], layers: int
) -> list[NoiseSettings]:
    """Those of each layer, from one value for all layers or one for each."""
    columns = []
    for name, given in zip(NoiseSettings._fields, (kl_weight, sigma_limit), strict=True):
        if len(values := np.ravel(given).tolist()) not in (1, layers):
            raise Refused(
                f"{name} has {len(values)} values, and the network has {layers} layers of weights. "
                "Give one value for each, or one for all."
            )
        columns.append(values * (layers // len(values)))
    settings = list(map(NoiseSettings, *columns))
    if not all(0 <= kl <= MOST_KL_WEIGHT and 0 < limit <= MOST_SIGMA for kl, limit in settings):
        raise Refused(
            f"kl_weight must be from 0 to {MOST_KL_WEIGHT}, and sigma_limit above 0 and at most "
            f"{MOST_SIGMA}."
        )
    return settings


class SoftwareEntropy:
    """Ideal noise that follows a measured curve. With no generator, it is silent."""

    def __init__(self, curve: NoiseCurve, rng: np.random.Generator | None) -> None:
        self.size = len(curve.sources)
        self.voltage_range = float(curve.voltage[0]), float(curve.voltage[-1])
        self._curve = curve
        self._rng = rng

    def sample(self, sources: Indices, voltage: float, rounds: int) -> Singles:
        if self._rng is None:
            return np.zeros((rounds, len(sources)), np.float32)
        spread = np.exp(np.interp(voltage, self._curve.voltage, np.log(self._curve.noise)))
        return self._rng.standard_normal((rounds, len(sources)), np.float32) * np.float32(spread)


class WeightNoise:
    """Every weight of a layer is N(its pair's conductance, σ²), under the prior N(0, prior²).

    The amplifier's gain is fixed so that the loudest noise is `sigma_limit` times the weight
    `scale`. σ can then be changed only through the entropy cells' voltage.
    """

    def __init__(
        self, entropy: Entropy, curve: NoiseCurve, scale: float, settings: NoiseSettings
    ) -> None:
        if curve.noise.max() < _LEAST_REACH * curve.noise.min():
            raise InstrumentError(
                "The entropy source's noise hardly follows its read voltage, so σ cannot be set. "
                "It is probably the amplifier's own: raise the gain, or device.entropy_voltage."
            )
        self.kl_weight, limit = settings
        self._entropy = entropy
        self._curve = curve
        self._gain = limit * scale / float(curve.noise.max())
        self._reach = float(curve.noise.min()) * self._gain, limit * scale
        self._mean_square_gradient = 0.0
        self.prior = scale
        self.held_at: float | None = None  # a control: every sample is this many σ
        self._set(_FIRST * scale)

    def draw(self, rows: int, columns: int, times: Singles | float = 1.0) -> Singles:
        """Samples of N(0, σ²), all from the entropy source, `times` a factor."""
        if self.held_at is not None:
            return np.full((rows, columns), self.held_at * self.sigma * times, np.float32)
        sources, count = self._curve.sources, rows * columns
        samples = self._entropy.sample(sources, self.voltage, math.ceil(count / len(sources)))
        samples = samples.ravel()[:count].reshape(rows, columns)
        samples *= self._gain * times
        return samples

    def learn(self, loss_gradient: float) -> None:
        """One RMSprop step on ln σ, given the data loss's gradient with respect to it."""
        gradient = loss_gradient + self.kl_weight * ((self.sigma / self.prior) ** 2 - 1)
        previous = self._mean_square_gradient or gradient**2
        self._mean_square_gradient = _MEMORY * previous + (1 - _MEMORY) * gradient**2
        step = _RATE * gradient / (math.sqrt(self._mean_square_gradient) + 1e-12)
        self._set(self.sigma * math.exp(-step))

    def update_prior(self, weight_rms: float) -> None:
        """The M step: the prior that best explains the present posterior."""
        self.prior = math.hypot(weight_rms, self.sigma)

    def state(self) -> list[float]:
        return [self.sigma, self.prior, self._mean_square_gradient]

    def restore(self, state: Floats) -> None:
        sigma, self.prior, self._mean_square_gradient = state.tolist()
        self._set(sigma)

    def _set(self, sigma: float) -> None:
        self.sigma = min(max(sigma, self._reach[0]), self._reach[1])
        self.voltage = self._curve.voltage_for(self.sigma / self._gain)


class NoWeightNoise(WeightNoise):
    """For a layer that is not Bayesian. Its σ is 0, and it needs no entropy source."""

    def __init__(self) -> None:
        self.sigma, self.prior, self.voltage, self.held_at = 0.0, math.inf, math.nan, 0.0
        self.kl_weight = 0.0

    def learn(self, loss_gradient: float) -> None:
        pass

    def update_prior(self, weight_rms: float) -> None:
        pass

    def state(self) -> list[float]:
        return []

    def restore(self, state: Floats) -> None:
        pass
