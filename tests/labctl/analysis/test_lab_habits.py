"""Ways of measuring and of saving that other labs have, each on a file made from a formula."""

from itertools import pairwise

import numpy as np
import pytest
import scipy.io
from pytest import approx

import labctl
from labctl.analysis.default_analyses import usual_result
from labctl.importers.record_names import name_devices
from labctl.importers.records import FileRecord

UP = np.linspace(0, 1.5, 31).round(2)
HALF = np.r_[UP, UP[::-1]]
RNG = np.random.default_rng(3)


@pytest.fixture(autouse=True)
def same_noise_in_any_order():
    RNG.bit_generator.state = np.random.default_rng(3).bit_generator.state


def text_of(headings, *columns):
    rows = (",".join(f"{each:.9g}" for each in row) for row in zip(*columns, strict=True))
    return "\n".join([headings, *rows, ""])


@pytest.fixture
def imported(tmp_path):
    def of(text, **options):
        (path := tmp_path / "file.csv").write_text(text)
        return labctl.import_file(path, tmp_path, **options)

    return of


def noisy(values, share=0.01):
    return values * RNG.normal(1, share, len(values))


@pytest.mark.parametrize(
    ("names", "are_devices"),
    [
        (["Memristor 1", "Memristor 2"], True),
        (["W=1um", "W=2um", "Run20"], True),
        (["Set", "Reset"], False),
        (["Data", "Append1", "Cycle 2", "3"], False),
        (["300K", "325K"], False),
    ],
)
def test_sheets_are_devices_unless_they_are_named_after_steps(names, are_devices):
    name_devices(sheets := [FileRecord(sheet=name) for name in names])
    assert [each.source.device for each in sheets] == [name * are_devices for name in names]


def test_traces_with_a_clock_each_get_a_result_each(imported):
    time = np.arange(60.0)
    text = "".join(text_of("Time,Current", time, 1 + np.exp(-time / tau)) for tau in (5, 9))
    result = labctl.result_of(imported(text), "decay")
    assert [each["decay_time_s"] for each in result.summary().values()] == approx([5, 9], 1e-3)
    assert len(result.figure.panels) == 2


def leakage(celsius, jump=1.0):
    """Current densities in mA/cm², activated by 0.4 eV."""
    blocks = []
    for each in celsius:
        density = 1e6 * UP * np.exp(-0.4 / (8.617333e-5 * (each + 273.15))) * jump ** (each == 50)
        blocks.append(f"Temperature: {each} C\n" + text_of("V (V),J (mA/cm2)", UP, density))
    return "".join(blocks)


def test_current_densities_at_stated_temperatures(imported):
    run = imported(leakage([25, 50, 75]), area="1cm2")
    assert labctl.analyse(run, "arrhenius")["activation_energy_eV"] == approx(-0.4, 1e-3)
    each = labctl.analyse(run, "resistance")
    assert list(each) == ["25 degC", "50 degC", "75 degC"]
    assert each["25 degC"]["resistance_ohm"] == approx(1e-3 * np.exp(0.4 / 0.0256926), 1e-3)
    broken = labctl.analyse(imported(leakage([25, 50, 75], jump=100), area="1cm2"), "arrhenius")
    assert "no one Arrhenius law" in broken["activation_energy"]


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("is_volatile", [True, False])
def test_a_sweep_that_forces_the_current(imported, sign, is_volatile):
    current = np.r_[np.linspace(0, 1e-3, 101), np.linspace(1e-3, 0, 101)]
    is_back = np.arange(202) > 100
    is_on = np.where(is_back, current > (2.05e-4 if is_volatile else -1), current > 3.05e-4)
    on = 1 + 500 * current if is_volatile else 500 * current
    voltage = noisy(np.where(is_on, on, 1e4 * current), 0.002)
    found = labctl.analyse(imported(text_of("V,I", sign * voltage, sign * current)), "switching")
    assert found["switching_mode"] == ("threshold" if is_volatile else "set only")
    assert found["set_voltage_V"] == approx(3 * sign, 0.01)
    assert found["off_resistance_ohm"] == approx(1e4, 0.01)
    assert found.get("hold_voltage_V") == (approx(1.1 * sign, 0.02) if is_volatile else None)


@pytest.mark.parametrize(
    "headings", ["V_set,I_set,V_reset,I_reset", "Set V (V),Set I (A),Reset V (V),Reset I (A)"]
)
def test_each_half_of_a_loop_in_its_own_columns(imported, headings):
    is_back = np.arange(62) > 30
    up = HALF / np.where(is_back | (HALF >= 1), 1e3, 1e5)
    down = -HALF / np.where(is_back | (HALF >= 0.8), 1e5, 1e3)
    found = labctl.analyse(imported(text_of(headings, HALF, up, -HALF, down)), "switching")
    assert (found["set_voltage_V"], found["reset_drop_voltage_V"]) == (1, -0.8)
    assert found["on_off_ratio"] == approx(100)


@pytest.mark.parametrize(("ratio", "mode"), [(3, "bipolar"), (1, "did not switch")])
def test_a_sine_with_five_points_a_branch_is_judged_by_its_repeats(imported, ratio, mode):
    phase = 2 * np.pi * (np.arange(600) + 0.3) / 20
    voltage = np.sin(phase)
    current = noisy(1e-4 * np.sinh(voltage) * ratio ** (-0.5 * np.tanh(3 * np.cos(phase))), 0.05)
    found = labctl.analyse(
        imported(text_of("Smu1.V[1][1],Smu1.I[1][1]", voltage, current)), "switching"
    )
    assert found["switching_mode"] == mode
    if ratio > 1:
        assert found["cycles_that_set"] >= 28 and found["on_off_ratio"] == approx(ratio, 0.1)


def test_a_state_below_the_noise_is_read_at_a_larger_voltage(imported):
    voltage = np.linspace(0, 4, 81)
    current = 1e-13 * np.sinh(voltage / 0.3) + RNG.normal(0, 3e-12, 81)
    found = labctl.analyse(imported(text_of("V,I", voltage, current)), "switching")
    assert found["read_voltage_V"] == 2
    assert found["read_current_A"] == approx(1e-13 * np.sinh(2 / 0.3), rel=0.1, abs=0)


def test_a_charge_with_minor_loops_gives_its_major_loop(imported):
    tips = [3, -3, 1, -1, 1, -3, 3]
    voltage = np.concatenate([np.linspace(a, b, 200) for a, b in pairwise(tips)])
    state, switched = 1.0, []
    for each in voltage:  # between the rising and the falling branch, the film stays as it is
        switched.append(state := np.clip(state, np.tanh(3 * (each - 1.2)), np.tanh(3 * (each + 1))))
    run = imported(text_of("V,Charge (nC)", voltage, 2 * np.array(switched) + 5), area="1e4um2")
    found = labctl.analyse(run, "pv-loop")
    coercive = found["positive_coercive_voltage_V"], found["negative_coercive_voltage_V"]
    assert coercive == approx((1.2, -1), 0.01)
    assert found["positive_remanent_polarisation_uC_per_cm2"] == approx(19.9, 0.01)


def test_currents_with_no_read_voltage_are_a_pulse_response(imported):
    rise = 1 - np.expm1(-3 * np.linspace(0, 1, 40))
    run = imported(text_of("pulse,Current (nA)", np.arange(40), rise))
    assert labctl.analyse(run, "pulse-response")["highest_current_A"] == approx(1.95e-9, 1e-3)
    found = labctl.analyse(run, "nonlinearity")
    assert found["potentiation_nonlinearity"] == approx(3, 1e-3)
    assert found["depression"] == "the reads have no such train"


@pytest.mark.parametrize("last_digit", [0, 1e-20])
def test_constant_reads_did_not_switch(run_of, last_digit):
    amplitude = np.r_[UP, -UP]
    reads = 1e-5 + last_digit * (np.arange(62) > 9)
    found = labctl.analyse(run_of(amplitude=amplitude, conductance=reads), "pulse-switching")
    assert found["set_pulses"] == found["reset_pulses"] == "did not switch"


def test_endurance_from_the_currents_of_both_states(imported):
    on = noisy(np.where(np.arange(60) < 40, 1e-4, 1e-6))
    run = imported(text_of("cycle,I_LRS,I_HRS", np.arange(1, 61), on, noisy(np.full(60, 1e-6))))
    found = labctl.analyse(run, "endurance")
    assert (found["endurance"], found["endurance_cycles"]) == ("failed, stuck off", 40)


def test_the_last_of_several_output_families_is_used(imported):
    gate, drain = np.repeat([1, 2], 31), np.tile(UP, 2)
    text = "".join(text_of("Vg,Vd,Id", gate, drain, gain * gate * drain) for gain in (1e-3, 1e-4))
    found = labctl.analyse(imported(text), "output")
    assert found["channel_conductance_S"] == approx([1e-4, 2e-4]) and "last" in found["runs_note"]


def test_noise_is_that_of_the_device_without_its_resistor(imported):
    device, resistor, interval, density = 1e6, 1e6, 1e-3, 1e-24
    thermal = 4 * 1.380649e-23 * 298.15 * resistor
    seen = (density * device**2 + thermal) / (device + resistor) ** 2
    current = 1e-6 + RNG.normal(0, np.sqrt(seen / 2 / interval), 4096)
    text = text_of("Time,V,I", interval * np.arange(4096), np.full(4096, 2), current)
    found = labctl.analyse(imported(text, series_resistor=resistor), "noise", aperture=interval)
    assert found["device_voltage_V"] == approx([1], 1e-3)
    assert found["white_A2_per_Hz"] == approx([density], rel=0.08, abs=0)


def pund_record(switched):
    """Triangles of 3 V on 100 pF. The first of each pair also switches this charge."""
    shape = np.r_[np.zeros(10), np.linspace(0, 3, 41), np.linspace(3, 0, 41), np.zeros(10)]
    voltage = np.concatenate([shape, shape, -shape, -shape])
    peak = np.exp(-0.5 * ((np.arange(102) - 28) / 3) ** 2)
    peak *= switched / peak.sum() / 1e-6
    current = 1e-10 * np.gradient(voltage, 1e-6) + np.r_[peak, 0 * peak, -peak, 0 * peak]
    return text_of("Time,V,I", 1e-6 * np.arange(408), voltage, current + RNG.normal(0, 1e-7, 408))


def test_pund_before_and_after_wake_up_did_switch(imported):
    run = imported(pund_record(2e-10) + pund_record(4e-10))
    found = labctl.analyse(run, "polarisation")
    assert found["switched_charge_C"] == approx(3e-10, rel=0.02, abs=0)
    assert "differ" in found["pairs_note"]
    total = labctl.analyse(run, "pulse-energy")["total_pulse_energy_J"]
    assert total == approx(2 * 6e-10 * 1.35, rel=0.05, abs=0)  # the charge switches at 1.35 V


def test_a_first_loop_that_differs_from_the_rest_is_left_out(imported):
    voltage = 3 * np.sin(phase := np.linspace(0, 2 * np.pi, 201))
    loops = (20 * np.tanh(3 * (voltage - c * np.sign(np.cos(phase)))) for c in (0.6, 1.2, 1.2))
    found = labctl.analyse(
        imported("".join(text_of("V,P (uC/cm2)", voltage, each) for each in loops)), "pv-loop"
    )
    assert (found["loops_used"], found["positive_coercive_voltage_V"]) == (2, approx(1.2, 0.01))


def test_a_meter_that_hunts_its_range_gives_no_reset_voltage(imported):
    out = np.linspace(0, 1.5, 151)
    rising = 1e-6 * np.sinh(out / 0.3)
    rising[90:] = rising[90] * (0.7 + 0.05 * (np.arange(-1, 60) % 7))
    back = rising[-1] * (out / 1.5) ** 6
    text = text_of("V,I", np.r_[out, out[::-1]], noisy(np.r_[rising, back[::-1]], 0.002))
    found = labctl.analyse(imported(text), "switching")
    assert found["reset"] == "gradual" and not found.get("reset_peak_voltage_V")


def test_a_slow_set_behind_a_resistor_has_the_voltage_that_it_stays_at(imported):
    source = np.linspace(0, 1, 61)
    out = np.minimum(source * 0.98, 0.26)  # the cell takes whatever current holds it at 0.26 V
    current = (source - out) / 1e4
    back = current[-1] * source[::-1]
    text = text_of("V,I", noisy(np.r_[out, 0.26 * source[::-1]], 0.003), np.r_[current, back])
    assert labctl.analyse(imported(text), "switching")["set_voltage_V"] == approx(0.26, 0.05)


def test_a_small_jump_into_compliance_is_a_forming(imported):
    voltage = np.linspace(0, 5, 101)
    current = np.where(voltage < 0.29, voltage / 14.6e3, 35e-6)
    found = labctl.analyse(imported(text_of("V,I", voltage, noisy(current, 1e-4))), "forming")
    assert found["forming_voltage_V"] == approx(0.3)


def test_a_read_sweep_between_set_and_reset_leaves_a_cell_bipolar(imported):
    is_back = np.arange(62) > 30
    up = HALF / np.where(is_back | (HALF >= 1), 1e3, 1e5)
    down = -HALF / np.where(is_back | (HALF >= 0.8), 1e5, 1e3)
    text = text_of("V,I", np.r_[HALF, HALF / 2, -HALF], np.r_[up, HALF / 2e3, down])
    assert labctl.analyse(imported(text), "switching")["switching_mode"] == "bipolar"


def test_a_faint_loop_in_one_cycle_of_many_is_no_switching(imported):
    cycles = [HALF / 1e5 * np.where(np.arange(62) > 30, 1 + 1.2 * (n == 7), 1) for n in range(20)]
    run = imported(text_of("V,I", np.tile(HALF, 20), noisy(np.concatenate(cycles))))
    assert labctl.analyse(run, "switching")["switching_mode"] == "did not switch"
    assert labctl.analyse(run, "switching", min_ratio=2)["cycles_that_set"] == 1


def test_a_few_scattered_reads_that_fall_leave_retention_undecided(imported):
    level = 1 - np.linspace(0, 0.25, 8) + 0.06 * np.array([0, -1, 1, 0, -1, 1, -1, 0.5])
    run = imported(text_of("time (s),G (uS)", 30 * np.arange(8), level))
    found = labctl.analyse(run, "retention")
    assert "undecided" in found["retention"] and "extrapolated_ten_year_conductance_S" not in found


def test_growing_pulses_that_switch_only_the_first_time(imported):
    amplitude = np.tile(np.r_[-0.2, np.arange(1, 17) / 2], 3)
    current = np.where(np.arange(51) < 14, 4e-10, 3e-9)
    reads = [noisy(current) for _ in range(5)]
    text = text_of("pulse_v,meas_v,i_0,i_1,i_2,i_3,i_4", amplitude, np.full(51, 0.1), *reads)
    found = labctl.analyse(imported(text), "pulse-switching")
    assert found["set_amplitude_V"] == approx(6.75, abs=0.01)


def test_bias_steps_that_are_joined_by_slow_ramps(imported):
    voltage = np.interp(np.arange(6000), [0, 2700, 3300, 6000], [0.15, 0.15, 0.2, 0.2])
    columns = 2e-4 * np.arange(6000), voltage + RNG.normal(0, 3e-4, 6000), noisy(voltage / 1e4)
    found = labctl.analyse(imported(text_of("Time,V,I", *columns)), "noise")
    assert found["current_A"] == approx([15e-6, 20e-6], 0.002)


def test_twinned_names_and_a_current_that_cannot_be_in_amperes(imported):
    run = imported(text_of("Iex,Vex", 250 * UP, UP))
    with pytest.raises(labctl.Refused, match=r"too large to be in amperes.*Iex \(uA\)"):
        labctl.analyse(run, "resistance")
    assert labctl.analyse(run, "resistance", current="Iex (uA)")["resistance_ohm"] == approx(4e3)


def test_a_gate_voltage_among_the_settings(imported):
    run = imported(text_of("V_DS,I_DS (A)", UP, 1e-3 * UP) + "\nV_G = ,-0.800\n")
    found = labctl.analyse(run, "output")
    assert (found["gate_voltages_V"], found["channel_conductance_S"]) == ([-0.8], approx([1e-3]))


def test_ramps_side_by_side_are_repeats_of_one_train(imported):
    rise = 1e-4 * (1 - np.expm1(-2 * np.linspace(0, 1, 50)))
    run = imported(text_of("rmp1,rmp2,rmp3", *(noisy(rise, 0.002) for _ in range(3))))
    found = labctl.analyse(run, "nonlinearity", potentiation="1-3")
    assert found["potentiation_nonlinearity"] == approx(2, 0.05)
    assert found["potentiation_trains_fitted"] == 3
    assert found["depression"] == "the reads have no such train"


@pytest.mark.parametrize("heading", ["Resistance (Ohm)", "Current (A)"])
def test_rows_of_pulses_between_the_reads_are_not_reads(imported, heading):
    reads = 5e-7 * (1 - np.expm1(-3 * np.linspace(0, 1, 30)))
    voltage = np.tile([2, 0, 0.05], 30)
    conductance = np.where(voltage == 0.05, np.repeat(reads, 3), 1e-3)
    saved = 1 / conductance if "Ohm" in heading else conductance * voltage
    run = imported(text_of(f"Voltage (V),{heading}", voltage, saved))
    found = labctl.analyse(run, "pulse-response")
    assert (found["reads"], found["conductance_ratio"]) == (30, approx(1.95, 1e-3))


def test_the_resistances_of_a_sweep_are_no_pulse_response(imported):
    run = imported(text_of("Voltage (V),Resistance (Ohm)", UP[1:], 1e3 / UP[1:]))
    with pytest.raises(labctl.Refused, match="different voltages"):
        labctl.analyse(run, "nonlinearity")


def test_readings_at_two_steady_biases_are_no_sweep(imported):
    text = "".join(text_of("V,I", np.full(5, each), np.full(5, 1e-4 * each)) for each in (-4, 4))
    with pytest.raises(labctl.Refused, match="sweep"):
        labctl.analyse(imported(text), "switching")


def test_each_page_of_a_matlab_array_is_a_record(tmp_path):
    pages = np.stack([np.c_[UP, UP / ohms] for ohms in (1e3, 2e3, 4e3)], axis=2)
    scipy.io.savemat(tmp_path / "pages.mat", {"data": pages})
    run = labctl.import_file(tmp_path / "pages.mat", voltage=1, current=2)
    assert labctl.analyse(run, "resistance", record="#3")["resistance_ohm"] == approx(4e3)


def test_a_burst_in_a_one_way_sweep_is_no_reset(imported):
    voltage = np.linspace(0, 2, 401)
    current = noisy(1e-6 * np.sinh(voltage) * np.where(abs(voltage - 1) < 0.02, 2.5, 1))
    found = labctl.analyse(imported(text_of("V,I", voltage, current)), "switching")
    assert found["switching_mode"] == "did not switch"


def test_a_block_of_resets_pairs_with_the_block_of_sets_above_it(imported):
    ons, places = (1e3, 2e3, 4e3), np.arange(len(HALF))
    sets = [each for on in ons for each in (HALF, HALF / np.where(places < 20, 1e6, on))]
    resets = [each for on in ons for each in (-HALF, HALF / np.where(places < 24, on, 1e6))]
    text = text_of("V,I,V,I,V,I", *sets) + text_of("Bias 2,--,--,--,--,--", *resets)
    found = labctl.analyse(imported(text), "cycle-statistics")
    assert found["modes"] == {"bipolar": 3}
    assert found["on_resistance"]["each_cycle_ohm"] == approx(ons)


@pytest.mark.parametrize("headings", ["", "Voltage,Current,Resistance"])
def test_over_range_in_an_unused_column_spoils_no_reading(imported, headings):
    run = imported(text_of(headings, UP, UP / 2e3, np.where(UP < 1.4, 9.91e37, 2e3)))
    found = labctl.analyse(run, "resistance", voltage=1, current=2)
    assert (found["resistance_ohm"], found["points_flagged"]) == (approx(2e3), 0)
    run = imported(text_of(headings, UP, np.where(UP < 1.4, UP / 2e3, 9.91e37), UP))
    assert labctl.analyse(run, "resistance", voltage=1, current=2)["points_flagged"] == 3


def test_easyexpert_records_that_were_pasted_side_by_side_are_cycles(imported):
    rows = [f"DataValue,{v},{v / 1e3},,DataValue,{v},{v / 1.2e3}" for v in HALF]
    run = imported("\n".join(["DataName,VF,IF,,DataName,VF,IF", *rows]))
    assert labctl.analyse(run, "switching")["read_current_A"] == approx(0.1 / 1e3 + 0.1 / 1.2e3)


def test_sweeps_of_several_states_get_no_common_read_current(imported):
    ohms = np.array([1e3, 1e4, 1e5])
    run = imported(text_of("V,I cycle 1,I cycle 2,I cycle 3", HALF, *(HALF / ohms[:, None])))
    found = labctl.analyse(run, "switching")
    assert "read_current_A" not in found and "different states" in found["read_current"]
    assert found["read_current_of_each_sweep_A"] == approx(0.2 / ohms)


@pytest.mark.parametrize("breaks_at", [325, 375])
def test_arrhenius_stops_where_the_film_breaks_down(imported, breaks_at):
    kelvin = np.repeat([300, 325, 350, 375, 400], len(HALF))
    voltage, current = np.tile(HALF, 5), np.tile(HALF, 5) * np.exp(-0.4 / (8.617333e-5 * kelvin))
    current[np.argmax(kelvin == breaks_at) + 20 :] *= 1e3
    run = imported(text_of("V,I,T (K)", voltage, current, kelvin))
    reason = f"breaks down in its sweep at {breaks_at - 273.1:g} °C"
    if breaks_at == 325:
        with pytest.raises(labctl.Refused, match=reason):
            labctl.analyse(run, "arrhenius")
    else:
        found = labctl.analyse(run, "arrhenius")
        assert found["activation_energy_eV"] == approx(-0.4, rel=1e-3)
        assert reason in found["temperatures_note"]


@pytest.mark.parametrize(("drain", "regime"), [(0.1, "linear"), (15, "saturation")])
def test_a_threshold_is_taken_in_the_regime_of_its_drain_voltage(imported, drain, regime):
    gate = np.linspace(-5, 20, 101)
    overdrive = np.maximum(gate - 3, 0)
    channel = np.minimum(overdrive, drain)
    current = 1e-12 + 1e-7 * (overdrive - channel / 2) * channel
    text = f"Sample: A1\n101 2\n0 {drain} 0\nData:\n" + text_of("", gate, 0 * gate, current)
    named = {"gate_voltage": 1, "drain_current": "2-3", "drain_voltage": f"0V,{drain}V"}
    found = labctl.analyse(imported(text.replace(",", " ")), "transfer", **named)
    assert found["rising_threshold_V"] == approx(3, abs=0.1)
    assert regime in found["transfer_method"]


@pytest.mark.parametrize("is_impedance", [False, True])
def test_a_butterfly_is_read_from_a_capacitance_or_a_reactance(imported, is_impedance):
    bias = np.r_[np.linspace(-3, 3, 61), np.linspace(3, -3, 61)]
    farads = 1e-11 * (1 + np.exp(-((bias - np.repeat([1.2, -0.8], 61)) ** 2)))
    run = imported(text_of("V,Cp (pF)", bias, farads * 1e12))
    if is_impedance:
        text = text_of("V,X", bias, -1 / (2 * np.pi * 1e5 * farads))
        run = imported(text, reactance="X", frequency="100kHz")
    found = labctl.analyse(run, "cv")
    assert (found["imprint_V"], found["peak_capacitance_F"] * 1e11) == approx((0.2, 2), rel=0.01)


def test_kinetics_take_a_polarisation_that_levels_off(imported):
    width, volts = (each.ravel() for each in np.meshgrid(np.geomspace(1e-9, 1e-3, 37), [1, 2, 3]))
    polarisation = 20 - 40 * np.exp(-width / (1e-7 * np.exp(6 / volts)))
    headings = "pw,Vpulse,Pr (uC/cm2)"
    found = labctl.analyse(imported(text_of(headings, width, volts, polarisation)), "kinetics")
    halves = np.log(2) * 1e-7 * np.exp([6, 3, 2])
    assert found["each_amplitude"]["switching_time_s"] == approx(halves, rel=0.03)
    cut_short = (each[width < 1e-6] for each in (width, volts, polarisation))
    with pytest.raises(labctl.Refused, match="does not level off"):
        labctl.analyse(imported(text_of(headings, *cut_short)), "kinetics")


def test_an_analysis_takes_an_area_with_its_unit(imported):
    phase = np.linspace(0, 2 * np.pi, 400)
    voltage = 3 * np.sin(phase)
    run = imported(
        text_of("V,Q (C)", voltage, 2e-11 * np.tanh(3 * voltage - 3 * np.sign(np.cos(phase))))
    )
    found = labctl.analyse(run, "pv-loop", area="100 um2")
    assert found["positive_remanent_polarisation_uC_per_cm2"] == approx(20, rel=0.02)


def test_a_film_that_leaks_at_one_tip_is_no_resistive_cell(imported):
    time = np.linspace(0, 4e-3, 801)
    voltage = 6 / np.pi * np.arcsin(np.sin(np.pi * 1e3 * time))
    way = np.sign(np.gradient(voltage))
    current = way * (0.4 + 8 * np.exp(-(((voltage - way) / 0.3) ** 2))) - np.exp(-3 * voltage - 7.5)
    run = imported(text_of("t,V,I (uA)", time, voltage, noisy(current)), area="2000um2")
    with pytest.raises(labctl.Refused, match="pv-loop"):
        labctl.analyse(run, "switching")
    assert "polarisation" in labctl.plot(run).axes[0].get_ylabel().lower()


def test_columns_that_are_named_at_the_import_decide_its_plot_and_its_analysis(imported):
    text = text_of("", UP, np.tanh(UP) * 1e-6, np.tanh(UP) * 2e-6)
    run = imported(text, drain_voltage=1, drain_current="2-3", gate_voltage="1V,2V")
    assert (run.plots[0].title, usual_result(run)[0]) == ("Output curves", "output")
    run = imported(text, gate_voltage=1, drain_current=2)
    assert (run.plots[0].title, usual_result(run)[0]) == ("Transfer curve", "transfer")
    with pytest.raises(labctl.Refused, match="temperature=85degC"):
        imported(text, temperature=85)
    run = imported(text_of("V,Q", UP, UP * 1e-6), polarisation="Q (C/cm2)")
    assert labctl.table_with(run, "polarisation")["polarisation"] == approx(UP * 1e-2)


def test_spikes_at_the_end_of_a_sweep_are_no_set(imported):
    voltage = np.linspace(0, 5, 101)
    current = noisy(1e-9 * np.exp(voltage), 0.02)
    current[[-5, -3]] *= 3
    current[-9:-5] *= 0.7
    found = labctl.analyse(imported(text_of("V,I", voltage, current)), "switching")
    assert found["switching_mode"] == "did not switch"


def test_a_loop_is_read_where_its_on_state_conducts_more(imported):
    crossed = 1 + 2 * np.tanh((UP - 0.35) / 0.1).clip(-0.1)  # the ways cross at 0.35 V
    current = np.r_[UP, (UP * crossed)[::-1], -3 * UP, -UP[::-1]] * 1e-6
    run = imported(text_of("V,I", np.r_[HALF, -HALF], noisy(current)))
    found = labctl.analyse(run, "switching")
    assert (found["read_voltage_V"], found["on_off_ratio"]) == (-0.2, approx(3, rel=0.05))
    found = labctl.analyse(run, "switching", read_voltage=0.2)
    assert "does not raise the current" in found["on_off_ratio"]


def test_five_reads_that_fall_by_decades_have_lost_their_state(imported):
    text = text_of("t,R", [1, 2e3, 6e3, 5e4, 7e4], [4e3, 2e4, 1.5e5, 1.5e6, 2e6])
    found = labctl.analyse(imported(text), "retention")
    assert found["retention"] == "falls by 10 % within the run"
    assert found["retention_time_at_most_s"] == 2e3


def test_a_later_burst_does_not_hide_a_reset(imported):
    voltage = np.linspace(0, -3, 121)
    is_on = (voltage > -1.49) | (np.abs(voltage + 2.125) < 0.04)
    current = noisy(voltage / np.where(is_on, 400, 2e7))
    found = labctl.analyse(imported(text_of("V,I", voltage, current)), "switching")
    assert found["reset_drop_voltage_V"] == approx(-1.5)


@pytest.mark.parametrize("name", ["switching", "forming", "cycle-statistics", "conduction"])
def test_one_reading_is_no_sweep(run_of, name):
    with pytest.raises(labctl.Refused, match="holds no sweep"):
        labctl.analyse(run_of(voltage=[0.1], current=[1e-6]), name)
