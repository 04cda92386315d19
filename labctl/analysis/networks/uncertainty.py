"""How well a classifier's probabilities know when it is wrong."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from instruments.core.errors import Refused
from instruments.core.roles import Floats
from labctl.analysis.core.registry import register_analysis
from labctl.analysis.core.results import (
    Method,
    Result,
    Value,
)
from labctl.analysis.tables.columns import table_with
from labctl.analysis.tables.plot_tables import register_table
from labctl.analysis.tables.table import Table
from labctl.plotting import Axis, Figure, Panel
from labctl.storage.reader import Run

_BINS = 15
_ENTROPY_BINS = 25
_LEAST_PROBABILITY = 1e-12  # so that one underflow does not make a mean infinite
_FEWEST_SHOWN = 5  # examples in a bin; fewer say little of its accuracy
_METHOD = (
    f"expected calibration error in {_BINS} equal bins of confidence; "
    "AUROC of the predictive entropy"
)


def predictive_entropy(probabilities: NDArray[Any]) -> Floats:
    """In bits, over the last axis."""
    p = probabilities.astype(float)
    entropy: Floats = -np.sum(p * np.log2(np.maximum(p, 1e-300)), axis=-1)
    return entropy


def reliability(probabilities: NDArray[Any], labels: NDArray[Any]) -> tuple[Floats, Floats, Floats]:
    """The share of the examples, their mean confidence and their accuracy, in each filled bin."""
    confidence = probabilities.max(axis=1)
    right = probabilities.argmax(axis=1) == labels
    _, bins = np.unique(np.minimum(confidence * _BINS // 1, _BINS - 1), return_inverse=True)
    counts = np.bincount(bins).astype(float)
    means = (np.bincount(bins, values) / counts for values in (confidence, right))
    return counts / len(labels), next(means), next(means)


def calibration_error(probabilities: NDArray[Any], labels: NDArray[Any]) -> float:
    """The mean gap between confidence and accuracy."""
    share, confidence, accuracy = reliability(probabilities, labels)
    return float(share @ np.abs(confidence - accuracy))


def negative_log_likelihood(probabilities: NDArray[Any], labels: NDArray[Any]) -> float:
    """Minus the mean natural logarithm of the probability given to the true class."""
    of_truth = probabilities[np.arange(len(labels)), labels].astype(float)
    return float(-np.log(np.maximum(of_truth, _LEAST_PROBABILITY)).mean())


def auroc(usual: Floats, unusual: Floats) -> float:
    """The chance that an unusual example scores higher than a usual one. Ties count half."""
    ranked = np.sort(usual)
    below = np.searchsorted(ranked, unusual, "left") + np.searchsorted(ranked, unusual, "right")
    return float(below.mean() / (2 * len(usual)))


@register_analysis("uncertainty")
def uncertainty(run: Run) -> Result:
    """Predictive entropy, calibration error, and how well the entropy picks out outliers.

    `calibration_error_by_chance` is what perfect probabilities would show on so few examples.
    """
    test = table_with(run, "probabilities", "label")
    probabilities, labels = test["probabilities"], test["label"]
    entropy, right = predictive_entropy(probabilities), probabilities.argmax(axis=1) == labels
    share, confidence, _ = reliability(probabilities, labels)
    # The mean size of a normal error is √(2/π) of its standard deviation.
    variance = np.maximum(confidence * (1 - confidence), 0) / (share * test.rows)
    result = Result(
        Value("calibration_error", calibration_error(probabilities, labels), count=test.rows),
        Value("calibration_error_by_chance", share @ np.sqrt(2 / np.pi * variance)),
        Value("examples_scored", test.rows),
        figure=partial(_figure, run),
    )
    outliers = _outlier_entropy(run)
    for name, each in {
        "right": entropy[right],
        "wrong": entropy[~right],
        "outlier": outliers,
    }.items():
        if each.size:
            result.add(Value(f"{name}_entropy", float(each.mean()), "bits", count=each.size))
    if outliers.size:
        result.add(Value("outlier_auroc", auroc(entropy, outliers), count=outliers.size))
    return result.add(Method("uncertainty_method", _METHOD))


@register_table("reliability")
def reliability_table(run: Run) -> Table:
    test = table_with(run, "probabilities", "label")
    share, confidence, accuracy = reliability(test["probabilities"], test["label"])
    shown = np.rint(share * len(test["label"])) >= _FEWEST_SHOWN
    ideal = confidence[shown], ""
    return Table(confidence=ideal, accuracy=(accuracy[shown], ""), ideal=ideal)


@register_table("entropies")
def entropy_table(run: Run) -> Table:
    """The share of the test examples and of the outliers at each predictive entropy."""
    probabilities = table_with(run, "probabilities", "label")["probabilities"]
    edges = np.linspace(0, np.log2(probabilities.shape[1]) + 1e-6, _ENTROPY_BINS + 1)
    groups = {"test": predictive_entropy(probabilities), "outliers": _outlier_entropy(run)}
    shares = {k: (np.histogram(e, edges)[0] / max(len(e), 1), "") for k, e in groups.items()}
    return Table(entropy=((edges[1:] + edges[:-1]) / 2, "bit"), **shares)


def _figure(run: Run) -> Figure:
    bins, entropies = reliability_table(run), entropy_table(run)
    calibration = Panel(Axis("confidence", "share"), Axis("accuracy", "share"))
    calibration.line([0, 1], [0, 1], "ideal", "background")
    calibration.points(bins["confidence"], bins["accuracy"], "test examples")
    spread = Panel(Axis("predictive entropy", "bit"), Axis("examples", "share"))
    for name in ("test", "outliers"):
        if entropies[name].any():
            spread.line(entropies["entropy"], entropies[name], name)
    return Figure("Uncertainty", calibration, spread)


def _outlier_entropy(run: Run) -> Floats:
    try:
        return predictive_entropy(table_with(run, "outlier_probabilities")["outlier_probabilities"])
    except Refused:
        return np.empty(0)
