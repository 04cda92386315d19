"""Builds the simulated counterpart of a bench file: the device, its wiring and the emulators."""

from dataclasses import dataclass, field

import numpy as np

from instruments.clock import Clock
from instruments.errors import Refused
from instruments.roles import Cost, Roles
from labctl.benches.bench_file import BenchPlan, BulkArray
from labctl.benches.presets import Preset, load_preset
from simulated_backends.array import SimulatedArray
from simulated_backends.circuit import Circuit, Drive
from simulated_backends.devices.base import DeviceModel
from simulated_backends.emulators.b1500 import B1500Emulator
from simulated_backends.emulators.base import Emulator
from simulated_backends.entropy import SimulatedEntropy


@dataclass
class Rig:
    """Everything on the far side of the cables."""

    circuit: Circuit | None = None
    emulators: dict[str, Emulator] = field(default_factory=dict)
    roles: Roles = field(default_factory=Roles)  # those simulated in bulk, with no wire


def build_rig(plan: BenchPlan, preset: Preset, clock: Clock, cost: Cost, seed: int) -> Rig:
    rng = np.random.default_rng([seed, 0])
    model = preset.build()
    rig = Rig()
    if plan.file.analyser:
        rig.circuit = _circuit(plan, model, cost, rng.spawn(1)[0])
        rig.emulators["b1500"] = _b1500(plan, rig.circuit, clock, rng.spawn(1)[0])
    if plan.file.bulk_array:
        rig.roles = _bulk_roles(plan, plan.file.bulk_array, model, clock, cost, rng)
    return rig


def _circuit(plan: BenchPlan, model: DeviceModel, cost: Cost, rng: np.random.Generator) -> Circuit:
    assert plan.file.analyser
    profile, analyser = plan.layout.profile, plan.file.analyser.model
    names = (profile.drive, profile.reference, profile.gate)[: len(model.terminals)]
    if None in names:
        raise Refused(f"The model '{model.name}' has a gate. Name its terminal as device.gate.")
    circuit = Circuit(model, {}, rng, cost=cost)
    for node, name in enumerate(names):
        terminal = plan.file.terminals[str(name)]
        for channel in filter(None, (terminal.smu, terminal.pulser)):
            circuit.wiring[f"{analyser}.{channel}"] = node
        if terminal.ground:
            circuit.wiring[f"ground.{name}"] = node
            circuit.drive(f"ground.{name}", Drive(0.0))
    if plan.file.pulses and plan.file.pulses.series_resistor:
        circuit.series_resistance[0] = plan.file.pulses.series_resistor
    return circuit


def _b1500(plan: BenchPlan, circuit: Circuit, clock: Clock, rng: np.random.Generator) -> Emulator:
    """Fitted with the modules that the wiring calls for."""
    terminals = plan.file.terminals.values()
    modules = {each.pulser // 100: "B1525A" for each in terminals if each.pulser}
    modules |= {each.smu: "B1517A" for each in terminals if each.smu}
    selectors = {
        each.selector: (each.smu, each.pulser)
        for each in terminals
        if each.selector is not None and each.smu and each.pulser
    }
    return B1500Emulator(circuit, clock, rng, modules, selectors)


def _bulk_roles(
    plan: BenchPlan,
    table: BulkArray,
    model: DeviceModel,
    clock: Clock,
    cost: Cost,
    rng: np.random.Generator,
) -> Roles:
    profile = plan.layout.profile
    array_rng, entropy_rng = rng.spawn(2)
    array = SimulatedArray(
        model,
        table.rows * table.columns,
        profile.need("read.voltage"),
        profile.read.time,
        clock,
        cost,
        array_rng,
        table.converter_bits,
    )
    source = load_preset(table.entropy_device, plan.folder)
    voltages = source.device.need("entropy_voltage")
    entropy = SimulatedEntropy(
        source.build(), table.entropy_sources, voltages, clock, cost, entropy_rng
    )
    return Roles(array=array, entropy=entropy)
