from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import stats
from threadpoolctl import ThreadpoolController

import labctl
from instruments.core.sparse import add_product, is_sparse, reaching
from simulated_backends.arrays import threads
from simulated_backends.circuit.noise import gaussian


def large_job():
    with labctl.open_bench("sim:array-stack:fe-diode", seed=1) as bench:
        cells = np.random.default_rng(0).permutation(bench.array.size)  # parts the pairs
        conductance = bench.array.pulse_and_read(cells, 3.5, 1e-6, 1 + cells % 7).conductance
        inputs = np.tile(np.eye(8, dtype=np.float32), (40, 1))
        sums = bench.array.multiply(labctl.Tile(0, 8, 32), inputs)
        noise = bench.entropy.sample(np.arange(4), bench.entropy.voltage_range[1], 2000)
        return conductance[np.argsort(cells)], sums, noise, bench.cost.energy


def test_results_do_not_depend_on_the_number_of_cores(monkeypatch):
    monkeypatch.setattr("simulated_backends.arrays.bulk._CHUNK", 512)
    results = []
    for cores in (1, 5):
        with ThreadPoolExecutor(cores) as pool:
            monkeypatch.setattr(threads, "_workers", lambda _, p=pool: (p, ThreadpoolController()))
            results.append(large_job())
    assert all(map(np.array_equal, *results))
    conductance, sums, noise, _ = results[0]
    weights = (conductance[:512:2] - conductance[1:512:2]).reshape(8, 32)
    assert sums.reshape(40, 8, 32).mean(axis=0) == pytest.approx(weights, abs=8e-12)
    assert not np.array_equal(noise[:512], noise[512:1024])


@pytest.fixture
def ramp():
    """A bench, a tile on it, and that tile's weights, which are all positive."""
    with labctl.open_bench("sim:array-9x3:transistor", seed=1) as bench:
        set_pulse = bench.profile.set
        bench.array.pulse(np.arange(0, 24, 2), set_pulse.amplitude, set_pulse.width, 20)
        bench.clock.sleep(100)
        cells = bench.array.read(np.arange(24)).conductance
        yield bench, labctl.Tile(0, 6, 2), (cells[::2] - cells[1::2]).reshape(6, 2)


def test_a_sum_does_not_depend_on_its_batch(ramp):
    bench, tile, weights = ramp
    small, step = np.eye(6)[:1] * 1e-3, 1e-3 * bench.profile.conductance[1] * 6**0.5 / 127
    alone = bench.array.multiply(tile, small)[0]
    beside = bench.array.multiply(tile, [small[0], np.ones(6)])[0]
    assert np.abs([alone, beside] - 1e-3 * weights[0]).max() < 1.5 * step
    assert beside / step == pytest.approx(np.rint(beside / step), abs=1e-3)


def test_converters_clip_beyond_their_range_and_a_repeat_is_paid_for(ramp):
    bench, tile, weights = ramp
    ones, exact = np.ones(6), pytest.approx(weights.sum(axis=0), rel=0.03)
    assert bench.array.multiply(tile, 5 * ones, input_range=1)[0] == exact
    narrow, reads = weights.sum(axis=0).max() / 3, bench.cost.reads
    clipped = bench.array.multiply(tile, ones, output_range=narrow, repeat_clipped=False)
    assert clipped[0] == pytest.approx([narrow] * 2, rel=1e-5)
    assert bench.array.multiply(tile, ones, output_range=narrow)[0] == exact
    assert bench.cost.reads - reads == 2 * (1 + 3)
    backward = bench.array.multiply(tile, [1, 0.5], backward=True)[0]
    assert backward == pytest.approx(weights @ [1, 0.5], rel=0.05)
    with pytest.raises(labctl.Refused, match="above 0"):
        bench.array.multiply(tile, ones, output_range=0)


def test_weights_that_follow_their_inputs_are_read_only_once():
    rng = np.random.default_rng(1)
    inputs = (rng.random((16, 64)) < 0.2).astype(np.float32)
    trained = (inputs - inputs.mean(axis=0)).T / 2  # each neuron has learned one input
    with labctl.open_bench("sim:array:fe-diode", seed=1) as bench:
        weights = labctl.ArrayWeights(bench, [(64, 16)], [1], rng)
        weights.program([trained])
        (layer,), reads = weights.matrices, bench.cost.reads
        assert layer.multiply(inputs) == pytest.approx(inputs @ layer.values(), abs=0.2)
        assert bench.cost.reads - reads == 16 * 16


def test_gaussian_samples_are_normal_and_independent():
    samples = gaussian(np.random.default_rng(0), 1001, 333).ravel()
    assert stats.kstest(samples, "norm").pvalue > 0.01
    assert abs(stats.kurtosis(samples)) < 0.03 and abs(samples.var() - 1) < 0.01
    assert abs(np.corrcoef(samples[1:], samples[:-1])[0, 1]) < 0.006


def test_skipping_zero_inputs_gives_the_same_product():
    rng = np.random.default_rng(0)
    inputs = rng.random((40, 301), np.float32) * (
        rng.random((40, 301)) < np.linspace(0, 0.3, 40)[:, None]
    )
    matrix, sums = rng.standard_normal((301, 403), np.float32), np.ones((40, 403), np.float32)
    assert is_sparse(inputs, 403) and not is_sparse(inputs + 1, 403)
    add_product(sums, inputs, matrix)
    assert sums == pytest.approx(1 + inputs.astype(float) @ matrix, abs=1e-4)


@pytest.mark.parametrize("count", [0, 7, 8, 1001])
def test_the_search_for_earned_pulses_misses_none(count):
    values = np.random.default_rng(0).choice(np.float32([-3, -1, -0.99, 0, 0.5, 1, np.nan]), count)
    assert reaching(values, 1.0).tolist() == np.flatnonzero(np.abs(values) >= 1).tolist()
