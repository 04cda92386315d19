"""The Temptronic ThermoStream."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from instruments.core.clock import Clock
from instruments.core.roles import Instrument, Roles
from instruments.core.settings import Celsius, LongSeconds, measured_in
from instruments.transport.link import Link
from labctl.benches.driver_spec import DriverSpec, EmulatedSetup, Finding, Terminals
from labctl.benches.specs.variants import chosen_variants
from simulated_backends.emulators.base import Emulator

if TYPE_CHECKING:
    from instruments.thermal.temptronic import Temptronic


class TemptronicSpec(DriverSpec):
    model = "temptronic"
    title = "Temptronic ThermoStream"
    identity = r"TEMPTRONIC|THERMOSTREAM|INTEST|\bATS-?\d"
    roles = ("thermal",)
    advice = "Check the address, and that the ThermoStream has finished starting up."
    simulation_keys = ("temptronic",)  # the variants of its emulator
    starter_options = (
        'range = ["20 degC", "85 degC"]   # what the sample may be given\nsoak = "60 s"'
    )

    range: tuple[Celsius, Celsius]  # that the sample may be given
    window: Annotated[float, Field(ge=0.1, le=9.9), measured_in("K")] = 1.0
    soak: Annotated[LongSeconds, Field(le=9999)] = 60.0

    def connect(self, link: Link, clock: Clock, terminals: Terminals, roles: Roles) -> Instrument:
        from instruments.thermal.temptronic import Temptronic

        roles.thermal = source = Temptronic(link, clock, self.range, self.window, self.soak)
        return source

    def emulate(self, setup: EmulatedSetup) -> Emulator:
        from simulated_backends.emulators.temptronic import TemptronicEmulator

        named, known = setup.options.get(self.model, ""), TemptronicEmulator.known_variants
        return TemptronicEmulator(setup.circuit, setup.clock, chosen_variants(named, known))

    def examine(self, driver: "Temptronic") -> Iterator[Finding]:
        celsius, of_the_sample = driver.temperature(), driver.reads_the_sample()
        reading = f"{celsius:g} °C"
        if not of_the_sample:
            reading += " in the head, not at the sample: the head is up or the air is off"
        if not (at_rest := driver.is_at_rest(celsius)):
            state = "HOT" if celsius > driver.resting else "COLD"
            reading += (
                f". The sample {'is' if of_the_sample else 'may be'} {state}. The set point is "
                f"now {driver.resting:g} °C: wait for that before you touch the probes."
            )
        yield Finding("temperature", at_rest, reading)
