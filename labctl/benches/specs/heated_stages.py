"""Lake Shore controllers, and a chuck that is set by hand."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field

from instruments.core.clock import Clock
from instruments.core.roles import Instrument, Roles
from instruments.core.settings import Celsius, LongSeconds, measured_in
from instruments.transport.link import BusSession, Link
from instruments.transport.serial_port import open_port
from labctl.benches.driver_spec import DriverSpec, EmulatedSetup, Finding, ServingDetails, Terminals
from labctl.benches.operators import BY_HAND
from simulated_backends.emulators.base import Emulator

if TYPE_CHECKING:
    from instruments.thermal.lakeshore import LakeShore

_STARTER = 'range = ["20 degC", "85 degC"]   # what the sample may be given\nsoak = "60 s"'


class LakeShoreSpec(DriverSpec):
    model = "lakeshore"
    title = "Lake Shore 335 or 336"
    identity = r"LSCI,\s*MODEL33[56]\b"
    roles = ("thermal",)
    advice = "Check the address, and that a 335 is not imitating an older model."
    starter_options = f'{_STARTER}\noutput = 1\nheater_range = "low"   # or "medium" or "high"'

    range: tuple[Celsius, Celsius]  # that the sample may be given
    window: Annotated[float, Field(gt=0, le=10), measured_in("K")] = 1.0
    soak: LongSeconds = 60.0
    output: Literal[1, 2] = 1
    heater_range: Literal["low", "medium", "high"]  # only its owner knows what a stage can take
    sensor: Literal["A", "B", "C", "D"] | None = None
    resting: Celsius = 25.0  # with the heater off

    def connect(self, link: Link, clock: Clock, terminals: Terminals, roles: Roles) -> Instrument:
        from instruments.thermal.lakeshore import HeaterLoop, LakeShore

        options = self.window, self.soak, self.output, self.heater_range, self.sensor, self.resting
        roles.thermal = controller = LakeShore(link, clock, HeaterLoop(self.range, *options))
        return controller

    def open_session(self, visa_library: str) -> BusSession:
        return open_port(self.address, visa_library, 57600, data_bits=7, odd_parity=True)

    def emulate(self, setup: EmulatedSetup) -> Emulator:
        from simulated_backends.emulators.lakeshore import LakeShoreEmulator

        return LakeShoreEmulator(setup.circuit, setup.clock, self.resting, self.output)

    def examine(self, driver: "LakeShore") -> Iterator[Finding]:
        reading = f"{(celsius := driver.temperature()):g} °C"
        if not (at_rest := driver.is_at_rest(celsius)):
            reading += ". The sample is HOT. Its heater is now off: wait before you touch it."
        yield Finding("temperature", at_rest, reading)
        limit = driver.cut_out()
        advice = "none is set. Set its temperature limit, in case the loop runs away."
        yield Finding("cut-out", True, advice if limit is None else f"{limit:g} °C")
        if driver.other_heater_is_on():
            yield Finding("other heater", True, "is on, and labctl leaves it alone")


class HandSetSpec(DriverSpec):
    model = "hand-set"
    title = "chuck that you set by hand"
    roles = ("thermal",)
    has_outputs = False
    starter_options = _STARTER

    address: str = BY_HAND
    range: tuple[Celsius, Celsius]
    soak: LongSeconds = 60.0
    patience: Annotated[LongSeconds, Field(gt=0)] = 3600.0  # for an answer

    def connect(self, link: Link, clock: Clock, terminals: Terminals, roles: Roles) -> Instrument:
        from instruments.thermal.hand_set import HandSetChuck

        roles.thermal = chuck = HandSetChuck(link, clock, self.range, self.soak, self.patience)
        return chuck

    def emulate(self, setup: EmulatedSetup) -> Emulator:
        from simulated_backends.emulators.hand_set import OperatorEmulator

        return OperatorEmulator(setup.circuit, setup.clock)

    def serving(self, terminals: Terminals) -> ServingDetails:
        return ServingDetails(False)
