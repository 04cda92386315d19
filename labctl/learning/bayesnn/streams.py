"""What `bayesnn` records of its tests and its biases, and how that is drawn."""

from labctl.learning.posterior.training_log import LAYER
from procedures.framework.streams import INDEX, NUMBER, Column, Plot, Streams

_ERRORS = dict.fromkeys(("bayesian_error", "entropy_off_error", "deterministic_error"), NUMBER)

BIASES: Streams = {"biases": {"layer": LAYER, "bias": Column(dtype="f4")}}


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


TESTING_PLOTS = (
    Plot("Test predictions", "predictions", "label", ("predicted",), "counts"),
    Plot("Share predicted rightly", "reliability", "confidence", ("accuracy", "ideal")),
    Plot("Share of examples", "entropies", "entropy", ("test", "outliers"), log_y=True),
    Plot("Most certain examples", "certain", "predicted", ("image",), "images"),
    Plot("Least certain examples", "uncertain", "predicted", ("image",), "images"),
    Plot("Error on rotated images", "rotated", "angle", tuple(_ERRORS)),
    Plot("Error on noisy images", "noisy", "pixel_noise", tuple(_ERRORS)),
)
