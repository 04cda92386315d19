"""An analysis answers for data of its own kind, and refuses all other."""

from contextlib import suppress

import numpy as np
import pytest
from pytest import approx

from labctl import Refused, Result, Value, analyse, result_of
from labctl.analysis.core.registry import all_analyses
from labctl.analysis.figures import evidence_of
from labctl.plugins.procedures import NETWORKS, all_procedures

SWEEP = "switching cycle-statistics forming resistance"
TRAIN = "pulse-response state-count"
# Each procedure's defaults, shortened, and the analyses whose kind of data it records.
# fmt: off
RUNS = {
    "array-map": ({"cells": 200}, "array-defects"),
    "contact": ({}, "decay noise"),
    "cv": ({"step": 0.2}, "cv"),
    "endurance": ({"cycles": 2}, "endurance"),
    "entropy": ({"bits": 1024, "bench": "sim:b1500:fe-diode-pad"}, "entropy"),
    "epsc": ({"tail": "2 s"}, "epsc decay"),
    "fatigue": ({"cycles": 2}, "fatigue polarisation pulse-energy resistance"),
    "find-switching": ({"start": 0.8}, "find-switching"),
    "forming": ({"points": 41}, SWEEP),
    "impedance": ({"frequencies": "1e3:1e6:7:log"}, "equivalent-circuit"),
    "iv": ({"points": 21}, SWEEP + " conduction"),
    "kinetics": ({"amplitudes": 1.5, "widths": "1us"}, "kinetics"),
    "noise": ({"samples": 128}, "noise"),
    "output": ({"points": 5}, "output"),
    "ppf": ({"intervals": "10ms,1s"}, "ppf decay"),
    "program": ({"cells": 200, "levels": "profile"}, "array-defects state-separation"),
    "pulse": ({"set_pulses": 8, "reset_pulses": 8}, TRAIN + " nonlinearity"),
    "pulse-cells": ({"cells": 200}, "array-defects"),
    "pulse-iv": ({"points": 6}, TRAIN + " pulse-switching"),
    "pulse-stream": ({"patterns": "01,11", "repeats": 1}, "stream-levels pulse-energy resistance"),
    "pund": ({"samples": 200}, "polarisation pulse-energy resistance"),
    "pv-loop": ({"cycles": 1}, "pv-loop resistance"),
    "read": ({}, "read retention decay noise"),
    "read-disturb": ({"reads": 1000}, "read-disturb"),
    "relaxation": ({"repeats": 1}, "relaxation pulse-energy"),
    "retention": ({"points": 9}, "retention decay noise"),
    "scope-noise": ({"samples": 1000}, "noise"),
    "stdp": ({"slots": 3, "cycles": 1, "priming": 0}, "stdp"),
    "transfer": ({"points": 10}, "transfer"),
    "waveform": ({}, SWEEP + " conduction waveform"),
}
# fmt: on


def test_every_measurement_is_in_the_table():
    built_in = {n for n, kind in all_procedures().items() if kind.__module__[:11] == "procedures."}
    assert built_in - set(NETWORKS) == RUNS.keys()


def units_of(result):
    return {each.key: each.unit for each in result.flat() if isinstance(each, Value) and each.unit}


@pytest.mark.parametrize("procedure", RUNS)
def test_only_the_analyses_of_its_kind_answer_for_a_run(measure, procedure):
    values, expected = RUNS[procedure]
    run, answered = measure(procedure, **values), set()
    for name in all_analyses():
        with suppress(Refused):
            result = result_of(run, name)
            assert units_of(Result.from_summary(result.summary())) == units_of(result)
            assert any(len(mark.x) for panel in result.figure.panels for mark in panel.marks)
            answered.add(name)
    assert answered == set(expected.split())
    declared = all_procedures()[procedure](**run.parameters).declare_analyses()
    drawn = (answered & set(declared)) - {"resistance"}  # no straight line fits a loop
    assert dict(evidence_of(run, [])).keys() == drawn


def noise(count, size):
    return np.random.default_rng(5).normal(0, size, count)


RAMP = np.r_[np.linspace(0, 2, 101), np.linspace(2, 0, 101)]
RELAY = RAMP / np.where(np.arange(202) < 50, 1e5, 1e3)


@pytest.mark.parametrize(
    "shaped",
    [
        lambda values: np.pad(values, 2000),  # a scope's record of a fast triangle
        lambda values: np.repeat(values, 10),  # several readings of each step
    ],
)
def test_sweeps_that_rest_or_dwell_are_still_sweeps(run_of, shaped):
    result = analyse(run_of(voltage=shaped(RAMP), current=shaped(RELAY)), "switching")
    assert result["on_off_ratio"] == approx(100)


def test_many_sweeps_of_three_points_are_not_taken_for_pulses(run_of):
    voltage = np.tile([0, 0.5, 1, 1, 0.5, 0], 30)
    result = analyse(run_of(voltage=voltage, current=voltage / 1e4), "switching")
    assert result["switching_mode"] == "did not switch"


def test_a_high_forming_sweep_does_not_make_the_later_ones_look_flat(run_of):
    voltage, current = np.r_[6 * RAMP, np.tile(RAMP, 50)], np.tile(RELAY, 51)
    result = analyse(run_of(voltage=voltage, current=current), "switching")
    assert (result["forming_voltage_V"], result["set_voltage_V"]) == approx((6, 1))


def test_the_waveform_of_growing_pulses_is_no_sweep(run_of):
    voltage = np.outer(RAMP, np.pad(np.ones(10), 5)).ravel() + noise(4040, 0.003)
    with pytest.raises(Refused, match="waveform of pulses"):
        analyse(run_of(voltage=voltage, current=voltage / 1e3), "switching")


def test_triangular_pund_is_no_switching_loop(run_of):
    voltage = np.concatenate([sign * RAMP for sign in (1, 1, -1, -1)])
    peak = 8 * np.exp(-(((np.arange(202) - 50) / 10) ** 2))
    current = 50 * np.gradient(voltage) + np.r_[peak, 0 * peak, -peak, 0 * peak]
    with pytest.raises(Refused, match="capacitor"):
        analyse(run_of(voltage=voltage, current=1e-5 * current), "switching")


def test_a_cell_that_sets_again_at_the_same_voltage_was_formed_already(run_of):
    run = run_of(voltage=np.tile(RAMP, 2), current=np.tile(RELAY, 2))
    assert "formed already" in analyse(run, "forming")["forming"]


@pytest.mark.parametrize(
    "current", [np.arange(4000) < 1500, noise(4000, 0.01).cumsum()], ids=["step", "random walk"]
)
def test_what_is_not_a_decay_gets_no_time_constant(run_of, current):
    run = run_of(time=np.arange(4000.0), current=5 + current + noise(4000, 0.01))
    assert analyse(run, "decay", start=0)["decay"] == "no decay found"


def test_a_decay_under_white_noise_keeps_its_time_constant(run_of):
    time = np.arange(4000.0)
    run = run_of(time=time, current=np.exp(-time / 500) + noise(4000, 0.3))
    assert analyse(run, "decay", start=0)["decay_time_s"] == approx(500, rel=0.15)


def test_noise_is_no_response_to_pulses(run_of):
    result = analyse(run_of(conductance=1 + noise(5000, 0.1)), "nonlinearity")
    assert result["potentiation"] == result["depression"] == "the reads have no such train"


def test_a_swept_gate_gives_no_postsynaptic_current(run_of):
    with pytest.raises(Refused, match="swept"):
        analyse(run_of(time=np.arange(202.0), gate_voltage=RAMP, current=RELAY), "epsc")


@pytest.mark.parametrize(("spaced", "code"), [(np.linspace, 0), (np.geomspace, 2)])
def test_imported_reads_are_a_pulse_train_unless_they_are_log_spaced(cli, spaced, code):
    rows = np.c_[spaced(1, 1e4, 40), 1e-5 * (1 + np.exp(-np.arange(40) / 10))]
    np.savetxt("reads.csv", rows, delimiter=",", header="Time (s),Conductance (S)", comments="")
    assert cli("import", "reads.csv", "--out", "reads.h5").code == 0
    assert cli("analyze", "reads.h5", "nonlinearity").code == code
