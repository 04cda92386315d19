"""The 15 tests of NIST SP 800-22 revision 1a, on one sequence, with the standard's settings.

Each gives its p-values in the standard's order.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.fft import rfft
from scipy.special import chdtrc, erfc, ndtr, xlogy

from instruments.core.roles import Floats, Indices
from labctl.randomness.bits import Bits, blocks, longest_runs, recurrence_distances, windows
from labctl.randomness.gf2 import linear_complexities, ranks

SEQUENCE_BITS = 1_000_000
FEWEST_CYCLES = 500  # of the random walk, for the two excursion tests

_TEMPLATE = 9  # bits
# From so many bits: the block's length, the run of the first class, and each class's probability.
_LONGEST_RUN = {
    750_000: (10_000, 10, (0.0882, 0.2092, 0.2483, 0.1933, 0.1208, 0.0675, 0.0727)),
    6272: (128, 4, (0.1174035788, 0.242955959, 0.249363483, 0.17517706, 0.102701071, 0.112398847)),
    128: (8, 1, (0.21484375, 0.3671875, 0.23046875, 0.1875)),
}
# From so many bits: the word's length, and the mean and variance of the statistic.
_UNIVERSAL = {904_960: (7, 6.1962507, 3.125), 387_840: (6, 5.2177052, 2.954)}
# The first is 0.010417 in the standard's text, but its published p-values come from this one.
_COMPLEXITY_CLASSES = (0.01047, 0.03125, 0.125, 0.5, 0.25, 0.0625, 0.020833)


def frequency(bits: Bits) -> ArrayLike:
    return math.erfc(abs(2 * np.count_nonzero(bits) - len(bits)) / math.sqrt(2 * len(bits)))


def block_frequency(bits: Bits, length: int = 128) -> ArrayLike:
    shares = blocks(bits, length).mean(axis=1)
    return _tail(len(shares), 4 * length * np.sum((shares - 0.5) ** 2))


def cumulative_sums(bits: Bits) -> ArrayLike:
    walk = _walk(bits)
    low, high = min(walk.min(), 0), max(walk.max(), 0)
    return [_reach_tail(len(bits), int(max(high - end, end - low))) for end in (0, walk[-1])]


def runs(bits: Bits) -> ArrayLike:
    count, share = len(bits), np.count_nonzero(bits) / len(bits)
    if abs(share - 0.5) >= 2 / math.sqrt(count):
        return 0.0
    mixed = 2 * share * (1 - share)
    found = 1 + np.count_nonzero(bits[1:] != bits[:-1])
    return math.erfc(abs(found - count * mixed) / (math.sqrt(2 * count) * mixed))


def longest_run(bits: Bits) -> ArrayLike:
    length, first, classes = _LONGEST_RUN[max(n for n in _LONGEST_RUN if n <= len(bits))]
    return _fit(longest_runs(blocks(bits, length)) - first, classes)


def rank(bits: Bits) -> ArrayLike:
    matrices = np.packbits(blocks(bits, 32 * 32), axis=1).view(np.uint32)
    full = math.prod(1 - 0.5**row for row in range(1, 33))
    one_short = 2 * full * (1 - 0.5**32)
    return _fit(32 - ranks(matrices), (full, one_short, 1 - full - one_short))


def spectral(bits: Bits) -> ArrayLike:
    count = len(bits)
    spectrum = rfft(2.0 * bits - 1)[: count // 2]
    low = np.count_nonzero(spectrum.real**2 + spectrum.imag**2 < math.log(20) * count)
    return math.erfc(abs(low - 0.95 * count / 2) / math.sqrt(count * 0.95 * 0.05 / 2))


def non_overlapping_template(bits: Bits) -> ArrayLike:
    parts, patterns = blocks(bits, len(bits) // 8), 2**_TEMPLATE
    # These templates cannot overlap themselves, so every match counts.
    templates = np.arange(patterns)
    for shift in range(1, _TEMPLATE):
        templates = templates[templates >> shift != templates % 2 ** (_TEMPLATE - shift)]
    found = np.array([np.bincount(windows(part, _TEMPLATE), minlength=patterns) for part in parts])
    mean = (parts.shape[1] - _TEMPLATE + 1) / patterns
    variance = parts.shape[1] * (1 / patterns - (2 * _TEMPLATE - 1) / patterns**2)
    return _tail(len(parts), np.sum((found[:, templates] - mean) ** 2, axis=0) / variance)


def overlapping_template(bits: Bits, length: int = 1032) -> ArrayLike:
    """With the compound Poisson probabilities from which the published p-values come."""
    parts, places = blocks(bits, length), length - _TEMPLATE + 1
    matches = np.logical_and.reduce([parts[:, at : at + places] for at in range(_TEMPLATE)])
    rate = places / 2 ** (_TEMPLATE + 1)
    classes = [math.exp(-rate)]
    for hits in range(1, 5):
        ways = sum(
            math.comb(hits - 1, clumps - 1) * rate**clumps / math.factorial(clumps)
            for clumps in range(1, hits + 1)
        )
        classes.append(classes[0] * ways / 2**hits)
    return _fit(matches.sum(axis=1), (*classes, 1 - sum(classes)))


def universal(bits: Bits) -> ArrayLike:
    width, mean, variance = _UNIVERSAL[max(n for n in _UNIVERSAL if n <= len(bits))]
    distances = recurrence_distances(bits, width)[10 * 2**width :]
    count = len(distances)
    correction = 0.7 - 0.8 / width + (4 + 32 / width) * count ** (-3 / width) / 15
    error = correction * math.sqrt(variance / count)
    return math.erfc(abs(np.log2(distances).mean() - mean) / (math.sqrt(2) * error))


def approximate_entropy(bits: Bits, width: int = 10) -> ArrayLike:
    longer, shorter = (counts / len(bits) for counts in _pattern_counts(bits, width + 1, 2))
    gained = xlogy(shorter, shorter).sum() - xlogy(longer, longer).sum()
    return _tail(2**width, 2 * len(bits) * (math.log(2) - gained))


def random_excursions(bits: Bits) -> ArrayLike:
    states, cycles = _near_origin(bits)
    if cycles < FEWEST_CYCLES:
        return []
    cycle = np.cumsum(states == 0)
    p_values = []
    for state in (*range(-4, 0), *range(1, 5)):
        away = 1 / (2 * abs(state))
        some = (away**2 * (1 - away) ** more for more in range(4))
        visits = np.bincount(cycle[states == state], minlength=cycles)
        p_values.append(_fit(visits, (1 - away, *some, away * (1 - away) ** 4)))
    return np.array(p_values)


def random_excursions_variant(bits: Bits) -> ArrayLike:
    states, cycles = _near_origin(bits)
    if cycles < FEWEST_CYCLES:
        return []
    visits = np.delete(np.bincount(states + 9, minlength=19), 9)
    distance = np.abs(np.delete(np.arange(-9, 10), 9))
    p_values: Floats = erfc(np.abs(visits - cycles) / np.sqrt(2 * cycles * (4 * distance - 2)))
    return p_values


def linear_complexity(bits: Bits, length: int = 500) -> ArrayLike:
    """For an even length, the standard's statistic is the complexity less half the length."""
    return _fit(linear_complexities(blocks(bits, length)) - length // 2 + 3, _COMPLEXITY_CLASSES)


def serial(bits: Bits, width: int = 16) -> ArrayLike:
    first, second, third = (
        len(counts) / len(bits) * float(counts @ counts) - len(bits)
        for counts in _pattern_counts(bits, width, 3)
    )
    return _tail([2 ** (width - 1), 2 ** (width - 2)], [first - second, first - 2 * second + third])


class RandomnessTest(NamedTuple):
    function: Callable[[Bits], ArrayLike]
    fewest_bits: int


TESTS = {
    function.__name__: RandomnessTest(function, fewest_bits)
    for function, fewest_bits in (
        (frequency, 100),
        (block_frequency, 128),
        (cumulative_sums, 100),
        (runs, 100),
        (longest_run, min(_LONGEST_RUN)),
        (rank, 38 * 32 * 32),
        (spectral, 1000),
        (non_overlapping_template, 20_544),  # five matches are then expected in a block
        (overlapping_template, SEQUENCE_BITS),
        (universal, min(_UNIVERSAL)),
        (approximate_entropy, 2**16),
        (random_excursions, SEQUENCE_BITS),
        (random_excursions_variant, SEQUENCE_BITS),
        (linear_complexity, SEQUENCE_BITS),
        (serial, 2**19),
    )
}


def p_values(bits: Bits) -> dict[str, Floats]:
    """Of each test. There are none where the sequence has too few bits, or too few cycles."""
    return {
        name: np.array(test.function(bits) if len(bits) >= test.fewest_bits else [], float, ndmin=1)
        for name, test in TESTS.items()
    }


def _tail(freedom: ArrayLike, chi_square: ArrayLike) -> Floats:
    tail: Floats = chdtrc(np.asarray(freedom, float), np.maximum(chi_square, 0.0))
    return tail


def _fit(values: Indices, classes: tuple[float, ...]) -> Floats:
    """How well values from 0 up follow the classes' probabilities. The end classes are open."""
    found = np.bincount(np.clip(values, 0, len(classes) - 1), minlength=len(classes))
    expected = len(values) * np.array(classes)
    return _tail(len(classes) - 1, np.sum((found - expected) ** 2 / expected))


def _walk(bits: Bits) -> Indices:
    return np.cumsum(2 * bits.view(np.int8) - 1, dtype=np.intp)


def _near_origin(bits: Bits) -> tuple[Indices, int]:
    """The random walk's states from -9 to 9, in order, and its number of cycles."""
    walk = _walk(bits)
    states = walk[np.abs(walk) <= 9]
    return states, int(np.count_nonzero(states == 0) + (walk[-1] != 0))


def _reach_tail(steps: int, reach: int) -> float:
    """The chance that a random walk strays as far as `reach`."""
    turns, scaled = steps // (4 * reach) + 1, reach / math.sqrt(steps)
    at = 4 * np.arange(-turns, turns + 1)
    inside = 2 * ndtr((at + 1) * scaled) - ndtr((at - 1) * scaled) - ndtr((at + 3) * scaled)
    return float(np.clip(1 - inside.sum(), 0, 1))


def _pattern_counts(bits: Bits, width: int, widths: int) -> list[Indices]:
    """How often each pattern comes in the sequence as a ring, for `width` and the next below."""
    ring = np.concatenate([bits, bits[: width - 1]])
    counts = np.bincount(windows(ring, width), minlength=2**width)
    return [counts.reshape(-1, 2**fewer).sum(axis=1) for fewer in range(widths)]
