"""Runs store their temperature, and nobody is sent to a hot sample unawares."""

from pathlib import Path

import pytest

import labctl
from labctl.campaigns.running import PlanOptions

THERMAL = 'thermal = { model = "temptronic", address = "GPIB0::9::INSTR", range = [0, 150] }'
PLAN = """
devices = ["a", "b"]
temperatures = [120]
{choice}
[[step]]
procedure = "retention"
parameters = {{ duration = 1, points = 2 }}
"""


def test_a_run_after_a_hot_one_stores_the_measured_temperature():
    with labctl.open_bench("sim:b1500:resistor", seed=1) as bench:
        runs = [labctl.run("iv", bench, stop=1, points=3, temperature=t) for t in (None, 120, None)]
    stored = [run.summary["temperature_degC"] for run in runs]
    assert stored == pytest.approx([25, 120, 120], abs=1)


def test_the_temperature_is_on_the_disk_while_the_run_goes_on():
    with labctl.open_bench("sim:b1500:resistor") as bench, labctl.session(bench, "x", {}) as run:
        assert labctl.load(run.path).summary["temperature_degC"] == pytest.approx(25, abs=1)


def test_a_stopped_run_leaves_no_heater_on_and_the_next_waits_for_a_steady_sample():
    with labctl.open_bench("sim:b1500:resistor", seed=1) as bench:

        def stop_when_hot():
            with pytest.raises(labctl.Aborted), labctl.session(bench, "hot", {}):
                bench.thermal.settle(120)
                raise labctl.Aborted

        stop_when_hot()
        assert labctl.run("iv", bench, stop=1, points=3).summary["temperature_degC"] < 30
        stop_when_hot()
        with labctl.session(bench, "cooling", {}) as own:
            bench.clock.sleep(3600)
    assert own.summary["temperature_degC"] > 100
    assert own.summary["final_temperature_degC"] == pytest.approx(25, abs=1)


@pytest.mark.parametrize("hot", [False, True])
def test_a_plan_cools_the_sample_before_the_probes_move(lab, hot):
    sample, asked = lab(tables=THERMAL), []

    def ask(question, answers):
        asked.append((question, sample.rig.circuit.temperature - 273.15))
        return answers[0]

    Path("plan.toml").write_text(PLAN.format(choice="probe_hot = true" * hot))
    labctl.run_plan("plan.toml", "bench.toml", options=PlanOptions(ask=ask))
    question, celsius = asked[1]
    assert (celsius > 115, "is at 120 °C" in question) == (hot, hot)
    assert hot or celsius < 40


def test_a_hot_retention_goes_on_only_after_a_brief_pause(stopped):
    with labctl.open_bench("sim:b1500:resistor", seed=1) as bench:
        values = {"temperature": 120, "duration": 1e5, "points": 10, "spacing": "linear"}
        first = stopped("retention", bench, lambda share: share > 0.5, **values)
    with pytest.raises(labctl.Refused, match=r"120 °C.*at rest for 20 h"):
        labctl.resume(first.path, stopped_for="20 h")
    assert labctl.resume(first.path, stopped_for="5 min").status == "finished"


def test_temperature_as_the_outer_loop_heats_once_for_all_devices(lab):
    sample, asked = lab(tables=THERMAL), []

    def ask(question, answers):
        asked.append((question.split(". ")[-1], round(sample.rig.circuit.temperature - 273.15, -1)))
        return answers[0]

    read = {"procedure": "iv", "parameters": {"stop": 1, "points": 3, "compliance": "1 mA"}}
    keys = {"devices": ["a", "b"], "temperatures": [60, 120], "probe_hot": True, "step": [read]}
    plan = labctl.make_plan(keys | {"outer_loop": "temperature"})
    foretold, began = labctl.rehearse_plan(plan, "bench.toml"), sample.rig.clock.now()
    rows = labctl.run_plan(plan, "bench.toml", options=PlanOptions(ask=ask)).summary["runs"]
    assert [row["device"] for row in rows] == ["a", "b", "a", "b"]
    assert [row["summary"]["temperature_degC"] for row in rows] == pytest.approx(
        [60, 60, 120, 120], abs=1
    )
    assert asked[1:] == [
        ("Move the probes to a.", 60),
        ("Move the probes to b.", 60),
        ("Lift the probes, as the sample now goes to 120 °C.", 60),
        ("Move the probes to a.", 120),
        ("Move the probes to b.", 120),
    ]
    assert foretold["probe_moves"] == 4
    assert foretold["expected_duration_s"] == pytest.approx(sample.rig.clock.now() - began, rel=0.1)
