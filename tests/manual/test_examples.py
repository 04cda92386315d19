import json
import os
import runpy
from pathlib import Path

import numpy as np
import pytest

import labctl

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_an_own_procedure_is_listed_and_runs(cli):
    plugin = ("--plugin", EXAMPLES / "own_procedure.py")
    assert "slow-reads" in cli("list", *plugin).out
    run = labctl.load(cli("run", "slow-reads", "reads=5", "--json", *plugin).json["file"])
    assert (np.diff(run.streams["reads"]["current"]) > 0).all()


def test_a_plugin_keeps_its_name_when_a_built_in_procedure_takes_it_too(spawn):
    own = (EXAMPLES / "own_procedure.py").read_text("utf-8")
    Path("own.py").write_text(own.replace("slow-reads", "read-disturb"), "utf-8")
    words = ("run", "read-disturb", "reads=2", "dwell=0.1", "--json", "--plugin", "own.py")
    out, err = spawn(*words).communicate()
    assert labctl.load(json.loads(out)["file"]).streams["reads"].rows == 2, err


def test_an_own_model_follows_its_equation_on_the_wire(cli):
    bench = (
        "--bench",
        f"sim:b1500:{EXAMPLES / 'own_model.toml'}",
        "--plugin",
        EXAMPLES / "own_model.py",
    )
    words = ("pulse", "set_pulses=3", "reset_pulses=0", "set_width=2us", "--json")
    conductance = labctl.load(cli("run", *words, *bench).json["file"]).streams["pulse"][
        "conductance"
    ]
    left = np.exp(-4e-4 * np.sinh(2 / 0.1) * 2e-6 * np.arange(4))
    assert conductance / conductance[0] == pytest.approx(20 - 19 * left, rel=0.06)


def test_an_own_driver_measures_a_resistor(cli):
    bench = ("--bench", EXAMPLES / "own_driver.toml", "--plugin", EXAMPLES / "own_driver.py")
    summary = cli("run", "iv", "stop=1V", "points=11", "compliance=75uA", "--json", *bench).json[
        "summary"
    ]
    assert summary["resistance_ohm"] == pytest.approx(1e4)
    assert summary["points_in_compliance"] == 3
    assert cli("doctor", "--resistor", "10k", *bench).code == 0


def test_an_own_training_learns():
    run = runpy.run_path(str(EXAMPLES / "own_training.py"))["main"]()
    assert run.summary["test_accuracy"] > 0.95


def test_installed_plugins_and_those_in_the_environment_load(spawn, monkeypatch, tmp_path):
    (tmp_path / "ours-1.0.dist-info").mkdir()
    (tmp_path / "ours-1.0.dist-info/METADATA").write_text("Name: ours\nVersion: 1.0\n")
    (tmp_path / "ours-1.0.dist-info/entry_points.txt").write_text(
        "[labctl.plugins]\nours = own_procedure\n"
    )
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(tmp_path), str(EXAMPLES)]))
    monkeypatch.setenv("LABCTL_PLUGINS", str(EXAMPLES / "own_model.py"))
    bench = f"sim:b1500:{EXAMPLES / 'own_model.toml'}"
    out, err = spawn("run", "slow-reads", "reads=1", "--bench", bench, "--json").communicate()
    assert json.loads(out or "{}").get("status") == "finished", err


def test_a_broken_plugin_gets_a_sentence_with_its_line(cli):
    Path("broken.py").write_text("import labctl\nlabctl.Quantity()\n")
    outcome = cli("list", "--plugin", "broken.py")
    assert outcome.code == 2
    assert "broken.py, line 2 failed: TypeError" in outcome.err
