"""Switch matrices."""

from typing import ClassVar

from instruments.core.clock import Clock
from instruments.core.errors import Refused
from instruments.core.roles import Instrument, Roles
from instruments.core.wiring import ArrayWiring
from instruments.transport.link import Link
from labctl.benches.driver_spec import DriverSpec, EmulatedSetup, Terminals
from simulated_backends.emulators.base import Emulator


class MatrixSpec(DriverSpec):
    roles = ("matrix",)
    inputs: ClassVar[int]
    outputs: ClassVar[int]  # with every card fitted

    def check_array(self, array: ArrayWiring, terminals: Terminals) -> None:
        if max(array.outputs) > self.outputs:
            raise Refused(
                f"the {len(array.rows)} × {len(array.columns)} array has {len(array.outputs)} "
                f"lines, up to output {max(array.outputs)}, and a {self.model} has "
                f"{self.outputs} outputs. Wire a smaller part of it"
            )
        last = max([array.ground or 0, *(each.input or 0 for each in terminals.values())])
        if last > self.inputs:
            raise Refused(f"there is no input {last}: a {self.model} has {self.inputs}")


class B2200Spec(MatrixSpec):
    model = "b2200"
    title = "Keysight B2200A switch matrix"
    identity = r"\bB220[01]A?\b"
    inputs = 14
    outputs = 48

    def connect(self, link: Link, clock: Clock, terminals: Terminals, roles: Roles) -> Instrument:
        from instruments.matrices.b2200 import B2200

        roles.matrix = matrix = B2200(link, clock)
        return matrix

    def emulate(self, setup: EmulatedSetup) -> Emulator:
        from simulated_backends.emulators.matrices.b2200 import B2200Emulator

        return B2200Emulator(setup.circuit, setup.clock)


class Keithley707BSpec(MatrixSpec):
    model = "707b"
    title = "Keithley 707B switch matrix"
    identity = r"KEITHLEY.*\b70[78]B\b"
    advice = (
        "Check the address, and that it is not in its 707A emulation mode. If an earlier "
        "connection was cut, open and close one to its port 5030, which frees its sockets."
    )
    inputs = 8
    outputs = 72

    def connect(self, link: Link, clock: Clock, terminals: Terminals, roles: Roles) -> Instrument:
        from instruments.matrices.k707b import Keithley707B

        roles.matrix = matrix = Keithley707B(link, clock)
        return matrix

    def emulate(self, setup: EmulatedSetup) -> Emulator:
        from simulated_backends.emulators.matrices.k707b import Keithley707BEmulator

        return Keithley707BEmulator(setup.circuit, setup.clock)
