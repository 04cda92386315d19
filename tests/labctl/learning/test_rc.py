from functools import cache
from pathlib import Path

import numpy as np
import pytest

import labctl
from labctl.analysis.figures import figure_of
from labctl.analysis.networks.trade_off import optimum_bits
from labctl.learning.data import datasets
from labctl.learning.reservoir import training as rc
from labctl.learning.reservoir.pool import ResponsePool
from labctl.learning.reservoir.readout import mean_pixels, patterns_of
from labctl.learning.reservoir.reservoirs import StreamResponse
from labctl.plotting.printing import draw

SMALL = {"train_images": 3000, "test_images": 500, "batch": 100, "cells": 3, "shots": 8}


@cache
def few_digits():
    return [part._replace(inputs=part.inputs[:3000].copy()) for part in datasets.load_mnist()]


@pytest.fixture(autouse=True)
def loaded_once(monkeypatch):
    monkeypatch.setattr(rc, "load_mnist", few_digits)


def test_pixels_become_streams_row_by_row():
    image = np.zeros((28, 28), np.float32)
    image[:3] = image[:, :4] = image[24:] = image[:, 24:] = 1  # all cropped away
    image[3, 4:9] = 0.2, 0.49, 0.5, 1, 1
    image[23, 23] = 1
    assert patterns_of(image.reshape(1, -1), 5).tolist() == [[0b00111] + [0] * 82 + [1]]
    assert mean_pixels(np.array([0b000, 0b101, 0b111], np.uint8), 3) == pytest.approx([0, 2 / 3, 1])


def test_a_pool_keeps_each_cell_apart_and_leaves_out_dead_cells_and_flagged_reads():
    ones = {0: (1.0, 3.0), 1: (4.0, 99.0), 2: (7.0, 7.0)}  # the last cell is stuck on
    answers = [
        StreamResponse(cell, bit, n, one if bit or cell == 2 else 0, 6e-12 * bit, 2e-7, one == 99)
        for cell, shots in ones.items()
        for n, one in enumerate(shots)
        for bit in (0, 1)
    ]
    pool = ResponsePool(np.array(answers))
    patterns = np.tile(np.array([1, 1, 1, 0], np.uint8), (50, 1))
    outputs = 3 * pool.outputs(patterns, np.random.default_rng(0))
    assert [set(stream.round(3)) for stream in outputs.T] == [{1, 3}, {4}, {1, 3}, {0}]
    assert (pool.dead_cells, pool.power(patterns)) == (1, pytest.approx(3 * 6e-12 / 2e-7))


def test_the_readout_learns_in_situ_and_resumes_exactly(measure, monkeypatch):
    whole = measure("rc", epochs=3, **SMALL)
    summary, cells = whole.summary, whole.streams["cells"]["conductance"]
    assert summary["test_accuracy"] > max(0.72, summary["software_accuracy"] - 0.06)
    assert summary["software_accuracy"] < summary["no_reservoir_accuracy"] < 0.92
    assert cells.size == 2 * 140 * 10
    assert not np.any((cells > 1e-8) & (cells < 6e-6))
    assert np.mean(cells < 1e-8) < 0.012  # those stuck off
    # V²G of every cell, for the share of the time that its row is on.
    assert 0.05 < summary["readout_power_W"] / (0.1**2 * cells.sum()) < 0.3
    assert summary["companion_cost"]["pulses"] > cells.size
    predictions = whole.streams["predictions"]
    assert np.mean(predictions["label"] == predictions["predicted"]) == summary["test_accuracy"]

    train = rc.Rc._train

    def train_then_stop(self):
        train(self)
        if self._epoch == 3:
            raise labctl.Aborted

    with monkeypatch.context() as patch:
        patch.setattr("procedures.framework.procedure.checkpoint_pause", lambda saving: 0)
        patch.setattr(rc.Rc, "_train", train_then_stop)
        broken = measure("rc", epochs=3, **SMALL)
    resumed = labctl.resume(broken.path)
    assert (resumed.streams["epochs"]["epoch"].tolist(), resumed.cost["pulses"]) == ([3], 0)
    assert np.array_equal(resumed.streams["cells"]["conductance"], cells)
    for key in ("test_accuracy", "software_accuracy", "no_reservoir_accuracy", "power_W"):
        assert resumed.summary[key] == pytest.approx(summary[key], rel=1e-9), key


def test_responses_remember_and_vary_and_longer_streams_take_less_power(measure):
    run = measure("rc", bits="1,2,3", epochs=1, readout="software", meter_noise=0, **SMALL)
    rows = run.streams["responses"]
    responses = rows["response"][rows["bits"] == 3].reshape(2, 8, 3)  # repeat, pattern, cell
    assert np.all(np.diff(responses.mean(axis=(0, 2))[[0b000, 0b100, 0b010, 0b001]]) > 0)
    assert responses[:, 0b001].std(axis=0).mean() > 0.02 * responses[:, 0b001].mean()
    assert rows["energy"].sum() == pytest.approx(run.cost["energy_J"])
    assert np.all(np.diff(run.streams["lengths"]["power"]) < 0)
    assert run.summary["bits"] == round(run.summary["optimum_bits"])
    assert all(draw(figure_of(run, plot)).axes for plot in run.plots)


def test_on_the_wire_the_pmu_measures_the_pool(measure):
    values = SMALL | {"bits": 1, "shots": 4, "epochs": 1, "readout": "software", "cells": None}
    run = measure("rc", "sim:k4200:cbram-fast", **values)
    rows = run.streams["responses"]
    assert rows["pattern"].tolist() == [0, 1, 0, 1]
    assert rows["response"][1::2].min() > 3 * np.abs(rows["response"][::2]).max()
    assert run.summary["test_accuracy"] > 0.7
    assert "reused" in run.summary["reservoir"]
    assert run.streams["waveform"].rows > 200


def test_the_optimum_is_where_the_fitted_sum_is_least():
    bits = np.arange(1.0, 7)
    # The sum is (bits − 1) / 5 + (6 − bits)² / 25, whose slope is zero at 3.5.
    assert optimum_bits(bits, 0.1 + 0.01 * bits, 3 * (6 - bits) ** 2) == 3.5


def test_the_optimum_of_the_published_trade_off(shared):
    table = np.loadtxt(shared / "papers/cbram-data/trade-off.csv", delimiter=",", skiprows=1)
    assert optimum_bits(*table.T) == pytest.approx(2.78, abs=0.02)


@pytest.mark.parametrize(
    ("bench", "values", "cause"),
    [
        (None, {"bits": 2.5}, "whole numbers"),
        (None, {"gap": "20 ns"}, "Lengthen gap"),
        (None, {"width": "20 ns"}, "at least 50 ns"),
        ("sim:k4200:cbram-fast", {"amplitude": 3}, "outside the device's limits"),
        ("sim:b1500:cbram-fast", {}, "4225-PMU"),
    ],
)
def test_refusals(measure, bench, values, cause):
    with pytest.raises(labctl.Refused, match=cause):
        measure("rc", bench, **values)
    assert not list(Path().rglob("*.h5"))


def test_a_cell_that_does_not_respond_is_no_reservoir(measure):
    with pytest.raises(labctl.InstrumentError, match="volatile"):
        measure("rc", bits=1, amplitude=0, readout="software", **SMALL)
