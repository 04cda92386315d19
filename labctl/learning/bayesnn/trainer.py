"""Stochastic gradient descent that can stop after any step and go on."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import astuple, dataclass
from typing import NamedTuple

import numpy as np

from instruments.core.roles import Singles
from labctl.learning.bayesnn.posterior import Classifier
from labctl.learning.data.datasets import Examples
from labctl.learning.weights.banks import State
from labctl.learning.weights.layers import named, within

_WARM_UP = 100  # steps, or a tenth of a short training


class Schedule(NamedTuple):
    train: Examples
    epochs: int
    batch: int
    learning_rate: float
    kl_weight: float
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
        rising = step / min(_WARM_UP, self.steps / 10)
        return self.learning_rate * min(rising, math.cos(math.pi / 2 * step / self.steps) ** 2)


@dataclass
class Tally:
    """Sums over some steps."""

    steps: float = 0
    examples: float = 0
    loss: float = 0
    right: float = 0
    pulsed: float = 0
    seconds: float = 0


class Trainer:
    def __init__(self, network: Classifier, schedule: Schedule) -> None:
        self.network = network
        self.schedule = schedule
        self.epoch, self.whole = Tally(), Tally()  # the latest epoch, and all of them

    @property
    def step(self) -> int:
        return int(self.whole.steps)

    def steps(self, epoch: int) -> Iterator[int]:
        """Take the steps that are left of this epoch, counted from 1, and yield after each."""
        network, schedule = self.network, self.schedule
        done = self.step - (epoch - 1) * schedule.steps_each
        if done == 0:
            self.epoch = Tally()
        began = time.perf_counter()
        for batch in schedule.batches(epoch, done):
            step = self.step + 1
            rates = schedule.rate(step), schedule.kl_weight
            loss, right = network.learn(*batch, *rates)
            pulsed, seconds = network.update(step, *rates), time.perf_counter() - began
            for tally in (self.epoch, self.whole):
                tally.steps += 1
                tally.examples += len(batch.labels)
                tally.loss += loss
                tally.right += right
                tally.pulsed += pulsed
                tally.seconds += seconds
            yield step
            began = time.perf_counter()

    def state(self) -> State:
        tallies = np.array([astuple(self.epoch), astuple(self.whole)], float)
        weights = named("weights", self.network.weights.state())
        return weights | named("network", self.network.state()) | {"tallies": tallies}

    def restore(self, state: State) -> None:
        """All but the weights, which take their part when they are made."""
        self.epoch, self.whole = (Tally(*row) for row in state["tallies"].tolist())
        self.network.restore(within(state, "network"))
