"""One block of vectors through an array's input converters, cells and output converters."""

import math

import numpy as np
from numba import njit
from numpy.typing import NDArray

from instruments.core.roles import ConverterRanges, Floats, Singles
from instruments.core.sparse import add_product, is_sparse
from simulated_backends.circuit.noise import normal_quantiles, random_words


def read_products(
    sums: Singles,
    inputs: Singles,
    weights: Singles,
    variances: tuple[float, float],
    ranges: ConverterRanges,
    levels: int,
    rng: np.random.Generator,
) -> tuple[float, NDArray[np.bool_]]:
    """Fill `sums`. Returns for how many read times rows were driven, and which vectors clipped.

    `variances` are the white and the 1/f part of one weight's, when it is read for a read time.
    """
    ticks = levels - 1
    durations, spreads, driven = _time_inputs(
        np.ascontiguousarray(inputs), ranges.inputs, ticks, *variances
    )
    if weights.flags.c_contiguous and is_sparse(durations, sums.shape[1]):
        sums[:] = 0
        add_product(sums, durations, weights)
    else:
        np.matmul(durations, weights, out=sums)
    words, codes = random_words(rng, *sums.shape), max(levels // 2 - 1, 1)
    step = ranges.output * ticks / codes
    tick_values = ranges.inputs / np.float64(ticks)
    clipped = _digitise(sums, spreads, words, normal_quantiles(), tick_values, step, codes)
    return float(driven), clipped


@njit(cache=True, nogil=True, fastmath=True)
def _time_inputs(
    inputs: Singles, ranges: Singles, ticks: int, white: float, flicker: float
) -> tuple[Singles, Singles, float]:
    """Turn each input into the duration of a read pulse, in whole ticks of at most a read time.

    Also gives the noise of each vector's sums, and the read times in all.
    """
    durations, spreads, driven = np.empty_like(inputs), np.empty(len(inputs), np.float32), 0.0
    for vector in range(len(inputs)):
        factor, longest = np.float32(ticks / ranges[vector]), np.float32(ticks)
        total = squares = np.float32(0)
        for row in range(inputs.shape[1]):
            durations[vector, row] = duration = min(np.rint(inputs[vector, row] * factor), longest)
            total += duration
            squares += duration * duration
        spreads[vector] = math.sqrt(white * ticks * total + flicker * squares)
        driven += float(total) / ticks
    return durations, spreads, driven


@njit(cache=True, nogil=True, fastmath=True)
def _digitise(
    sums: Singles,
    spreads: Singles,
    words: NDArray[np.uint16],
    quantiles: Singles,
    tick_values: Floats,
    step: float,
    codes: int,
) -> NDArray[np.bool_]:
    """Add the read noise, and round each sum to one of ±`codes` steps. Marks what overflowed."""
    clipped, end = np.empty(len(sums), np.bool_), np.float32(codes)
    for vector in range(len(sums)):
        spread, beyond = spreads[vector], 0
        to_steps, to_units = np.float32(1 / step), np.float32(step * tick_values[vector])
        for column in range(sums.shape[1]):
            sums[vector, column] += spread * quantiles[words[vector, column]]
        for column in range(sums.shape[1]):
            code = np.rint(sums[vector, column] * to_steps)
            beyond += abs(code) > end
            sums[vector, column] = min(max(code, -end), end) * to_units
        clipped[vector] = beyond > 0
    return clipped
