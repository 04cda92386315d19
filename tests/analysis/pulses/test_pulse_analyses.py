"""Each analysis on data made from a formula, and ν on two measured files."""

import json

import numpy as np
import pytest

from labctl import Refused, Status, analyse
from labctl.analysis.pulses.nonlinearity import fit_nonlinearity

KT = 8.617333e-5 * 298.15


def noise(count, size):
    return np.random.default_rng(5).normal(0, size, count)


def lowering(volts, image):
    """Of a barrier in 8 nm of a dielectric whose optical permittivity is 4."""
    return np.sqrt(1.602177e-19 * volts / 8e-9 / (image * np.pi * 8.854188e-12 * 4))


LAWS = {
    "tat": lambda v: 1e-6 * np.exp(-7 / v),
    "schottky": lambda v: 1e-15 * np.exp(lowering(v, 4) / KT),
    "poole_frenkel": lambda v: 1e-18 * v * np.exp(lowering(v, 1) / KT),
    "sclc": lambda v: 1e-6 * v**2,
    "ohmic": lambda v: v / 1e4,
}
VOLTS = np.linspace(0.02, 2, 100)


@pytest.mark.parametrize("name", LAWS)
def test_conduction_names_the_law_and_recovers_its_constant(run_of, name):
    run = run_of(voltage=VOLTS, current=LAWS[name](VOLTS) * (1 + noise(100, 0.003)))
    result = analyse(run, "conduction", low="0.3 V", thickness="8 nm")
    assert result["mechanism"] == name
    key, true = {"tat": ("slope", -7), "sclc": ("slope", 2), "ohmic": ("slope", 1)}.get(
        name, ("optical_permittivity", 4)
    )
    assert result[name][key] == pytest.approx(true, abs=4 * result[name][f"{key}_error"])
    assert result[name][f"{key}_error"] < 0.01 * abs(true)


def test_conduction_takes_the_chosen_branch_and_leaves_out_compliance(run_of):
    back = np.minimum(LAWS["sclc"](VOLTS[::-1]), 3e-6)
    status = np.r_[np.zeros(100), back == 3e-6].astype(np.uint8)
    run = run_of(
        voltage=-np.r_[VOLTS, VOLTS[::-1]], current=-np.r_[LAWS["tat"](VOLTS), back], status=status
    )
    result = analyse(run, "conduction", polarity="negative", branch="back")
    assert result["sclc"]["slope"] == pytest.approx(2)
    assert analyse(run, "conduction", polarity="negative")["mechanism"] == "tat"
    with pytest.raises(Refused, match="no positive"):
        analyse(run, "conduction")
    with pytest.raises(Refused, match="Widen the window"):
        analyse(run, "conduction", polarity="negative", low=1.99)


def test_no_mechanism_fits_noise(run_of):
    run = run_of(voltage=VOLTS, current=1e-12 * (1 + noise(100, 0.2)))
    assert analyse(run, "conduction")["mechanism"] == "none fits"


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


TIMES = np.geomspace(1, 1e4, 60)


@pytest.mark.parametrize(
    ("curve", "lifetime"),
    [
        (np.exp(-((TIMES / 1e6) ** 0.5)), 1e6 * (1e-3 - np.log(0.9)) ** 2),
        (np.exp(-TIMES / 2e4), 1 - 2e4 * np.log(0.9)),
        (TIMES**-0.02, 0.9**-50),
        (TIMES**0.02, 1.1**50),
    ],
)
def test_retention_time_of_known_decays(run_of, curve, lifetime):
    run = run_of(time=TIMES, conductance=1e-5 * curve * (1 + noise(60, 1e-3)))
    result = analyse(run, "retention")
    assert abs(result["retention_time_s"] - lifetime) < 4 * result["retention_time_error_s"]
    assert result["retention_time_error_s"] < 0.1 * lifetime
    assert ("extrapolation" in result["retention"]) == (lifetime > 1e4)


def test_a_steady_state_gets_no_retention_time(run_of):
    result = analyse(run_of(time=TIMES, conductance=1 + noise(60, 0.01)), "retention")
    assert "no change" in result["retention"]
    assert "retention_time_s" not in result


def pund_of(charge, leak=(1e-5, 1e-5)):
    """Sine-squared pulses on 100 pF, with leakage, a meter offset and noise."""
    time = np.arange(5000) * 1e-7
    slot, phase = np.divmod(np.arange(5000), 1000)
    bump = np.sin(np.pi * np.clip((phase - 200) / 600, 0, 1)) ** 2
    voltage = 3 * np.array([-1, 1, 1, -1, -1])[slot] * bump
    peak = np.exp(-(((phase - 400) / 30) ** 2)) / (30e-7 * np.sqrt(np.pi))
    current = charge * np.array([0, 1, 0, -1, 0])[slot] * peak + 1e-10 * np.gradient(voltage, time)
    current += voltage * np.where(voltage > 0, *leak) + 5e-6 + noise(5000, 1e-6)
    return {"time": time, "voltage": voltage + noise(5000, 0.01)[::-1], "current": current}


def test_polarisation_is_half_the_switched_charge_over_the_area(run_of):
    result = analyse(run_of(**pund_of(3e-9)), "polarisation", area=1e-8)
    error = result["remanent_polarisation_error_uC_per_cm2"]
    assert abs(result["remanent_polarisation_uC_per_cm2"] - 15) < 4 * error < 0.15
    assert result["positive_charge_C"] / result["negative_charge_C"] == pytest.approx(1, abs=0.01)


def test_polarisation_says_why_a_polarity_gives_nothing(run_of):
    plain = analyse(run_of(**pund_of(0, leak=(0, 0))), "polarisation", area=1e-8)
    assert all("did not switch" in plain[f"{side}_pulses"] for side in ("positive", "negative"))
    assert "switched_charge_C" not in plain
    diode = analyse(run_of(**pund_of(3e-9, leak=(1e-3, 0))), "polarisation")
    assert "leakage" in diode["positive_pulses"]
    assert diode["switched_charge_C"] / 3e-9 == pytest.approx(1, abs=0.01)
    status = np.where(np.arange(5000) == 3400, Status.OVERFLOW, 0).astype(np.uint8)
    clipped = analyse(run_of(**pund_of(3e-9), status=status), "polarisation")
    assert "flagged" in clipped["negative_pulses"]


def test_pulse_energy_is_that_of_the_resistor_alone(run_of):
    result = analyse(run_of(**pund_of(0, leak=(1e-4, 1e-4))), "pulse-energy")
    # The mean of sin⁴ is 3/8, and the capacitor gives back what it took.
    assert result["energy_per_pulse_J"] / (9 * 1e-4 * 60e-6 * 3 / 8) == pytest.approx(1, abs=0.01)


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
