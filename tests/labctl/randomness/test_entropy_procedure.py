import hashlib

import numpy as np
import pytest

import labctl
from instruments.core.errors import Refused
from labctl.analysis.noise.entropy import autocorrelation, correlation_between_sources
from labctl.analysis.tables.plot_tables import plot_table
from labctl.randomness.assessment import statistical_tests
from procedures.noise.entropy import RandomBits
from procedures.noise.random_bits import HealthTests


class Unanalysed(RandomBits):
    analyses = ()


def coins(rounds, sources, chance=0.5):
    return np.random.default_rng(1).random((rounds, sources)) < chance


def test_five_million_simulated_bits_pass(measure):
    run = measure(Unanalysed, bits=5_000_000)
    bits = np.unpackbits(run.streams["raw"]["raw_bits"])
    result = statistical_tests(bits)
    assert (result["sequences"], result["sp800_22_failed"]) == (5, [])
    assert len(result["sp800_22_verdicts"]) == 15
    table = plot_table(run, "bit_autocorrelation")
    assert table["upper_limit"][0] == pytest.approx(1.96 / np.sqrt(len(bits)))
    assert np.count_nonzero(np.abs(table["autocorrelation"]) > table["upper_limit"]) <= 11
    assert not run.streams["health"]["failed_sources"].any()
    digest = hashlib.sha256(np.packbits(bits[:400])).digest()
    assert run.streams["conditioned"]["conditioned_bits"][:32].tobytes() == digest


def test_a_wired_cell_from_the_run_to_the_command(measure, cli):
    run = measure("entropy", "sim:b1500:fe-diode-pad", bits=30_000, temperature=-40)
    assert run.summary["temperature_degC"] == pytest.approx(-40, abs=1)
    assert run.summary["plain_min_entropy"] > 0.97 > run.summary["sp800_90b_min_entropy"]
    assert "seeded generator" in run.summary["note"]
    printed = cli("randomness", run.path).out
    assert "SIMULATED" in printed and "seeded generator" in printed
    conditioned = cli("randomness", run.path, "--conditioned", "--json").json["summary"]
    assert conditioned["bits"] == run.summary["conditioned_bits"]


def test_a_source_that_sticks_is_kept_out_of_the_conditioned_bits():
    with labctl.open_bench("sim:array:fe-diode", seed=1) as bench:
        sample = bench.entropy.sample
        bench.entropy.sample = lambda sources, voltage, rounds: (
            sample(sources, voltage, rounds) + (rounds == 1024) * (sources != 7)
        )
        run = labctl.run(Unanalysed, bench, bits=1)
    assert run.streams["health"]["failed_sources"][-1] == run.streams["sources"].rows - 1
    assert run.streams["conditioned"].rows == 2 * 32  # from the 1,024 bits of source 7
    assert "failed a health test" in run.log


def test_health_cutoffs_and_runs_across_blocks():
    tests = HealthTests(3, 1.0)
    assert tests.repetition_cutoff == 41
    assert tests.proportion_cutoff == pytest.approx(512 + 7.05 * 16, abs=2)  # 2^-40 is 7.05 σ
    bits = coins(2048, 3, [0.5, 0.5, 0.7])
    bits[1000:1043, 1] = [False, *[True] * 41, False]
    assert list(tests.check(bits[:1024]).healthy) == [True, True, False]
    second = tests.check(bits[1024:])
    assert list(second.healthy) == [True, False, False]
    assert second.longest_run[1] == 41


def test_correlations_of_known_size():
    bits = np.logical_xor.accumulate(coins(20_000, 3, 0.25)).view(np.uint8)
    assert autocorrelation(bits)[0][:3] == pytest.approx([0.5, 0.25, 0.125], abs=0.015)
    bits[:, 2] = 1 - bits[:, 0]
    assert correlation_between_sources(bits)[0] == pytest.approx([0, -1, 0], abs=0.03)


@pytest.mark.parametrize(
    ("bench", "values", "words"),
    [
        ("sim:b1500:resistor", {}, "entropy_voltage"),
        ("sim:array:fe-diode", {"voltage": "3 V"}, "500 mV to 1.03 V"),
    ],
)
def test_refusals(measure, bench, values, words):
    with pytest.raises(Refused, match=words):
        measure("entropy", bench, **values)


def test_a_short_file_gets_the_tests_that_it_is_long_enough_for(cli, tmp_path):
    (tmp_path / "short.bin").write_bytes(bytes([0b11101000] * 25))
    summary = cli("randomness", "short.bin", "--json", "--bits", 195).json["summary"]
    assert summary["plain_min_entropy"] == pytest.approx(-np.log2(99 / 195))  # first bit highest
    assert len(summary["sp800_22"]) == 15 and summary["sp800_22"]["rank"] == []
    assert summary["sp800_22_not_run"]["rank"] == "too few bits: it needs 38,912"
    assert set(summary["sp800_90b"].values()) == {None}
    assert "too few bits" in cli("randomness", "short.bin").out


@pytest.mark.parametrize(
    ("content", "words"),
    [(None, "Cannot read"), (b"", "empty"), (b"0110\n", "as text"), (13_000_000, "--bits")],
)
def test_files_that_are_refused(cli, tmp_path, content, words):
    if content is not None:
        (tmp_path / "bits").write_bytes(bytes(content))
    outcome = cli("randomness", "bits")
    assert outcome.code == 2 and words in outcome.err
