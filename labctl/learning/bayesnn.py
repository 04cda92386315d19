import math
import time
from collections.abc import Iterable
from itertools import pairwise
from typing import ClassVar

import numpy as np
from threadpoolctl import threadpool_limits

from instruments.requests import Request
from labctl.learning.datasets import Examples, load_mnist
from labctl.learning.network import BayesianMlp
from labctl.learning.placement import check_fits
from labctl.learning.weight_noise import WeightNoise
from labctl.learning.weights import ArrayWeights
from procedures.base import Procedure
from procedures.calibration import measure_noise_curve
from procedures.parameters import Count, Quantity
from procedures.streams import AMPERES, INDEX, NUMBER, TIME, VOLTS, Column, Plot
from procedures.write_verify import NominalPulses

_SHAPES = list(pairwise((784, 480, 240, 120, 10)))
_WEIGHT_SCALE = 4.5  # times 1/√inputs
_PRIOR_EVERY = 25  # steps
_WARM_UP = 100  # steps
_PER_LAYER = Column(shape=(len(_SHAPES),))


class BayesNN(Procedure):
    """The 784-480-240-120-10 hierarchical Bayesian network, trained in situ on MNIST.

    Weights are pairs of cells and change only through pulses. Each layer's σ is learned, and set
    through the read voltage of the entropy cells. The test set is scored once, at the end.
    """

    name: ClassVar[str] = "bayesnn"
    default_bench = "sim:array:fe-diode"
    roles = ("array", "entropy")
    streams: ClassVar = {
        "epochs": {
            "epoch": INDEX,
            "time": TIME,
            "loss": NUMBER,
            "train_accuracy": NUMBER,
            "validation_accuracy": NUMBER,
            "pulsed_share": NUMBER,
            "sigma": _PER_LAYER,
            "prior": _PER_LAYER,
            "weight_rms": _PER_LAYER,
            "entropy_voltage": _PER_LAYER._replace(units="V"),
        },
        "calibration": {"voltage": VOLTS, "noise": AMPERES},
        "predictions": {
            "label": INDEX,
            "predicted": INDEX,
            "probabilities": Column(dtype="f4", shape=(10,)),
        },
        "cells": {"conductance": Column("S", "f4")},
    }
    plots = (
        Plot("Accuracy", "epochs", "epoch", ("train_accuracy", "validation_accuracy")),
        Plot("Weight noise of each layer", "epochs", "epoch", ("sigma",)),
        Plot("Entropy calibration", "calibration", "voltage", ("noise",), log_y=True),
        Plot("Test predictions", "predictions", "label", ("predicted",), "counts"),
    )

    epochs = Count("Passes over the training images", 10, maximum=10000)
    batch = Count("Images in a step", 64, maximum=10000)
    learning_rate = Quantity(
        "Highest step size; it falls along a cosine", "", 0.4, positive=True, maximum=10
    )
    kl_weight = Quantity(
        "Weight in the loss of each layer's mean KL divergence from its prior",
        "",
        0.005,
        minimum=0,
        maximum=1,
    )
    passes = Count("Noisy passes averaged in a prediction", 10, maximum=1000)
    validation = Count(
        "Training images held back to follow progress", 5000, minimum=0, maximum=59000
    )

    def plan(self) -> Iterable[Request]:
        check_fits(self.bench, _SHAPES)
        return NominalPulses.of(self.bench.profile).requests(self.bench.profile)

    def acquire(self) -> None:
        # These products are too small to gain from threads, and one thread repeats exactly.
        with threadpool_limits(1, "blas"):
            train, test = load_mnist()
            split = len(train.labels) - self.validation
            network = self._build()
            try:
                self._train(network, train.take(slice(split)), train.take(slice(split, None)))
            finally:
                for matrix in network.weights.matrices:
                    self.record("cells", conductance=matrix.conductances().ravel())
            self._test(network, test)

    def _build(self) -> BayesianMlp:
        self.progress(0, "calibrating")
        curve = measure_noise_curve(self.bench.entropy)
        self.record("calibration", voltage=curve.voltage, noise=curve.noise)
        scales = [_WEIGHT_SCALE / math.sqrt(rows) for rows, _ in _SHAPES]
        weights = ArrayWeights(self.bench, _SHAPES, scales, self.rng)
        self.progress(0, "programming the first weights")
        weights.scatter(self.rng, 0.3, 0.6)
        noises = [WeightNoise(self.bench.entropy, curve, scale) for scale in scales]
        return BayesianMlp(weights, noises)

    def _train(self, network: BayesianMlp, train: Examples, validation: Examples) -> None:
        count = len(train.labels)
        steps_each = math.ceil(count / self.batch)
        steps, kl_weight = self.epochs * steps_each, self.kl_weight
        step, all_pulsed, busy = 0, 0, 0.0
        cells = network.weights.cells
        for epoch in range(1, self.epochs + 1):
            began, loss, right, pulsed = time.perf_counter(), 0.0, 0, 0
            order = self.rng.permutation(count)
            for first in range(0, count, self.batch):
                step += 1
                rate = self.learning_rate * min(
                    step / _WARM_UP, math.cos(math.pi / 2 * step / steps) ** 2
                )
                batch_loss, batch_right = network.learn(
                    *train.take(order[first : first + self.batch]), rate, kl_weight
                )
                if step % _PRIOR_EVERY == 0:
                    network.update_priors()
                    network.pull_towards_priors(rate * _PRIOR_EVERY, kl_weight)
                    self.progress(step / steps, f"epoch {epoch} of {self.epochs}")
                loss, right, pulsed = (
                    loss + batch_loss,
                    right + batch_right,
                    pulsed + network.weights.apply(),
                )
            busy, all_pulsed = busy + time.perf_counter() - began, all_pulsed + pulsed
            self._record_epoch(
                network, validation, epoch, loss / count, right / count, pulsed / steps_each / cells
            )
            self.summary |= {
                "train_samples_per_s": epoch * count / busy,
                "pulsed_share": all_pulsed / step / cells,
            }

    def _record_epoch(
        self,
        network: BayesianMlp,
        validation: Examples,
        epoch: int,
        loss: float,
        accuracy: float,
        pulsed: float,
    ) -> None:
        validated = math.nan
        if self.validation:
            guesses = network.predict(validation.inputs, 1)[0].argmax(axis=1)
            validated = float(np.mean(guesses == validation.labels))
        self.record(
            "epochs",
            epoch=epoch,
            time=self.elapsed(),
            loss=loss,
            train_accuracy=accuracy,
            validation_accuracy=validated,
            pulsed_share=pulsed,
            sigma=[layer.noise.sigma for layer in network.layers],
            prior=[layer.noise.prior for layer in network.layers],
            weight_rms=[layer.matrix.rms() for layer in network.layers],
            entropy_voltage=[layer.noise.voltage for layer in network.layers],
        )

    def _test(self, network: BayesianMlp, test: Examples) -> None:
        self.progress(1, "testing")
        passes = network.predict(test.inputs, self.passes)
        probabilities = passes.mean(axis=0)
        predicted = probabilities.argmax(axis=1)
        self.record(
            "predictions", label=test.labels, predicted=predicted, probabilities=probabilities
        )
        votes = passes.argmax(axis=2)
        with network.entropy_stuck():
            stuck = network.predict(test.inputs, 1)[0].argmax(axis=1)
        self.summary |= {
            "test_accuracy": float(np.mean(predicted == test.labels)),
            "disputed_share": float(np.mean((votes != votes[0]).any(axis=0))),
            "stuck_entropy_accuracy": float(np.mean(stuck == test.labels)),
            "stuck_entropy_changed_share": float(np.mean(stuck != predicted)),
            "sigma_over_rms": [layer.noise.sigma / layer.matrix.rms() for layer in network.layers],
        }
