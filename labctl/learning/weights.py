"""Weight matrices that live in an array as differential pairs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from instruments.bench import Bench
from instruments.errors import Refused
from instruments.roles import Singles, Tile
from labctl.learning.update import pulse_earned
from procedures.calibration import measure_pulse_response
from procedures.write_verify import NominalPulses, WriteVerify, growing_blocks

_CALIBRATION_CELLS = 128


@dataclass(frozen=True)
class Matrix:
    """One layer's share of the flat arrays."""

    tile: Tile
    scale: float  # the weight of a pair that is a whole range apart
    read_back: Singles  # rows × columns, as shares of the range
    pending: Singles  # rows × columns, in pulses


def check_fits(bench: Bench, shapes: Sequence[tuple[int, int]]) -> None:
    cells = 2 * sum(rows * columns for rows, columns in shapes)
    if cells > bench.array.size:
        raise Refused(
            f"This network needs {cells:,} cells, and the array of '{bench.name}' has "
            f"{bench.array.size:,}. Use smaller layers, or a bench such as sim:array:fe-diode."
        )


class ArrayWeights:
    """Digitally there is only the last read of each cell and less than a pulse for each weight."""

    def __init__(
        self,
        bench: Bench,
        shapes: Sequence[tuple[int, int]],
        scales: Sequence[float],
        rng: np.random.Generator,
    ) -> None:
        check_fits(bench, shapes)
        count = sum(rows * columns for rows, columns in shapes)
        self._array = bench.array
        self._pulses = NominalPulses.of(bench.profile)
        self.levels = np.zeros(2 * count, np.float32)
        self._read_back = np.zeros(count, np.float32)
        # Starting at random remainders keeps weights from all earning a pulse at once.
        self._pending = rng.uniform(-0.5, 0.5, count).astype(np.float32)
        self.matrices: list[Matrix] = []
        first = 0
        for (rows, columns), scale in zip(shapes, scales, strict=True):
            part, tile = slice(first, first + rows * columns), Tile(2 * first, rows, columns)
            views = (flat[part].reshape(rows, columns) for flat in (self._read_back, self._pending))
            self.matrices.append(Matrix(tile, scale, *views))
            first = part.stop
        probes = np.arange(min(_CALIBRATION_CELLS, 2 * count))
        self.response = measure_pulse_response(self._array, self._pulses, probes)

    def scatter(self, rng: np.random.Generator, lowest: float, highest: float) -> None:
        """Program every cell roughly to a random level."""
        low, span = self.response.low, self.response.high - self.response.low
        writer = WriteVerify(self._array, self._pulses, low, self.response.high)
        for cells in growing_blocks(len(self.levels)):
            targets = low + span * rng.uniform(lowest, highest, len(cells))
            result = writer.program(cells, targets, tolerance=0.15, max_rounds=2)
            self.levels[cells] = np.nan_to_num((result.conductance - low) / span)
        self._read_back[:] = self.levels[::2] - self.levels[1::2]

    def multiply(self, matrix: Matrix, inputs: Singles) -> Singles:
        """The product with what the array holds now."""
        sums = self._array.multiply(matrix.tile, inputs)
        sums *= matrix.scale / (self.response.high - self.response.low)
        return sums

    def conductances(self) -> Singles:
        """The last read of every cell."""
        return self.response.low + self.levels * (self.response.high - self.response.low)

    def pulses_per_weight(self, matrix: Matrix) -> float:
        """How many pulses change one of this matrix's weights by 1."""
        return 1 / (matrix.scale * self.response.step)

    def apply(self) -> int:
        """Turn pending changes into pulses. Returns how many cells were pulsed."""
        due = pulse_earned(self._array, self._pulses, self.response, self._pending, self.levels)
        self._read_back[due] = self.levels[2 * due] - self.levels[2 * due + 1]
        return len(due)
