import numpy as np
import pytest
from pytest import approx

import labctl
from instruments.core.errors import Refused
from instruments.core.roles import Status
from labctl.analysis.core.registry import analyse


def variant(tmp_path, **parameters):
    path = tmp_path / "variant.toml"
    lines = [f"{name} = {value}" for name, value in parameters.items()]
    path.write_text("\n".join(['extends = "rram"', "[parameters]", *lines]))
    return f"sim:b1500:{path}"


def test_forming_ends_at_the_compliance_and_leaves_a_cell_that_switches(rigged):
    bench, rig = rigged("sim:b1500:rram-pristine")
    with bench:
        run = labctl.run("forming", bench, points=61)
        assert not any(drive.voltage for drive in rig.circuit.drives.values())
        loop = labctl.run("iv", bench, points=21, cycles=2)
        with pytest.raises(Refused, match="already conducts"):
            labctl.run("forming", bench, out="again.h5")
        with pytest.raises(Refused, match="outside the device's limits"):
            labctl.run("iv", bench, stop=-3)
    sweep = run.streams["forming"]
    assert sweep["status"].tolist() == [0] * (sweep.rows - 1) + [Status.COMPLIANCE]
    assert -2.5 < run.summary["forming_voltage_V"] == sweep["voltage"][-1] < -1.5
    assert run.summary["outcome"] == "formed"
    assert loop.summary["switching_mode"] == "bipolar"
    assert labctl.load("again.h5").streams["forming"].rows == 0


def test_forming_says_when_the_voltage_was_too_low(measure):
    summary = measure("forming", stop="-1 V", points=21).summary
    assert summary["outcome"] == "did not form"
    assert "forming_voltage_V" not in summary


@pytest.mark.parametrize("device", ["rram", "fe-diode"])
@pytest.mark.parametrize("mode", ["pulsed", "dc"])
def test_default_conditions_open_a_window(measure, device, mode):
    sweeps = {"points": 6} if mode == "dc" else {}
    run = measure("endurance", f"sim:b1500:{device}", cycles=2, mode=mode, **sweeps)
    assert run.streams["endurance"]["cycle"].tolist() == [1, 2]
    assert run.summary["endurance"] == "survived"
    assert run.summary["on_off_ratio"] > 3


def test_the_instrument_cycles_between_log_spaced_reads_until_the_cell_wears_out(measure, tmp_path):
    bench = variant(tmp_path, endurance=1.2e4, endurance_shape=100)
    run = measure("endurance", bench, cycles=1e6, reads_per_decade=1, failures=2)
    assert run.streams["endurance"]["cycle"].tolist() == [1, 10, 100, 1000, 1001]
    assert (run.cost["pulses"], run.cost["reads"]) == (2002, 10)
    assert run.summary["endurance"] == "failed, stuck on"
    assert (run.summary["endurance_cycles"], run.summary["endurance_error_cycles"]) == (100, 900)
    assert analyse(run, "endurance", min_ratio=1000)["endurance"] == "did not switch"


def test_verify_repeats_weak_pulses_until_they_reach_their_targets(measure):
    targets = {"set_target": 200e-6, "reset_target": 90e-6}
    run = measure("endurance", cycles=2, verify=20, set_width="3 us", reset_width="3 us", **targets)
    rows = run.streams["endurance"]
    assert rows["on_conductance"].min() >= 200e-6 and rows["off_conductance"].max() <= 90e-6
    assert rows["set_tries"].min() > 1
    assert run.cost["pulses"] == rows["set_tries"].sum() + rows["reset_tries"].sum()


@pytest.mark.parametrize(
    ("values", "reason"),
    [
        ({"set_voltage": -1, "set_width": 1e-6}, "no effect"),
        ({"set_target": 1e-4}, "without verify"),
        ({"verify": 1, "set_target": 1e-5}, "not below"),
        ({"reset_amplitude": 3}, "outside the device's limits"),
    ],
)
def test_conditions_that_do_not_go_together_are_refused(measure, values, reason):
    with pytest.raises(Refused, match=reason):
        measure("endurance", **values)


def test_a_stopped_run_resumes_with_its_counts_and_records_the_gap(stopped):
    with labctl.open_bench("sim:b1500:rram", seed=1) as bench:
        # The reads take the time, and the third of five is at cycle 5.
        first = stopped("endurance", bench, lambda share: share >= 0.5, cycles=20, reads="log")
    assert (first.status, first.summary["cycles"]) == ("aborted", 5)
    second = labctl.resume(first.path, stopped_for=60)
    rows = second.streams["endurance"]
    assert (rows["cycle"].tolist(), rows["gap"].tolist()) == ([10, 20], [60, 0])
    assert second.cost["pulses"] == 30
    assert (second.summary["endurance_cycles"], second.summary["stopped_for_s"]) == (20, 60)
    both = np.concatenate([run.streams["endurance"]["on_conductance"] for run in (first, second)])
    assert second.summary["on_conductance_S"] == approx(np.median(both))
