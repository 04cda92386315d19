"""`labctl train bayesnn`."""

import json
import math
from contextlib import ExitStack
from typing import ClassVar

import numpy as np
from threadpoolctl import threadpool_limits

from instruments.core.roles import Entropy
from labctl.learning.bayesnn.parameters import BayesParameters
from labctl.learning.bayesnn.perceptron import BayesianMlp
from labctl.learning.bayesnn.scoring import Scoring, accuracy
from labctl.learning.bayesnn.trainer import Trainer
from labctl.learning.checkpoint_parts import State, as_part, part_of
from labctl.learning.data.datasets import Examples
from labctl.learning.posterior.networks import Classifier
from labctl.learning.posterior.noise_source import NoiseSource
from labctl.learning.posterior.training_log import TrainingLog
from labctl.learning.posterior.weight_noise import SoftwareEntropy, WeightNoise, noise_settings
from labctl.learning.schedule import WARM_UP, Schedule
from labctl.learning.weights.array_weights import ArrayWeights
from labctl.learning.weights.placement import SOFTWARE
from procedures.framework.presentation import Presentation

_IN_SITU, _SOFTWARE, _DETERMINISTIC = "in_situ", "software", "deterministic"
# About one pulse. A step size that cells bear, as they move no further, diverges without it.
_SOFTWARE_STEP = 0.05


class BayesNN(BayesParameters):
    """A hierarchical Bayesian network trained in situ; by default 784-480-240-120-10 on MNIST.

    Weights are pairs of cells and change only through pulses. Each layer's σ is learned, and set
    through the read voltage of the entropy cells. The test set is scored once, at the end.
    """

    name: ClassVar[str] = "bayesnn"
    presentation = Presentation(
        "Bayesian neural network",
        "Training",
        common=("dataset", "network", "epochs", "placement", "rule", "train_images"),
        captions={"kl_weight": "KL weight"},
    )
    resumes_after_pulses = True
    shows_its_pace = False  # the pulses follow the step size, which starts from 0

    def acquire(self) -> None:
        if self.temperature is not None:
            self.progress(0, "settling the temperature")
            self.bench.thermal.settle(self.temperature)
            self.summary["temperature_degC"] = self.bench.thermal.temperature()
        # A perceptron's products are too small to gain from threads, and one repeats exactly.
        with threadpool_limits(1, "blas"), ExitStack() as ending:
            self._build(self.resumption.state if self.resumption else {}, ending)
            self._train()
            self._test()

    def _build(self, saved: State, ending: ExitStack) -> None:
        self.progress(0, "calibrating")
        first_rng, self._software_rng = self.bench.new_rng(), self.bench.new_rng()
        if saved:
            self._software_rng.bit_generator.state = json.loads(str(saved["software_rng"]))
            self.start_time -= float(saved["elapsed"])
        weights = ending.enter_context(self._weights(self.places, first_rng, saved, _IN_SITU))
        self._source = source = NoiseSource(self.bench, self.own_entropy, weights, saved)

        inputs, labels = self.data.train.take(slice(self.train_images))
        framed, split = Examples(self.framing(inputs), labels), len(labels) - self.validation
        self._held_back = framed.take(slice(split, None))
        seed = int(saved["order_seed"] if saved else self.rng.integers(2**63))
        self._schedule = Schedule(
            framed.take(slice(split)),
            self.epochs,
            self.batch,
            self.learning_rate,
            seed,
            self.framing.shifted_and_mirrored if self.augment else None,
        )
        self.progress(0, "programming the first weights")
        self._trainers: dict[str, Trainer] = {}
        entropy = source.entropy if self.weight_noise else SoftwareEntropy(source.curve, None)
        self._add(_IN_SITU, weights, entropy, first_rng, saved)
        self._log = TrainingLog(self.sink, self._trainers[_IN_SITU].network, source)
        ending.callback(self._record_network)
        if self.compare:
            for name, rng in ((_SOFTWARE, self._software_rng), (_DETERMINISTIC, None)):
                numbers = self._weights([SOFTWARE], first_rng, saved, name)
                self._add(name, numbers, SoftwareEntropy(source.curve, rng), first_rng, saved)

    def _weights(
        self, places: list[str], rng: np.random.Generator, saved: State, name: str
    ) -> ArrayWeights:
        return ArrayWeights(
            self.bench,
            self.shapes,
            self.scales,
            rng,
            places,
            rule=self.rule,
            resolution=self.resolution or 1,
            companion=self.companion,
            verified=bool(self.levels),
            tile_rows=self.tile_rows or None,
            software_step=_SOFTWARE_STEP,
            state=part_of(saved, f"{name}.weights"),
        )

    def _add(
        self,
        name: str,
        weights: ArrayWeights,
        entropy: Entropy,
        rng: np.random.Generator,
        saved: State,
    ) -> None:
        if self.imported and not saved:
            weights.program([layer.weights for layer in self.imported])
        elif not saved:
            weights.randomise(rng, as_found=self.as_found)
        # The deterministic network is an ordinary one, with no posterior and so no KL term.
        kl_weight = 0.0 if name == _DETERMINISTIC else self.kl_weight
        settings = noise_settings(kl_weight, self.sigma_limit, len(self.shapes))
        noises = self._source.noises(weights, settings, entropy)
        self._trainers[name] = Trainer(self._network(weights, noises), self._schedule)
        if saved:
            self._trainers[name].restore(part_of(saved, name))

    def _network(self, weights: ArrayWeights, noises: list[WeightNoise]) -> Classifier:
        if self.engine == "torch":
            from labctl.learning.bayesnn.torch_network import TorchClassifier

            deep = TorchClassifier(self.architecture, weights, noises)
            self.summary["processor"] = deep.processor
            return deep
        network = BayesianMlp(weights, noises)
        for bias, trained in zip(network.biases, self.imported, strict=False):
            bias[:] = trained.biases
        return network

    def _train(self) -> None:
        in_situ, *others = self._trainers.values()
        steps, steps_each = self._schedule.steps, self._schedule.steps_each
        # An epoch of a deep network or on real cells can take hours.
        within_epochs = self.engine == "torch" or not self.bench.snapshot()
        if not self.resumption:
            self._log.record_map(0)
        for epoch in range(in_situ.step // steps_each + 1, self.epochs + 1):
            activity = f"epoch {epoch} of {self.epochs}"
            for step in in_situ.steps(epoch):
                self.progress(step / steps, activity)
                self.shows_its_pace = step >= 2 * WARM_UP
                if within_epochs and step % steps_each:
                    self._checkpoint()
            in_situ.network.refresh()
            for trainer in others:
                for _ in trainer.steps(epoch):
                    self.bench.clock.check_stop()
            self._record_epoch(epoch, in_situ)
            self._checkpoint()

    def _checkpoint(self) -> None:
        if not self.checkpoint_is_due():
            return
        state = self._source.state()
        for name, trainer in self._trainers.items():
            state |= as_part(name, trainer.state())
        self.checkpoint(
            **state,
            order_seed=self._schedule.seed,
            software_rng=json.dumps(self._software_rng.bit_generator.state),
            elapsed=self.elapsed(),
        )

    def _validated(self, name: str) -> float:
        if not (self.validation and name in self._trainers):
            return math.nan
        return accuracy(self._trainers[name].network, self._held_back, 1)

    def _record_epoch(self, epoch: int, trainer: Trainer) -> None:
        tally = trainer.epoch
        self._log.record_epoch(
            epoch,
            self.elapsed(),
            self._log.pulsed_share(tally.pulsed, tally.steps),
            tally.loss / tally.examples,
            tally.right / tally.examples,
            self._validated(_IN_SITU),
            self._validated(_SOFTWARE),
        )

    def _record_network(self) -> None:
        """However the run ends."""
        if (tally := self._trainers[_IN_SITU].whole).steps:
            self.summary["train_samples_per_s"] = tally.examples / tally.seconds
            self.summary["pulsed_share"] = self._log.pulsed_share(tally.pulsed, tally.steps)
        self.summary |= self._log.record_network()

    def _test(self) -> None:
        self.progress(1, "testing")
        networks = {name: trainer.network for name, trainer in self._trainers.items()}
        test = self.data.test.take(slice(self.test_images))
        in_situ, deterministic = networks[_IN_SITU], networks.get(_DETERMINISTIC)
        scoring = Scoring(in_situ, deterministic, self.passes, test, self.framing, self.sink)
        self.summary |= scoring.predictions()
        if not self.weight_noise:  # its σ drives a source that is off
            self.summary["sigma_over_rms"] = [0.0] * len(self.shapes)
            del self.summary["stuck_entropy_accuracy"], self.summary["stuck_entropy_changed_share"]
        self.summary |= scoring.outliers_and_controls(self.foreign, self.rng)
        if self.epochs:
            # The evidence lower bound weighs a layer's mean KL by its weights over the examples.
            examples = len(self._schedule.train.labels)
            self.summary["kl_tempering"] = [
                noise.kl_weight * examples / matrix.pending.size for matrix, noise in in_situ.layers
            ]
        if self.compare:
            software = accuracy(networks[_SOFTWARE], scoring.test, self.passes)
            self.summary["software_accuracy"] = software
        if self.compare or not self.weight_noise:
            self.summary |= scoring.shifted(self.rng)
