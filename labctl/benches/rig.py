"""The simulated counterpart of a bench file: the device, its wiring and the emulators."""

import json
from functools import partial
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from instruments.core.clock import Clock
from instruments.core.errors import Refused
from instruments.core.roles import Cost, Roles
from instruments.core.wiring import ArrayWiring
from labctl.benches.bench_file import CABLE_CAPACITANCE, BenchFile, BenchSpec
from labctl.benches.driver_spec import EmulatedSetup, NamedInstrument
from labctl.benches.presets import Preset
from simulated_backends.arrays.bulk import SimulatedArray
from simulated_backends.arrays.oven import Oven
from simulated_backends.circuit.patch_panel import lines_of, rewire
from simulated_backends.circuit.sample import Circuit, Drive
from simulated_backends.devices.base import DeviceModel
from simulated_backends.emulators.base import Emulator
from simulated_backends.emulators.own_ports import with_own_ports

Snapshot = dict[str, NDArray[Any]]


class Rig:
    """Everything on the far side of the cables."""

    def __init__(self, spec: BenchSpec, preset: Preset, clock: Clock, seed: int) -> None:
        self.clock = clock
        self.cost = Cost()
        self.circuit: Circuit | None = None
        self.array: SimulatedArray | None = None
        self.emulators: dict[str, Emulator] = {}  # by the instruments' names
        self.roles = Roles()  # those simulated in bulk, with no wire
        self._seeds = np.random.SeedSequence([seed, 0])
        self._rngs: list[np.random.Generator] = []
        model = preset.build()
        drifts = spec.file.bulk_array is None or spec.file.bulk_array.drift
        self.ageing_note = model.ageing_note() if drifts else "The bench file turns drift off."
        if instruments := spec.instruments():
            self.circuit = self._wire(spec, model)
            self._emulate(spec, instruments, self.circuit, _nodes(spec, model))
        if spec.file.bulk_array:
            profile = spec.layout.profile
            self.array = spec.file.bulk_array.build(model, profile, clock, self.cost, self._rng())
            entropy = spec.file.entropy.build(spec.folder, clock, self.cost, self._rng())
            self.roles = Roles(array=self.array, entropy=entropy, thermal=Oven(self.array, entropy))

    def snapshot(self) -> Snapshot:
        parts = {
            "circuit": self.circuit.cells if self.circuit else {},
            "array": self.array.snapshot() if self.array else {},
        }
        rngs = json.dumps([rng.bit_generator.state for rng in self._rngs])
        state = {f"{part}.{name}": v for part, cells in parts.items() for name, v in cells.items()}
        return state | {"time": np.array(self.clock.now()), "rngs": np.array(rngs)}

    def restore(self, snapshot: Snapshot) -> None:
        def part(prefix: str) -> Snapshot:
            return {k.removeprefix(prefix): v for k, v in snapshot.items() if k.startswith(prefix)}

        self.clock.wait(float(snapshot["time"]) - self.clock.now())
        for rng, state in zip(self._rngs, json.loads(str(snapshot["rngs"])), strict=True):
            rng.bit_generator.state = state
        if self.circuit:
            self.circuit.cells, self.circuit.time = part("circuit."), self.clock.now()
        if self.array:
            self.array.restore(part("array."))

    def _rng(self) -> np.random.Generator:
        self._rngs.append(np.random.default_rng(self._seeds.spawn(1)[0]))
        return self._rngs[-1]

    def _wire(self, spec: BenchSpec, model: DeviceModel) -> Circuit:
        file, names = spec.file, _nodes(spec, model)
        pins = (
            lines_of(file.array.rows, file.array.columns, file.array.cell_gates)
            if file.array
            else None
        )
        circuit = Circuit(model, {}, self._rng(), pins, self.cost)
        circuit.time = self.clock.now()
        for node, name in enumerate(names):
            if file.terminals[name].ground:
                circuit.wiring[f"ground.{name}"] = node
                circuit.drive(f"ground.{name}", Drive(0.0))
        if file.pulses and file.pulses.series_resistor:
            circuit.series_resistance[0] = file.pulses.series_resistor
        return circuit

    def _emulate(
        self,
        spec: BenchSpec,
        instruments: list[NamedInstrument],
        circuit: Circuit,
        nodes: list[str],
    ) -> None:
        file = spec.file
        stated = (getattr(each.spec, "line_frequency", None) for each in instruments)
        mains = next(filter(None, stated), 50.0)
        options = (file.simulation and file.simulation.model_extra) or {}
        cable = file.simulation.cable_capacitance if file.simulation else CABLE_CAPACITANCE
        for position, each in enumerate(instruments):
            # Only the first source's ports have plain names, which keeps the usual bench quick.
            prefix = f"{each.name}/" if position and each.spec.is_source() else ""
            _cable(circuit, each, prefix, nodes, cable)
            seen = with_own_ports(circuit, prefix) if prefix else circuit
            setup = EmulatedSetup(seen, self.clock, self._rng(), each.terminals, mains, options)
            self.emulators[each.name] = each.spec.emulate(setup)
            if file.array and "matrix" in each.spec.roles:
                _patch(circuit, self.emulators[each.name], file, file.array, nodes)


def _cable(
    circuit: Circuit, instrument: NamedInstrument, prefix: str, nodes: list[str], farads: float
) -> None:
    for node, name in enumerate(nodes):
        if (terminal := instrument.terminals[name]).has_source:
            ports = [
                prefix + port for port in instrument.spec.ports(terminal, instrument.terminals)
            ]
            cabled = compress(ports, (terminal.smu, terminal.pulser, terminal.cmu))
            circuit.wiring |= dict.fromkeys(cabled, node)
            if terminal.pulser:  # an SMU's cable is guarded, and a capacitance unit's is shielded
                circuit.cable_capacitance[ports[1]] = farads
            if terminal.buffer:
                circuit.buffers[ports[1]] = terminal.buffer


def _patch(
    circuit: Circuit, matrix: Any, file: BenchFile, array: ArrayWiring, names: list[str]
) -> None:
    """Let the relays of a matrix's emulator decide which lines are on which source."""
    inputs = [file.terminals[name].input or 0 for name in names]
    if array.ground:
        circuit.wiring["ground"] = len(inputs)
        circuit.drive("ground", Drive(0.0))
        inputs.append(array.ground)
    lines = lines_of(array.rows, array.columns, array.cell_gates)
    matrix.on_change = partial(rewire, circuit, lines, inputs)
    matrix.on_change(matrix.closed)


def _nodes(spec: BenchSpec, model: DeviceModel) -> list[str]:
    """The terminal on each node: the model's in its order, then those of unselected lines."""
    profile, array = spec.layout.profile, spec.file.array
    names = [profile.drive, profile.reference, *filter(None, [profile.gate])]
    if len(names) < len(model.terminals):
        raise Refused(f"The model '{model.name}' has a gate. Name its terminal as device.gate.")
    if array and len(names) > len(model.terminals):
        raise Refused(f"The array has gates, and the model '{model.name}' has none.")
    others = [name for name in spec.file.terminals if name not in names] if array else []
    return names[: len(model.terminals)] + others
