"""Faults in each kind of request, also on source meters and the 4200's other bus and software."""

from dataclasses import replace

import numpy as np
import pytest

import labctl
from instruments.core.clock import VirtualClock
from instruments.core.requests import ImpedanceSweep, PulseTrain, Sampling, Sweep, Waveform
from instruments.core.sequences import FastReads, PulseStep, ReadStep, Sequence
from labctl.benches.bench_file import Simulation, read_bench
from labctl.benches.connect import open_rig
from labctl.benches.rig import Rig
from simulated_backends.emulators.faults import FAULTS, Faulty

STEP = Waveform((0, 1e-6, 9e-6, 10e-6), {"top": (0, 2, 2, 0)}, 1, 1e-3, 2e-6)
STEPS = Sequence((PulseStep("top", 2, 1e-3), ReadStep("top", 0.5, 1e-4)), 1, FastReads(1e-4, 1e-3))
GPIB = {"address": "GPIB0::17::INSTR"}
VARIANTS = {
    "b1500": ("b1500", {}, "1.13"),
    "b1500 binary": ("b1500", {"binary": True}, "1.13"),
    "WGFMU": ("b1500-wgfmu", {}, "1.13"),
    "socket": ("k4200", {}, "1.13"),
    "GPIB": ("k4200", GPIB, "1.13"),
    "older socket": ("k4200", {}, "1.12"),
    "older GPIB": ("k4200", GPIB, "1.12"),
}
METERS = "k2400", "k2450", "k2600"
WORK = {
    "sweep": lambda bench: bench.smu.sweep(Sweep("top", 0.5, 1, 3, 1e-3, delay=0.3)),
    "sampling": lambda bench: bench.smu.sample(Sampling("top", 1, 1e-3, 0.3, 3)),
    "quick sweep": lambda bench: bench.smu.sweep(Sweep("top", 0.5, 1, 3, 1e-3)),
    "pulse": lambda bench: bench.pulser.fire(PulseTrain("top", 2, 5e-3)) or (),
    "capture": lambda bench: bench.digitiser.capture(STEP),
    "sequence": lambda bench: bench.play(STEPS),
    "impedance": lambda bench: bench.impedance.measure(ImpedanceSweep("top", (1e4, 1e5), 0.5)),
}
CASES = {
    "b1500": ("sampling", "impedance"),
    "b1500 binary": ("sampling",),
    "WGFMU": ("pulse", "capture", "sequence"),
    "socket": ("sampling", "capture", "impedance"),
    "GPIB": ("sweep", "sampling", "pulse", "capture", "impedance"),
    "older socket": ("sweep", "pulse"),
    "older GPIB": ("sweep", "pulse", "impedance"),
    "k2400": ("sweep", "quick sweep", "sampling", "pulse"),
    "k2450": ("sweep", "sampling", "pulse"),
    "k2600": ("sweep", "sampling", "pulse"),
}


def plan_of(variant):
    if variant in METERS:
        plan = read_bench(f"sim:{variant}:resistor")
        return replace(plan, file=plan.file.model_copy(update={"thermal": None}))
    model, settings, clarius = VARIANTS[variant]
    plan = read_bench(f"sim:{model}:resistor")
    changes = dict.fromkeys(("scope", "matrix", "thermal")) | {
        "analyser": plan.file.analyser.model_copy(update=settings),
        "simulation": Simulation(device="resistor", clarius=clarius),
    }
    return replace(plan, file=plan.file.model_copy(update=changes))


def attempt(plan, work, fault=None, position=0):
    rig = Rig(plan, plan.preset, VirtualClock(), 1)
    ((model, emulator),) = rig.emulators.items()
    faulty = rig.emulators[model] = Faulty(emulator, rig.clock, 100 if model == "b1500" else -992)
    bench = open_rig(plan, rig, 1)
    first, values, error = faulty.messages, [], None
    if fault:
        faulty.inject(fault, after=position)
    try:
        for block in WORK[work](bench):
            values.extend(block.impedance if work == "impedance" else block.current["top"])
        bench.make_safe()
    except labctl.InstrumentError as raised:
        error = raised
    return faulty.messages - first, np.array(values), rig.cost.energy, error, emulator.outputs_on


@pytest.mark.parametrize(("variant", "work"), [(v, w) for v, works in CASES.items() for w in works])
def test_no_fault_gives_a_wrong_value_a_second_pulse_or_a_live_output(variant, work, request):
    plan = plan_of(variant)
    messages, clean, one_pulse, error, _ = attempt(plan, work)
    assert error is None
    assert len(clean) or work == "pulse"
    trials = [(fault, position) for position in range(messages) for fault in FAULTS]
    # 61 shares no factor with the number of faults, so each takes its turn.
    for fault, position in trials[:: 1 if request.config.getoption("--exhaustive") else 61]:
        _, values, energy, error, outputs_on = attempt(plan, work, fault, position)
        where = f"{fault} at message {position}: {error}"
        assert values == pytest.approx(clean[: len(values)], rel=0.01, abs=2e-6), where
        assert error or len(values) == len(clean), where
        if work in ("pulse", "capture", "sequence"):
            assert energy < 1.01 * one_pulse, where
            assert error or energy > 0.99 * one_pulse, where
        if outputs_on:
            assert fault == "unplugged", where
            assert "OUTPUTS MAY STILL BE ON" in str(error), where
