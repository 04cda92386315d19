"""Records a Bayesian network as it trains, for `bayesnn` and for a user's PyTorch model alike."""

import math
from collections.abc import Sequence
from typing import Any

from labctl.learning.posterior.networks import Posterior
from labctl.learning.posterior.noise_source import NoiseSource
from labctl.learning.weights.placement import ARRAY, SOFTWARE, Shapes
from procedures.framework.streams import (
    AMPERES,
    INDEX,
    NUMBER,
    TIME,
    VOLTS,
    Column,
    Plot,
    Sink,
    Streams,
)

_LARGEST_MAP = 128  # cells along a side
_ACCURACIES = "train_accuracy", "validation_accuracy", "software_validation_accuracy"

LAYER = Column(dtype="u2")
WEIGHT_PLOTS = (
    Plot("Accuracy", "epochs", "epoch", _ACCURACIES),
    Plot("Conductances of the last layer", "maps", "epoch", ("conductance",), "images"),
)
TRAINING_PLOTS = (
    WEIGHT_PLOTS[0],
    Plot("Weight noise of each layer", "epochs", "epoch", ("sigma",)),
    Plot("Entropy calibration", "calibration", "voltage", ("noise",), log_y=True),
    WEIGHT_PLOTS[1],
)


def training_streams(layers: int, mapped: tuple[int, int]) -> Streams:
    per_layer = Column(shape=(layers,))
    return {
        "epochs": {
            "epoch": INDEX,
            "time": TIME,
            "loss": NUMBER,
            **dict.fromkeys(_ACCURACIES, NUMBER),
            "pulsed_share": NUMBER,
            "sigma": per_layer,
            "prior": per_layer,
            "weight_rms": per_layer,
            "entropy_voltage": per_layer._replace(units="V"),
        },
        "calibration": {"voltage": VOLTS, "noise": AMPERES},
        "maps": {"epoch": INDEX, "conductance": Column("S", "f4", mapped)},
        "cells": {"layer": LAYER, "conductance": Column("S", "f4")},
    }


def mapped_layer(shapes: Shapes, places: Sequence[str]) -> tuple[int, tuple[int, int]]:
    """The last layer in cells, the bench's own if it has one, and how much of it is drawn."""
    ranks = [(place == ARRAY, place != SOFTWARE, n) for n, place in enumerate(places)]
    rows, columns = shapes[layer := max(ranks)[-1]]
    return layer, (min(rows, _LARGEST_MAP), min(2 * columns, _LARGEST_MAP))


class TrainingLog:
    def __init__(self, sink: Sink, network: Posterior, source: NoiseSource | None) -> None:
        self._sink = sink
        self._network = network
        self._source = source
        if source:
            sink.record("calibration", voltage=source.curve.voltage, noise=source.curve.noise)

    def pulsed_share(self, pulsed: float, steps: float) -> float:
        return pulsed / max(steps, 1) / max(self._network.weights.cells, 1)

    def record_epoch(
        self,
        epoch: int,
        time: float,
        pulsed_share: float,
        loss: float,
        train_accuracy: float,
        validation_accuracy: float,
        software_validation_accuracy: float = math.nan,
    ) -> None:
        layers = self._network.layers
        self._sink.record(
            "epochs",
            epoch=epoch,
            time=time,
            loss=loss,
            train_accuracy=train_accuracy,
            validation_accuracy=validation_accuracy,
            software_validation_accuracy=software_validation_accuracy,
            pulsed_share=pulsed_share,
            sigma=[layer.noise.sigma for layer in layers],
            prior=[layer.noise.prior for layer in layers],
            weight_rms=[layer.matrix.rms() for layer in layers],
            entropy_voltage=[layer.noise.voltage for layer in layers],
        )
        self.record_map(epoch)

    def record_map(self, epoch: int) -> None:
        weights = self._network.weights
        layer, (rows, columns) = mapped_layer([m.shape for m in weights.matrices], weights.places)
        cells = weights.matrices[layer].conductances()
        if cells.size:
            self._sink.record("maps", epoch=epoch, conductance=cells[:rows, :columns])

    def record_network(self) -> dict[str, Any]:
        """For the end of a run, however it ends. Returns a part of its summary."""
        for number, layer in enumerate(self._network.layers, 1):
            self._sink.record(
                "cells", layer=number, conductance=layer.matrix.conductances().ravel()
            )
        self._network.record_digital(self._sink)
        source = {"entropy_source": self._source.description} if self._source else {}
        return self._network.weights.summary() | source
