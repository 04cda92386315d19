"""Cells in series with a transistor, alone and in an array with shared gate lines."""

import runpy
from pathlib import Path

import numpy as np
import pytest

import labctl
from labctl import Refused
from labctl.storage.bundled_data import data_folder
from simulated_backends.devices.base import Stimulus

ONE_CELL = """
simulated = true
analyser = { model = "k4200", address = "GPIB0::17::INSTR" }
pulses = { voltage_limit = "5 V", series_transistor = true }
simulation = { device = "cell.toml" }
[terminals]
top = { smu = 1, pulser = 1 }
bottom = { smu = 2, pulser = 2 }
gate = { smu = 3, pulser = 3 }
"""


def one_cell(parameters=""):
    Path("cell.toml").write_text(f'extends = "1t1r"\n[parameters]\n{parameters}')
    Path("bench.toml").write_text(ONE_CELL)
    return "bench.toml"


def small_array(without=""):
    lines = (data_folder("benches") / "k4200-1t1r.toml").read_text("utf-8").splitlines()
    small = {"rows": "[1, 2]", "columns": "[13, 14]", "gates": "[25, 26]"}
    for n, line in enumerate(lines):
        name = line.split(" = ")[0]
        lines[n] = f"{name} = {small[name]}" if name in small else line * (name != without)
    Path("array.toml").write_text("\n".join([*lines, '[simulation]\ndevice = "1t1r"']), "utf-8")
    return "array.toml"


@pytest.mark.parametrize("read_mode", ["fast", "smu"])
def test_the_set_gate_chooses_the_on_state(measure, read_mode):
    pulses = {"set_pulses": 1, "reset_pulses": 0, "set_amplitude": 2, "set_width": 1e-4}
    low, high = (
        measure("pulse", one_cell(), set_gate=gate, read_mode=read_mode, **pulses).streams["pulse"]
        for gate in (0.8, 1.2)
    )
    assert low["conductance"][1] == pytest.approx(80e-6, rel=0.35)
    assert high["conductance"][1] == pytest.approx(375e-6, rel=0.35)


def test_each_half_of_a_loop_has_its_own_gate(measure):
    """At 0.9 V the transistor passes K/2 × (0.4 V)² = 160 µA, and at −2 V it stays shut."""
    rows = measure("iv", one_cell(), set_gate=0.9, reset_gate=-2, points=21).streams["iv"]
    assert rows["current"].max() == pytest.approx(160e-6, rel=0.15)
    assert rows["current"].min() > -1e-6


def test_pulsed_forming_ends_with_the_pulse_that_forms_the_cell(measure):
    run = measure("forming", one_cell("formed = false"), mode="pulsed", points=16, width=1e-3)
    conducts = run.streams["reads"]["conductance"] > 1e-7
    assert conducts.tolist() == [False] * (run.cost["pulses"] - 1) + [True]
    assert run.summary["forming_voltage_V"] == run.streams["reads"]["amplitude"][-1] > 1.5


def test_forming_pulses_need_something_to_limit_them(measure):
    with pytest.raises(Refused, match="Nothing would limit"):
        measure("forming", "sim:k4200:rram-pristine", mode="pulsed")


@pytest.mark.parametrize("read_mode", ["fast", "smu"])
def test_a_cell_is_set_and_reset_alone_though_it_shares_its_lines(rigged, read_mode):
    bench, rig = rigged(small_array())

    def truth():
        at = Stimulus(0.2, gate=2.5)
        return rig.circuit.model.current(rig.circuit.cells, at) / 0.2

    with bench:
        bench.context.read_mode, before = read_mode, truth()
        on = bench.array.pulse_and_read(1, 1.6, 1e-6, 32).conductance
        assert on == pytest.approx(truth()[1], rel=0.03)
        bench.array.pulse([0], 1.6, 1e-6, 32)
        between = truth()
        off = bench.array.pulse_and_read(1, -1.95, 1e-6, 32).conductance
    assert on > 2 * off
    assert between[2:] == pytest.approx(before[2:], rel=0.02)
    assert np.delete(truth(), 1) == pytest.approx(np.delete(between, 1), rel=0.02)


def test_a_reset_that_would_open_the_rows_transistors_is_refused():
    with labctl.open_bench(small_array(without="other_gates"), seed=1) as bench:
        with pytest.raises(Refused, match="Wire a terminal 'other_gates'"):
            bench.array.pulse(0, -1.95, 1e-6)
        assert bench.cost.pulses == 0


@pytest.mark.slow
def test_the_training_script_leaves_out_only_the_step_that_was_cut_off(monkeypatch):
    script = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "train_1t1r.py"))
    script["main"].__globals__["BARS"] = np.eye(2, 1, dtype=np.float32)  # four cells
    apply, calls = labctl.ArrayWeights.apply, []

    def cut_off(weights):
        calls.append(apply(weights))
        if len(calls) == 2:
            raise labctl.Aborted
        return calls[-1]

    monkeypatch.setattr(labctl.ArrayWeights, "apply", cut_off)
    with labctl.serve(small_array(), seed=1) as served:
        bench = served.write_bench("served.toml")
        with pytest.raises(labctl.Aborted):
            script["main"]("first.h5", bench, steps=4)
        run = script["main"]("second.h5", bench, "first.h5", steps=4)
    assert run.streams["steps"]["step"].tolist() == [2, 3]
    assert run.summary["read_mode"] == "fast"
