"""One verdict for all fifteen tests. benchmarks/randomness_verdict.py measures its false alarms."""

import numpy as np
import pytest

from labctl.randomness.assessment import rejects, statistical_tests


@pytest.mark.parametrize("sequences", [1, 2, 5, 10])
def test_chance_rejects_under_one_file_in_a_hundred(sequences):
    tables = np.random.default_rng(1).random((15_000, sequences, 2))
    assert sum(map(rejects, tables)) <= 10  # in 1,000 files of 15 tests


def test_one_hopeless_sequence_among_many_rejects():
    p_values = np.linspace(0.02, 0.99, 100)[:, None]
    assert not rejects(p_values)
    p_values[3] = 0
    assert rejects(p_values)


def test_good_bits_that_fail_one_test_pass_and_biased_ones_do_not(cli):
    files = (np.random.default_rng(seed).integers(0, 2, 2000, np.uint8) for seed in range(200))
    unlucky = next(bits for bits in files if statistical_tests(bits)["sp800_22_failed"])
    np.packbits(unlucky).tofile("good.bin")
    out = cli("randomness", "good.bin").out
    assert out.splitlines()[1].startswith("PASS") and "FAIL" not in out and "within chance" in out
    np.packbits(np.random.default_rng(1).random(2000) < 0.56).tofile("biased.bin")
    summary = cli("randomness", "biased.bin", "--json").json["summary"]
    assert summary["sp800_22_passed"] is False and "frequency" in summary["sp800_22_rejected_by"]
