"""What a solver is given and what it finds, as lists with one entry for each node."""

import operator
from typing import NamedTuple

from simulated_backends.devices.base import Stimulus


class Sources(NamedTuple):
    """A voltage source on each node. An open node has a limit of 0."""

    voltage: list[float]
    resistance: list[float]
    limit: list[float]


class OperatingPoint(NamedTuple):
    """Each node's voltage, the current that its source delivers, and whether that is limited."""

    voltage: list[float]
    current: list[float]
    limited: list[bool]
    at: Stimulus  # what the cells feel

    @property
    def power(self) -> float:
        return float(sum(map(operator.mul, self.voltage, self.current)))
