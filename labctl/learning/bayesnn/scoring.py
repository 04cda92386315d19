"""The tests of a trained network. Each records what it finds, and returns its part of a summary."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from instruments.core.roles import Singles
from labctl.analysis.networks.uncertainty import (
    auroc,
    calibration_error,
    negative_log_likelihood,
    predictive_entropy,
)
from labctl.learning.data.datasets import Examples
from labctl.learning.data.images import Framing, noisy, rotated
from labctl.learning.posterior.networks import Classifier
from labctl.learning.softmax import share_right
from procedures.framework.streams import Sink

_EXAMPLES = 8
_SHIFTED_IMAGES = 2000
_ANGLES = 0, 15, 30, 45
_PIXEL_NOISES = 0, 0.2, 0.4, 0.6
_BAYESIAN, _ENTROPY_OFF, _DETERMINISTIC = "", "entropy_off_", "deterministic_"

Predictor = Callable[[Singles], Singles]
"""Gives the class probabilities of some inputs."""


def mean_of_passes(network: Classifier, passes: int, inputs: Singles) -> Singles:
    probabilities: Singles = network.predict(inputs, passes).mean(axis=0)
    return probabilities


def accuracy(network: Classifier, examples: Examples, passes: int) -> float:
    return share_right(mean_of_passes(network, passes, examples.inputs), examples.labels)


class Scoring:
    """Tests a network beside its controls: the same cells with the entropy source off, and the
    `deterministic` network, which never had noise. A control's results have its name in front."""

    def __init__(
        self,
        network: Classifier,
        deterministic: Classifier | None,
        passes: int,
        test: Examples,
        framing: Framing,
        sink: Sink,
    ) -> None:
        self._network = network
        self._passes = passes
        self._whole = test
        self._framing = framing
        self._sink = sink
        self.test = Examples(framing(test.inputs), test.labels)
        self._bayesian = partial(mean_of_passes, network, passes)
        self._controls: dict[str, Predictor] = {_ENTROPY_OFF: partial(self._with_entropy_at, 0)}
        if deterministic:
            self._controls[_DETERMINISTIC] = partial(mean_of_passes, deterministic, 1)

    def predictions(self) -> dict[str, Any]:
        network, (inputs, labels) = self._network, self.test
        passes = network.predict(inputs, self._passes)
        probabilities, votes = passes.mean(axis=0), passes.argmax(axis=2)
        predicted = probabilities.argmax(axis=1)
        columns = {"label": labels, "predicted": predicted, "probabilities": probabilities}
        self._sink.record("predictions", **columns)
        if self._framing.is_image:
            entropy = predictive_entropy(probabilities)
            columns |= {"image": self._framing.in_grey(inputs), "entropy": entropy}
            order = np.argsort(entropy, kind="stable")
            for stream, rows in (("certain", order), ("uncertain", order[::-1])):
                self._sink.record(stream, **{k: v[rows[:_EXAMPLES]] for k, v in columns.items()})
        stuck = self._with_entropy_at(1, inputs).argmax(axis=1)
        return {
            "test_accuracy": float(np.mean(predicted == labels)),
            "disputed_share": float(np.mean((votes != votes[0]).any(axis=0))),
            "stuck_entropy_accuracy": float(np.mean(stuck == labels)),
            "stuck_entropy_changed_share": float(np.mean(stuck != predicted)),
            "sigma_over_rms": [
                layer.noise.sigma / max(layer.matrix.rms(), 1e-30) for layer in network.layers
            ],
        }

    def outliers_and_controls(
        self, foreign: Singles | None, rng: np.random.Generator
    ) -> dict[str, float]:
        """With no foreign examples, the outliers are the test examples with shuffled inputs."""
        own, labels = self.test
        strange = (
            rng.permuted(own, axis=1) if foreign is None else self._framing(foreign[: len(own)])
        )
        self._sink.record("outliers", outlier_probabilities=self._bayesian(strange))
        summary: dict[str, float] = {}
        for name, predict in self._controls.items():
            usual, unusual = predict(own), predict(strange)
            summary |= {
                f"{name}accuracy": share_right(usual, labels),
                f"{name}calibration_error": calibration_error(usual, labels),
                f"{name}outlier_auroc": auroc(*map(predictive_entropy, (usual, unusual))),
            }
        return summary

    def shifted(self, rng: np.random.Generator) -> dict[str, float]:
        """Scores on rotated and on noisy images: each kind apart, and then all together."""
        inputs, labels = self._whole.take(slice(_SHIFTED_IMAGES))
        kinds: list[tuple[str, str, tuple[float, ...], Callable[[Singles, float], Singles]]] = [
            ("rotated", "angle", _ANGLES, partial(rotated, shape=self._framing.shape)),
            ("noisy", "pixel_noise", _PIXEL_NOISES, partial(noisy, rng=rng)),
        ]
        predictors: dict[str, Predictor] = {_BAYESIAN: self._bayesian, **self._controls}
        pooled: dict[str, list[Singles]] = {name: [] for name in predictors}
        summary: dict[str, float] = {}
        for stream, column, amounts, distort in kinds[not self._framing.is_image :]:
            sets = [self._framing(distort(inputs, amount)) for amount in amounts]
            errors = {f"{_DETERMINISTIC}error": [math.nan] * len(sets)}  # unless it was trained
            for name, predict in predictors.items():
                found = [predict(each) for each in sets]
                shares = [1 - share_right(each, labels) for each in found]
                errors[f"{name or 'bayesian_'}error"] = shares
                summary[f"{name}{stream}_error_share"] = float(np.mean(shares[1:]))
                pooled[name] += found[1:]  # the first set is undistorted
            self._sink.record(stream, **{column: amounts}, **errors)
        for name, found in pooled.items():
            scored = np.concatenate(found), np.tile(labels, len(found))
            summary |= {
                f"{name}shifted_error_share": 1 - share_right(*scored),
                f"{name}shifted_nll": negative_log_likelihood(*scored),
                f"{name}shifted_calibration_error": calibration_error(*scored),
            }
        return summary

    def _with_entropy_at(self, sigmas: float, inputs: Singles) -> Singles:
        with self._network.entropy_held_at(sigmas):
            return mean_of_passes(self._network, 1, inputs)
