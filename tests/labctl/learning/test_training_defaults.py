import numpy as np
import pandas
import pytest

import labctl
from labctl.analysis.figures import figure_of
from labctl.learning.reservoir.training import Rc
from labctl.plotting.printing import draw

PMU = "sim:k4200:cbram-fast"
TINY = {"train_images": 120, "test_images": 10, "epochs": 1, "shots": 4, "readout": "software"}


def test_an_epoch_of_ann_reads_the_lasting_conductance(measure):
    run = measure("ann", "sim:array-9x3:transistor", epochs=12, settle="60 s")
    read, lasting = run.streams["maps"]["map"][-1], run.streams["settled"]["weights"][0]
    assert np.abs(read - lasting).max() < 0.02 * lasting.max()


def test_the_pmu_withholds_the_energy_and_all_that_rests_on_it(measure):
    run = measure("rc", PMU, bits="1,2", **TINY)
    assert np.isnan(run.streams["responses"]["energy"]).all()
    assert run.summary["power_W"] is run.summary["reservoir_power_W"] is None
    assert "not measured" in run.summary["power"]
    assert "optimum_bits" not in run.summary
    assert all(draw(figure_of(run, plot)).axes for plot in run.plots)


@pytest.mark.parametrize(
    ("name", "bench", "unused", "others"),
    [
        ("rc", None, {"companion": "rram"}, {"readout": "software"}),
        ("rc", PMU, {"cells": 5}, {}),
        ("rc", PMU, {"meter_noise": 0}, {}),
        ("bayesnn", None, {"as_found": True}, {"placement": "software"}),
        ("bayesnn", None, {"as_found": True}, {"placement": "simulated"}),
        ("bayesnn", None, {"levels": 4}, {"placement": "software"}),
        ("bayesnn", None, {"companion": "rram"}, {}),
        ("ann", "sim:array-9x3:transistor", {"map_pulses": 1}, {}),
    ],
)
def test_a_parameter_with_no_effect_is_refused(measure, name, bench, unused, others):
    with pytest.raises(labctl.Refused, match=f"{next(iter(unused))} has no effect"):
        measure(name, bench, **unused, **others)


def test_a_run_that_was_stored_with_one_still_resumes(measure, monkeypatch):
    def stop(self):
        raise labctl.Aborted

    with monkeypatch.context() as patch:
        patch.setattr(Rc, "refuse_unused", lambda *_: None)
        patch.setattr(Rc, "_train", stop)
        stopped = measure("rc", companion="rram", cells=2, **TINY)
    assert labctl.resume(stopped.path).status == "finished"


def settings(**values):
    with labctl.open_bench("sim:array-9x3:fe-diode") as bench:
        return labctl.make_procedure("bayesnn", bench, **values)


def test_only_a_long_training_of_the_whole_perceptron_gets_loud_noise_in_its_first_layer():
    assert settings().sigma_limit == settings(epochs=15).sigma_limit == (1.2, 0.2, 0.2, 0.2)
    for brief_or_small in (
        {"epochs": 14},
        {"train_images": 5000},
        {"hidden": "64,16,16"},
        {"side": 8},
    ):
        assert settings(**brief_or_small).sigma_limit == (0.2,)


def test_a_layer_takes_its_own_kl_weight_and_sigma_limit(measure):
    brief = {"hidden": 16, "train_images": 20000, "epochs": 1, "test_images": 10, "compare": False}
    first, last = (
        measure("bayesnn", kl_weight=kl_weight, sigma_limit="0.6,0.3", **brief).summary
        for kl_weight in ("10,0", "0,10")
    )
    assert first["sigma_over_rms"][0] > 3 * last["sigma_over_rms"][0]
    assert last["sigma_over_rms"][1] > 3 * first["sigma_over_rms"][1]
    with pytest.raises(labctl.Refused, match=r"kl_weight has 3 values.* 2 layers"):
        settings(hidden=16, kl_weight="0,0,0")


def test_a_dry_run_of_a_long_training_stops_early_and_errs_high(cli, measure, monkeypatch):
    monkeypatch.setattr("labctl.running.pace._ALLOWANCE", 0)
    values = {"hidden": 16, "epochs": 2, "test_images": 10, "compare": False}
    words = (f"{name}={value}" for name, value in values.items())
    foretold = cli("train", "bayesnn", *words, "--dry-run", "--seed", "1", "--json").json["summary"]
    cost = measure("bayesnn", **values).cost
    assert foretold["extrapolated"]
    assert 1 < foretold["pulses"] / cost["pulses"] < 3
    assert 1 < foretold["expected_duration_s"] / cost["bench_s"] < 3


def test_single_values_of_a_list_are_plotted_as_numbers(cli, measure):
    brief = {"hidden": 0, "train_images": 200, "epochs": 1, "test_images": 10, "compare": False}
    files = [str(measure("bayesnn", kl_weight=k, **brief).path) for k in (0.005, 0.5, 0.05)]
    cli("plot", *files, "x=kl_weight", "y=test_accuracy", "--out", "p.png", "--data", "p.csv")
    assert list(pandas.read_csv("p.csv").group) == [f"kl weight {k}" for k in (0.005, 0.05, 0.5)]
