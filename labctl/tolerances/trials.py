"""One small network on one variant of a device: trained or programmed, left to age, and tested."""

import math
from functools import cached_property
from itertools import pairwise
from pathlib import Path

import numpy as np

from instruments.bench import Bench
from instruments.core.errors import Refused
from labctl.learning.bayesnn.perceptron import BayesianMlp
from labctl.learning.bayesnn.trainer import Trainer
from labctl.learning.data.datasets import Examples, load_dataset
from labctl.learning.data.images import Framing
from labctl.learning.deployment.deployed_weights import DeployedWeights, Redundancy
from labctl.learning.deployment.perceptron import check_layers_fit, perceptron_accuracy
from labctl.learning.posterior.weight_noise import NoWeightNoise
from labctl.learning.schedule import Schedule
from labctl.learning.weights.array_weights import ArrayWeights
from labctl.learning.weights.placement import ARRAY, SOFTWARE, cells_per_weight
from labctl.learning.weights.trained_layers import TrainedLayer, load_layers
from labctl.tolerances.options import StudyOptions
from labctl.tolerances.variant import Variant

_BATCH, _LEARNING_RATE, _WEIGHT_SCALE = 100, 1.0, 8.0
_FEWEST_STEPS = 600  # or else the device would be blamed for a network that has not learned
_SHRUNK = 3, 11  # the crop and the side that MNIST and its like are shrunk to
_MNIST_SHAPE = 28, 28


class Trials:
    """The data and the network that every variant is judged on."""

    def __init__(self, options: StudyOptions, device: Variant) -> None:
        self._options, self._device = options, device
        self._given = load_layers(Path(options.weights).expanduser()) if options.weights else []
        data = load_dataset(options.dataset)
        shrinks = data.shape == _MNIST_SHAPE and not self._given
        crop, side = _SHRUNK if shrinks and options.crop is options.side is None else (0, 0)
        framing = Framing(data.shape, options.crop or crop, options.side or side)
        framing.check()
        taken = data.train.take(slice(options.train_images)), data.test
        self._train, self._test = (Examples(framing(each.inputs), each.labels) for each in taken)
        steps_each = math.ceil(len(self._train.labels) / _BATCH)
        self._epochs = options.epochs or math.ceil(_FEWEST_STEPS / steps_each)
        if data.classes < 2:
            raise Refused("Every example has the label 0. Give at least two classes.")
        if self._given:
            check_layers_fit(self._given, self._test, str(options.weights))
        hidden = [options.hidden] if options.hidden else []
        own = list(pairwise([self._test.inputs.shape[1], *hidden, data.classes]))
        self._shapes = [(len(each.weights), len(each.biases)) for each in self._given] or own
        self.network = "-".join(map(str, [self._shapes[0][0], *(n for _, n in self._shapes)]))
        self.chance = float(np.bincount(self._test.labels).max() / len(self._test.labels))
        each = cells_per_weight(options.rule) if options.trains else options.cells_per_weight
        self._cells = each * sum(map(math.prod, self._shapes))
        if self._cells > (size := device.array.layers * device.array.rows * device.array.columns):
            raise Refused(
                f"A {self.network} network needs {self._cells:,} cells, and this array has "
                f"{size:,}. Use sim:array:PRESET, or a smaller network."
            )

    @cached_property
    def _in_software(self) -> list[list[TrainedLayer]]:
        """For each seed."""
        if self._given:
            return [self._given] * len(self._options.each_seed)
        with self._device.open(1, 0) as bench:
            trained = [self._trained(bench, SOFTWARE, 1, seed) for seed in self._options.each_seed]
        return [
            [TrainedLayer(m.values(), b) for m, b in zip(n.weights.matrices, n.biases, strict=True)]
            for n in trained
        ]

    def software(self) -> list[float]:
        return [
            perceptron_accuracy(
                [each.weights.__rmatmul__ for each in layers],
                [each.biases for each in layers],
                self._test,
            )
            for layers in self._in_software
        ]

    def accuracy(self, device: Variant, seed: int) -> float:
        options = self._options
        with device.open(self._cells, seed) as bench:
            if options.trains:
                network = self._trained(bench, ARRAY, min(device.step, 1), seed)
                _age(bench, device)
                products = [each.multiply for each in network.weights.matrices]
                return perceptron_accuracy(products, network.biases, self._test)
            layers = self._in_software[(seed - 1) % options.seeds]
            weights = DeployedWeights(
                bench,
                [each.weights for each in layers],
                Redundancy(options.cells_per_weight // 2, options.reads),
                bench.profile.settling_time,
            )
            _age(bench, device)
            weights.compensate(options.compensation)
            biases = [each.biases for each in layers]
            return perceptron_accuracy([m.multiply for m in weights.matrices], biases, self._test)

    def _trained(self, bench: Bench, place: str, resolution: float, seed: int) -> BayesianMlp:
        rng, options = np.random.default_rng(seed), self._options
        scales = [_WEIGHT_SCALE / math.sqrt(rows) for rows, _ in self._shapes]
        weights = ArrayWeights(
            bench, self._shapes, scales, rng, place, rule=options.rule, resolution=resolution
        )
        weights.randomise(rng)
        network = BayesianMlp(weights, [NoWeightNoise() for _ in scales])
        trainer = Trainer(
            network, Schedule(self._train, self._epochs, _BATCH, _LEARNING_RATE, seed)
        )
        for epoch in range(1, self._epochs + 1):
            for _ in trainer.steps(epoch):
                pass
            network.refresh()
        return network


def _age(bench: Bench, device: Variant) -> None:
    """The test is at rest, so that it shows only the lasting change."""
    if device.celsius is not None:
        bench.thermal.settle(device.celsius)
    bench.clock.sleep(device.after)
    bench.thermal.come_to_rest()
