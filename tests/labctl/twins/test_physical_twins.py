from pathlib import Path

import numpy as np
import pytest

import labctl
from labctl.benches.presets import load_preset
from labctl.twins.fitting import fit

pytestmark = pytest.mark.usefixtures("undrawn")


def altered(preset, **parameters):
    lines = [f"{name} = {value}" for name, value in parameters.items()]
    Path("true.toml").write_text("\n".join([f'extends = "{preset}"', "[parameters]", *lines]))
    return "sim:b1500:true.toml"


def imported(name, header, *columns):
    np.savetxt(f"{name}.csv", np.column_stack(columns), delimiter=",", header=header, comments="")
    return labctl.import_file(f"{name}.csv", f"{name}.h5")


def loops(name, cycles=1, on=2e3, deviation=0.0):
    """A cell that sets at +1.1 V into 200 µA, and resets at −0.9 V."""
    half = np.r_[np.linspace(0, 1.5, 31), np.linspace(1.5, 0, 31)]
    back, rng, currents = np.arange(62) > 30, np.random.default_rng(1), []
    for set_voltage in rng.normal(1.1, deviation, cycles):
        currents.append(np.minimum(half / np.where(back | (half > set_voltage), on, 1e5), 2e-4))
        currents.append(-half / np.where(back | (half > 0.9), 1e5, on))
    return imported(name, "V,I", np.tile(np.r_[half, -half], cycles), np.concatenate(currents))


def test_a_changed_diode_is_recovered_from_its_sweep(measure):
    truth = {"richardson": 2500, "tunnelling_density": 1500, "activation_up": 8.5}
    bench = altered("fe-diode-pad", range_spread=0, step_spread=0, cycle_spread=0, **truth)
    result = fit("fe-diode-pad", [measure("iv", bench, points=31)], "twin.toml")
    assert {name: result["fitted"][name] for name in truth} == pytest.approx(truth, rel=0.05)
    assert result["simulated"] and not result["poor"]
    assert load_preset("twin.toml").device.limits["top"].voltage == (-3, 3)


def test_a_changed_rram_is_recovered_from_its_pulses(measure):
    truth = {"growth_rate": 60, "dissolution_time": 3e-6}
    bench = altered("rram", range_spread=0, step_spread=0, cycle_spread=0, **truth)
    run = measure("pulse", bench, set_pulses=8, reset_pulses=8)
    found = fit("rram", [run], "twin.toml", free="growth_rate,dissolution_time")["fitted"]
    assert {name: found[name] for name in truth} == pytest.approx(truth, rel=0.08)


def test_a_changed_transistor_is_recovered_from_its_transfer_curve(measure):
    bench = altered("transistor", range_spread=0, transconductance=1.5e-6)
    result = fit("transistor", [measure("transfer", bench, points=20)], "twin.toml")
    assert result["fitted"]["transconductance"] == pytest.approx(1.5e-6, rel=0.1)


def test_imported_loops_give_polarity_compliance_and_set_voltage(measure):
    free = "off_conductance,series_resistance,set_voltage,rupture_voltage"
    result = fit("rram", [loops("loops", cycles=12, deviation=0.1)], "twin.toml", free=free)
    found = result["fitted"]  # only the set voltage of these loops scatters
    assert found["set_deviation"] > 0.02 and found["growth_deviation"] < 0.005
    profile = load_preset("twin.toml").device
    assert (profile.set.voltage, profile.set.compliance) == (1.5, 2e-4)
    assert profile.forming is None and profile.limits["top"].current <= 0.9 / 2e3
    twin = measure("iv", "sim:b1500:twin.toml", points=31, shape="double")
    assert twin.summary["set_voltage_V"] == pytest.approx(1.15, abs=0.11)


def test_a_model_that_cannot_follow_the_data_says_so(cli):
    outcome = cli("fit", "resistor", loops("loops").path, "--out", "twin.toml", "--json")
    assert outcome.json["poor"] and "the fit is poor" in outcome.err
    assert "THE FIT IS POOR" in load_preset("twin.toml").basis


def test_a_resistor_far_from_the_preset_is_found():
    volts = np.linspace(0, 2, 21)
    result = fit("resistor", [imported("r", "V,I", volts, volts / 3.3e8)], "twin.toml")
    assert result["fitted"]["resistance"] == pytest.approx(3.3e8, rel=0.01)
    assert load_preset("twin.toml").device.limits["top"].voltage == (0, 2)


def test_a_campaign_is_fitted_by_its_folder():
    Path("plan.toml").write_text('bench = "sim:b1500:resistor"\n[[step]]\nprocedure = "iv"\n')
    labctl.run_plan("plan.toml", out="campaign")
    assert not labctl.fit("resistor", "campaign", "twin.toml")["poor"]


def test_an_open_circuit_is_not_called_a_good_fit():
    with pytest.raises(labctl.Refused, match="no current at all"):
        fit("resistor", [imported("open", "V,I", np.arange(9), np.zeros(9))], "twin.toml")


def test_output_curves_that_run_both_ways_give_a_read_voltage():
    drain, gate = np.tile(np.linspace(-1, 1, 5), 2), np.repeat([0, 1], 5)
    run = imported("output", "Vd,Vg,Id", drain, gate, 1e-6 * drain * (1 + gate))
    fit("transistor", [run], "twin.toml", free="transconductance")
    assert load_preset("twin.toml").device.read.voltage == 0.75


def test_a_noise_trace_sets_the_flicker():
    count, rng = 2**13, np.random.default_rng(1)
    frequency = np.fft.rfftfreq(count, 1e-3)[1:]
    density = 1e-7 * 2e-6**2 / frequency
    spectrum = np.sqrt(density * count / 4e-3) * (rng.normal(size=(len(density), 2)) @ [1, 1j])
    current = 2e-6 + np.fft.irfft(np.r_[0, spectrum])
    run = imported("noise", "time,I", np.arange(count) * 1e-3, current)
    found = fit("transistor", [run], "twin.toml", read_voltage="1 V")["fitted"]
    assert found == {"flicker": pytest.approx(1e-7, rel=0.3)}
    rise = 1e-6 * (1 + np.sqrt(np.linspace(0, 1, 30)))
    pulses = imported("pulses", "up,down", rise, 3e-6 - rise)
    found = fit("pulse-response", [run, pulses], "both.toml")["fitted"]
    assert found["flicker"] == pytest.approx(1e-7, rel=0.3)


def test_three_devices_give_the_spread_of_their_size():
    volts = np.linspace(0, 0.3, 11)
    runs = [imported(f"d{n}", "V,I", volts, volts * 2e-5 * np.exp(0.25 * n)) for n in (-1, 0, 1)]
    found = fit("rram", runs, "twin.toml", free="off_conductance")["fitted"]
    assert found["range_spread"] == pytest.approx(0.25, rel=0.05)


def test_a_twin_is_the_device_without_its_series_resistor():
    voltage = np.linspace(0, 1, 21)
    run = imported("behind", "V,I", voltage, voltage / (25e3 + 10e3))
    result = fit("resistor", [run], "twin.toml", series_resistor="10kohm")
    assert result["fitted"]["resistance"] == pytest.approx(25e3, rel=0.01)
    assert "device alone" in result["basis"]
