"""Both standards on one stream of bits, with a verdict for each test and one for them all."""

import math
from typing import Any

import numpy as np
from scipy.special import bdtrc, chdtrc

from instruments.core.roles import Floats
from labctl.randomness import sp800_22, sp800_90b
from labctl.randomness.bits import MOST_ESTIMATED_BITS, Bits, blocks

_SIGNIFICANCE = 0.01
_LEAST_UNIFORMITY = 1e-4
_BINS = 10
# Fifteen tests can each fail in two ways, and their p-values are approximate. At this level
# for each, good bits are rejected less than once in a hundred.
_REJECTING = 2e-4
_REJECTING_MANY = 2e-5  # many sequences begin to show the errors of those approximations
_IMPOSSIBLE = 1e-10
_MANY = 55  # sequences, which the standard asks for to judge uniformity


def assess(bits: Bits) -> dict[str, Any]:
    return statistical_tests(bits) | min_entropy(bits)


def statistical_tests(bits: Bits) -> dict[str, Any]:
    """SP 800-22 on each whole million bits, or on all of a shorter stream."""
    sequences = blocks(bits, min(len(bits), sp800_22.SEQUENCE_BITS))
    results = [sp800_22.p_values(sequence) for sequence in sequences]
    tables = {
        name: np.array([result[name] for result in results if result[name].size])
        for name in sp800_22.TESTS
    }
    verdicts = {name: judge(table) for name, table in tables.items() if table.size}
    rejecting = [name for name in verdicts if rejects(tables[name])]
    return {
        "sp800_22_passed": not rejecting if verdicts else None,
        "sp800_22_rejected_by": rejecting,
        "bits": len(bits),
        "sequences": len(sequences),
        "sequence_bits": sequences.shape[1],
        "sp800_22": {name: table.ravel().tolist() for name, table in tables.items()},
        "sp800_22_verdicts": verdicts,
        "sp800_22_failed": [name for name, verdict in verdicts.items() if not verdict["passed"]],
        "sp800_22_not_run": {
            name: _why_not(name, sequences.shape[1]) for name in tables if name not in verdicts
        },
    }


def judge(p_values: Floats) -> dict[str, Any]:
    """One test's verdict, from a row of p-values for each sequence.

    Among 148 p-values some fall under 0.01 by chance, so a test with several shares its
    significance among them. It fails if chance would fail so many sequences 1 % of the time or
    less, or if its p-values are not uniform.
    """
    sequences, each = p_values.shape
    failed, chance = _failures(p_values)
    uniformity = min(map(_uniformity, p_values.T)) if sequences >= _BINS else None
    return {
        "passed": round(chance, 12) > _SIGNIFICANCE
        and (uniformity is None or uniformity >= _LEAST_UNIFORMITY / each),
        "sequences": sequences,
        "sequences_passed": sequences - failed,
        "proportion": float(np.mean(p_values >= _SIGNIFICANCE)),
        "uniformity": uniformity,
    }


def rejects(p_values: Floats) -> bool:
    """Whether one test fails too clearly to be the bad luck that one of fifteen often has."""
    sequences, each = p_values.shape
    chance = p_values.min() * each if sequences == 1 else _failures(p_values)[1]
    level = _REJECTING
    if sequences >= _MANY:
        chance, level = min(chance, each * min(map(_uniformity, p_values.T))), _REJECTING_MANY
    return bool(chance < level or p_values.min() < _IMPOSSIBLE)


def min_entropy(bits: Bits) -> dict[str, Any]:
    """The plain estimate, which sees only bias, and the least of SP 800-90B's ten."""
    estimated = bits[:MOST_ESTIMATED_BITS]
    estimates = sp800_90b.estimates(estimated)
    if len(bits) < sp800_90b.FEWEST_BITS:
        basis = f"too few bits: the estimators need {sp800_90b.FEWEST_BITS:,}"
    elif len(bits) < sp800_90b.REQUIRED_BITS:
        basis = f"{len(bits):,} bits, too few for the standard's {sp800_90b.REQUIRED_BITS:,}"
    else:
        basis = f"{'the first' if len(estimated) < len(bits) else 'all'} {len(estimated):,} bits"
    return {
        "plain_min_entropy": math.log2(1 / sp800_90b.commoner_share(bits)),
        "sp800_90b_min_entropy": min(
            (value for value in estimates.values() if value is not None), default=None
        ),
        "sp800_90b_basis": basis,
        "sp800_90b": estimates,
    }


def _failures(p_values: Floats) -> tuple[int, float]:
    """How many sequences fail, and the chance that as many or more of good bits would."""
    sequences, each = p_values.shape
    failed = int(np.count_nonzero(p_values.min(axis=1) < _SIGNIFICANCE / each))
    return failed, float(bdtrc(failed - 1, sequences, _SIGNIFICANCE))


def _uniformity(p_values: Floats) -> float:
    found, expected = np.histogram(p_values, _BINS, (0, 1))[0], len(p_values) / _BINS
    return float(chdtrc(_BINS - 1, np.sum((found - expected) ** 2) / expected))


def _why_not(name: str, bits: int) -> str:
    if bits < (fewest := sp800_22.TESTS[name].fewest_bits):
        return f"too few bits: it needs {fewest:,}"
    return f"too few cycles: the random walk must return to zero {sp800_22.FEWEST_CYCLES} times"
