"""One layer's weights, which behave alike wherever they are placed."""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg.blas import saxpy

from instruments.core.errors import Refused
from instruments.core.roles import Indices, Singles, Tile
from labctl.learning.weights.banks import Bank, CellBank

# The output converter's range, over the RMS sum of random weights with every input at its largest.
# Trained weights follow their inputs, so an image's largest sum is 2 to 4 of those.
_HEADROOM = 5.0
_RANGE_SAMPLE = 1024  # weights that the range is set from
_LEAST_RMS = 0.02  # of the cells' range


class WeightMatrix:
    """One layer's weights, as inputs × outputs. `ArrayWeights` makes it.

    `scale` is the weight of two cells that are a whole range apart.
    """

    def __init__(
        self, bank: Bank, first: int, shape: tuple[int, int], scale: float, tile_rows: int | None
    ) -> None:
        self.bank = bank
        self.shape = rows, columns = shape
        self.scale = scale
        self._first, self._tile_rows = first, tile_rows
        self._part = slice(first, first + rows * columns)
        self.read_back = bank.read_back[self._part].reshape(shape)  # as shares of the scale
        self.pending = bank.pending[self._part].reshape(shape)  # in steps
        self.tiles: list[Tile] = []  # none if products are summed digitally
        if isinstance(bank, CellBank) and bank.signed:
            array = bank.bench.array
            most = min(tile_rows or rows, array.shape[0])
            tiles = [
                Tile(2 * (first + row * columns), min(most, rows - row), columns)
                for row in range(0, rows, most)
            ]
            self.tiles = tiles if all(map(array.sums_physically, tiles)) else []

    @property
    def products(self) -> str:
        """How sums are made, in words."""
        if not isinstance(self.bank, CellBank):
            return "in software"
        return "summed physically" if self.tiles else "summed from read-back conductances"

    def split(self, parts: int) -> list["WeightMatrix"]:
        """Equal bands of its rows, each summed apart."""
        rows, columns = shape = self.shape[0] // parts, self.shape[1]
        firsts = range(self._first, self._part.stop, rows * columns)
        return [
            WeightMatrix(self.bank, first, shape, self.scale, self._tile_rows) for first in firsts
        ]

    def stepped(self) -> Indices | None:
        """Its weights that the last update moved, counted row by row, or None for all."""
        if (due := self.bank.stepped) is None:
            return None
        first, end = np.searchsorted(due, (self._part.start, self._part.stop))
        return due[first:end] - self._first

    def values(self) -> Singles:
        """The weights, as last read."""
        return self.read_back * np.float32(self.scale)

    def rms(self) -> float:
        flat = self.read_back.ravel()
        return self.scale * math.sqrt(float(flat @ flat) / flat.size)

    def conductances(self) -> Singles:
        """The last read of its cells, a pair's side by side. In software there are none."""
        if not isinstance(self.bank, CellBank):
            return np.empty((self.shape[0], 0), np.float32)
        return self.bank.conductances(self._part).reshape(self.shape[0], -1)

    def multiply(self, inputs: Singles) -> Singles:
        """Multiply `inputs` (vectors × rows, none negative) by the weights.

        Each tile's sums pass the converter, whose range is set from the last read of the weights,
        and are then added digitally. An array that cannot sum uses the last read of each cell.
        """
        if not self.tiles:
            self.bank.read_pulsed()
            sums: Singles = inputs @ self.read_back
            sums *= self.scale
            return sums
        row = self.tiles[0].rows
        sums = self._product(self.tiles[0], inputs[:, :row])
        for tile in self.tiles[1:]:
            sums += self._product(tile, inputs[:, row : row + tile.rows])
            row += tile.rows
        return sums

    def _product(self, tile: Tile, inputs: Singles, backward: bool = False) -> Singles:
        assert isinstance(self.bank, CellBank)
        span = self.bank.response.high - self.bank.response.low
        sample = self.read_back.ravel()[:: self.read_back.size // _RANGE_SAMPLE | 1]
        rms = max(math.sqrt(float(sample @ sample) / len(sample)), _LEAST_RMS)
        usual = rms * span * math.sqrt(inputs.shape[-1])
        sums = self.bank.bench.array.multiply(
            tile, inputs, output_range=_HEADROOM * usual, backward=backward
        )
        sums *= self.scale / span
        return sums

    def backward(self, errors: Singles) -> Singles:
        """The loss's gradient at the inputs, from that at the outputs.

        It passes through the last read of each cell, or through the array if the update rule does
        not read what it pulses.
        """
        if self.tiles and isinstance(self.bank, CellBank) and self.bank.stale:
            signs = np.maximum(np.concatenate([errors, -errors]), 0)  # a duration has no sign
            sums = np.hstack([self._product(tile, signs, backward=True) for tile in self.tiles])
            return sums[: len(errors)] - sums[len(errors) :]
        self.bank.read_pulsed()
        return (errors * np.float32(self.scale)) @ self.read_back.T

    def descend(self, inputs: Singles, errors: Singles, rate: float) -> None:
        """Ask for the change −rate × inputsᵀ × errors, without building that matrix."""
        steps = -rate / (self.scale * self.bank.step)
        inputs, errors = np.asarray(inputs, np.float32), np.asarray(errors, np.float32)
        if (inputs.shape, errors.shape) != tuple((len(inputs), side) for side in self.shape):
            raise Refused(
                f"A layer of {self.shape} needs inputs and errors with one row for each example, "
                f"and these are {inputs.shape} and {errors.shape}."
            )
        self.bank.add_product(self._part, inputs, errors, steps)

    def change(self, by: ArrayLike) -> None:
        """Ask for any change of the weights."""
        change = np.broadcast_to(np.asarray(by, np.float32), self.shape)
        saxpy(change.ravel(), self.pending.ravel(), a=1 / (self.scale * self.bank.step))
