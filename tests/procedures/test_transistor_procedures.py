"""The transistor's procedures, from the driver to the summary."""

import numpy as np
import pytest

import labctl
from labctl import Refused

ANALYSERS = ["b1500", "k4200"]
BENCH = "sim:b1500:transistor"


def test_the_4200_gives_the_same_loop_and_curves(measure):
    found = {}
    for analyser in ANALYSERS:
        bench = f"sim:{analyser}:transistor"
        loop = measure("transfer", bench, points=16).summary
        curves = measure("output", bench, gate_voltages="1,2", points=6).summary
        names = ("sweep_rate_V_per_s", "hysteresis_V", "on_current_A")
        found[analyser] = [*map(loop.get, names), *curves["largest_current_A"]]
    assert found["k4200"] == pytest.approx(found["b1500"], rel=0.1)
    assert found["b1500"][1] > 0.3


def test_the_digitiser_and_the_smus_agree_on_a_train(measure):
    train = {"pulses": 3, "width": 0.02, "interval": 0.03, "tail": 0.1, "current_range": 1e-5}
    smus, digitiser = (measure("epsc", f"sim:{a}:transistor", **train) for a in ANALYSERS)
    assert (smus.summary["instrument"], digitiser.summary["instrument"]) == ("smu", "digitiser")
    assert smus.streams["pulses"]["interval"][1:] == pytest.approx(0.03, abs=1e-3)
    peaks = [run.streams["pulses"]["peak_current"] for run in (smus, digitiser)]
    assert peaks[1] == pytest.approx(peaks[0], rel=0.07)


def test_the_stored_timing_is_what_the_gate_got(rigged):
    bench, rig = rigged(BENCH)
    drive, edges = rig.circuit.drive, []

    def watched(port, setting):
        high = setting is not None and setting.voltage > 1
        if rig.circuit.wiring.get(port) == 2 and high != len(edges) % 2:
            edges.append(rig.circuit.time)
        drive(port, setting)

    rig.circuit.drive = watched
    with bench:
        run = labctl.run("ppf", bench, intervals="1ms,40ms", current_range=1e-5)
    widths, gaps = np.diff(edges)[::2], np.diff(edges)[1::4]
    assert widths == pytest.approx(0.01, abs=0.5e-3)
    assert run.streams["ppf"]["interval"] == pytest.approx(gaps, abs=0.5e-3)
    assert run.cost["pulses"] == len(widths) == 4
    assert gaps[0] > 5e-3  # the SMUs could not make the 1 ms that was asked for


def test_the_plan_counts_the_gate_pulses_of_smus_with_the_trial_pair():
    with labctl.open_bench(BENCH, seed=1) as bench:
        assert labctl.make_procedure("ppf", bench, intervals="20ms,40ms").check().pulses == 6


def test_an_interval_too_short_for_the_smus_is_refused_before_any_pulse(rigged):
    bench, rig = rigged(BENCH)
    with bench, pytest.raises(Refused, match="between pulses"):
        labctl.run("epsc", bench, pulses=2, interval="2 ms")
    assert rig.circuit.cells["adsorbed"] == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize(
    ("name", "bench", "values", "reason"),
    [
        ("transfer", "sim:b1500:fe-diode", {}, "with a gate"),
        ("epsc", "sim:b1500:resistor", {}, "with a gate"),
        ("output", BENCH, {"gate_voltages": 0}, "same voltage"),
        ("transfer", BENCH, {"stop": 11}, "outside the device's limits"),
        ("transfer", BENCH, {"rate": 1000}, "Lower rate"),
        ("output", BENCH, {"bias": "gate=1"}, "bias cannot hold"),
        ("epsc", BENCH, {"instrument": "digitiser"}, "4225-PMU"),
        ("epsc", BENCH, {"width": "10 us"}, "multiple of 100"),
        ("stdp", BENCH, {"slot": "50 ms"}, "slot must hold"),
        ("impedance", BENCH, {"frequencies": "100,300"}, "No instrument covers"),
        ("impedance", BENCH, {"frequencies": "1e8"}, "frequency"),
    ],
)
def test_refusals_give_the_reason(measure, name, bench, values, reason):
    with pytest.raises(Refused, match=reason):
        measure(name, bench, **values)


@pytest.mark.parametrize("bench", [BENCH, "sim:k4200:fe-diode"])
def test_stdp_potentiates_when_the_presynaptic_spike_leads(measure, bench):
    run = measure("stdp", bench, slots=2, cycles=1, priming=4)
    window = run.streams["stdp"]
    assert window["delay"] == pytest.approx(np.array([2, -2, 1, -1]) * run.parameters["slot"], 0.1)
    far_up, far_down, up, down = window["change"]
    assert up > max(far_up, 0.03)
    assert down < min(far_down, -0.03)


@pytest.mark.parametrize(("analyser", "within"), [("b1500", 0.05), ("k4200", 0.08)])
def test_both_methods_give_the_gate_stacks_formula(rigged, analyser, within):
    bench, rig = rigged(f"sim:{analyser}:transistor")
    with bench:
        run = labctl.run(
            "impedance", bench, frequencies="0.7,40,200,1e3,1e5", voltages=2, periods=1
        )
    model, spectrum = rig.circuit.model, run.streams["impedance"]
    j_omega = 2j * np.pi * spectrum["frequency"]
    farads = (
        model.depleted_capacitance
        + model.accumulation_capacitance / (1 + j_omega * model.accumulation_time)
        + model.double_layer_capacitance / (1 + j_omega * model.double_layer_time)
    )
    leakage = model.leakage_current / model.leakage_voltage * np.cosh(2 / model.leakage_voltage)
    expected = 1 / (rig.circuit.cells["size"] * (leakage + j_omega * farads))
    assert spectrum["resistance"] + 1j * spectrum["reactance"] == pytest.approx(expected, within)
    assert sorted(spectrum["frequency"]) == [0.7, 1e3, 1e5]
    assert run.summary["frequencies_not_covered_Hz"] == [40, 200]


def test_impedance_of_a_two_terminal_device(measure):
    spectrum = measure("impedance", "sim:b1500:resistor", frequencies="2,1e4").streams["impedance"]
    assert spectrum["resistance"] == pytest.approx([1e4, 1e4], rel=0.005)
    assert spectrum["reactance"] == pytest.approx([0, 0], abs=50)
    assert abs(spectrum["capacitance"][1]) < 4 * spectrum["capacitance_error"][1] < 1e-8


def test_arrhenius_takes_the_summaries_of_several_runs(measure):
    pulse = {"amplitude": 1, "width": 1, "tail": 1.5}
    cold, warm = (measure("epsc", BENCH, temperature=each, **pulse) for each in (0, 50))
    result = labctl.analyse(cold, "arrhenius", others=str(warm.path))
    ratio = cold.summary["decay_time_s"] / warm.summary["decay_time_s"]
    energy = 8.617e-5 * np.log(ratio) / (1 / 273.15 - 1 / 323.15)
    assert result["activation_energy_eV"] == pytest.approx(energy, rel=0.05)
    with pytest.raises(Refused, match="no number"):
        labctl.analyse(cold, "arrhenius", others=str(warm.path), value="missing")


def test_halving_the_solvers_step_changes_nothing(rigged):
    found = []
    for share in (1, 0.5):
        bench, rig = rigged(BENCH)
        rig.circuit.resolution *= share
        with bench:
            slow_edges = {"set_pulses": 2, "reset_pulses": 1, "edge": "30 ms"}
            reads = labctl.run("pulse", bench, **slow_edges).streams["pulse"]["conductance"]
            peak = labctl.run("epsc", bench, tail=0.1).summary["last_peak_A"]
        found.append([*reads, peak])
    assert found[1] == pytest.approx(found[0], rel=0.01)
