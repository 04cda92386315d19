"""Every command that takes or writes a path, with names that code is apt to misread."""

from pathlib import Path

import numpy as np
import pytest

import labctl
from labctl.campaigns.running import PlanOptions
from labctl.running.sessions import Session

NAME = "-Prüfung 中 100%s #1 [a-z] {0} $x (2)"
HERE = f"./{NAME}/{NAME}"  # a word that starts with a dash needs ./ before it, as for any command


@pytest.fixture
def done(cli):
    Path(NAME).mkdir()

    def run(*words):
        outcome = cli(*words)
        assert outcome.code == 0, outcome.err
        return outcome

    return run


def test_from_a_run_to_its_twin_and_a_run_of_that(done):
    trains = ("set_pulses=8", "reset_pulses=8", "--seed", 1)
    done("run", "pulse", *trains, "--bench", "sim:b1500:rram", f"--out={NAME}/{NAME}.h5")
    assert NAME in done("show", f"{HERE}.h5").out
    result = done("analyze", f"{HERE}.h5", "pulse-response", "--json").json["summary"]
    done("export", f"{HERE}.h5", "--out", f"{HERE} tables")
    done("import", f"{HERE} tables", "--out", f"{HERE} again/{NAME}.h5")
    again = done("analyze", f"{HERE} again/{NAME}.h5", "pulse-response", "--json")
    assert again.json["summary"] == result
    done("fit", "pulse-response", f"{HERE} again", "--out", f"{HERE}.toml")
    assert Path(f"{HERE}.png").exists()
    twin = done("run", "iv", "points=3", "--bench", f"sim:b1500:{HERE}.toml", "--json").json
    assert labctl.load(twin["file"]).profile["name"] == NAME
    page, figure, *_ = done("report", f"{HERE}.h5", "--figures", f"{HERE} figures").out.splitlines()
    assert NAME in Path(page).read_text(encoding="utf-8")
    assert Path(figure).name.startswith("Prüfung-中") and Path(figure).with_suffix(".csv").exists()


def test_a_plan_is_resumed_from_another_folder(done, monkeypatch):
    def interrupt(row):
        raise KeyboardInterrupt

    preset = 'extends = "resistor"\nparameters.resistance = 2000'
    Path(f"{HERE}.toml").write_text(preset, encoding="utf-8")
    plan = f"""bench = "sim:b1500:{NAME}.toml"
        devices = ["{NAME}", "../B"]
        step = [{{ procedure = "iv", parameters = {{ stop = 0.1, points = 3 }} }}]"""
    Path(f"{HERE} plan.toml").write_text(plan, encoding="utf-8")
    assert done("plan", f"{HERE} plan.toml", "--processes", 1, "--json").json["summary"]["finished"]
    with pytest.raises(KeyboardInterrupt):
        labctl.run_plan(f"{HERE} plan.toml", out=HERE, options=PlanOptions(tell=interrupt))
    monkeypatch.chdir(NAME)
    rows = done("resume", f"./{NAME}/plan.h5", "--json").json["summary"]["runs"]
    assert [row["summary"]["resistance_ohm"] for row in rows] == pytest.approx([2000] * 2, 0.01)
    assert all(Path(NAME, row["file"]).exists() for row in rows)


def test_a_run_is_resumed_and_bits_are_tested(done, monkeypatch):
    def stop(self, state, rng=None):
        checkpoint(self, state, rng)
        raise KeyboardInterrupt

    checkpoint = Session.checkpoint
    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(Session, "checkpoint", stop)
        labctl.run("retention", "sim:b1500:resistor", out=f"{HERE}.h5", points=3)
    assert (
        done("resume", f"{HERE}.h5", "--out", f"{HERE} 2.h5", "--json").json["status"] == "finished"
    )
    Path(f"{HERE}.bin").write_bytes(np.random.default_rng(0).bytes(500))
    assert NAME in done("randomness", f"{HERE}.bin").out
