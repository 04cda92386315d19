"""A Bayesian multilayer perceptron whose products and noise come from the bench."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from instruments.core.roles import Singles
from labctl.learning.checkpoint_parts import State
from labctl.learning.posterior.networks import Classifier
from labctl.learning.posterior.weight_noise import WeightNoise
from labctl.learning.softmax import softmax
from labctl.learning.weights.array_weights import ArrayWeights
from procedures.framework.streams import Sink


class _Pass(NamedTuple):
    """What backpropagation needs from one layer's forward pass."""

    inputs: Singles
    squared_norms: Singles
    noise: Singles  # as added to the sums


class BayesianMlp(Classifier):
    """With one σ a layer, weight noise adds exactly σ‖x‖ε to each neuron's input, so a pass needs
    one sample for each neuron, not one for each weight."""

    def __init__(self, weights: ArrayWeights, noises: Sequence[WeightNoise]) -> None:
        super().__init__(weights, noises)
        self.biases = [np.zeros(matrix.shape[1], np.float32) for matrix in weights.matrices]

    def learn(self, inputs: Singles, labels: NDArray[np.uint8], rate: float) -> tuple[float, int]:
        probabilities, passes = self._forward(inputs)
        truth = np.arange(len(labels)), labels
        loss = -float(np.log(probabilities[truth] + 1e-12).sum())
        right = int(np.count_nonzero(probabilities.argmax(axis=1) == labels))
        error = probabilities
        error[truth] -= 1
        error /= len(labels)
        for number in reversed(range(len(self.layers))):
            (matrix, noise), seen, at_outputs = self.layers[number], passes[number], error
            self.biases[number] -= rate * error.sum(axis=0)
            along_noise = np.vecdot(error, seen.noise)
            noise.learn(float(along_noise.sum()))
            if number:
                error = matrix.backward(error)
                error += seen.inputs * (along_noise / seen.squared_norms)[:, None]
                error *= seen.inputs > 0
            matrix.descend(seen.inputs, at_outputs, rate)
        return loss, right

    def state(self) -> State:
        return super().state() | {f"bias{number}": bias for number, bias in enumerate(self.biases)}

    def restore(self, state: State) -> None:
        super().restore(state)
        for number, bias in enumerate(self.biases):
            bias[:] = state[f"bias{number}"]

    def record_digital(self, sink: Sink) -> None:
        for number, bias in enumerate(self.biases, 1):
            sink.record("biases", layer=number, bias=bias)

    def _probabilities(self, inputs: Singles) -> Singles:
        return self._forward(inputs)[0]

    def _forward(self, inputs: Singles) -> tuple[Singles, list[_Pass]]:
        passes = []
        for layer, bias in zip(self.layers, self.biases, strict=True):
            sums = layer.matrix.multiply(inputs)
            squared_norms = np.vecdot(inputs, inputs) + np.float32(1e-12)
            noise = layer.noise.draw(len(sums), len(bias), np.sqrt(squared_norms)[:, None])
            passes.append(_Pass(inputs, squared_norms, noise))
            sums += noise
            sums += bias
            inputs = sums if layer is self.layers[-1] else np.maximum(sums, 0, out=sums)
        return softmax(inputs), passes
