import numpy as np
import pytest

import labctl
from labctl.analysis.figures import figure_of
from labctl.benches.serving import serve
from labctl.learning.ann.letters import letters
from labctl.learning.ann.training import Ann
from labctl.plotting.printing import draw

BULK = "sim:array-9x3:transistor"
Z, V, N = (
    [1, 1, 0, 0, 1, 0, 0, 1, 1],
    [1, 0, 1, 1, 0, 1, 0, 1, 0],
    [0, 1, 0, 1, 0, 1, 1, 0, 1],
)
BLACK = np.array([Z, V, N], bool)


def accuracy(run, epoch, noise):
    rows = run.streams["epochs"]
    (value,) = rows["accuracy"][(rows["epoch"] == epoch) & (rows["noise"] == noise)]
    return value


def cut_off(monkeypatch, measure, bench, after, **values):
    train = Ann._train

    def train_then_stop(self):
        train(self)
        if self._epoch > after:
            raise labctl.Aborted

    with monkeypatch.context() as patch:
        patch.setattr(Ann, "_train", train_then_stop)
        return measure("ann", bench, **values)


def test_images_are_ten_drain_voltages():
    rng = np.random.default_rng(0)
    assert letters(3, 0, rng).inputs == pytest.approx(np.where(BLACK, 1, 0.1))
    volts, labels = letters(999, 0.4, rng)
    assert np.bincount(labels).tolist() == [333] * 3
    assert np.unique(volts[BLACK[labels]]) == pytest.approx([0.7, 0.8, 0.9, 1])
    assert np.unique(volts[~BLACK[labels]]) == pytest.approx([0.1, 0.2, 0.3, 0.4])


def test_it_trains_through_visa_sessions_and_reads_again_on_resuming(measure, monkeypatch):
    with serve("sim:b1500-9x3:transistor", seed=1) as served:
        bench = served.write_bench("served.toml")
        broken = cut_off(monkeypatch, measure, bench, 2, epochs=4)
        resumed = labctl.resume(broken.path)
    assert accuracy(resumed, 4, 0) == 1
    assert min(accuracy(resumed, 4, 0.4), resumed.summary["test_accuracy"]) >= 0.99
    assert resumed.streams["maps"]["epoch"].tolist() == [3, 4]
    assert resumed.cost["reads"] == 27 * 4  # on resuming, in two epochs, and at the end
    assert resumed.cost["bus_messages"] > resumed.cost["reads"]


def test_an_epoch_is_one_read_a_wait_and_at_most_one_pulse_a_cell(rigged):
    bench, rig = rigged(BULK)
    bursts, pulse = [], rig.array.pulse
    rig.array.pulse = lambda *burst: (bursts.append(burst), pulse(*burst))
    with bench:
        run = labctl.run("ann", bench)
    assert len(bursts) <= 30
    for _, amplitude, width, count in bursts:
        assert {*np.abs(amplitude), *width, *count} == {3, 0.09, 1}
    assert run.cost["reads"] == 27 * 32
    assert np.diff(np.unique(run.streams["epochs"]["time"])).min() >= 3
    made, trained = run.streams["maps"]["map"][0], run.streams["settled"]["weights"][0]
    assert 8e-9 < made.min() < made.max() < 100e-9
    assert 1e-6 < trained.T[BLACK].min() < trained.max() < 5.5e-6
    assert accuracy(run, 0, 0.4) < 0.9 < 0.99 <= accuracy(run, 10, 0.4)
    assert run.summary["test_accuracy"] == run.summary["software_accuracy"] == 1
    assert run.summary["untrained_accuracy"] == accuracy(run, 0, 0.4)
    assert run.summary["untrained_clean_accuracy"] == accuracy(run, 0, 0)
    ratio = trained.T[BLACK].mean() / trained.T[~BLACK].mean()
    assert run.summary["conductance_ratio"] == pytest.approx(ratio)
    assert run.streams["characters"].rows == 0


def test_the_character_map_is_written_last_and_is_in_the_plan(measure):
    run = measure("ann", BULK, epochs=4, character_map=True)
    pixels = run.streams["characters"]["pixels"].reshape(3, 9)
    assert np.array_equal(pixels > 1e-5, BLACK)
    assert 3e3 < run.summary["map_contrast"] < 3e4
    assert run.streams["settled"]["weights"].max() < 5e-6
    assert all(draw(figure_of(run, plot)).axes for plot in run.plots)
    with labctl.open_bench(BULK) as bench:
        peaks = [Ann(bench, character_map=on).check().highest for on in (False, True)]
    assert peaks == [3, 10]


def test_a_resumed_run_ends_exactly_as_an_unbroken_one(measure, monkeypatch):
    values = {"epochs": 6, "batch": 50}
    whole = measure("ann", BULK, **values)
    resumed = labctl.resume(cut_off(monkeypatch, measure, BULK, 3, **values).path)
    assert np.array_equal(resumed.streams["maps"]["map"], whole.streams["maps"]["map"][4:])
    for key in whole.summary.keys() - {"train_samples_per_s"}:
        assert resumed.summary[key] == whole.summary[key], key


def test_on_emulators_a_resumed_run_differs_only_by_read_noise(measure, monkeypatch):
    whole = measure("ann", epochs=1)
    resumed = labctl.resume(cut_off(monkeypatch, measure, None, 0, epochs=1).path)
    ends = [run.streams["settled"]["weights"] for run in (whole, resumed)]
    assert ends[0] == pytest.approx(ends[1], rel=0.01)


def test_images_on_the_drains_give_the_currents_of_a_saturating_channel(measure):
    run = measure("ann", epochs=1, images="drains")
    ohmic = np.where(Z, 1, 0.1) @ run.streams["maps"]["map"]
    as_made, pulsed = run.streams["outputs"]["z_current"] / ohmic
    assert as_made == pytest.approx(1, abs=0.05)  # only the film conducts
    assert 0.4 < pulsed.min() < 0.9
    assert run.summary["products"] == "summed from drain currents"


def test_a_flagged_read_ends_the_run(rigged):
    bench, rig = rigged(BULK)
    read = rig.array.read
    rig.array.read = lambda cells: read(cells)._replace(status=(cells == 5).astype("u1"))
    with bench, pytest.raises(labctl.InstrumentError, match="cell 5"):
        labctl.run("ann", bench)


@pytest.mark.parametrize(
    ("bench", "values", "cause"),
    [
        ("sim:b1500:transistor", {}, "needs 27 cells"),
        (BULK, {"images": "drains"}, "needs SMUs"),
        (BULK, {"character_map": True, "map_amplitude": 12}, "outside the device's limits"),
    ],
)
def test_refusals(measure, bench, values, cause):
    with pytest.raises(labctl.Refused, match=cause):
        measure("ann", bench, **values)
