"""Cells between nodes, and their operating point for any sources."""

import numpy as np

from instruments.core.roles import Indices
from simulated_backends.circuit.lone_cell import solve_lone_cell
from simulated_backends.circuit.network import Network, NodeSources
from simulated_backends.circuit.operating_point import OperatingPoint, Sources
from simulated_backends.devices.base import ROOM_TEMPERATURE, Cells, DeviceModel, Stimulus
from simulated_backends.devices.maths import Values


class CellsOnNodes:
    """A lone cell is kept as plain floats if its model takes them. `cells` always gives arrays."""

    def __init__(self, model: DeviceModel, rng: np.random.Generator, pins: Indices | None) -> None:
        """Without `pins` there is one cell, with terminal n of the model on node n."""
        self.model = model
        self.network = Network(
            model, np.arange(len(model.terminals))[:, None] if pins is None else pins
        )
        self.temperature = ROOM_TEMPERATURE
        self._as_floats = pins is None and model.takes_floats
        self.cells = model.populate(self.network.pins.shape[1], rng)
        self._latest = self._unbiased()

    @property
    def cells(self) -> Cells:
        self._solved_for: object = None  # the caller may change the arrays in place
        return self._arrays()

    @cells.setter
    def cells(self, cells: Cells) -> None:
        self._cells, self._solved_for = self._as_kept(cells), None

    def _rewire(self, pins: Indices, nodes: int) -> None:
        self._cells, self._as_floats, self._solved_for = self._arrays(), False, None
        self.network = Network(self.model, pins, nodes)
        self._latest = self._unbiased()

    def _arrays(self) -> Cells:
        if not self._as_floats:
            return self._cells
        return dict(zip(self._cells, np.array([*self._cells.values()])[:, None], strict=True))

    def _as_kept(self, cells: Cells) -> dict[str, Values]:
        return {name: each.item() for name, each in cells.items()} if self._as_floats else cells

    def _unbiased(self) -> OperatingPoint:
        zeros = [0.0] * self.network.nodes
        return OperatingPoint(zeros, zeros, [False] * len(zeros), self._stimulus(zeros))

    def _stimulus(self, voltage: list[float]) -> Stimulus:
        if not self._as_floats:
            return self.network.stimulus(np.array(voltage), self.temperature)
        gate = voltage[2] - voltage[1] if self.network.gated else 0.0
        return Stimulus(voltage[0] - voltage[1], gate, self.temperature)

    def _on_nodes(self, channel: Values, gate: Values = 0.0) -> list[float]:
        """Sum a quantity of each cell's two branches onto the nodes."""
        if self._as_floats:
            return [channel, -channel - gate, gate][: self.network.nodes]
        return list(self.network.on_nodes(channel, gate).tolist())

    def _solve(self, sources: Sources) -> OperatingPoint:
        """One stretch of time mostly starts where the last ended, so that answer is kept."""
        model, cells, temperature = self.model, self._cells, self.temperature
        if self._solved_for == (sources, temperature) and self._solved_cells is cells:
            return self._latest
        found = None
        if self._as_floats:
            found = solve_lone_cell(model, cells, sources, temperature, self._latest)
        if found is None:
            given, guess = NodeSources(*np.array(sources)), np.array(self._latest.voltage)
            solution = self.network.solve(self._arrays(), given, temperature, guess)
            voltage, current, limited = (each.tolist() for each in solution)
            found = OperatingPoint(voltage, current, limited, self._stimulus(voltage))
        self._solved_for, self._latest = (sources, temperature), found
        self._solved_cells: Cells = cells
        return found
