"""Stochastic gradient descent that can stop after any step and go on."""

import time
from collections.abc import Iterator
from dataclasses import astuple, dataclass

import numpy as np

from labctl.learning.checkpoint_parts import State, as_part, part_of
from labctl.learning.posterior.networks import Classifier
from labctl.learning.schedule import Schedule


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
            rate = schedule.rate(step)
            loss, right = network.learn(*batch, rate)
            pulsed, seconds = network.update(step, rate), time.perf_counter() - began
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
        weights = as_part("weights", self.network.weights.state())
        return weights | as_part("network", self.network.state()) | {"tallies": tallies}

    def restore(self, state: State) -> None:
        """All but the weights, which take their part when they are made."""
        self.epoch, self.whole = (Tally(*row) for row in state["tallies"].tolist())
        self.network.restore(part_of(state, "network"))
