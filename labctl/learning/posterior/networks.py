"""What every Bayesian network has, whatever computes it: weights, and a σ and a prior a layer."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from instruments.core.roles import Singles
from labctl.learning.checkpoint_parts import State
from labctl.learning.posterior.weight_noise import WeightNoise
from labctl.learning.weights.array_weights import ArrayWeights
from labctl.learning.weights.matrix import WeightMatrix
from procedures.framework.streams import Sink

_PRIOR_EVERY = 25  # steps
_EVALUATION_BATCH = 500


class Layer(NamedTuple):
    matrix: WeightMatrix
    noise: WeightNoise


class Posterior(ABC):
    def __init__(self, weights: ArrayWeights, noises: Sequence[WeightNoise]) -> None:
        self.weights = weights
        self.layers = [Layer(*each) for each in zip(weights.matrices, noises, strict=True)]
        for matrix, noise in self.layers:
            noise.update_prior(matrix.rms())

    def update(self, step: int, rate: float) -> int:
        """End a step whose changes have been asked for. Returns how many cells were pulsed."""
        if step % _PRIOR_EVERY == 0:
            for matrix, noise in self._learning():
                noise.update_prior(matrix.rms())
                # The KL term's gradient on the means, for all those steps at once.
                each = noise.kl_weight / matrix.pending.size
                if shrink := _PRIOR_EVERY * rate * each / noise.prior**2:
                    matrix.change(matrix.read_back * (-shrink * matrix.scale))
        return self.weights.apply()

    def refresh(self) -> None:
        self.weights.refresh()

    @contextmanager
    def entropy_held_at(self, sigmas: float) -> Iterator[None]:
        """A control: every noise sample is the same. At 0 σ the source is off."""
        for layer in self.layers:
            layer.noise.held_at = sigmas
        try:
            yield
        finally:
            for layer in self.layers:
                layer.noise.held_at = None

    def state(self) -> State:
        """All that is not in the weights."""
        return {"noises": np.array([layer.noise.state() for layer in self.layers])}

    def restore(self, state: State) -> None:
        for layer, saved in zip(self.layers, state["noises"], strict=True):
            layer.noise.restore(saved)

    @abstractmethod
    def record_digital(self, sink: Sink) -> None:
        """Store the part of the network that is not in cells."""

    def _learning(self) -> list[Layer]:
        """The layers that are not frozen."""
        return self.layers


class Classifier(Posterior):
    def predict(self, inputs: Singles, passes: int) -> Singles:
        """Class probabilities, as passes × examples × classes."""
        batches = [
            inputs[i : i + _EVALUATION_BATCH] for i in range(0, len(inputs), _EVALUATION_BATCH)
        ]
        return np.array(
            [np.concatenate([self._probabilities(b) for b in batches]) for _ in range(passes)]
        )

    @abstractmethod
    def learn(self, inputs: Singles, labels: NDArray[np.uint8], rate: float) -> tuple[float, int]:
        """Take a batch's gradients, for `update`. Returns the summed loss and the number right."""

    @abstractmethod
    def _probabilities(self, inputs: Singles) -> Singles: ...
