import json
import math
from contextlib import ExitStack, nullcontext
from typing import ClassVar

import numpy as np
from threadpoolctl import threadpool_limits

from instruments.roles import Entropy
from labctl.learning.banks import State
from labctl.learning.bayesnn_scoring import Scoring, accuracy
from labctl.learning.bayesnn_setup import BayesSetup
from labctl.learning.datasets import Examples
from labctl.learning.network import BayesianMlp
from labctl.learning.placement import SOFTWARE
from labctl.learning.trainer import Schedule, Tally, Trainer
from labctl.learning.weight_noise import SoftwareEntropy, SpareCell, WeightNoise
from labctl.learning.weights import ArrayWeights, named, within
from procedures.calibration import NoiseCurve, measure_noise_curve
from procedures.entropy_sources import reuse_of

_IN_SITU, _SOFTWARE, _DETERMINISTIC = "in_situ", "software", "deterministic"
_FIRST_LEVELS = 0.3, 0.6


class BayesNN(BayesSetup):
    """A hierarchical Bayesian network trained in situ; by default 784-480-240-120-10 on MNIST.

    Weights are pairs of cells and change only through pulses. Each layer's σ is learned, and set
    through the read voltage of the entropy cells. The test set is scored once, at the end.
    """

    name: ClassVar[str] = "bayesnn"

    def acquire(self) -> None:
        if self.temperature is not None:
            self.progress(0, "settling the temperature")
            self.bench.thermal.settle(self.temperature)
            self.summary["temperature_degC"] = self.bench.thermal.temperature()
        # These products are too small to gain from threads, and one thread repeats exactly.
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
        self._entropy = source = self.own_entropy or weights.beside().entropy
        spare = (
            SpareCell(self.bench, source) if self.own_entropy and self.bench.layout.array else None
        )
        with spare.selected() if spare else nullcontext():
            curve = NoiseCurve(**within(saved, "curve")) if saved else measure_noise_curve(source)
        self._curve = curve
        self.record("calibration", voltage=curve.voltage, noise=curve.noise)

        inputs, labels = self.data.train.take(slice(self.train_images))
        framed, split = Examples(self.framing(inputs), labels), len(labels) - self.validation
        self._held_back = framed.take(slice(split, None))
        seed = int(saved["order_seed"] if saved else self.rng.integers(2**63))
        self._schedule = Schedule(
            framed.take(slice(split)),
            self.epochs,
            self.batch,
            self.learning_rate,
            self.kl_weight,
            seed,
        )
        self.progress(0, "programming the first weights")
        self._trainers: dict[str, Trainer] = {}
        self._add(_IN_SITU, weights, spare or source, first_rng, saved)
        ending.callback(self._record_network)
        if self.compare:
            for name, rng in ((_SOFTWARE, self._software_rng), (_DETERMINISTIC, None)):
                numbers = self._weights([SOFTWARE], first_rng, saved, name)
                self._add(name, numbers, SoftwareEntropy(curve, rng), first_rng, saved)

    def _weights(
        self, places: list[str], rng: np.random.Generator, saved: State, name: str
    ) -> ArrayWeights:
        return ArrayWeights(
            self.bench,
            self.shapes,
            self.scales,
            rng,
            places,
            companion=self.companion,
            verified=bool(self.levels),
            tile_rows=self.tile_rows or None,
            state=within(saved, f"{name}.weights"),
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
            weights.scatter(rng, *_FIRST_LEVELS, as_found=self.as_found)
        network = BayesianMlp(weights, [WeightNoise(entropy, self._curve, s) for s in self.scales])
        for layer, trained in zip(network.layers, self.imported, strict=False):
            layer.bias[:] = trained.biases
        self._trainers[name] = Trainer(network, self._schedule)
        if saved:
            self._trainers[name].restore(within(saved, name))

    def _train(self) -> None:
        in_situ, *others = self._trainers.values()
        steps, steps_each = self._schedule.steps, self._schedule.steps_each
        # An epoch on real cells can take hours, and they cannot go back to its start.
        within_epochs = not self.bench.snapshot()
        if not self.resumption:
            self._record_map(0)
        for epoch in range(in_situ.step // steps_each + 1, self.epochs + 1):
            activity = f"epoch {epoch} of {self.epochs}"
            for step in in_situ.steps(epoch):
                self.progress(step / steps, activity)
                if within_epochs and step % steps_each:
                    self._checkpoint()
            in_situ.network.weights.refresh()
            for trainer in others:
                for _ in trainer.steps(epoch):
                    self.bench.clock.check_stop()
            self._record_epoch(epoch, in_situ)
            self._checkpoint()

    def _checkpoint(self) -> None:
        if not self.checkpoint_is_due():
            return
        state = named("curve", self._curve._asdict())
        for name, trainer in self._trainers.items():
            state |= named(name, trainer.state())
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

    def _pulsed_share(self, tally: Tally) -> float:
        return tally.pulsed / tally.steps / max(self._trainers[_IN_SITU].network.weights.cells, 1)

    def _record_epoch(self, epoch: int, trainer: Trainer) -> None:
        tally, layers = trainer.epoch, trainer.network.layers
        self.record(
            "epochs",
            epoch=epoch,
            time=self.elapsed(),
            loss=tally.loss / tally.examples,
            train_accuracy=tally.right / tally.examples,
            validation_accuracy=self._validated(_IN_SITU),
            software_validation_accuracy=self._validated(_SOFTWARE),
            pulsed_share=self._pulsed_share(tally),
            sigma=[layer.noise.sigma for layer in layers],
            prior=[layer.noise.prior for layer in layers],
            weight_rms=[layer.matrix.rms() for layer in layers],
            entropy_voltage=[layer.noise.voltage for layer in layers],
        )
        self._record_map(epoch)

    def _record_map(self, epoch: int) -> None:
        layer, (rows, columns) = self.mapped
        cells = self._trainers[_IN_SITU].network.layers[layer].matrix.conductances()
        if cells.size:
            self.record("maps", epoch=epoch, conductance=cells[:rows, :columns])

    def _record_network(self) -> None:
        """However the run ends."""
        trainer = self._trainers[_IN_SITU]
        for number, layer in enumerate(trainer.network.layers, 1):
            self.record("cells", layer=number, conductance=layer.matrix.conductances().ravel())
            self.record("biases", layer=number, bias=layer.bias)
        if trainer.step:
            self.summary["train_samples_per_s"] = trainer.whole.examples / trainer.whole.seconds
            self.summary["pulsed_share"] = self._pulsed_share(trainer.whole)
        source = "the bench's own" if self.own_entropy else "simulated, as the bench has none"
        self.summary |= trainer.network.weights.summary()
        self.summary["entropy_source"] = f"{source}; {reuse_of(self._entropy)}"

    def _test(self) -> None:
        self.progress(1, "testing")
        networks = {name: trainer.network for name, trainer in self._trainers.items()}
        test = self.data.test.take(slice(self.test_images))
        scoring = Scoring(networks[_IN_SITU], self.passes, test, self.framing, self.sink)
        self.summary |= scoring.predictions()
        scoring.outliers(self.foreign, self.rng)
        if self.compare:
            self.summary |= {
                "software_accuracy": accuracy(networks[_SOFTWARE], scoring.test, self.passes),
                "deterministic_accuracy": accuracy(networks[_DETERMINISTIC], scoring.test, 1),
            } | scoring.distortions(networks[_DETERMINISTIC], self.rng)
