"""Stored format-1 runs, which every later version must open whole. Never remake the files."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import labctl


def test_a_format_1_run_opens_whole():
    run = labctl.load(Path(__file__).parents[2] / "stored" / "format-1.h5")
    iv = run.streams["iv"]
    assert (run.procedure, run.status, run.simulated, run.seed) == ("iv", "finished", True, 1)
    assert (run.sample, run.device, run.bench) == ("W3 µ", "r2c7", "sim:b1500:resistor")
    assert iv.units == {"time": "s", "voltage": "V", "current": "A", "status": "", "cycle": ""}
    assert iv["voltage"].tolist() == [0, 0.5, 1, 1.5, 2]
    assert iv["current"] == pytest.approx([0, 5e-5, 1e-4, 1.2e-4, 1.2e-4], abs=5e-7)
    assert iv["status"].tolist() == [0, 0, 0, 1, 1]
    assert run.parameters["compliance"] == 1.2e-4
    assert run.summary["resistance_ohm"] == pytest.approx(1e4, rel=0.005)
    assert (run.cost["reads"], run.plots[0].y) == (5, ("current",))
    assert run.profile["limits"]["top"]["current"] == 0.01


def test_a_training_goes_on_from_its_format_1_checkpoint():
    shutil.unpack_archive(Path(__file__).parents[2] / "stored" / "format-1-training.zip")
    with np.load("training-1.h5.checkpoint.npz") as checkpoint:
        levels = checkpoint["procedure/in_situ.weights.array.levels"]
    run = labctl.resume("training-1.h5")
    assert (run.status, run.streams["epochs"]["epoch"].tolist()) == ("finished", [2])
    assert np.corrcoef(levels, run.streams["cells"]["conductance"].astype(float))[0, 1] > 0.9


def test_corrected_labels_and_a_checked_checkpoint_are_read():
    archive = Path(__file__).parents[2] / "stored" / "format-1-labelled.tar.xz"
    shutil.unpack_archive(archive)
    stopped = labctl.load("stopped.h5")
    assert (stopped.device, stopped.fields) == ("B2", {"area": "4 um2"})
    assert [each["earlier"]["device"] for each in stopped.corrections] == ["", "A1"]
    run = labctl.resume("stopped.h5")
    assert (run.device, run.streams["endurance"]["cycle"].tolist()) == ("B2", [*range(10, 21)])
