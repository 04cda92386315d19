import decimal
from decimal import Decimal
from functools import cache

import numpy as np
import pytest

from labctl.randomness import sp800_22
from labctl.randomness.assessment import judge, statistical_tests
from labctl.randomness.gf2 import linear_complexities, ranks

MILLION = 10**6
DIGITS = 301_100  # a little over a million bits

# SP 800-22, Appendix B: the test, which of its p-values, and that for e and for pi.
PUBLISHED = [
    ("frequency", 0, 0.953749, 0.578211),
    ("block_frequency", 0, 0.211072, 0.380615),
    ("cumulative_sums", 0, 0.669887, 0.628308),
    ("cumulative_sums", 1, 0.724266, 0.663369),
    ("runs", 0, 0.561917, 0.419268),
    ("longest_run", 0, 0.718945, 0.024390),
    ("rank", 0, 0.306156, 0.083553),
    ("spectral", 0, 0.847187, 0.010186),
    ("non_overlapping_template", 0, 0.078790, 0.165757),
    ("overlapping_template", 0, 0.110434, 0.296897),
    ("universal", 0, 0.282568, 0.669012),
    ("approximate_entropy", 0, 0.700073, 0.361595),
    ("random_excursions", 4, 0.786868, 0.844143),
    ("random_excursions_variant", 8, 0.826009, 0.760966),
    ("linear_complexity", 0, 0.826335, 0.255475),
    ("serial", 0, 0.766182, 0.143005),
]


def series(term, first, end):
    """Binary splitting of a sum whose terms are a(k) times the product of p / q up to k."""
    if end - first == 1:
        a, p, q = term(first)
        return Decimal(p), Decimal(q), Decimal(a * p)
    middle = (first + end) // 2
    (p1, q1, t1), (p2, q2, t2) = series(term, first, middle), series(term, middle, end)
    return p1 * p2, q1 * q2, t1 * q2 + p1 * t2


def e():
    _, q, t = series(lambda k: (1, 1, k), 1, 68_500)
    return 1 + t / q


def pi():
    """Chudnovsky's series, and Newton's method for its square root."""

    def term(k):
        p = -(6 * k - 5) * (2 * k - 1) * (6 * k - 1)
        return 13591409 + 545140134 * k, p, k**3 * 640320**3 // 24

    _, q, t = series(term, 1, DIGITS // 14)
    root = Decimal(10005**-0.5)
    for halvings in range(15, -1, -1):
        with decimal.localcontext(prec=(DIGITS >> halvings) + 10):
            root += root * (1 - 10005 * root * root) / 2
    return 426880 * 10005 * root * q / (13591409 * q + t)


def million_bits(constant):
    power = cache(lambda bits: Decimal(2) ** bits)

    def to_int(number, bits):
        if bits < 20_000:
            return int(number)
        high, low = divmod(number, power(bits // 2))
        return to_int(high, bits // 2) << bits // 2 | to_int(low, bits // 2)

    with decimal.localcontext(prec=DIGITS, Emax=decimal.MAX_EMAX):
        whole = (constant() * power(MILLION - 2)).to_integral(decimal.ROUND_FLOOR)
        return np.unpackbits(bytearray(to_int(whole, MILLION).to_bytes(MILLION // 8)))


def coin(count, chance=0.5, seed=1):
    return (np.random.default_rng(seed).random(count) < chance).astype(np.uint8)


def failed(bits):
    return set(statistical_tests(bits)["sp800_22_failed"])


@pytest.mark.parametrize(("constant", "column"), [(e, 0), (pi, 1)])
def test_published_p_values(constant, column):
    found = sp800_22.p_values(million_bits(constant))
    for name, which, *expected in PUBLISHED:
        assert found[name][which] == pytest.approx(expected[column], abs=1e-5), name
    assert sum(map(len, found.values())) == 188


def test_worked_examples_of_the_standard():
    text = "11001100000101010110110001001100111000000000001001001101010100010001001111010110"
    text += "100000001101011111001100111001101101100010110010"
    assert sp800_22.longest_run(np.array(list(text), np.uint8)) == pytest.approx(0.180609, abs=1e-5)
    assert linear_complexities(np.array([list("1101011110001")], np.uint8)) == [4]


def test_rank_of_known_matrices():
    identity = np.uint32(1) << np.arange(32, dtype=np.uint32)
    dependent = identity ^ np.roll(identity, 1)
    assert list(ranks(np.array([identity, dependent, identity * 0]))) == [32, 31, 0]


def test_biased_bits_fail_the_tests_of_balance():
    found = failed(coin(MILLION, 0.505))
    assert found >= {"frequency", "cumulative_sums", "runs"}
    assert not found & {"rank", "linear_complexity"}


def test_periodic_bits_fail_the_tests_of_pattern():
    half = coin(100)
    found = failed(np.tile(np.concatenate([half, 1 - half]), MILLION // 200))
    assert found >= {"spectral", "serial", "linear_complexity", "rank", "universal"}
    assert "frequency" not in found


def test_correlated_bits_fail_the_tests_of_neighbours():
    found = failed(np.bitwise_xor.accumulate(coin(MILLION, 0.48)))
    assert found >= {"runs", "serial", "approximate_entropy", "non_overlapping_template"}
    assert "frequency" not in found


def test_constant_bits_fail_every_test_that_can_run():
    result = statistical_tests(np.ones(MILLION, np.uint8))
    assert len(result["sp800_22_failed"]) == 13
    assert all("too few cycles" in why for why in result["sp800_22_not_run"].values())


@pytest.mark.parametrize(("sequences", "needed"), [(1, 1), (5, 4), (100, 96)])
def test_the_proportion_that_must_pass(sequences, needed):
    p_values = np.linspace(0.02, 0.99, sequences)[:, None]
    p_values[: sequences - needed] = 0.009
    assert judge(p_values)["passed"]
    p_values[sequences - needed] = 0.009
    assert not judge(p_values)["passed"]


def test_p_values_that_all_pass_but_are_not_uniform_fail():
    verdict = judge(np.full((20, 1), 0.95))
    assert (verdict["proportion"], verdict["passed"]) == (1, False)
    assert judge(np.full((9, 1), 0.95))["uniformity"] is None
