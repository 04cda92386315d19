"""Arrays with no selectors, where each cell feels what is done to the others on its lines."""

import math
from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

import numpy as np

from instruments.core.roles import Floats, Indices, Singles, Tile
from simulated_backends.arrays.bulk import SimulatedArray
from simulated_backends.arrays.line_resistance import delivered_share, effective_conductance
from simulated_backends.circuit.network import Network, NodeSources
from simulated_backends.devices.base import Stimulus

ReadBias = Literal["grounded", "floating", "V/2", "V/3"]
PulseBias = Literal["V/2", "V/3"]

# The share of the voltage on the other cells of the two selected lines, and on all the rest.
HALF_SELECTED = {"V/2": 1 / 2, "V/3": 1 / 3}
_UNSELECTED = {"V/2": 0.0, "V/3": -1 / 3}


class CrossbarLines(NamedTuple):
    """Line resistance goes with grounded reads only."""

    layers: int  # which share no lines, and follow each other down the array's rows
    read_bias: ReadBias
    pulse_bias: PulseBias
    resistance: float  # of one segment


class SimulatedCrossbar(SimulatedArray):
    """Rows are top electrodes and are driven. Columns are bottom electrodes and are sensed."""

    drives_in_parallel = False  # cells share their lines

    def __init__(self, lines: CrossbarLines, *arguments: Any) -> None:
        """The other arguments are those of SimulatedArray."""
        self._lines = lines
        self._effective: dict[int, Floats] = {}  # of the layers that have not changed since
        super().__init__(*arguments)

    def pulse(self, cells: Indices, amplitude: Floats, width: Floats, count: Indices) -> None:
        lines, delivered = self._lines, amplitude.copy()
        for layer, here, row, column in self._by_layer(cells):
            members = self._aged_layer(layer)
            if lines.resistance:
                conductance = self._conductance[members].astype(np.float64)
                share = HALF_SELECTED[lines.pulse_bias]
                delivered[here] *= delivered_share(
                    conductance, lines.resistance, row, column, share
                )
        super().pulse(cells, delivered, width, count)
        for layer, here, row, column in self._by_layer(cells):
            for volts in np.unique(amplitude[here]):
                selected = np.zeros(self._layer_shape)
                selected[row, column] = (width * count)[here] * (amplitude[here] == volts)
                self._disturb(self._members(layer), volts, selected)

    @property
    def _layer_shape(self) -> tuple[int, int]:
        return self.shape[0] // self._lines.layers, self.shape[1]

    def _members(self, layer: int) -> Indices:
        count = math.prod(self._layer_shape)
        return np.arange(layer * count, (layer + 1) * count).reshape(self._layer_shape)

    def _by_layer(self, cells: Indices) -> Iterable[tuple[int, Indices, Indices, Indices]]:
        """Each layer in use, with the places in `cells` of its own, and their rows and columns."""
        layers, rows, columns = np.unravel_index(cells, (self._lines.layers, *self._layer_shape))
        for layer in np.unique(layers).tolist():
            here = np.flatnonzero(layers == layer)
            yield layer, here, rows[here], columns[here]

    def _disturb(self, members: Indices, volts: float, selected: Floats) -> None:
        """`selected` is how long each cell was pulsed. The others take theirs in one stretch."""
        on_lines = selected.sum(axis=1, keepdims=True) + selected.sum(axis=0)
        elsewhere = selected.sum() - on_lines + selected
        bias = self._lines.pulse_bias
        for share, time in (
            (HALF_SELECTED[bias], on_lines - 2 * selected),
            (_UNSELECTED[bias], elsewhere),
        ):
            exposed = time > self.shortest_width / 2  # anything less is rounding
            if share and exposed.any():
                cells, seconds = members[exposed], time[exposed]
                self._expose(
                    cells, np.full(len(cells), share * volts), seconds, np.ones_like(cells)
                )

    def _sensed(self, cells: Indices) -> Floats:
        sensed = super()._sensed(cells)
        for layer, here, row, column in self._by_layer(cells):
            if self._lines.resistance:
                sensed[here] = self._through_lines(layer)[row, column]
            elif self._lines.read_bias == "floating":
                sensed[here] = self._with_lines_floating(layer, row, column)
            elif self._lines.read_bias != "grounded":
                sneaking = self._half_selected_conductance(layer)
                sensed[here] += sneaking.sum(axis=0)[column] - sneaking[row, column]
        return sensed

    def _weights_of(self, tile: Tile) -> Singles:
        if not self._lines.resistance:
            return super()._weights_of(tile)
        layers = np.array([self._through_lines(layer) for layer in range(self._lines.layers)])
        pairs = layers.ravel()[tile.first : tile.end]
        return (pairs[::2] - pairs[1::2]).astype(np.float32)

    def _changed(self, cells: Indices) -> None:
        super()._changed(cells)
        for layer in np.unique(cells // math.prod(self._layer_shape)).tolist():
            self._effective.pop(layer, None)

    def _aged_layer(self, layer: int) -> Indices:
        members = self._members(layer)
        self._age(members.ravel())
        return members

    def _through_lines(self, layer: int) -> Floats:
        members = self._aged_layer(layer)
        if layer not in self._effective:
            conductance = self._conductance[members].astype(np.float64)
            self._effective[layer] = effective_conductance(conductance, self._lines.resistance)
        return self._effective[layer]

    def _half_selected_conductance(self, layer: int) -> Floats:
        """Each cell's current while another in its column is read, over the read voltage."""
        volts = self._read_voltage * HALF_SELECTED[self._lines.read_bias]
        state = self._gather(self._aged_layer(layer).ravel())
        current = self._model.current(state, Stimulus(volts, 0.0, self.temperature))
        return current.reshape(self._layer_shape) / self._read_voltage

    def _with_lines_floating(self, layer: int, row: Indices, column: Indices) -> list[float]:
        """One solution of the whole nonlinear circuit for each cell."""
        rows, columns = self._layer_shape
        pins = np.indices((rows, columns)).reshape(2, -1) + np.array([[0], [rows]])
        network, state = Network(self._model, pins), self._gather(self._aged_layer(layer).ravel())
        guess = np.full(rows + columns, self._read_voltage / 2)
        sensed = []
        for top, bottom in zip(row, rows + column, strict=True):
            voltage, resistance, limit = np.zeros((3, rows + columns))
            voltage[top], limit[[top, bottom]] = self._read_voltage, np.inf
            sources = NodeSources(voltage, resistance, limit)
            solution = network.solve(state, sources, self.temperature, guess)
            sensed.append(-solution.current[bottom] / self._read_voltage)
        return sensed
