"""Values that would do nothing, or pulse the wrong way, are refused unless they were stored."""

from dataclasses import replace
from pathlib import Path

import pytest

import labctl
from labctl.running.migration import current_parameters

RRAM = "sim:b1500:rram"


@pytest.mark.parametrize(
    ("name", "words", "message"),
    [
        ("program", "ispp_step=0.01", "ispp_step has no effect without method=ispp"),
        ("program", "file_unit=share", "file_unit has no effect without a file"),
        ("program", "target=100uS high=0.5", "high has no effect"),
        ("endurance", "points=11", "points has no effect with mode=pulsed"),
        ("endurance", "mode=dc edge=50ns", "edge has no effect with mode=dc"),
        ("pulse", "reset_amplitude=-1.85", "Write reset_amplitude=1.85V"),
        ("stdp", "set_amplitude=1.3", "Write set_amplitude=-1.3V"),
        ("endurance", "reset_amplitude=-1.85", "also give set_amplitude"),
    ],
)
def test_refused_before_anything_is_sent(cli, name, words, message):
    outcome = cli("run", name, *words.split(), "--bench", RRAM)
    assert outcome.code == 2 and message in outcome.err
    assert not Path("runs").exists()


def test_both_amplitudes_together_may_have_any_signs(measure):
    values = {"set_amplitude": 1.0, "reset_amplitude": -1.0, "set_pulses": 1, "reset_pulses": 1}
    assert measure("pulse", RRAM, **values).streams["pulse"]["amplitude"].tolist() == [0, 1, -1]


@pytest.mark.parametrize(
    ("name", "values", "idle"),
    [
        ("endurance", {"cycles": 1}, {"points": 5}),
        ("program", {}, {"ispp_start": 0.5, "file_unit": "share"}),
    ],
)
def test_a_run_that_stored_such_values_can_go_on(measure, name, values, idle):
    run = measure(name, RRAM, **values)
    stored = replace(run, parameters=run.parameters | idle)
    assert measure(name, RRAM, **current_parameters(stored)).parameters == run.parameters


def test_a_plan_with_such_values_applies_what_it_did(caplog):
    Path("plan.toml").write_text(
        f"""bench = "{RRAM}"
        [[step]]
        procedure = "program"
        parameters = {{ ispp_start = 0.9, max_rounds = 2 }}
        grid = {{ method = ["adaptive", "ispp"] }}
        [[step]]
        procedure = "endurance"
        parameters = {{ cycles = 1, points = 5, set_amplitude = 0.5 }}"""
    )
    rows = labctl.run_plan("plan.toml", out="night").summary["runs"]
    _, ispp, cycled = (labctl.load(Path("night", row["file"])).parameters for row in rows)
    assert [row["status"] for row in rows] == ["finished"] * 3
    assert ispp["ispp_start"] == 0.9
    assert (cycled["set_amplitude"], cycled["reset_amplitude"]) == (0.5, 1.85)
    assert "Step 2 (endurance)" in caplog.text
