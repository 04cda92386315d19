"""The order of a training's examples, and the size of each step."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from instruments.core.roles import Singles
from labctl.learning.data.datasets import Examples

WARM_UP = 100  # steps, or a tenth of a short training


class Schedule(NamedTuple):
    train: Examples
    epochs: int
    batch: int
    learning_rate: float
    seed: int  # of the order of the examples, and of how they are varied
    vary: Callable[[Singles, np.random.Generator], Singles] | None = None

    @property
    def steps_each(self) -> int:
        return math.ceil(len(self.train.labels) / self.batch)

    @property
    def steps(self) -> int:
        return self.epochs * self.steps_each

    def batches(self, epoch: int, done: int = 0) -> Iterator[Examples]:
        """Those of an epoch, counted from 1, after the first `done`."""
        order = np.random.default_rng([self.seed, epoch]).permutation(len(self.train.labels))
        for first in range(done * self.batch, len(order), self.batch):
            inputs, labels = self.train.take(order[first : first + self.batch])
            if self.vary:
                inputs = self.vary(inputs, np.random.default_rng([self.seed, epoch, first]))
            yield Examples(inputs, labels)

    def rate(self, step: int) -> float:
        rising = step / min(WARM_UP, self.steps / 10)
        return self.learning_rate * min(rising, math.cos(math.pi / 2 * step / self.steps) ** 2)
