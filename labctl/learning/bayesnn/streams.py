"""What a Bayesian network's run records, and how it is drawn."""

from procedures.framework.streams import AMPERES, INDEX, NUMBER, TIME, VOLTS, Column, Plot, Streams

_LAYER = Column(dtype="u2")
_ERRORS = {"bayesian_error": NUMBER, "deterministic_error": NUMBER}
_ACCURACIES = "train_accuracy", "validation_accuracy", "software_validation_accuracy"

BIASES: Streams = {"biases": {"layer": _LAYER, "bias": Column(dtype="f4")}}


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
        "cells": {"layer": _LAYER, "conductance": Column("S", "f4")},
    }


def testing_streams(classes: int, example: tuple[int, ...]) -> Streams:
    per_class = Column(dtype="f4", shape=(classes,))
    predictions = {"label": INDEX, "predicted": INDEX, "probabilities": per_class}
    examples = {"image": Column(dtype="f4", shape=example), "entropy": Column("bit"), **predictions}
    return {
        "predictions": predictions,
        "outliers": {"outlier_probabilities": per_class},
        "certain": examples,
        "uncertain": examples,
        "rotated": {"angle": Column("°"), **_ERRORS},
        "noisy": {"pixel_noise": NUMBER, **_ERRORS},
    }


TRAINING_PLOTS = (
    Plot("Accuracy", "epochs", "epoch", _ACCURACIES),
    Plot("Weight noise of each layer", "epochs", "epoch", ("sigma",)),
    Plot("Entropy calibration", "calibration", "voltage", ("noise",), log_y=True),
    Plot("Conductances of the last layer", "maps", "epoch", ("conductance",), "images"),
)
TESTING_PLOTS = (
    Plot("Test predictions", "predictions", "label", ("predicted",), "counts"),
    Plot("Share predicted rightly", "reliability", "confidence", ("accuracy", "ideal")),
    Plot("Share of examples", "entropies", "entropy", ("test", "outliers"), log_y=True),
    Plot("Most certain examples", "certain", "predicted", ("image",), "images"),
    Plot("Least certain examples", "uncertain", "predicted", ("image",), "images"),
    Plot("Error on rotated images", "rotated", "angle", tuple(_ERRORS)),
    Plot("Error on noisy images", "noisy", "pixel_noise", tuple(_ERRORS)),
)
