"""What parameter analysers share, and the short way to add one."""

from collections.abc import Callable
from typing import ClassVar

from instruments.core.clock import Clock
from instruments.core.roles import Instrument, Roles
from instruments.core.settings import Hertz
from instruments.transport.link import Link
from labctl.benches.driver_spec import DriverSpec, EmulatedSetup, Terminals
from simulated_backends.circuit.sample import Circuit
from simulated_backends.emulators.base import Emulator


class AnalyserSpec(DriverSpec):
    roles: ClassVar[tuple[str, ...]] = ("smu", "pulser", "digitiser", "sequencer", "impedance")
    starter_options = 'line_frequency = "50 Hz"'

    line_frequency: Hertz = 50.0
    binary: bool = False  # fetch samples in a binary format, where the driver has one


def register_analyser(
    model: str,
    driver: Callable[[Link, Clock, Terminals, Roles], Instrument],
    emulator: Callable[[Circuit, Clock], Emulator] | None = None,
) -> None:
    """Add a source with no options of its own, as `model` in a bench file. See also `DriverSpec`.

    `driver` connects with outputs off and fills the roles that it can. `emulator` makes dry runs
    and tests possible; it drives the circuit's ports `MODEL.smuN` and `MODEL.pmuN`.
    """

    def emulate(spec: DriverSpec, setup: EmulatedSetup) -> Emulator:
        if emulator is None:
            return DriverSpec.emulate(spec, setup)
        return emulator(setup.circuit, setup.clock)

    members = {"model": model.lower(), "connect": lambda spec, *given: driver(*given)}
    type("OwnAnalyser", (AnalyserSpec,), members | {"emulate": emulate, "__module__": "__main__"})
