"""A fault at every message of a run in turn."""

from dataclasses import replace

import numpy as np
import pytest

import labctl
from instruments.core.clock import VirtualClock
from labctl.benches.bench_file import read_bench
from labctl.benches.connect import open_rig
from labctl.benches.rig import Rig
from simulated_backends.emulators.faults import FAULTS, Faulty

RUNS = {
    "iv": {"stop": 1, "points": 3, "delay": 0.3},
    "pulse": {"set_pulses": 1, "reset_pulses": 0, "set_amplitude": 2, "set_width": 1e-3},
}


class Rows:
    """Stands in for the file, which has tests of its own."""

    def __init__(self):
        self.blocks = []

    def record(self, stream, /, **columns):
        self.blocks.append(columns)

    def column(self, name):
        return np.concatenate([[], *(block[name] for block in self.blocks)])


def attempt(plan, analyser, name, fault=None, position=0):
    rig = Rig(plan, plan.preset, VirtualClock(), 1)
    emulator = rig.emulators[analyser]
    faulty = rig.emulators[analyser] = Faulty(
        emulator, rig.clock, {"b1500": 100, "k4200": -992}[analyser]
    )
    bench = open_rig(plan, rig, 1)
    pulses, run = [], rig.circuit.run

    def count_pulses(duration, ramp_to=None, *others):
        pulses.extend(
            port
            for port, level in (ramp_to or {}).items()
            if level > 1.5 > rig.circuit.drives[port].voltage
        )
        return run(duration, ramp_to, *others)

    rig.circuit.run = count_pulses
    procedure = labctl.make_procedure(name, bench, **RUNS[name])
    procedure.sink = rows = Rows()
    procedure.should_stop = lambda: False
    first, error = faulty.messages, None
    if fault:
        faulty.inject(fault, after=position)
    try:
        procedure.execute()
    except labctl.InstrumentError as raised:
        error = raised
    return faulty.messages - first, rows, len(pulses), error, emulator.outputs_on


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("name", RUNS)
@pytest.mark.parametrize("analyser", ["b1500", "k4200"])
def test_no_fault_stores_a_wrong_value_repeats_a_pulse_or_leaves_an_output_on(
    analyser, name, fault, request
):
    plan = read_bench(f"sim:{analyser}:resistor")
    plan = replace(
        plan, file=plan.file.model_copy(update={"scope": None, "matrix": None, "thermal": None})
    )
    messages, clean, pulses, error, _ = attempt(plan, analyser, name)
    assert (error, pulses) == (None, name == "pulse")
    complete = clean.column("voltage")
    # Each fault takes its turn at the positions. With --exhaustive, each has them all.
    stride = 1 if request.config.getoption("--exhaustive") else len(FAULTS) * (1 + messages // 100)
    for position in range(FAULTS.index(fault) % stride, messages, stride):
        _, rows, pulses, error, outputs_on = attempt(plan, analyser, name, fault, position)
        assert position < messages - 6 or len(rows.column("voltage")) == len(complete)
        where = f"at message {position}: {error}"
        voltage = rows.column("voltage")
        assert voltage == pytest.approx(complete[: len(voltage)], abs=1e-3), where
        assert rows.column("current") == pytest.approx(voltage / 1e4, abs=5e-7), where
        assert error or len(voltage) == len(complete), where
        assert pulses <= 1, where
        if outputs_on:
            assert fault == "unplugged", where
            assert "OUTPUTS MAY STILL BE ON" in str(error), where


def test_a_dropped_link_leaves_a_failed_file_with_its_rows(sim_bench):
    bench = sim_bench("sim:b1500:resistor", fault="dropped link", after=60)
    with pytest.raises(labctl.InstrumentError, match="connection was lost"):
        labctl.run("iv", bench, stop=1, out="dropped.h5")
    run = labctl.load("dropped.h5")
    assert run.status == "failed"
    assert 40 < run.streams["iv"].rows < 60
    assert "connection was lost" in run.log
    assert labctl.run("iv", bench, stop=1, points=3).status == "finished"
