import numpy as np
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
