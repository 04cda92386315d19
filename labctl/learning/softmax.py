"""Class probabilities, and the loss of a classifier with one layer."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from instruments.core.roles import Singles


def softmax(sums: Singles) -> Singles:
    odds: Singles = np.exp(sums - sums.max(axis=1, keepdims=True))
    odds /= odds.sum(axis=1, keepdims=True)
    return odds


def softmax_errors(sums: Singles, labels: NDArray[Any]) -> Singles:
    """The gradient of the mean cross-entropy at each example's sums."""
    errors = softmax(sums)
    errors[np.arange(len(labels)), labels] -= 1
    errors /= len(labels)
    return errors


def share_right(sums: NDArray[Any], labels: NDArray[Any]) -> float:
    return float(np.mean(sums.argmax(axis=1) == labels))
