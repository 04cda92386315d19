"""The parts of SP 800-90B that go bit by bit, compiled by numba on first use.

A predictor gives 1 for each bit that it guessed from the bits before it, and 0 for each miss.
"""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from instruments.core.roles import Indices
from labctl.randomness.bits import Bits

_WINDOWS = (63, 255, 1023, 4095)
_LAGS = 128
_DEPTH = 16  # of the longest context
_MARKOV_ENTRIES = 100_000  # for each depth
_DICTIONARY_SIZE = 65_536
_LINK, _LENGTH = 2, 3  # columns of a suffix automaton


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
def suffix_automaton(bits: Bits) -> NDArray[np.int32]:
    """A row for each state, which stands for tuples that all end at the same places.

    Those are the suffixes of its longest tuple that are longer than the longest of the state that
    it links to. State 0 is the empty tuple. It takes linear time, however much the bits repeat.
    """
    states = np.zeros((2 * len(bits) + 1, 4), np.int32)  # the first two columns lead on by a bit
    states[0, _LINK] = -1
    made, last = 1, 0
    for bit in bits:
        state, last, made = last, made, made + 1
        states[last, _LENGTH] = states[state, _LENGTH] + 1
        while state >= 0 and states[state, bit] == 0:
            states[state, bit] = last
            state = states[state, _LINK]
        if state < 0:
            continue
        known = states[state, bit]
        if states[known, _LENGTH] == states[state, _LENGTH] + 1:
            states[last, _LINK] = known
            continue
        split, made = made, made + 1
        for column in (0, 1, _LINK):
            states[split, column] = states[known, column]
        states[split, _LENGTH] = states[state, _LENGTH] + 1
        states[known, _LINK] = states[last, _LINK] = split
        while state >= 0 and states[state, bit] == known:
            states[state, bit] = split
            state = states[state, _LINK]
    return states[:made]


@njit(cache=True)
def repeats_by_length(states: NDArray[np.int32]) -> tuple[Indices, Indices]:
    """By length: the largest count of a state that long, and the equal pairs less one longer's.

    It overwrites the automaton's first two columns.
    """
    ends, waiting = states[:, 0], states[:, 1]
    waiting[:] = ends[:] = 0
    longest = repeated = 0
    for state in range(1, len(states)):
        if states[state, _LENGTH] > longest:  # a prefix of the bits, which ends at a new place
            ends[state], longest = 1, states[state, _LENGTH]
        waiting[states[state, _LINK]] += 1
        repeated = max(repeated, states[states[state, _LINK], _LENGTH])
    largest, pairs = np.zeros(repeated + 1, np.intp), np.zeros(repeated + 1, np.intp)
    for first in range(1, len(states)):
        state = first
        while state > 0 and waiting[state] == 0:
            link, count, length = states[state, _LINK], np.intp(ends[state]), states[state, _LENGTH]
            if count > 1:
                largest[length] = max(largest[length], count)
                pairs[length] += count * (count - 1) // 2
                pairs[states[link, _LENGTH]] -= count * (count - 1) // 2
            ends[link] += count
            waiting[state] = -1
            waiting[link] -= 1
            state = link
    return largest, pairs
