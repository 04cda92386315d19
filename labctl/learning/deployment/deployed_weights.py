"""Trained weights that are programmed once, and then only read."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from instruments.bench import Bench
from instruments.core.roles import Singles, Tile
from instruments.safety.guarded_array import SHARED_WAIT
from labctl.learning.checkpoint_parts import State
from labctl.learning.rules.mixed_precision import MixedPrecision
from labctl.learning.weights.banks import CellBank
from labctl.learning.weights.matrix import WeightMatrix
from labctl.learning.weights.trained_layers import fitting_scale
from procedures.arrays.pulse_calibration import MeasuredResponse

COMPENSATIONS = NONE, LAYER, COLUMN = "none", "layer", "column"

_PROBES, _PROBED_SHARE = 256, 0.25  # vectors, and the share of the rows that each turns on
_FAINTEST = 1e-3  # of the wanted sums: below it nothing is left to amplify


class Redundancy(NamedTuple):
    """What is spent to make a weight more exact."""

    pairs: int = 1
    reads: int = 1


class DeployedMatrix:
    """One layer: the mean of its pairs of cells and of several reads, times a digital gain."""

    def __init__(self, copies: list[WeightMatrix], reads: int, gain: Singles) -> None:
        self.copies, self.gain = copies, gain
        self.shape = copies[0].shape
        self._reads = reads

    @property
    def tiles(self) -> list[Tile]:
        return self.copies[0].tiles

    def split(self, parts: int) -> list["DeployedMatrix"]:
        """Equal bands of its rows, each summed apart. They share its gain."""
        bands = zip(*(each.split(parts) for each in self.copies), strict=True)
        return [DeployedMatrix(list(each), self._reads, self.gain) for each in bands]

    def multiply(self, inputs: Singles) -> Singles:
        # Where the computer sums, it is the reads of the cells that were averaged.
        reads = [each for each in self.copies for _ in range(self._reads if each.tiles else 1)]
        sums = reads[0].multiply(inputs)
        for each in reads[1:]:
            sums += each.multiply(inputs)
        sums *= self.gain / len(reads)
        return sums

    def values(self) -> Singles:
        """The weights that the last read of the cells gives."""
        values: Singles = self.gain * np.mean([each.values() for each in self.copies], axis=0)
        return values


def _stated(bench: Bench, settle: float) -> MeasuredResponse | None:
    """The profile's range, where a calibration would wear real cells or be misled by slow ones.

    Write-verify learns the step for itself.
    """
    ends = bench.profile.conductance
    if ends and (bench.instruments or settle >= SHARED_WAIT):
        return MeasuredResponse(*ends, step=1.0)
    return None


class DeployedWeights:
    """Calibrates the bench's cells and programs `layers` into them, or goes on from `state`."""

    def __init__(
        self,
        bench: Bench,
        layers: Sequence[Singles],
        redundancy: Redundancy,
        settle: float,
        tile_rows: int | None = None,
        state: State | None = None,
    ) -> None:
        self._layers, self._reads = layers, redundancy.reads
        *firsts, count = np.cumsum([0, *(each.size for each in layers)]).tolist()
        scales = [fitting_scale(each) or 1.0 for each in layers]
        known = MeasuredResponse(*state["response"].tolist()) if state else _stated(bench, settle)
        self._bank = bank = CellBank(
            bench,
            redundancy.pairs * count,
            True,
            MixedPrecision,
            bench.new_rng(),
            known,
            settle=settle,
        )
        self.matrices = [
            DeployedMatrix(
                [
                    WeightMatrix(bank, pair * count + first, layer.shape, scale, tile_rows)
                    for pair in range(redundancy.pairs)
                ],
                redundancy.reads,
                np.ones(layer.shape[1], np.float32),
            )
            for layer, first, scale in zip(layers, firsts, scales, strict=True)
        ]
        if state:
            bank.restore(state)
        else:
            shares = [each.ravel() / scale for each, scale in zip(layers, scales, strict=True)]
            self._program(np.concatenate(shares), redundancy.pairs)

    @property
    def cells(self) -> int:
        return len(self._bank.levels)

    def state(self) -> State:
        return self._bank.state()

    def refresh(self) -> None:
        """Read the cells, if the computer sums them. An array that sums needs no such read, and
        its converters keep the range that they got at programming."""
        if not all(copy.tiles for matrix in self.matrices for copy in matrix.copies):
            self._bank.reread(self._reads)

    def compensate(self, compensation: str) -> float:
        """Set the gains from the sums of fixed test vectors, which need no data and no labels.

        Returns the RMS error that is left in those sums, as a share of them, in the worst layer.
        """
        errors = []
        for matrix, layer in zip(self.matrices, self._layers, strict=True):
            drawn = np.random.default_rng(0).random((_PROBES, len(layer)))
            probes = (drawn < _PROBED_SHARE).astype(np.float32)
            matrix.gain[:] = 1
            wanted, found = probes @ layer, matrix.multiply(probes)
            if compensation != NONE:
                # Against what varies in the wanted sums, noise and offsets average out.
                axis, varying = 0 if compensation == COLUMN else None, wanted - wanted.mean(axis=0)
                whole, left = (np.sum(varying * each, axis) for each in (wanted, found))
                np.divide(whole, left, out=matrix.gain, where=left > _FAINTEST * whole)
            error = np.linalg.norm(found * matrix.gain - wanted)
            errors.append(float(error / size) if (size := np.linalg.norm(wanted)) else math.nan)
        return float(np.fmax.reduce(errors))

    def _program(self, shares: Singles, pairs: int) -> None:
        """Each pair makes up for what those before it missed, as when a cell is stuck."""
        missing = pairs * shares
        for pair in range(pairs):
            first = pair * len(shares)
            self._bank.program(missing / np.float32(pairs - pair), first)
            missing -= self._bank.read_back[first : first + len(shares)]
