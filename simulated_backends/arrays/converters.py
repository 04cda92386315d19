"""One block of vectors through an array's input converters, cells and output converters."""

import math

import numpy as np
from numba import njit
from numpy.typing import NDArray

from instruments.core.roles import Floats, Singles
from instruments.core.sparse import add_product, is_sparse
from simulated_backends.circuit.noise import normal_quantiles, random_words


def read_products(
    sums: Singles,
    inputs: Singles,
    weights: Singles,
    variances: tuple[float, float],
    levels: int,
    rng: np.random.Generator,
) -> float:
    """Fills `sums`, and returns how many read times the rows were driven for, in all.

    `variances` are the white and the 1/f part of one weight's, when it is read for a read time.
    """
    durations, tick_values, spreads, driven = _time_inputs(
        np.ascontiguousarray(inputs), levels - 1, *variances
    )
    if is_sparse(durations, sums.shape[1]):
        sums[:] = 0
        add_product(sums, durations, weights)
    else:
        np.matmul(durations, weights, out=sums)
    words = random_words(rng, *sums.shape)
    _digitise(sums, spreads, words, normal_quantiles(), tick_values, levels)
    return float(driven)


@njit(cache=True, nogil=True, fastmath=True)
def _time_inputs(
    inputs: Singles, ticks: int, white: float, flicker: float
) -> tuple[Singles, Floats, Singles, float]:
    """Each input is the duration of a read pulse, in whole ticks.

    A vector's largest is a read time. Also gives what a tick stands for in each vector, and the
    noise of its sums.
    """
    durations, driven = np.empty_like(inputs), 0.0
    tick_values, spreads = np.empty(len(inputs)), np.empty(len(inputs), np.float32)
    for vector in range(len(inputs)):
        tick_values[vector] = max(_largest_size(inputs[vector]), 1e-30) / ticks
        factor = np.float32(1 / tick_values[vector])
        total = squares = np.float32(0)
        for row in range(inputs.shape[1]):
            durations[vector, row] = duration = np.rint(inputs[vector, row] * factor)
            total += duration
            squares += duration * duration
        spreads[vector] = math.sqrt(white * ticks * total + flicker * squares)
        driven += float(total) / ticks
    return durations, tick_values, spreads, driven


@njit(cache=True, nogil=True, fastmath=True)
def _digitise(
    sums: Singles,
    spreads: Singles,
    words: NDArray[np.uint16],
    quantiles: Singles,
    tick_values: Floats,
    levels: int,
) -> None:
    """Adds the read noise. The converter then takes the binary range that holds the block."""
    for vector in range(len(sums)):
        spread = spreads[vector]
        for column in range(sums.shape[1]):
            sums[vector, column] += spread * quantiles[words[vector, column]]
    step = math.ldexp(2 / levels, math.frexp(_largest_size(sums.ravel()))[1])
    for vector in range(len(sums)):
        to_steps, to_units = np.float32(1 / step), np.float32(step * tick_values[vector])
        for column in range(sums.shape[1]):
            sums[vector, column] = np.rint(sums[vector, column] * to_steps) * to_units


@njit(cache=True, nogil=True, fastmath=True)
def _largest_size(values: Singles) -> float:
    """Floats without their sign sort as integers do, and an integer maximum is vectorised."""
    bits, largest = values.view(np.uint32), np.uint32(0)
    for at in range(len(bits)):
        largest = max(largest, np.uint32(bits[at] & 0x7FFFFFFF))
    return float(np.uint32(largest).view(np.float32))
