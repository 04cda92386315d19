import math
from collections import Counter

import numpy as np
import pytest

from labctl.randomness import sp800_90b
from labctl.randomness.assessment import min_entropy

# The self-test results of NIST's own program, for its two samples.
FILES = ("truerand_1bit.bin", "biased-random-bits.bin")
PUBLISHED = {
    "most_common_value": (0.995043, 0.028633),
    "collision": (0.900936, 0.028514),
    "markov": (0.998486, 0.029123),
    "compression": (0.829677, 0.017767),
    "t_tuple": (0.914226, 0.026489),
    "lrs": (0.985818, 0.055881),
    "multi_mcw": (0.996972, 0.028635),
    "lag": (0.998292, 0.040600),
    "multi_mmc": (0.996660, 0.028635),
    "lz78y": (0.997050, 0.028635),
}


def coin(count, chance=0.5):
    return (np.random.default_rng(1).random(count) < chance).astype(np.uint8)


@pytest.mark.parametrize("which", [0, 1])
def test_published_estimates(shared, which):
    bits = np.unpackbits(np.fromfile(shared / "randomness" / FILES[which], np.uint8))
    expected = {name: values[which] for name, values in PUBLISHED.items()}
    assert sp800_90b.estimates(bits) == pytest.approx(expected, abs=1e-5)


def test_a_biased_coin_gives_its_known_min_entropy():
    found = sp800_90b.estimates(coin(100_000, 0.75))
    # Collisions of long tuples measure the collision entropy, and so does guessing by a lag.
    assert found.pop("lrs") == pytest.approx(-math.log2(0.625), abs=0.06)
    assert found.pop("lag") <= -math.log2(0.625)
    assert 0.2 < found.pop("compression") < -math.log2(0.75)
    assert found == pytest.approx(dict.fromkeys(found, -math.log2(0.75)), abs=0.04)


def test_correlation_is_hidden_from_the_plain_estimate_alone():
    found = min_entropy(np.bitwise_xor.accumulate(coin(100_000, 0.2)))
    assert found["plain_min_entropy"] > 0.97
    for name in ("markov", "lag", "multi_mmc", "lz78y"):
        assert found["sp800_90b"][name] == pytest.approx(-math.log2(0.8), abs=0.02)
    assert "too few" in found["sp800_90b_basis"]


@pytest.mark.parametrize("period", [[0], [1], [0, 1], coin(100)])
def test_periodic_bits_have_no_entropy(period):
    found = min_entropy(np.resize(np.array(period, np.uint8), 20_000))
    assert found["sp800_90b_min_entropy"] == pytest.approx(0, abs=1e-4)


def test_tuples_are_counted_as_by_hand():
    bits = coin(400, 0.8)
    text = bits.tobytes()
    commonest, pairs = sp800_90b._tuple_counts(bits)
    for length in range(1, len(pairs) + 2):
        counts = Counter(text[at : at + length] for at in range(len(text) - length + 1)).values()
        assert [*commonest, 1][length - 1] == max(counts)
        assert [*pairs, 0][length - 1] == sum(math.comb(count, 2) for count in counts)
