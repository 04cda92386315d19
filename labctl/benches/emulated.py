"""Emulators fitted out as a bench file calls for. Each is imported only when it is needed."""

import numpy as np

from instruments.core.clock import Clock
from instruments.core.errors import Refused
from instruments.core.wiring import Terminal
from labctl.benches.bench_file import BenchFile
from labctl.benches.own_analysers import OWN_ANALYSERS
from simulated_backends.circuit.sample import Circuit
from simulated_backends.emulators.base import Emulator


def emulate(
    name: str, file: BenchFile, circuit: Circuit, clock: Clock, rng: np.random.Generator
) -> Emulator:
    if own := OWN_ANALYSERS.get(name):
        if own.emulator is None:
            raise Refused(f"The driver for '{name}' has no emulator, so it cannot be simulated.")
        return own.emulator(circuit, clock)
    return _BUILDERS[name](file, circuit, clock, rng)


def analyser_ports(file: BenchFile, terminal: Terminal) -> list[str]:
    """The circuit's names for the channels that are cabled to a terminal."""
    assert file.analyser
    if (model := file.analyser.model) == "b1500":
        cmu = f"b1500.{_cmu_slot(file)}{'.low' if terminal.cmu == 'low' else ''}"
        ports = (f"b1500.{terminal.smu}", f"b1500.{terminal.pulser}", cmu)
    else:
        ports = (
            f"{model}.smu{terminal.smu}",
            f"{model}.pmu{terminal.pulser}",
            f"{model}.cvu.{terminal.cmu}",
        )
    cabled = (terminal.smu, terminal.pulser, terminal.cmu)
    return [port for port, channel in zip(ports, cabled, strict=True) if channel]


def _b1500_modules(file: BenchFile) -> dict[int, str]:
    terminals = file.terminals.values()
    modules = {each.pulser // 100: "B1525A" for each in terminals if each.pulser}
    return modules | {each.smu: "B1517A" for each in terminals if each.smu}


def _cmu_slot(file: BenchFile) -> int:
    return max(set(range(1, 11)) - _b1500_modules(file).keys(), default=10)


def _b1500(file: BenchFile, circuit: Circuit, clock: Clock, rng: np.random.Generator) -> Emulator:
    from simulated_backends.emulators.b1500 import B1500Emulator

    terminals, modules = file.terminals.values(), _b1500_modules(file)
    if any(each.cmu for each in terminals):
        modules[_cmu_slot(file)] = "B1520A"
    selectors = {
        each.selector: (each.smu, each.pulser)
        for each in terminals
        if each.selector is not None and each.smu and each.pulser
    }
    return B1500Emulator(circuit, clock, rng, modules, selectors)


def _k4200(file: BenchFile, circuit: Circuit, clock: Clock, rng: np.random.Generator) -> Emulator:
    from simulated_backends.emulators.k4200 import K4200Emulator

    assert file.analyser
    terminals = file.terminals.values()
    return K4200Emulator(
        circuit,
        clock,
        rng,
        smus=max(2, *(each.smu or 0 for each in terminals)),
        pulse_cards=max((each.pulser or 0) + 1 for each in terminals) // 2,
        rpms={each.pulser: each.smu for each in terminals if each.pulser and each.smu},
        cvu=any(each.cmu for each in terminals),
        version=file.simulation.clarius if file.simulation else "1.13",
        ethernet=file.analyser.address.upper().endswith("SOCKET"),
    )


def _scope(file: BenchFile, circuit: Circuit, clock: Clock, rng: np.random.Generator) -> Emulator:
    from simulated_backends.circuit.amplifier import TransimpedanceAmplifier

    assert file.analyser and file.scope
    table, mains = file.scope.amplifier, file.analyser.line_frequency
    amplifier = TransimpedanceAmplifier(
        circuit, rng, table.gain, table.bandwidth, table.noise, table.output_limit, mains
    )
    if file.scope.model == "infiniivision":
        from simulated_backends.emulators.scopes.infiniivision import InfiniiVisionEmulator

        return InfiniiVisionEmulator(amplifier, clock, rng, file.scope.channel)
    from simulated_backends.emulators.scopes.tektronix import TektronixEmulator

    return TektronixEmulator(amplifier, clock, rng, file.scope.channel)


def _matrix(file: BenchFile, circuit: Circuit, clock: Clock, rng: np.random.Generator) -> Emulator:
    assert file.matrix
    if file.matrix.model == "b2200":
        from simulated_backends.emulators.matrices.b2200 import B2200Emulator

        return B2200Emulator(circuit, clock)
    from simulated_backends.emulators.matrices.k707b import Keithley707BEmulator

    return Keithley707BEmulator(circuit, clock)


def _thermal(file: BenchFile, circuit: Circuit, clock: Clock, rng: np.random.Generator) -> Emulator:
    from simulated_backends.emulators.temptronic import TemptronicEmulator

    return TemptronicEmulator(circuit, clock)


_BUILDERS = {
    "b1500": _b1500,
    "k4200": _k4200,
    "scope": _scope,
    "matrix": _matrix,
    "thermal": _thermal,
}
