import gzip
import hashlib

import numpy as np
import pytest

import labctl
from labctl.learning.bayesnn.perceptron import BayesianMlp
from labctl.learning.data.datasets import load_mnist
from labctl.learning.posterior.weight_noise import NoiseSettings, WeightNoise
from labctl.storage.bundled_data import data_folder
from procedures.arrays.calibration import measure_noise_curve
from simulated_backends.arrays.bulk import SimulatedArray
from simulated_backends.devices.base import CHARGE


@pytest.fixture
def bench():
    with labctl.open_bench("sim:array:fe-diode", seed=3) as opened:
        yield opened


def test_mnist_is_the_published_one():
    images = gzip.decompress((data_folder("mnist") / "train-images-idx3-ubyte.gz").read_bytes())
    assert hashlib.md5(images).hexdigest() == "6bbc9ace898e44ae57da46a324031adb"
    train, test = load_mnist()
    assert (train.inputs.shape, test.labels[:3].tolist()) == ((60000, 784), [7, 2, 1])


def test_one_epoch_learns_in_situ(cli):
    short = "epochs=1 train_images=30000 validation=0 passes=2 compare=false"
    outcome = cli("train", "bayesnn", *short.split(), "--seed", "1", "--json").json
    summary, run = outcome["summary"], labctl.load(outcome["file"])
    predictions = run.streams["predictions"]
    assert (
        summary["test_accuracy"] == np.mean(predictions["predicted"] == predictions["label"]) > 0.9
    )
    assert summary["pulsed_share"] < 0.002 and run.cost["pulses"] < 1.6e6
    assert min(summary["sigma_over_rms"]) > 0.1
    assert summary["stuck_entropy_changed_share"] > 0.003


def test_the_forward_pass_follows_the_cells_and_not_the_bookkeeping(bench):
    weights = labctl.ArrayWeights(bench, [(20, 5)], [1.0], np.random.default_rng(0))
    weights.scatter(np.random.default_rng(0), 0.2, 0.8)
    (matrix,) = weights.matrices
    inputs = np.eye(20, dtype=np.float32)
    assert matrix.multiply(inputs) == pytest.approx(matrix.read_back, abs=0.04)
    bench.array.pulse(np.arange(0, 200, 2), 3.5, 1e-6, 30)
    assert np.median(matrix.multiply(inputs) - matrix.read_back) > 0.25


@pytest.mark.parametrize(("resolution", "size"), [(1, 1), (0.25, (1.1 + 0.7) * 0.25)])
def test_only_weights_that_earned_a_pulse_get_one_and_a_short_one_leads(bench, resolution, size):
    rng = np.random.default_rng(0)
    weights = labctl.ArrayWeights(bench, [(40, 25)], [1.0], rng, resolution=resolution)
    weights.scatter(rng, 0.3, 0.6)
    (matrix,) = weights.matrices
    before, pulses = matrix.read_back.copy(), bench.cost.pulses
    matrix.pending[:] = 0.9 * resolution
    matrix.pending[:10], matrix.pending[10:20] = 1.1 * resolution, -7
    assert weights.apply() == bench.cost.pulses - pulses == 500
    moved = (matrix.read_back - before) / matrix.bank.step
    assert (moved[:10].mean(), moved[10:20].mean()) == pytest.approx((size, -1), rel=0.35)
    assert not moved[20:].any()
    assert np.abs(matrix.pending).max() < resolution


def test_pulses_stay_whole_on_cells_that_short_ones_do_not_move(bench, monkeypatch):
    pulse = SimulatedArray.pulse

    def slow_to_start(array, cells, amplitude, width, count):
        pulse(array, cells, amplitude * (width > 0.8e-6), width, count)

    monkeypatch.setattr(SimulatedArray, "pulse", slow_to_start)
    weights = labctl.ArrayWeights(bench, [(8, 8)], [1.0], np.random.default_rng(0))
    assert weights.summary()["resolution_reached"] == 1


def test_a_random_start_takes_few_pulses_from_any_state(bench):
    rng = np.random.default_rng(0)
    weights = labctl.ArrayWeights(bench, [(100, 50)], [1.0], rng)
    (matrix,), pulses = weights.matrices, bench.cost.pulses
    weights.randomise(rng)
    assert bench.cost.pulses - pulses < 2 * 5000
    assert matrix.rms() == pytest.approx(0.14, abs=0.03)
    weights.program([np.full((100, 50), 0.5)])
    weights.randomise(rng)
    assert abs(matrix.values().mean()) < 0.04 and matrix.rms() == pytest.approx(0.14, abs=0.03)


def test_sigma_is_realised_through_the_read_voltage(bench):
    curve = measure_noise_curve(bench.entropy)
    # Shot noise of the preset's tunnelling current, over the amplifier's floor, in 5 kHz.
    current = 3500 * 1e-8 * np.exp(-6 / curve.voltage)
    assert curve.noise == pytest.approx(
        np.sqrt((2 * CHARGE * 0.6 * current + 13e-15**2) * 5e3), rel=0.1, abs=0
    )
    noise = WeightNoise(bench.entropy, curve, 1.0, NoiseSettings(kl_weight=0, sigma_limit=0.2))
    for gradient in (-1, 1):
        sigma, voltage = noise.sigma, noise.voltage
        for _ in range(40):
            noise.learn(gradient)
        assert np.sign(noise.sigma - sigma) == np.sign(noise.voltage - voltage) == -gradient
        assert noise.draw(200, 300).std() == pytest.approx(noise.sigma, rel=0.03)


def test_a_silent_entropy_source_is_refused(bench, monkeypatch):
    monkeypatch.setattr(
        bench.entropy,
        "sample",
        lambda sources, v, rounds: np.ones((rounds, len(sources)), np.float32),
    )
    with pytest.raises(labctl.InstrumentError, match="no noise"):
        measure_noise_curve(bench.entropy)


def test_backpropagation_matches_finite_differences(bench):
    """With exact products and frozen noise, so that the loss is a plain function."""
    rng = np.random.default_rng(1)
    weights = labctl.ArrayWeights(bench, [(6, 5), (5, 3)], [1.5, 2.0], rng, "software")
    weights.scatter(rng, 0.1, 0.9)

    class Frozen:
        def __init__(self, columns):
            self.sigma, self.samples = 0.3, rng.standard_normal((4, columns)).astype(np.float32)

        def draw(self, rows, columns, times):
            return self.samples * np.float32(self.sigma) * times

        def learn(self, gradient):
            self.gradient = gradient

        def update_prior(self, rms):
            pass

    network = BayesianMlp(weights, [Frozen(5), Frozen(3)])
    inputs, labels = rng.random((4, 6), np.float32), np.array([0, 1, 2, 1], np.uint8)

    def loss():
        return -np.log(network.predict(inputs, 1)[0][np.arange(4), labels]).mean()

    def slope(change):
        change(1e-3)
        above = loss()
        change(-2e-3)
        below = loss()
        change(1e-3)
        return (above - below) / 2e-3

    first = network.layers[0]
    expected = [
        slope(lambda d, at=at: np.add.at(first.matrix.read_back, at, d)) / 1.5
        for at in np.ndindex(6, 5)
    ]
    expected_sigma = slope(lambda d: setattr(first.noise, "sigma", first.noise.sigma * np.exp(d)))
    before = first.matrix.values()
    network.learn(inputs, labels, rate=1.0)
    gradient = (before - first.matrix.values()).ravel()
    assert gradient == pytest.approx(expected, abs=2e-3)
    assert first.noise.gradient == pytest.approx(expected_sigma, abs=2e-3)
