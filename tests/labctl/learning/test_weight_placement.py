from dataclasses import replace

import numpy as np
import pytest

import labctl
from instruments.core.roles import Conductances
from labctl.benches.bench_file import read_bench
from labctl.benches.connect import open_spec
from procedures.arrays.pulse_calibration import MeasuredResponse

SMALL = """
simulated = true
simulation = { device = "fe-diode" }
bulk_array = { rows = 64, columns = 64 }
pulses = { voltage_limit = "20 V", unlimited_current = true }
"""


@pytest.fixture
def bench(tmp_path):
    (tmp_path / "small.toml").write_text(SMALL)
    with labctl.open_bench("small.toml", seed=3) as opened:
        yield opened


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("signed", [True, False])
@pytest.mark.parametrize("place", ["array", "simulated", "software"])
def test_one_loop_fits_a_linear_map_wherever_the_layer_is(bench, rng, place, signed):
    truth = rng.uniform(-0.5 if signed else 0.15, 0.6, (8, 4)).astype(np.float32)
    with labctl.ArrayWeights(bench, [(8, 4)], [1.0], rng, place, signed=signed) as weights:
        weights.scatter(rng, 0.3, 0.4)
        (matrix,) = weights.matrices
        for _ in range(300):
            inputs = rng.random((16, 8), np.float32) ** 3
            matrix.descend(inputs, (matrix.multiply(inputs) - inputs @ truth) / 16, 0.3)
            weights.apply()
    reach = 1e-3 if place == "software" else 1.5 * matrix.bank.step  # cells dither by a pulse
    assert np.median(np.abs(matrix.values() - truth)) < reach < 0.1
    assert (bench.cost.pulses > 0) == (place == "array")
    assert ("companion_cost" in weights.summary()) == (place == "simulated")
    assert weights.companion is None or weights.companion.closed


def test_a_layer_too_large_is_refused_before_any_pulse(bench, rng):
    with pytest.raises(labctl.Refused, match="4,200 cells"):
        labctl.ArrayWeights(bench, [(500, 70), (70, 30)], [1, 1], rng, "software,array")
    assert bench.cost.pulses == bench.cost.reads == 0


@pytest.mark.parametrize(("tile_rows", "sums"), [(None, 2), (16, 7)])
def test_partial_sums_of_tiles_add_up_to_the_product(bench, rng, tile_rows, sums):
    weights = labctl.ArrayWeights(bench, [(100, 10)], [2.0], rng, tile_rows=tile_rows)
    weights.scatter(rng, 0.1, 0.9)
    (matrix,), inputs, reads = weights.matrices, rng.random((5, 100), np.float32), bench.cost.reads
    exact = inputs @ matrix.values()
    assert matrix.multiply(inputs) == pytest.approx(exact, abs=0.1 * float(exact.std()))
    assert bench.cost.reads - reads == 5 * 10 * sums


def test_an_array_that_cannot_sum_is_read_only_where_it_was_pulsed(bench, rng, monkeypatch):
    monkeypatch.setattr(type(bench.array), "sums_physically", lambda array, tile: False)
    weights = labctl.ArrayWeights(bench, [(10, 3)], [1.0], rng)
    (matrix,), reads = weights.matrices, bench.cost.reads
    matrix.pending[0] = 1.5
    weights.apply()
    assert matrix.multiply(np.eye(10, dtype=np.float32)) == pytest.approx(matrix.values())
    assert bench.cost.reads - reads == 3
    assert weights.summary()["products"] == ["summed from read-back conductances"]


def test_weights_from_elsewhere_are_written_into_the_cells(bench, rng):
    wanted = rng.uniform(-1.2, 1.2, (30, 20))
    weights = labctl.ArrayWeights(bench, [(30, 20)], [2.0], rng)
    weights.program([wanted])
    cells = bench.array.read(np.arange(1200)).conductance
    low, high, _ = weights.banks["array"].response
    held = 2 * (cells[::2] - cells[1::2]) / (high - low)
    assert np.percentile(np.abs(held - wanted.ravel()), 90) < 0.04


def test_verified_cells_hold_only_the_profiles_states(bench, rng):
    weights = labctl.ArrayWeights(bench, [(30, 20)], [1.0], rng, verified=True)
    weights.scatter(rng, 0.3, 0.6)
    for _ in range(6):
        weights.matrices[0].change(rng.normal(0, 0.5, (30, 20)))
        weights.apply()
    off = np.abs(bench.array.read(np.arange(1200)).conductance[:, None] - bench.profile.levels)
    assert np.mean(off.min(axis=1) < 15e-12) > 0.97
    assert np.bincount(off.argmin(axis=1)).min() > 50


def test_real_cells_are_read_again_after_a_checkpoint(bench, rng):
    first = labctl.ArrayWeights(bench, [(10, 5)], [1.0], rng)
    first.scatter(rng, 0.3, 0.4)
    bench.array.pulse(np.arange(0, 100, 2), 3.5, 1e-6, 30)
    bench.snapshot, pulses = dict, bench.cost.pulses  # as on hardware
    second = labctl.ArrayWeights(bench, [(10, 5)], [1.0], rng, state=first.state())
    assert np.median(second.matrices[0].read_back - first.matrices[0].read_back) > 0.3
    assert bench.cost.pulses == pulses


def test_simulated_layers_never_pass_as_measured(rng):
    plan = read_bench("sim:b1500:fe-diode")
    as_live = replace(plan, layout=replace(plan.layout, simulated=False))
    with open_spec(as_live, seed=1) as bench:
        with pytest.raises(labctl.Refused, match="simulated=True"), labctl.session(bench, "a", {}):
            labctl.ArrayWeights(bench, [(4, 2)], [1.0], rng, "simulated")
        inputs, labels = rng.random((20, 4)), np.arange(20) % 2
        np.savez("toy.npz", x_train=inputs, y_train=labels, x_test=inputs, y_test=labels)
        run = labctl.run("bayesnn", bench, dataset="toy.npz", hidden=0, placement="simulated")
    assert run.simulated and "simulated" in run.path.name
    assert run.summary["entropy_source"].startswith("simulated")
    assert run.cost["pulses"] == 0 < run.summary["companion_cost"]["pulses"]


def test_a_weight_with_a_stuck_cell_can_move_both_ways(rigged, rng, tmp_path):
    (tmp_path / "small.toml").write_text(SMALL)
    bench, rig = rigged("small.toml")
    stuck = rig.array.snapshot()["stuck"].reshape(-1, 2).sum(axis=1) == 1
    weights = labctl.ArrayWeights(bench, [(64, 32)], [1.0], rng)
    weights.scatter(rng, 0.3, 0.6)
    (matrix,) = weights.matrices
    first = matrix.values().ravel()
    for step in range(400):  # up and down in turn, and always back to the start
        wanted = first + 0.15 * np.sin(np.pi * step / 40)
        matrix.change(0.5 * (wanted.reshape(64, 32) - matrix.values()))
        weights.apply()
    assert np.median(np.abs(matrix.values().ravel() - wanted)[stuck]) < 0.05


@pytest.mark.parametrize(("partner", "pulsed"), [(0.5, (1, 0)), (0.02, (0, 1))])
def test_a_rested_cell_is_tried_again_once_its_partner_has_no_room(partner, pulsed):
    """The weight should rise, by raising its first cell or by lowering its second."""
    given, levels = [], np.float32([0.3, partner])

    def step(cells, up):
        given.append((cells.item(), up.item()))
        return Conductances(levels[cells] + 0.1 * (2 * up - 1), np.zeros(1, np.uint8))

    labctl.pulse_earned(step, MeasuredResponse(0, 1, 0.1), np.float32([1]), levels, np.uint8([1]))
    assert given == [pulsed]
