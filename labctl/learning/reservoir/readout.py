"""Images as streams of bits, and the one layer that is trained on a reservoir's outputs."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from instruments.core.roles import Singles
from labctl.learning.softmax import softmax_errors
from labctl.learning.weights.matrix import WeightMatrix

PIXELS = 21 * 20


def patterns_of(images: Singles, bits: int) -> NDArray[np.uint8]:
    """MNIST images, cropped, made binary and read row by row. A stream's first bit is highest."""
    black = images.reshape(-1, 28, 28)[:, 3:24, 4:24] >= 0.5
    worth = 2 ** np.arange(bits, dtype=np.uint8)[::-1]
    patterns: NDArray[np.uint8] = black.reshape(len(images), -1, bits) @ worth
    return patterns


def mean_pixels(patterns: NDArray[np.uint8], bits: int) -> Singles:
    """The control: the share of each stream's pixels that are black, with no cell and no order."""
    return np.bitwise_count(patterns).astype(np.float32) / np.float32(bits)


class Readout(NamedTuple):
    matrix: WeightMatrix
    bias: Singles  # digital
    floor: float  # the conductance below which no cell is depressed

    def sums(self, outputs: Singles) -> Singles:
        return self.matrix.multiply(outputs) + self.bias

    def learn(self, outputs: Singles, labels: NDArray[np.uint8], rate: float) -> int:
        """Ask for one step of the softmax's gradient. Returns the number of examples right."""
        sums = self.sums(outputs)
        errors = softmax_errors(sums, labels)
        self.bias[:] -= rate * errors.sum(axis=0)
        self.matrix.descend(outputs, errors, rate)
        if (cells := self.matrix.conductances()).size:
            # A thin filament is volatile, so a pair with one near the floor may only draw closer.
            at_floor = np.minimum(cells[:, ::2], cells[:, 1::2]) < self.floor
            pending = self.matrix.pending
            pending[at_floor & (pending * self.matrix.read_back > 0)] = 0
        return int(np.count_nonzero(sums.argmax(axis=1) == labels))
