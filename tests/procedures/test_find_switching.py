from importlib.resources import files
from pathlib import Path

import numpy as np
import pytest

import labctl
from instruments.core.errors import Refused


def unknown(device, instrument="b1500", volts=2, current="5 mA"):
    """A bench whose file says nothing of the device but its limits."""
    wiring = (files("data") / "benches" / f"{instrument}.toml").read_text("utf-8")
    wiring += f'\n[simulation]\ndevice = "{device}"\n'
    limits = f'[device.limits]\ntop = {{ voltage = [-{volts}, {volts}], current = "{current}" }}'
    Path("wiring.toml").write_text(wiring, "utf-8")
    Path("bench.toml").write_text(wiring + limits, "utf-8")
    return "bench.toml"


@pytest.mark.parametrize("instrument", ["k2450", "k4200"])
def test_nothing_follows_the_first_change(measure, instrument):
    run = measure("find-switching", unknown("rram", instrument), start=0.6)
    steps = run.streams["steps"]
    assert steps["changed"].tolist() == [0] * (steps.rows - 1) + [1]
    assert np.abs(steps["amplitude"]).max() == -run.summary["first_set_voltage_V"] < 1.1
    assert np.abs(steps["stress_current"]).max() < 101e-6


def test_the_proposed_profile_makes_a_bench_on_which_the_cell_switches(measure, cli):
    run = measure("find-switching", unknown("rram"), start=0.5, reverse=True)
    assert cli("analyze", run.path, "find-switching", "save=device.toml").code == 0
    proposed = Path("device.toml").read_text("utf-8")
    assert "SIMULATED" in proposed
    assert cli("analyze", run.path, "find-switching", "save=device.toml").code == 2
    Path("known.toml").write_text(Path("wiring.toml").read_text("utf-8") + proposed, "utf-8")
    loop = measure("iv", "known.toml", points=31).summary
    assert -1.1 < loop["set_voltage_V"] < -0.7 and loop["on_off_ratio"] > 2


def test_a_read_that_is_lost_in_noise_is_raised_until_it_sees_the_change(measure):
    run = measure("find-switching", unknown("fe-diode", volts=4), growth=0.15, start=0.3)
    assert 1.5 < run.summary["first_set_voltage_V"] < 2.8
    assert 0.3 < run.summary["proposed"]["read_voltage_V"] < 1.4


def test_a_threshold_switch_stops_the_search_before_it_sets_for_good(measure):
    found = measure("find-switching", unknown("cbram"), start=0.15, reverse=True).summary
    assert "did not last" in found["outcome"] and found["highest_stress_V"] < 0.3


def test_a_resistor_takes_the_search_to_the_current_limit_and_no_further(measure):
    run = measure("find-switching", unknown("resistor", volts=9, current="300 uA"), growth=0.3)
    steps = run.streams["steps"]
    assert sorted(set(steps["stress_compliance"])) == pytest.approx([1e-4, 2e-4, 3e-4])
    assert 3 < run.summary["highest_stress_V"] < 3 * 1.3 and "no change" in run.summary["outcome"]
    with pytest.raises(Refused, match="no profile to save"):
        labctl.analyse(run, "find-switching", save="device.toml")


def test_pulses_propose_amplitudes(measure):
    values = {"mode": "pulsed", "reverse": True, "start": 0.9}
    proposed = measure("find-switching", unknown("rram", "b1500-wgfmu"), **values).summary
    assert -2 <= proposed["proposed"]["set_amplitude_V"] < -1
    assert 1 < proposed["proposed"]["reset_amplitude_V"] <= 2


def test_the_way_back_needs_both_polarities(measure):
    with pytest.raises(Refused, match="both polarities"):
        measure("find-switching", lowest=0, reverse=True)


@pytest.mark.parametrize("values", [{"highest": 2.1}, {"most_current": "6 mA"}, {"start": 3}])
def test_a_search_beyond_the_limits_is_refused(measure, values):
    with pytest.raises(Refused):
        measure("find-switching", unknown("rram"), **values)


@pytest.mark.parametrize(
    ("values", "outcome"),
    [({}, "wear:"), ({"reverse": True}, "wear:"), ({"lowest": 0}, "changed little by little")],
)
def test_a_capacitors_wear_is_not_taken_for_switching(measure, values, outcome):
    run = measure("find-switching", "sim:b1500:fe-capacitor", start=1.2, **values)
    assert run.summary["outcome"].startswith(outcome) and "first_set_voltage_V" not in run.summary
    assert np.flatnonzero(run.streams["steps"]["changed"]) == run.streams["steps"].rows - 1
    with pytest.raises(Refused, match="no profile to save"):
        labctl.analyse(run, "find-switching", save="device.toml")


def test_a_change_that_fades_starts_no_search_for_the_way_back(measure):
    found = measure("find-switching", "sim:b1500:transistor", start=0.3, reverse=True).summary
    assert "did not last" in found["outcome"] and found["lowest_stress_V"] > -1
