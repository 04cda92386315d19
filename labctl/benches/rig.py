"""The simulated counterpart of a bench file: the device, its wiring and the emulators."""

import json
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from instruments.core.clock import Clock
from instruments.core.errors import Refused
from instruments.core.roles import Cost, Roles
from instruments.core.wiring import ArrayWiring, Terminal
from labctl.benches.bench_file import BenchFile, BenchSpec
from labctl.benches.emulated import analyser_ports, emulate
from labctl.benches.presets import Preset
from simulated_backends.arrays.bulk import SimulatedArray
from simulated_backends.arrays.oven import Oven
from simulated_backends.circuit.patch_panel import lines_of, rewire
from simulated_backends.circuit.sample import Circuit, Drive
from simulated_backends.devices.base import DeviceModel
from simulated_backends.emulators.base import Emulator
from simulated_backends.emulators.matrices.base import MatrixEmulator

Snapshot = dict[str, NDArray[Any]]


class Rig:
    """Everything on the far side of the cables."""

    def __init__(self, spec: BenchSpec, preset: Preset, clock: Clock, seed: int) -> None:
        self.clock = clock
        self.cost = Cost()
        self.circuit: Circuit | None = None
        self.array: SimulatedArray | None = None
        self.emulators: dict[str, Emulator] = {}  # by the names of BenchFile.addresses
        self.roles = Roles()  # those simulated in bulk, with no wire
        self._seeds = np.random.SeedSequence([seed, 0])
        self._rngs: list[np.random.Generator] = []
        model = preset.build()
        if spec.file.analyser:
            self.circuit = self._wire(spec, model)
            for name in spec.file.addresses():
                self.emulators[name] = emulate(name, spec.file, self.circuit, clock, self._rng())
            if spec.file.array:
                self._patch(spec.file, spec.file.array, _nodes(spec, model))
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
            lines_of(file.array.rows, file.array.columns, file.array.gates) if file.array else None
        )
        circuit = Circuit(model, {}, self._rng(), pins, self.cost)
        circuit.time = self.clock.now()
        for node, name in enumerate(names):
            terminal = file.terminals[name]
            circuit.wiring |= dict.fromkeys(analyser_ports(file, terminal), node)
            if terminal.buffer:
                (port,) = analyser_ports(file, Terminal(pulser=terminal.pulser))
                circuit.buffers[port] = terminal.buffer
            if terminal.ground:
                circuit.wiring[f"ground.{name}"] = node
                circuit.drive(f"ground.{name}", Drive(0.0))
        if file.pulses and file.pulses.series_resistor:
            circuit.series_resistance[0] = file.pulses.series_resistor
        return circuit

    def _patch(self, file: BenchFile, array: ArrayWiring, names: list[str]) -> None:
        """Let the matrix's relays decide which lines are on which source."""
        circuit, matrix = self.circuit, self.emulators["matrix"]
        assert circuit and isinstance(matrix, MatrixEmulator)
        inputs = [file.terminals[name].input or 0 for name in names]
        if array.ground:
            circuit.wiring["ground"] = len(inputs)
            circuit.drive("ground", Drive(0.0))
            inputs.append(array.ground)
        lines = lines_of(array.rows, array.columns, array.gates)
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
