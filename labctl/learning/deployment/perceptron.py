"""`labctl deploy`."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import ClassVar

import numpy as np

from instruments.core.errors import Refused
from instruments.core.requests import Request
from instruments.core.roles import Singles
from labctl.learning.data.datasets import NAMES, Examples, load_dataset
from labctl.learning.data.images import Framing
from labctl.learning.deployment.ageing import Deployment
from labctl.learning.deployment.deployed_weights import DeployedMatrix
from labctl.learning.weights.trained_layers import TrainedLayer, load_layers
from procedures.framework.parameters import Count, Text
from procedures.framework.presentation import Presentation

_SCORED_TOGETHER = 1000

Product = Callable[[Singles], Singles]


def perceptron_accuracy(
    products: Sequence[Product], biases: Sequence[Singles], examples: Examples
) -> float:
    """With ReLU between the layers."""
    right = 0
    for first in range(0, len(examples.labels), _SCORED_TOGETHER):
        inputs, labels = examples.take(slice(first, first + _SCORED_TOGETHER))
        for multiply, bias in zip(products, biases, strict=True):
            sums = multiply(inputs) + bias
            inputs = np.maximum(sums, 0)
        right += int(np.count_nonzero(sums.argmax(axis=1) == labels))
    return right / len(examples.labels)


def check_layers_fit(layers: Sequence[TrainedLayer], examples: Examples, name: str) -> None:
    takes, given = len(layers[0].weights), examples.inputs.shape[1]
    if takes != given:
        raise Refused(
            f"{name} takes {takes} inputs, and an example has {given}. Check dataset, crop and "
            "side, and that weights are inputs × outputs: PyTorch's need transposing."
        )
    if (outputs := len(layers[-1].biases)) < (classes := max(int(examples.labels.max()) + 1, 2)):
        raise Refused(f"{name} has {outputs} outputs for {classes} classes. Give one for each.")


class Deploy(Deployment):
    """Program a trained perceptron into cells, and follow its accuracy over time and temperature.

    The weights are write-verified once. The test set is then scored at once and at each of the
    times, beside the same weights in software.
    """

    name: ClassVar[str] = "deploy"
    presentation = Presentation(
        "Deploy trained weights",
        "Training",
        common=("weights", "dataset", "times", "compensation", "cells_per_weight", "reads"),
        applies={"thermal": ("bake",)},
    )

    weights = Text("NPZ file of a PyTorch state dict, or of weights_1, biases_1 and so on")
    dataset = Text(f"{', '.join(NAMES)}, or the path of your own", "mnist")
    crop = Count("Pixels cut from each edge of an image", 0, minimum=0)
    side = Count("Side of the square that the rest is averaged to; 0 keeps it", 0, minimum=0)
    test_images = Count("Test examples scored", automatic="all")

    def complete(self) -> None:
        super().complete()
        if self.weights:  # a run may be resumed from another folder
            self.weights = Path(self.weights).expanduser().resolve()
        is_named = self.dataset.lower() in NAMES
        self.dataset = (
            self.dataset.lower() if is_named else Path(self.dataset).expanduser().resolve()
        )
        self.test_images = len(self._test.labels)

    def plan(self) -> Iterable[Request]:
        check_layers_fit(self._trained, self._test, self.weights)
        return super().plan()

    def layers(self) -> list[Singles]:
        return [each.weights for each in self._trained]

    def score(self, matrices: list[DeployedMatrix] | None) -> float:
        own: list[Product] = [each.__rmatmul__ for each in self.layers()]
        products = [each.multiply for each in matrices] if matrices else own
        return perceptron_accuracy(products, [each.biases for each in self._trained], self._test)

    @cached_property
    def _trained(self) -> list[TrainedLayer]:
        return load_layers(Path(self.weights))

    @cached_property
    def _test(self) -> Examples:
        data = load_dataset(self.dataset)
        framing = Framing(data.shape, self.crop, self.side)
        framing.check()
        inputs, labels = data.test.take(slice(self.test_images))
        return Examples(framing(inputs), labels)
