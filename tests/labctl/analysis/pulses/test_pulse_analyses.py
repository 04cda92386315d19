"""The pulse analyses on data made from a formula, and ν on two measured files."""

import json

import numpy as np
import pytest

from labctl import Refused, Status, analyse
from labctl.analysis.pulses.nonlinearity import fit_nonlinearity

VOLTS = np.linspace(0.02, 2, 100)


def noise(count, size):
    return np.random.default_rng(5).normal(0, size, count)


def up_and_down(up, down, scatter, pulses=100, sign=1):
    x = np.arange(1, pulses + 1) / pulses
    rise, fall = ((1 - np.exp(-nu * x)) / (1 - np.exp(-nu)) for nu in (up, down))
    level = np.r_[0, rise, 1 - fall] + noise(2 * pulses + 1, scatter)
    amplitude = sign * np.r_[0, np.ones(pulses), -np.ones(pulses)]
    return {"conductance": 1e-6 * (1 + level), "amplitude": amplitude}


@pytest.mark.parametrize("sign", [1, -1])
def test_nonlinearity_is_recovered_whichever_polarity_sets(run_of, sign):
    table = up_and_down(-2.0, 5.0, 0.01, sign=sign)
    table["conductance"][40] = 1.0
    table["status"] = (np.arange(201) == 40).astype(np.uint8)
    result = analyse(run_of(**table), "nonlinearity")
    for name, true in (("potentiation", -2.0), ("depression", 5.0)):
        error = result[f"{name}_nonlinearity_error"]
        assert abs(result[f"{name}_nonlinearity"] - true) < 4 * error < 0.4


@pytest.mark.parametrize("analysis", ["nonlinearity", "state-count", "pulse-switching"])
def test_a_resistor_did_not_switch(run_of, analysis):
    table = up_and_down(1, 1, 0) | {"conductance": 1e-4 + noise(201, 1e-7)}
    assert list(analyse(run_of(**table), analysis).values()).count("did not switch") == 2


def test_nonlinearity_of_measured_devices(shared):
    folder = shared / "measured"
    up, down = np.loadtxt(folder / "pulses_rram_up_down.csv", delimiter=",").T
    saved = json.loads((folder / "pulses_analog_10_repeats.json").read_text())
    rise, fall = (np.reshape(saved[key], (10, 201)).mean(axis=0) for key in ("Gset", "Greset"))
    found = [fit_nonlinearity(np.arange(len(g)), g).value for g in (up, down, rise, fall[::-1])]
    assert found == pytest.approx([0.05, 2.6, 2.7, 2.9], abs=0.06)


def test_state_count_is_the_range_over_the_spacing(run_of):
    run = run_of(**up_and_down(1e-3, 1e-3, 0.01, pulses=2000))
    assert analyse(run, "state-count")["potentiation_states"] == pytest.approx(26, abs=3)
    assert analyse(run, "state-count", separation=10)["depression_states"] in (10, 11)


def test_state_count_of_a_staircase_with_repeats(run_of):
    stairs = np.repeat(np.arange(6.0), 5)
    cycle = np.r_[stairs, stairs[::-1]]
    run = run_of(
        conductance=np.r_[0, np.tile(cycle, 4)] + noise(241, 0.05),
        amplitude=np.r_[0, np.tile(np.repeat([1, -1], 30), 4)],
    )
    result = analyse(run, "state-count")
    assert (result["potentiation_states"], result["depression_states"]) == (6, 6)
    assert result["potentiation_scatter_S"] == pytest.approx(0.05, rel=0.2)


def test_pulse_switching_finds_the_middle_of_each_transition(run_of):
    ramp = np.linspace(0.1, 3, 30)
    rise, fall = (1 / (1 + np.exp((middle - ramp) / 0.1)) for middle in (1.73, 1.21))
    run = run_of(conductance=np.r_[0, rise, 1 - fall] + 0.1, amplitude=np.r_[0, ramp, -ramp])
    result = analyse(run, "pulse-switching")
    assert result["set_amplitude_V"] == pytest.approx(1.73, abs=0.01)
    assert result["reset_amplitude_V"] == pytest.approx(-1.21, abs=0.01)


def test_state_separation_counts_missed_cells_but_not_dead_ones(run_of):
    target = np.repeat([1.0, 2.0, 3.0], 4)
    conductance = target + np.tile([-0.1, 0.0, 0.0, 0.2], 3)
    conductance[1] = 2.5
    outcome = np.zeros(12, np.uint8)
    run = run_of(target=target, conductance=conductance, outcome=outcome)
    outcome[1] = 2
    result = analyse(run, "state-separation")
    assert result["state_margins_S"] == pytest.approx([0.7, 0.7])
    assert (result["states_overlap"], result["cells_left_out"]) == (False, 1)
    outcome[1] = 1
    result = analyse(run, "state-separation")
    assert (result["states_overlap"], result["cells_nearer_another_state"]) == (True, 1)
    with pytest.raises(Refused, match="fixed levels"):
        analyse(run_of(target=VOLTS, conductance=VOLTS), "state-separation")


def test_pulse_energy_from_one_reading_a_pulse_and_never_from_reads(run_of):
    table = {"voltage": [1.0, -2, 3], "current": [1.0, -1, 9], "width": [0.5] * 3}
    result = analyse(run_of(**table, status=np.array([0, 0, 1], np.uint8)), "pulse-energy")
    assert (result["energy_per_pulse_J"], result["pulses_flagged"]) == (0.75, 1)
    with pytest.raises(Refused, match="no current during a pulse"):
        analyse(run_of(**table, conductance=[1.0] * 3), "pulse-energy")


def test_a_pulse_that_never_settles_has_no_energy_however_long_the_reads_around_it(run_of):
    on = np.abs(np.arange(400) - 200) < 10
    voltage, status = np.where(on, 0.1, 0.04), on * np.uint8(Status.UNSETTLED)
    run = run_of(time=np.arange(400) * 1e-8, voltage=voltage, current=voltage, status=status)
    assert "all flagged" in analyse(run, "pulse-energy")["pulse_energy"]


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("switching", "needs a sweep"),
        ("forming", "needs a sweep"),
        ("cycle-statistics", "needs a sweep"),
        ("retention", "pulses between"),
        ("decay", "pulses between"),
        ("pulse-switching", "do not grow"),
    ],
)
def test_reads_between_equal_pulses_are_not_taken_for_something_else(run_of, name, reason):
    time = np.arange(1.0, 21)
    reads = {"voltage": np.ones(20), "current": 1 / time, "conductance": 1 / time}
    with pytest.raises(Refused, match=reason):
        analyse(run_of(time=time, amplitude=np.full(20, -3.0), **reads), name)


def test_the_way_back_of_a_sweep_is_no_decay(run_of):
    voltage = np.linspace(3, 0, 30)
    with pytest.raises(Refused, match="steady bias"):
        analyse(run_of(time=np.arange(30.0), voltage=voltage, current=np.exp(voltage)), "decay")


def test_three_reads_do_not_show_that_a_cell_did_not_switch(run_of):
    with pytest.raises(Refused, match="more pulses"):
        analyse(run_of(amplitude=[0, 1.0, 2.0], conductance=[1, 1, 200.0]), "pulse-switching")
