"""The ten min-entropy estimators of NIST SP 800-90B for bits that may not be independent.

Each bounds, with 99 % confidence, the chance of guessing the next bit.
"""

import math
from collections.abc import Callable

import numpy as np
from scipy.special import ndtri

from instruments.core.roles import Indices
from labctl.randomness import sequential
from labctl.randomness.bits import Bits, longest_runs, recurrence_distances, windows

FEWEST_BITS = 10_000  # to work them out at all
REQUIRED_BITS = 1_000_000  # by the standard

_Z = float(ndtri(0.995))
_COMMON = 35  # times that a tuple must come for its frequency to count
_WORD, _DICTIONARY_WORDS = 6, 1000


def estimates(bits: Bits) -> dict[str, float | None]:
    """Min-entropy per bit. An estimator that has nothing to go on gives None."""
    chances: dict[str, Callable[[], float | None]] = {
        "most_common_value": lambda: _upper_bound(commoner_share(bits), len(bits)),
        "collision": lambda: _collision(bits),
        "markov": lambda: _markov(bits),
        "compression": lambda: _compression(bits),
        "t_tuple": lambda: _t_tuple(commonest, len(bits)),
        "lrs": lambda: _longest_repeated_substring(commonest, pairs, len(bits)),
        "multi_mcw": lambda: _predictability(sequential.most_common_in_window(bits)),
        "lag": lambda: _predictability(sequential.lag(bits)),
        "multi_mmc": lambda: _predictability(sequential.markov_models(bits)),
        "lz78y": lambda: _predictability(sequential.lz78y(bits)),
    }
    if len(bits) < FEWEST_BITS:
        return dict.fromkeys(chances)
    commonest, pairs = _tuple_counts(bits)
    found = {name: chance() for name, chance in chances.items()}
    return {name: None if p is None else math.log2(1 / max(p, 0.5)) for name, p in found.items()}


def commoner_share(bits: Bits) -> float:
    ones = int(np.count_nonzero(bits))
    return max(ones, len(bits) - ones) / len(bits)


def _upper_bound(share: float, count: int) -> float:
    return min(1.0, share + _Z * math.sqrt(share * (1 - share) / (count - 1)))


def _highest(holds: Callable[[float], bool], low: float) -> float:
    """The highest probability from `low` up for which something holds, or else `low`."""
    high = 1.0
    for _ in range(40):
        middle = (low + high) / 2
        low, high = (middle, high) if holds(middle) else (low, middle)
    return low


def _collision(bits: Bits) -> float:
    twos, threes = sequential.collisions(bits)
    # A collision takes two bits with probability p² + (1 - p)².
    quick = _upper_bound(twos / (twos + threes), twos + threes)
    return 0.5 + math.sqrt(max(quick / 2 - 0.25, 0))


def _markov(bits: Bits, length: int = 128) -> float:
    """For each bit of the likeliest path."""
    steps = np.bincount(windows(bits, 2), minlength=4).reshape(2, 2)
    transitions = steps / np.maximum(steps.sum(axis=1, keepdims=True), 1)
    likeliest = np.bincount(bits, minlength=2) / len(bits)
    for _ in range(length - 1):
        likeliest = (likeliest[:, None] * transitions).max(axis=0)
    return float(likeliest.max() ** (1 / length))


def _compression(bits: Bits) -> float:
    logs = np.log2(recurrence_distances(bits, _WORD)[_DICTIONARY_WORDS:])
    count, words, others = len(logs), len(bits) // _WORD, 2**_WORD - 1
    spread = 0.5907 * math.sqrt(max(logs @ logs / (count - 1) - logs.mean() ** 2, 0))
    least = logs.mean() - _Z * spread / math.sqrt(count)
    distance = np.arange(1, words + 1)
    # How many tested words could find themselves so far back, and how many the stream's start.
    repeats = np.log2(distance) * (words - np.maximum(distance, _DICTIONARY_WORDS)) / count
    firsts = np.log2(distance) * (distance > _DICTIONARY_WORDS) / count

    def expected(chance: float) -> float:
        reach = min(words, int(50 / chance))  # further back, the terms vanish
        absent = np.exp(math.log1p(-chance) * (distance[:reach] - 1))
        return float(chance * (chance * repeats[:reach] + firsts[:reach]) @ absent)

    word = _highest(lambda p: expected(p) + others * expected((1 - p) / others) > least, 2**-_WORD)
    return float(word ** (1 / _WORD))


def _tuple_counts(bits: Bits) -> tuple[Indices, Indices]:
    """For each length from 1 that repeats: the commonest tuple's count, and the equal pairs."""
    largest, pairs = sequential.repeats_by_length(sequential.suffix_automaton(bits))
    return np.maximum.accumulate(largest[:0:-1])[::-1], np.cumsum(pairs[:0:-1])[::-1]


def _t_tuple(commonest: Indices, count: int) -> float:
    counts = commonest[commonest >= _COMMON]
    lengths = np.arange(1, len(counts) + 1)
    return _upper_bound(float(np.max((counts / (count - lengths + 1)) ** (1 / lengths))), count)


def _longest_repeated_substring(commonest: Indices, pairs: Indices, count: int) -> float | None:
    lengths = np.flatnonzero(commonest < _COMMON) + 1
    if lengths.size == 0:
        return None
    places = count - lengths + 1.0
    colliding = pairs[lengths - 1] / (places * (places - 1) / 2)
    return _upper_bound(float(np.max(colliding ** (1 / lengths))), count)


def _predictability(hits: Bits) -> float:
    """The greater of what the share of hits shows, and what their longest run does."""
    count, run = len(hits), int(longest_runs(hits[None])[0]) + 1
    overall = max(_upper_bound(np.count_nonzero(hits) / count, count), 0.5)
    if overall == 1:
        return 1.0
    return _highest(lambda chance: _chance_of_no_run(chance, run, count) > 0.99, overall)


def _chance_of_no_run(hit: float, run: int, count: int) -> float:
    """Feller's approximation."""
    miss, root = 1 - hit, 1.0
    for _ in range(65):
        root = min(1 + miss * root * (hit * root) ** run, 1 / hit)
    if (margin := (run + 1 - run * root) * miss) <= 0:
        return 0.0
    return (1 - hit * root) / margin * math.exp(-(count + 1) * math.log(root))
