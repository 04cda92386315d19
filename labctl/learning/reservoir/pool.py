"""A reservoir's measured responses, which every image draws on."""

import numpy as np
from numpy.typing import NDArray

from instruments.core.errors import InstrumentError
from instruments.core.roles import Singles

# A working cell's response to all ones is above so many times that to all zeros, plus the noise.
_LEAST_CONTRAST, _LEAST_SIGMAS = 2.0, 4.0


class ResponsePool:
    """The responses to streams of one length, which stand in for playing every image.

    The streams of an image go to the working cells in turn. Each draws one of that cell's responses
    to its pattern, so it has the cell's own spread, that of one shot, and the noise of one read.
    """

    def __init__(self, responses: NDArray[np.float64]) -> None:
        """`responses` has a `StreamResponse` in each row."""
        self.responses = responses
        cell, pattern, repeat, response, energy, duration, status = responses.T
        place = tuple(index.astype(np.intp) for index in (cell, pattern, repeat))
        currents, energies = np.full((2, *(index.max() + 1 for index in place)), np.nan)
        currents[place], energies[place] = np.where(status, np.nan, [response, energy])
        good = np.count_nonzero(~np.isnan(currents), axis=2)
        means = np.nansum(currents, axis=2) / np.maximum(good, 1)
        noise = np.median(np.nan_to_num(currents[:, 0] - means[:, :1]).std(axis=1))
        least = _LEAST_CONTRAST * np.abs(means[:, 0]) + _LEAST_SIGMAS * noise
        working = good.all(axis=1) & (means[:, -1] > least)
        if not working.any():
            raise InstrumentError(
                "No cell gave good reads that rise with the pulses. The reservoir needs volatile "
                "cells: check amplitude and width with `labctl run pulse-stream`."
            )
        self.cells, self.dead_cells = int(working.sum()), int((~working).sum())
        self.levels = means[working].mean(axis=0)  # the mean response to each pattern
        self._good = good[working]
        # An input is how long a row of the readout is on. Sorting puts flagged responses last.
        shares = np.sort(currents[working], axis=2) / self.levels[-1]
        self._inputs = np.maximum(shares, 0).astype(np.float32)
        self._watts = np.nansum(energies[working], axis=2) / self._good / duration.mean()

    def outputs(self, patterns: NDArray[np.uint8], rng: np.random.Generator) -> Singles:
        """For images × streams, as shares of the mean response to all ones."""
        cells = np.arange(patterns.shape[1]) % self.cells
        outputs: Singles = self._inputs[cells, patterns, rng.integers(self._good[cells, patterns])]
        return outputs

    def power(self, patterns: NDArray[np.uint8]) -> float:
        """The mean over the images, with all the streams of one played at once."""
        cells = np.arange(patterns.shape[1]) % self.cells
        return float(self._watts[cells, patterns].sum(axis=1).mean())
