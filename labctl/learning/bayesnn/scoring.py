"""The tests of a trained network. Each records what it finds, and returns its part of a summary."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from instruments.core.roles import Singles
from labctl.analysis.networks.uncertainty import predictive_entropy
from labctl.learning.data.datasets import Examples
from labctl.learning.data.images import Framing, noisy, rotated
from labctl.learning.posterior.networks import Classifier
from procedures.framework.streams import Sink

_EXAMPLES = 8
_DISTORTED_IMAGES = 2000
_ANGLES = 0, 15, 30, 45
_PIXEL_NOISES = 0, 0.2, 0.4, 0.6


def accuracy(network: Classifier, examples: Examples, passes: int) -> float:
    guesses = network.predict(examples.inputs, passes).mean(axis=0).argmax(axis=1)
    return float(np.mean(guesses == examples.labels))


class Scoring:
    def __init__(
        self, network: Classifier, passes: int, test: Examples, framing: Framing, sink: Sink
    ) -> None:
        self._network = network
        self._passes = passes
        self._whole = test
        self._framing = framing
        self._sink = sink
        self.test = Examples(framing(test.inputs), test.labels)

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
        with network.entropy_stuck():
            stuck = network.predict(inputs, 1)[0].argmax(axis=1)
        return {
            "test_accuracy": float(np.mean(predicted == labels)),
            "disputed_share": float(np.mean((votes != votes[0]).any(axis=0))),
            "stuck_entropy_accuracy": float(np.mean(stuck == labels)),
            "stuck_entropy_changed_share": float(np.mean(stuck != predicted)),
            "sigma_over_rms": [
                layer.noise.sigma / max(layer.matrix.rms(), 1e-30) for layer in network.layers
            ],
        }

    def outliers(self, foreign: Singles | None, rng: np.random.Generator) -> None:
        """With no foreign examples, each test example's inputs are shuffled."""
        own = self.test.inputs
        inputs = (
            rng.permuted(own, axis=1) if foreign is None else self._framing(foreign[: len(own)])
        )
        probabilities = self._network.predict(inputs, self._passes).mean(axis=0)
        self._sink.record("outliers", outlier_probabilities=probabilities)

    def distortions(self, deterministic: Classifier, rng: np.random.Generator) -> dict[str, Any]:
        """Mean errors over the distorted sets, of this network and of one with no noise."""
        summary: dict[str, float] = {}
        if self._framing.is_image:
            rotate = partial(rotated, shape=self._framing.shape)
            summary |= self._compare(deterministic, "rotated", "angle", _ANGLES, rotate)
        spoil = partial(noisy, rng=rng)
        return summary | self._compare(deterministic, "noisy", "pixel_noise", _PIXEL_NOISES, spoil)

    def _compare(
        self,
        deterministic: Classifier,
        stream: str,
        column: str,
        amounts: tuple[float, ...],
        distort: Callable[[Singles, float], Singles],
    ) -> dict[str, float]:
        inputs, labels = self._whole.take(slice(_DISTORTED_IMAGES))
        sets = (Examples(self._framing(distort(inputs, amount)), labels) for amount in amounts)
        ours, theirs = 1 - np.transpose(
            [
                (accuracy(self._network, s, self._passes), accuracy(deterministic, s, 1))
                for s in sets
            ]
        )
        self._sink.record(
            stream, **{column: amounts}, bayesian_error=ours, deterministic_error=theirs
        )
        return {
            f"{stream}_error_share": float(ours[1:].mean()),
            f"deterministic_{stream}_error_share": float(theirs[1:].mean()),
        }
