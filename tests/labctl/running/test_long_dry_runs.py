"""A dry run answers whatever its counts, and never understates the stress."""

import json
import math
from pathlib import Path

import pytest

import labctl


@pytest.fixture(autouse=True)
def cut_short_at_once(monkeypatch):
    monkeypatch.setattr("labctl.running.pace._ALLOWANCE", 0.05)


def dry_run(cli, *words):
    outcome = cli("run", *words, "--dry-run", "--json", "--seed", "1")
    assert outcome.code == 0, outcome.err
    return json.loads(outcome.out)["summary"]


def test_a_billion_cycles_take_a_billion_times_one(cli):
    settings = {"stop": "1V", "points": 5}
    bench = "sim:b1500:resistor"
    times = [labctl.run("iv", bench, cycles=n, **settings).cost["bench_s"] for n in (10, 20)]
    found = dry_run(cli, "iv", "stop=1V", "points=5", "cycles=1e9", "--bench", bench)
    assert found["extrapolated"] and found["peak_voltage_V"] in (-1, 1)
    assert found["expected_duration_s"] == pytest.approx(1e8 * (times[1] - times[0]), rel=0.2)


@pytest.mark.parametrize(
    "words",
    [
        "stdp slots=8 cycles=2",
        "stdp slots=6 cycles=1 priming=100",
        "stdp slots=8 cycles=4 --bench sim:k4200:rram",
        "impedance frequencies=0.5,1,1e4 periods=3 voltages=0,0.1",
        "pulse-iv points=10 cycles=2",
        "pulse set_pulses=20 reset_pulses=20 cycles=2",
        "pulse-stream bits=2 repeats=10",
        "epsc pulses=40 interval=0.2",
    ],
)
def test_a_rehearsal_that_is_cut_short_says_what_the_whole_one_does(cli, monkeypatch, words):
    monkeypatch.setattr("labctl.running.pace._ALLOWANCE", math.inf)
    whole = dry_run(cli, *words.split())
    monkeypatch.setattr("labctl.running.pace._ALLOWANCE", 0)
    monkeypatch.setattr("labctl.running.pace._FEWEST_MARKS", 30)
    duration = pytest.approx(whole["expected_duration_s"], rel=0.1)
    expected = whole | {"extrapolated": True, "expected_duration_s": duration}
    assert dry_run(cli, *words.split()) == expected


@pytest.mark.parametrize(
    ("words", "pulses"),
    [
        ("pulse-iv points=1e4 cycles=1e4 --bench sim:k4200:rram", 39_998 * 10**4),
        ("pulse set_pulses=1e6 reset_pulses=1e6 cycles=1e6", 2 * 10**12),
        ("stdp slots=1000 cycles=1e4 priming=0", 3_005_000 * 10**4),
    ],
)
def test_the_largest_counts_give_their_exact_pulses(cli, words, pulses):
    assert dry_run(cli, *words.split())["pulses"] == pulses


@pytest.mark.parametrize("plan", ["()", '[labctl.Spot("top", 0.01, 1e-3)]'])
def test_a_procedure_that_goes_beyond_its_plan_is_rehearsed_to_its_end(cli, monkeypatch, plan):
    monkeypatch.setattr("labctl.running.pace._ALLOWANCE", 0)
    Path("ramp.py").write_text(
        f"""
import labctl
class Ramp(labctl.Procedure):
    name = "slow-ramp"
    roles = ("smu",)
    def plan(self):
        return {plan}
    def acquire(self):
        for step in range(1, 11):
            self.bench.smu.spot(labctl.Spot("top", step / 10, 1e-3))
            self.progress(step / 10)
"""
    )
    found = dry_run(cli, "slow-ramp", "--plugin", "ramp.py", "--bench", "sim:b1500:resistor")
    assert found["peak_voltage_V"] == 1 and "extrapolated" not in found


def test_a_repeated_request_is_checked_again_under_a_new_bias():
    with labctl.open_bench("sim:b1500:transistor") as bench:
        low, high = bench.profile.limits["gate"].voltage
        drain = labctl.Spot("drain", bench.profile.limits["drain"].voltage[0], 1e-6)
        bench.check([drain, drain])
        with pytest.raises(labctl.Refused):
            bench.check([drain, labctl.Bias("gate", max(low, high), 1e-9), drain])


def test_out_may_be_a_folder(cli):
    Path("data").mkdir()
    assert cli("run", "iv", "points=3", "--out", "data").code == 0
    (path,) = Path("data").iterdir()
    assert path.name.endswith("_iv_simulated.h5")


def test_looks_on_a_log_scale_are_not_taken_for_the_pace_of_the_cycles(cli):
    found = dry_run(cli, "fatigue", "cycles=1e9", "frequency=100kHz")
    assert found["expected_duration_s"] == pytest.approx(1e9 / 100e3, rel=0.05)


def test_a_long_burst_on_a_simulated_array_acts_as_its_pulses_do_one_by_one():
    reached = []
    for bursts in ([20_000], [200] * 100):
        with labctl.open_bench("sim:array:fe-diode", seed=1) as bench:
            for count in bursts:
                bench.array.pulse(range(50), 2.6, 1e-7, count)
            reached.append(bench.array.read(range(50), 16).conductance.mean())
            bench.array.pulse(range(50), 3.5, 1e-7, 10**9)
            assert bench.array.read(range(50), 16).conductance.mean() > 1.5 * reached[-1]
    assert reached[0] == pytest.approx(reached[1], rel=0.02)


@pytest.mark.parametrize("counts", ["set_pulses=4200", "reset_pulses=5000"])
def test_a_late_width_that_the_source_cannot_time_is_refused_before_any_pulse(cli, counts):
    words = f"pulse {counts} pulses_per_read=2 gap=2ms reset_last_width=4ms --bench sim:k2450:rram"
    for mode in ([], ["--dry-run"]):
        outcome = cli("run", *words.split(), *mode)
        assert outcome.code == 2 and "no such step fits" in outcome.err
    assert not list(Path().rglob("*.h5"))
