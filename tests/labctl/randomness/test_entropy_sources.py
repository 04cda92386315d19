import math
import tomllib

import numpy as np
import pytest
from scipy.constants import elementary_charge

import labctl
from instruments.core.errors import Aborted
from instruments.core.requests import Spot
from labctl.storage.bundled_data import data_folder
from procedures.arrays.calibration import measure_noise_curve
from procedures.entropy_sources import OutOfReach, SampledCell, entropy_of, reuse_of

WIRED = "sim:b1500:fe-diode-pad"
CELL = np.array([0])


def is_at_zero(rig):
    return not any(drive.voltage for drive in rig.circuit.drives.values())


def test_which_source_a_bench_has():
    with labctl.open_bench("sim:array:fe-diode") as bench:
        assert entropy_of(bench) is bench.entropy
    with labctl.open_bench("sim:b1500:resistor") as bench:
        assert entropy_of(bench) is None


def test_a_scoped_cell_gives_independent_samples_of_its_shot_noise(rigged):
    bench, rig = rigged(WIRED)
    current = bench.smu.spot(Spot("top", 0.78, 1e-6, 0.01)).current["top"][0]
    samples = entropy_of(bench).sample(CELL, 0.78, 100_000)[:, 0].astype(float)
    density = 2 * elementary_charge * 0.6 * current + 13e-15**2
    scope_floor = 0.15e-3 / 1e8
    expected = math.sqrt(density * math.pi / 2 * 7e3 + scope_floor**2)
    assert samples.std() / expected == pytest.approx(1, abs=0.05)
    assert abs(np.corrcoef(samples[1:], samples[:-1])[0, 1]) < 0.01
    assert np.mean(samples > 0) == pytest.approx(0.5, abs=0.005)
    assert is_at_zero(rig)


def test_a_cell_sampled_by_the_smu(rigged):
    bench, rig = rigged(WIRED)
    current = bench.smu.spot(Spot("top", 0.65, 1e-6, 0.01)).current["top"][0]
    samples = SampledCell(bench).sample(CELL, 0.65, 150)
    shot = math.sqrt(2 * elementary_charge * 0.6 * current / (2 * 1e-3))
    assert samples.shape == (150, 1)
    assert 0.8 * shot < samples.std() < 0.001 * current
    assert is_at_zero(rig)


def test_the_scopes_own_noise_is_not_passed_off_as_the_cells(rigged):
    bench, rig = rigged(WIRED)
    with pytest.raises(OutOfReach, match="Lower the voltage"):
        entropy_of(bench).sample(CELL, 1.0, 100)
    assert is_at_zero(rig)
    curve = measure_noise_curve(entropy_of(bench))
    assert curve.voltage[-1] < 0.82  # where the output passes the 2 V that fine ranges can offset
    assert 2 < curve.noise[-1] / curve.noise[0] < 4


def test_a_stop_during_a_capture_leaves_no_bias(rigged):
    bench, rig = rigged(WIRED)
    bench.clock.should_stop = lambda: bench.clock.now() > 0.7
    with pytest.raises(Aborted):
        entropy_of(bench).sample(CELL, 0.7, 8000)
    assert is_at_zero(rig)


def test_a_pool_is_captured_once_and_its_reuse_is_stated():
    with labctl.open_bench(WIRED, seed=1) as bench:
        cell = entropy_of(bench, pool=3000)
        first = cell.sample(CELL, 0.7, 3000)
        assert reuse_of(cell) == "no sample was reused"
        messages = bench.cost.bus_messages
        assert np.isin(cell.sample(CELL, 0.701, 27_000), first).all()
        assert bench.cost.bus_messages == messages
        assert "each 10.0 times" in reuse_of(cell)


def test_a_latch_grows_biased_and_correlated_as_it_cools():
    bias, memory = [], []
    with labctl.open_bench("sim:array-latch:fe-diode", seed=1) as bench:
        for celsius in (125, 25, -40):
            bench.thermal.settle(celsius)
            signs = np.sign(bench.entropy.sample(np.arange(512), 0.5, 2000))
            bias.append(signs.mean())
            signs -= signs.mean(axis=0)
            memory.append(np.mean(signs[1:] * signs[:-1]))
        curve = measure_noise_curve(bench.entropy)
    assert bias == sorted(bias)
    assert memory == sorted(memory)
    # 0.1 mV of offset against 1.66 mV of kT/C noise, and some 0.7 mV from traps and mismatch
    assert bias[0] == pytest.approx(math.erf(0.1 / 1.8 / math.sqrt(2)), rel=0.2)
    assert curve.noise[-1] / curve.noise[0] == pytest.approx(10, rel=0.02)


def test_the_latch_bench_differs_from_the_array_in_its_source_alone():
    array, latch = (
        tomllib.loads((data_folder("benches") / name).read_text("utf-8"))
        for name in ("array.toml", "array-latch.toml")
    )
    differing = {key for key in array | latch if array.get(key) != latch.get(key)}
    assert differing == {"description", "entropy"}
