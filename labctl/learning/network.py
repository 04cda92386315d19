"""A Bayesian multilayer perceptron whose products and noise come from the bench."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from instruments.roles import Singles
from labctl.learning.banks import State
from labctl.learning.matrix import Matrix
from labctl.learning.weight_noise import WeightNoise
from labctl.learning.weights import ArrayWeights

_SIGMA_RATE = 0.01
_EVALUATION_BATCH = 500


@dataclass(frozen=True)
class Layer:
    matrix: Matrix
    noise: WeightNoise
    bias: Singles  # digital


class _Pass(NamedTuple):
    """What backpropagation needs from one layer's forward pass."""

    inputs: Singles
    norms: Singles
    noise: Singles


class BayesianMlp:
    """With one σ a layer, weight noise adds exactly σ‖x‖ε to each neuron's input, so a pass needs
    one sample for each neuron, not one for each weight."""

    def __init__(self, weights: ArrayWeights, noises: Sequence[WeightNoise]) -> None:
        self.weights = weights
        self._stuck = False
        self.layers = [
            Layer(matrix, noise, np.zeros(matrix.shape[1], np.float32))
            for matrix, noise in zip(weights.matrices, noises, strict=True)
        ]
        self.update_priors()

    def predict(self, inputs: Singles, passes: int) -> Singles:
        """Class probabilities, as passes × examples × classes."""
        batches = [
            inputs[i : i + _EVALUATION_BATCH] for i in range(0, len(inputs), _EVALUATION_BATCH)
        ]
        return np.array(
            [np.concatenate([self._forward(b)[0] for b in batches]) for _ in range(passes)]
        )

    def learn(
        self, inputs: Singles, labels: NDArray[np.uint8], rate: float, kl_weight: float
    ) -> tuple[float, int]:
        """Accumulate one batch's gradients. Returns the summed loss and the number right."""
        probabilities, passes = self._forward(inputs)
        truth = np.arange(len(labels)), labels
        loss = -float(np.log(probabilities[truth] + 1e-12).sum())
        right = int(np.count_nonzero(probabilities.argmax(axis=1) == labels))
        error = probabilities
        error[truth] -= 1
        error /= len(labels)
        for layer, seen in zip(reversed(self.layers), reversed(passes), strict=True):
            layer.bias[:] -= rate * error.sum(axis=0)
            along_noise = np.einsum("ij,ij->i", error, seen.noise)
            layer.noise.learn(float(along_noise @ seen.norms), kl_weight, _SIGMA_RATE)
            at_outputs = error
            if layer is not self.layers[0]:
                error = layer.matrix.backward(error)
                error += seen.inputs * (along_noise / seen.norms)[:, None]
                error *= seen.inputs > 0
            layer.matrix.descend(seen.inputs, at_outputs, rate)
        return loss, right

    @contextmanager
    def entropy_stuck(self) -> Iterator[None]:
        """A control: what the network does when every noise sample is the same +1 σ."""
        self._stuck = True
        try:
            yield
        finally:
            self._stuck = False

    def update_priors(self) -> None:
        for layer in self.layers:
            layer.noise.update_prior(layer.matrix.rms())

    def pull_towards_priors(self, summed_rate: float, kl_weight: float) -> None:
        """The KL term's gradient on the means, for several steps at once."""
        for layer in self.layers:
            shrink = summed_rate * kl_weight / (layer.matrix.pending.size * layer.noise.prior**2)
            layer.matrix.change(layer.matrix.read_back * (-shrink * layer.matrix.scale))

    def state(self) -> State:
        """All that is not in the weights."""
        biases = {f"bias{number}": layer.bias for number, layer in enumerate(self.layers)}
        return biases | {"noises": np.array([layer.noise.state() for layer in self.layers])}

    def restore(self, state: State) -> None:
        for number, layer in enumerate(self.layers):
            layer.bias[:] = state[f"bias{number}"]
            layer.noise.restore(state["noises"][number])

    def _forward(self, inputs: Singles) -> tuple[Singles, list[_Pass]]:
        passes = []
        for layer in self.layers:
            sums = layer.matrix.multiply(inputs)
            norms = np.sqrt(np.einsum("ij,ij->i", inputs, inputs) + np.float32(1e-12))
            noise = (
                np.full_like(sums, layer.noise.sigma)
                if self._stuck
                else layer.noise.draw(*sums.shape)
            )
            passes.append(_Pass(inputs, norms, noise))
            sums += noise * norms[:, None]
            sums += layer.bias
            inputs = sums if layer is self.layers[-1] else np.maximum(sums, 0, out=sums)
        odds = np.exp(inputs - inputs.max(axis=1, keepdims=True))
        return odds / odds.sum(axis=1, keepdims=True), passes
