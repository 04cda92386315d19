"""`labctl train rc`."""

import math
import time
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from instruments.core.roles import Singles
from labctl.analysis.networks.trade_off import optimum_bits
from labctl.learning.checkpoint_parts import State, as_part, part_of
from labctl.learning.data.datasets import load_mnist
from labctl.learning.reservoir.forecasting import forecast
from labctl.learning.reservoir.parameters import RcParameters
from labctl.learning.reservoir.pool import ResponsePool
from labctl.learning.reservoir.readout import PIXELS, Readout, mean_pixels, patterns_of
from labctl.learning.reservoir.reservoirs import StreamResponse
from labctl.learning.schedule import Schedule
from labctl.learning.softmax import share_right
from labctl.learning.weights.array_weights import ArrayWeights
from labctl.learning.weights.banks import SoftwareBank
from labctl.learning.weights.matrix import WeightMatrix
from labctl.learning.weights.placement import SOFTWARE
from procedures.framework.presentation import Presentation

_CLASSES = 10
_HELD_BACK = 12  # one training image in so many
_FIRST_LEVELS = 0.45, 0.55
_FLOOR_MARGIN = 1.4  # over the bottom of the profile's range: room for one large step
_SCORED_TOGETHER = 500


class _Network(NamedTuple):
    """The network for one length of stream."""

    bits: int
    patterns: NDArray[np.uint8]  # of the training images, those held back included
    in_situ: Readout
    software: Readout


class Rc(RcParameters):
    """Reservoir computing on MNIST: volatile cells take pulse streams, and a readout is trained.

    The cells' responses to every pattern are measured first, and the images draw on that pool. The
    readout is pairs of non-volatile cells on a simulated array, and changes only through pulses.

    With `series`, it predicts a time series in place of that, with the cells driven in parallel.
    """

    name: ClassVar[str] = "rc"
    presentation = Presentation(
        "Reservoir computing",
        "Training",
        common=("bits", "epochs", "readout", "train_images", "series"),
    )
    resumes_after_pulses = True

    def acquire(self) -> None:
        if self.series:
            self.summary |= forecast(self, self.drive, self.steps)
            return
        saved = self.resumption.state if self.resumption else {}
        self.progress(0, "calibrating the readout")
        rng = self.bench.new_rng()
        self._numbers = self._new_weights(SOFTWARE, rng, part_of(saved, "numbers"))
        with (
            threadpool_limits(1, "blas"),
            self._new_weights(self.readout, rng, part_of(saved, "weights")) as self._weights,
        ):
            self._build(saved, rng)
            for bits in self.lengths:
                if bits not in self._pools:
                    self._pools[bits] = self._measure_pool(bits)
                    self._checkpoint()
            while self._epoch < self.epochs:
                self._train()
                self._checkpoint()
            self._test()

    def _new_weights(self, place: str, rng: np.random.Generator, saved: State) -> ArrayWeights:
        shapes = [(PIXELS // bits, _CLASSES) for bits in self.lengths]
        scales = [self.weight_scale] * len(shapes)
        return ArrayWeights(
            self.bench,
            shapes,
            scales,
            rng,
            place,
            rule=self.rule,
            resolution=1,
            companion=self.companion,
            state=saved,
        )

    def _build(self, saved: State, rng: np.random.Generator) -> None:
        train, test = load_mnist()
        train = train.take(slice(self.train_images))
        self._test_set = test.take(slice(self.test_images))
        self._labels = train.labels
        self._taught = self.train_images - self.train_images // _HELD_BACK
        taught = train.take(slice(self._taught))
        self._schedule = Schedule(taught, self.epochs, self.batch, self.learning_rate, seed=0)
        self._biases = saved.get("biases", np.zeros((len(self.lengths), 2, _CLASSES), np.float32))
        self._epoch, self._seconds = int(saved.get("epoch", 0)), float(saved.get("seconds", 0))
        self._pools = {
            int(bits): ResponsePool(rows) for bits, rows in part_of(saved, "pool").items()
        }
        companion = self._weights.companion
        floor = _FLOOR_MARGIN * companion.profile.need("conductance")[0] if companion else 0.0
        layers = zip(self._weights.matrices, self._numbers.matrices, self._biases, strict=True)
        self._networks = [
            _Network(
                bits,
                patterns_of(train.inputs, bits),
                Readout(cells, bias[0], floor),
                Readout(numbers, bias[1], floor),
            )
            for bits, (cells, numbers, bias) in zip(self.lengths, layers, strict=True)
        ]
        if not saved and companion:
            self._weights.scatter(rng, *_FIRST_LEVELS)

    def _measure_pool(self, bits: int) -> ResponsePool:
        responses: list[StreamResponse] = []
        repeats = self.repeats(bits)

        def take(response: StreamResponse) -> None:
            responses.append(response)
            self.record("responses", bits=bits, **response._asdict())
            self.progress(0, f"{bits}-bit streams, repeat {response.repeat + 1} of {repeats}")

        self.reservoir.play(bits, repeats, take)
        return ResponsePool(np.array(responses, float))

    def _train(self) -> None:
        schedule = self._schedule
        order, step = self.rng.permutation(self._taught), self._epoch * schedule.steps_each
        right = np.zeros(len(self._networks))
        self._epoch += 1
        for first in range(0, self._taught, self.batch):
            self.bench.clock.check_stop()
            self.progress(step / schedule.steps, f"epoch {self._epoch} of {self.epochs}")
            step += 1
            right += self._step(order[first : first + self.batch], schedule.rate(step))
        self._weights.refresh()
        for network, count in zip(self._networks, right, strict=True):
            in_situ, software = self._validated(network)
            self.record(
                "epochs",
                epoch=self._epoch,
                bits=network.bits,
                train_accuracy=count / self._taught,
                validation_accuracy=in_situ,
                software_validation_accuracy=software,
            )

    def _step(self, images: NDArray[np.intp], rate: float) -> list[int]:
        """Both readouts learn from the same outputs of the reservoir."""
        began, labels = time.perf_counter(), self._labels[images]
        shown = [(n, self._outputs(n, n.patterns[images])) for n in self._networks]
        right = [network.in_situ.learn(outputs, labels, rate) for network, outputs in shown]
        self._weights.apply()
        self._seconds += time.perf_counter() - began
        for network, outputs in shown:
            network.software.learn(outputs, labels, rate)
        return right

    def _outputs(self, network: _Network, patterns: NDArray[np.uint8]) -> Singles:
        return self._pools[network.bits].outputs(patterns, self.rng)

    def _sums(self, network: _Network, patterns: NDArray[np.uint8]) -> list[Singles]:
        """In situ and in software."""
        outputs = self._outputs(network, patterns)
        batches = np.array_split(outputs, math.ceil(len(outputs) / _SCORED_TOGETHER))
        in_situ = np.concatenate([network.in_situ.sums(batch) for batch in batches])
        return [in_situ, network.software.sums(outputs)]

    def _validated(self, network: _Network) -> list[float]:
        both = self._sums(network, network.patterns[self._taught :])
        return [share_right(sums, self._labels[self._taught :]) for sums in both]

    def _checkpoint(self) -> None:
        if not self.checkpoint_is_due():
            return
        self.checkpoint(
            **as_part("weights", self._weights.state()),
            **as_part("numbers", self._numbers.state()),
            **as_part("pool", {str(bits): pool.responses for bits, pool in self._pools.items()}),
            biases=self._biases,
            epoch=self._epoch,
            seconds=self._seconds,
        )

    def _test(self) -> None:
        self.progress(1, "testing")
        rows, predictions = zip(*map(self._score, self._networks), strict=True)
        bits, accuracy, power = (
            np.array([row[name] for row in rows])
            for name in ("bits", "validation_accuracy", "power")
        )
        best = int(np.argmax(accuracy))
        if reason := self.reservoir.why_no_energy:
            self.summary["power"] = reason
        elif len(rows) > 1:
            self.summary["optimum_bits"] = optimum = optimum_bits(bits, 1 - accuracy, power)
            best = int(np.argmin(np.abs(bits - optimum)))
        self.record("predictions", label=self._test_set.labels, predicted=predictions[best])
        pool = self._pools[self.lengths[best]]
        self.summary |= {f"{k}_W" if k.endswith("power") else k: v for k, v in rows[best].items()}
        self.summary |= self._weights.summary() | {
            "train_samples_per_s": self._epoch * self._taught / self._seconds,
            "reservoir": f"{self.reservoir.description}; a pool of {len(pool.responses):,} "
            "responses is reused for every image",
            "dead_reservoir_cells": pool.dead_cells,
        }

    def _control(self, network: _Network, test_patterns: NDArray[np.uint8]) -> float:
        """A software readout of the same size and schedule, on the mean of each stream's pixels."""
        bits, shape = network.bits, network.software.matrix.shape
        matrix = WeightMatrix(
            SoftwareBank(math.prod(shape), True), 0, shape, self.weight_scale, None
        )
        readout, step = Readout(matrix, np.zeros(_CLASSES, np.float32), 0.0), 0
        for epoch in range(self.epochs):
            order = np.random.default_rng([self.bench.seed, epoch]).permutation(self._taught)
            for images in np.split(order, range(self.batch, self._taught, self.batch)):
                self.bench.clock.check_stop()
                step += 1
                pixels = mean_pixels(network.patterns[images], bits)
                readout.learn(pixels, self._labels[images], self._schedule.rate(step))
        return share_right(readout.sums(mean_pixels(test_patterns, bits)), self._test_set.labels)

    def _score(self, network: _Network) -> tuple[dict[str, Any], NDArray[np.intp]]:
        patterns, labels = patterns_of(self._test_set.inputs, network.bits), self._test_set.labels
        beside = self._weights.companion
        energy, began = (beside.cost.energy, beside.clock.now()) if beside else (0.0, 0.0)
        in_situ, software = self._sums(network, patterns)
        readout = (beside.cost.energy - energy) / (beside.clock.now() - began) if beside else 0.0
        pool = self._pools[network.bits]
        reservoir = math.nan if self.reservoir.why_no_energy else pool.power(patterns)
        row = {
            "bits": network.bits,
            "test_accuracy": share_right(in_situ, labels),
            "software_accuracy": share_right(software, labels),
            "no_reservoir_accuracy": self._control(network, patterns),
            "validation_accuracy": self._validated(network)[0],
            "power": reservoir + readout,
            "reservoir_power": reservoir,
            "readout_power": readout,
        }
        self.record("lengths", **row)
        self.record(
            "levels", bits=network.bits, pattern=np.arange(2**network.bits), current=pool.levels
        )
        cells = network.in_situ.matrix.conductances().ravel()
        self.record("cells", bits=network.bits, conductance=cells)
        return row, in_situ.argmax(axis=1)
