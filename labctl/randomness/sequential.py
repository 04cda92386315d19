"""The parts of SP 800-90B that go bit by bit, compiled by numba on first use.

A predictor gives 1 for each bit that it guessed from the bits before it, and 0 for each miss.
"""

import numpy as np
from numba import njit

from instruments.roles import Indices
from labctl.randomness.bits import Bits

_WINDOWS = (63, 255, 1023, 4095)
_LAGS = 128
_DEPTH = 16  # of the longest context
_MARKOV_ENTRIES = 100_000  # for each depth
_DICTIONARY_SIZE = 65_536


@njit(cache=True)
def collisions(bits: Bits) -> tuple[int, int]:
    """How many times a value repeats after two bits, and how many times after three."""
    at = twos = threes = 0
    while at + 1 < len(bits):
        if bits[at] == bits[at + 1]:
            at, twos = at + 2, twos + 1
        else:
            at, threes = at + 3, threes + (at + 2 < len(bits))
    return twos, threes


@njit(cache=True)
def most_common_in_window(bits: Bits) -> Bits:
    hits = np.zeros(len(bits), np.uint8)
    ones, scores, winner = np.zeros(4, np.intp), np.zeros(4, np.intp), 0
    for at in range(len(bits)):
        leader = winner
        for which in range(4):
            window = _WINDOWS[which]
            if at >= window:
                if (2 * ones[which] > window) == bits[at]:
                    hits[at] |= which == leader
                    scores[which] += 1
                    if scores[which] >= scores[winner]:
                        winner = which
                ones[which] -= bits[at - window]
            ones[which] += bits[at]
    return hits[_WINDOWS[0] :]


@njit(cache=True)
def lag(bits: Bits) -> Bits:
    hits = np.zeros(len(bits), np.uint8)
    scores, winner, best = np.zeros(_LAGS, np.intp), 0, 0
    for at in range(1, len(bits)):
        hits[at] = bits[at - 1 - winner] == bits[at]
        for which in range(min(_LAGS, at)):
            right = bits[at - 1 - which] == bits[at]
            scores[which] += right
            if scores[which] * right >= max(best, 1):  # one branch, and a rare one
                winner, best = which, scores[which]
    return hits[1:]


@njit(cache=True)
def markov_models(bits: Bits) -> Bits:
    hits = np.zeros(len(bits), np.uint8)
    counts = np.zeros((2 << _DEPTH, 2), np.int32)
    entries, scores = np.zeros(_DEPTH + 1, np.intp), np.zeros(_DEPTH + 1, np.intp)
    winner, history = 1, 0
    for at in range(len(bits)):
        bit, leader = bits[at], winner
        for depth in range(1, min(_DEPTH, at) + 1):
            context = (1 << depth) | (history & ((1 << depth) - 1))
            zeros, ones = counts[context, 0], counts[context, 1]
            if zeros + ones > 0 and (ones >= zeros) == bit:
                hits[at] |= depth == leader
                scores[depth] += 1
                if scores[depth] >= scores[winner]:
                    winner = depth
            is_new = counts[context, bit] == 0
            if not is_new or entries[depth] < _MARKOV_ENTRIES:
                counts[context, bit] += 1
                entries[depth] += is_new
        history = (2 * history + bit) & ((1 << _DEPTH) - 1)
    return hits[2:]


@njit(cache=True)
def lz78y(bits: Bits) -> Bits:
    hits = np.zeros(len(bits), np.uint8)
    counts = np.zeros((2 << _DEPTH, 2), np.int32)
    entries = history = 0
    for at in range(len(bits)):
        bit, surest = bits[at], 0
        for depth in range(_DEPTH if at >= _DEPTH else 0, 0, -1):
            context = (1 << depth) | (history & ((1 << depth) - 1))
            zeros, ones = counts[context, 0], counts[context, 1]
            if max(zeros, ones) > surest:
                surest, hits[at] = max(zeros, ones), (ones >= zeros) == bit
            is_new = zeros + ones == 0
            if not is_new or entries < _DICTIONARY_SIZE:
                counts[context, bit] += 1
                entries += is_new
        history = (2 * history + bit) & ((1 << _DEPTH) - 1)
    return hits[_DEPTH + 1 :]


@njit(cache=True)
def shared_prefixes(bits: Bits, order: Indices, place: Indices) -> Indices:
    """How many bits each sorted suffix shares with the one before (Kasai), and a closing 0."""
    shared, length = np.zeros(len(bits) + 1, np.intp), 0
    for start in range(len(bits)):
        if place[start] == 0:
            length = 0
            continue
        other = order[place[start] - 1]
        room = len(bits) - max(start, other)
        while length < room and bits[start + length] == bits[other + length]:
            length += 1
        shared[place[start]] = length
        length = max(length - 1, 0)
    return shared


@njit(cache=True)
def suffix_groups(shared: Indices, longest: int) -> tuple[Indices, Indices]:
    """By length: the largest group of suffixes, and the number of pairs, that share just that."""
    largest, pairs = np.zeros(longest + 1, np.intp), np.zeros(longest + 1, np.intp)
    rising, top = np.zeros(len(shared), np.intp), 0
    for end in range(1, len(shared)):
        while top > 0 and shared[rising[top]] >= shared[end]:
            at, start = rising[top], rising[top - 1]
            largest[shared[at]] = max(largest[shared[at]], end - start)
            pairs[shared[at]] += (at - start) * (end - at)
            top -= 1
        top += 1
        rising[top] = end
    return largest, pairs
