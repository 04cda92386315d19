"""The voltages and currents of cells between nodes, for a frozen device state."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from instruments.core.roles import Floats, Indices
from simulated_backends.devices.base import PROBE, Cells, DeviceModel, Stimulus

_LEAK = 1e-18  # siemens from every node to ground, so that a floating one has a voltage
_SOLVED = 1e-7  # volts
_LARGEST_MOVE = 0.5  # volts in one Newton step: currents are exponential
_ITERATIONS = 200
_NEAR = 0.3


class NodeSources(NamedTuple):
    """A voltage source on each node. An open node has a limit of 0."""

    voltage: Floats
    resistance: Floats
    limit: Floats


class Solution(NamedTuple):
    """For each node: its voltage, the current its source delivers, and whether that is limited."""

    voltage: Floats
    current: Floats
    limited: NDArray[np.bool_]


def _summed(values: Floats | float, branches: Floats) -> Floats:
    total: Floats = values @ branches.T if np.ndim(values) else values * branches.sum(axis=1)
    return total


class Network:
    def __init__(self, model: DeviceModel, pins: Indices, nodes: int | None = None) -> None:
        """`pins` is terminals × cells: the node that each terminal of each cell is on."""
        self.model = model
        self.pins = pins
        self.nodes = nodes or int(pins.max()) + 1
        self.gated = len(pins) > 2
        # Nodes × cells: +1 where a branch leaves a node, -1 where it returns.
        on_node = np.arange(self.nodes)[:, None, None] == pins
        self._channel = on_node[:, 0] * 1.0 - on_node[:, 1]
        self._gate = on_node[:, -1] * 1.0 - on_node[:, 1]

    def stimulus(self, voltage: Floats, temperature: float) -> Stimulus:
        gate = voltage @ self._gate if self.gated else 0.0
        return Stimulus(voltage @ self._channel, gate, temperature)

    def on_nodes(self, channel: Floats | float, gate: Floats | float = 0.0) -> Floats:
        """Sum a quantity of each cell's two branches onto the nodes. Cells are the last axis."""
        return _summed(channel, self._channel) + _summed(gate, self._gate)

    def solve(
        self, cells: Cells, sources: NodeSources, temperature: float, guess: Floats
    ) -> Solution:
        """Start with every source at its voltage, then limit the most overloaded in turn."""
        stiff = sources.limit.all() and not sources.resistance.any()
        if stiff or not sources.voltage.any():  # the usual cases need no search
            at = self.stimulus(sources.voltage, temperature)
            current = self._drawn(cells, at, self.model.current(cells, at))
            overloaded = np.abs(current) > sources.limit
            if not overloaded.any():
                return Solution(sources.voltage, current, overloaded)
        forced = np.where(sources.limit == 0, 0.0, np.nan)  # the current of each limited source
        # Behind a resistance, a node that was near its source's voltage has probably stayed there.
        near = np.abs(guess - sources.voltage) < _NEAR * np.abs(sources.voltage).max()
        stayed = (sources.limit == 0) | (near & (sources.resistance > 0))
        voltage = np.where(stayed, guess, sources.voltage)
        for _ in range(self.nodes + 1):
            voltage, current = self._newton(cells, sources, temperature, voltage, forced)
            free = np.isnan(forced)
            overload = np.abs(current) * free / np.maximum(sources.limit, _LEAK)
            worst = overload.argmax()
            if overload[worst] <= 1 + 1e-6:
                break
            forced[worst] = np.copysign(sources.limit[worst], current[worst])
            if 0 < guess[worst] * np.sign(voltage[worst]) < abs(voltage[worst]):
                voltage[worst] = guess[worst]
        return Solution(voltage, current, ~np.isnan(forced) & (sources.limit > 0))

    def _drawn(self, cells: Cells, at: Stimulus, through: Floats) -> Floats:
        """From each node, given the current `through` each cell."""
        drawn: Floats = self._channel @ through
        if self.gated:
            drawn += _summed(self.model.gate_current(cells, at), self._gate)
        return drawn

    def _newton(
        self,
        cells: Cells,
        sources: NodeSources,
        temperature: float,
        voltage: Floats,
        forced: Floats,
    ) -> tuple[Floats, Floats]:
        free = np.isnan(forced)
        # A node obeys V + R I = source if its source is free, and I = forced if not.
        weight = np.where(free, sources.resistance, 1.0)
        target = np.where(free, sources.voltage, forced)
        diagonal = np.where(free, 1.0, _LEAK)
        # Passive cells keep every node between the extreme sources.
        low, high = min(sources.voltage.min(), 0.0), max(sources.voltage.max(), 0.0)
        reach, last_move = _LARGEST_MOVE, np.zeros_like(voltage)
        all_free = free.all()
        for _ in range(_ITERATIONS):
            at = self.stimulus(voltage, temperature)
            through = self.model.current(cells, at)
            current = self._drawn(cells, at, through)
            error = diagonal * voltage + weight * current - target
            if all_free and np.abs(error).max() < _SOLVED:
                break
            slope = weight[:, None] * self._conductance(cells, at, through)
            along = slope.reshape(-1)[:: self.nodes + 1]
            along += diagonal
            along *= 1 + 1e-12  # rounding can swallow the leak
            move = (voltage - np.linalg.solve(slope, error)).clip(low, high) - voltage
            size = np.abs(move).max()
            if size < _SOLVED:
                break
            if move @ last_move < 0:
                reach /= 2
            last_move = move * min(1.0, reach / size)
            voltage = voltage + last_move
        return voltage, current

    def _conductance(self, cells: Cells, at: Stimulus, base: Floats) -> Floats:
        """The derivative of each node's current with each node's voltage."""
        model = self.model
        slope = (model.current(cells, at._replace(voltage=at.voltage + PROBE)) - base) / PROBE
        matrix: Floats = (self._channel * slope) @ self._channel.T
        if self.gated:
            nudged = at._replace(gate=at.gate + PROBE)
            transconductance = (model.current(cells, nudged) - base) / PROBE
            leakage = (model.gate_current(cells, nudged) - model.gate_current(cells, at)) / PROBE
            matrix += (self._channel * transconductance + self._gate * leakage) @ self._gate.T
        return matrix

    def admittance(self, cells: Cells, at: Stimulus, frequency: float) -> NDArray[np.complex128]:
        """`_conductance` for a small signal at a frequency."""
        model = self.model
        matrix = (self._channel * model.admittance(cells, at, frequency)) @ self._channel.T
        if self.gated:
            channel, gate = model.gate_admittance(cells, at, frequency)
            matrix += (self._channel * channel + self._gate * gate) @ self._gate.T
        return np.asarray(matrix, complex)
