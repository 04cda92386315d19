"""Keithley source meters."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal, Self

from pydantic import Field, PositiveInt, model_validator

from instruments.core.clock import Clock
from instruments.core.errors import Refused, unknown
from instruments.core.roles import Instrument, Roles
from instruments.core.settings import measured_in
from instruments.core.units import parse_quantity
from instruments.transport.link import BusSession, Link
from instruments.transport.serial_port import open_port
from labctl.benches.driver_spec import (
    DriverSpec,
    EmulatedSetup,
    Finding,
    ServingDetails,
    Survey,
    Terminals,
)
from simulated_backends.emulators.base import Emulator

if TYPE_CHECKING:
    from instruments.source_meters.meter import SourceMeter
    from simulated_backends.emulators.source_meters.channel import Leads

_AFTER_LIST = ("hold", "bias", "off")


class SourceMeterSpec(DriverSpec):
    roles = ("smu", "pulser")
    pulses_from_smu = True
    simulation_keys = ("after_list", "lead_resistance")
    starter_options = "four_wire = false"
    usual_end: ClassVar[str] = "hold"

    four_wire: bool = False
    # Between each sense lead and its force lead. A larger one would let the sense input float.
    sense_resistors: Annotated[float, Field(ge=1e3, le=1e6), measured_in("ohm")] | None = None

    @model_validator(mode="after")
    def _survives_a_lifted_probe(self) -> Self:
        if self.four_wire and self.sense_resistors is None:
            raise ValueError(
                "with four_wire, a sense probe that lifts makes the instrument raise its output "
                "beyond any limit. Join each sense lead to its force lead with a resistor, and "
                'state it, as in sense_resistors = "100 kohm"'
            )
        return self

    def driver(self) -> type["SourceMeter"]:
        raise NotImplementedError

    @property
    def rear(self) -> bool:
        return False

    def connect(self, link: Link, clock: Clock, terminals: Terminals, roles: Roles) -> Instrument:
        from instruments.source_meters.meter import Cabling
        from instruments.source_meters.pulser import SourceMeterPulser
        from instruments.source_meters.smu import SourceMeterSmu

        meter = self.driver()(link, clock, Cabling(self.four_wire, self.rear))
        for name, terminal in terminals.items():
            if (terminal.smu or 0) > meter.ratings.channels:
                has = "only channel 1" if meter.ratings.channels == 1 else "1 (A) and 2 (B)"
                raise Refused(
                    f"Terminal '{name}' names channel {terminal.smu}, but this {meter.title} has "
                    f"{has}. Correct the bench file."
                )
        if any(terminal.smu for terminal in terminals.values()):
            roles.smu = SourceMeterSmu(meter, terminals)
            roles.pulser = SourceMeterPulser(meter, terminals)
        return meter

    def survey(self, link: Link, identity: str) -> Survey:
        return Survey(smus=(1,))

    def examine(self, driver: "SourceMeter") -> Iterator[Finding]:
        wires = "four wires" if self.four_wire else "two wires"
        yield Finding("set-up", True, f"{wires}, with mains of {driver.line_frequency:g} Hz")

    def _leads(self, setup: EmulatedSetup) -> "Leads":
        from simulated_backends.emulators.source_meters.channel import Leads

        resistance = parse_quantity(setup.options.get("lead_resistance", 0), "ohm")
        return Leads(setup.line_frequency, resistance, self.rear)

    def _after_list(self, setup: EmulatedSetup) -> str:
        if (choice := setup.options.get("after_list", self.usual_end)) not in _AFTER_LIST:
            raise unknown("simulation.after_list", choice, _AFTER_LIST)
        return choice


class TwoPanelSpec(SourceMeterSpec):
    starter_options = 'panel = "front"   # where the probes are plugged in\nfour_wire = false'

    panel: Literal["front", "rear"] = "front"

    @property
    def rear(self) -> bool:
        return self.panel == "rear"


class K2400Spec(TwoPanelSpec):
    model = "k2400"
    title = "Keithley 2400"
    identity = r"KEITHLEY.*MODEL 240[01]\b"
    advice = "On RS-232, choose the terminator LF at its panel, and give its speed as baud."

    baud: PositiveInt = 9600

    def driver(self) -> type["SourceMeter"]:
        from instruments.source_meters.k2400 import Keithley2400

        return Keithley2400

    def open_session(self, visa_library: str) -> BusSession:
        return open_port(self.address, visa_library, self.baud, clear_with=b"\x03")

    def emulate(self, setup: EmulatedSetup) -> Emulator:
        from simulated_backends.emulators.source_meters.k2400 import Keithley2400Emulator

        after = self._after_list(setup).replace("off", "bias")  # its output is known to stay on
        return Keithley2400Emulator(
            setup.circuit, setup.clock, setup.rng, self._leads(setup), after
        )

    def serving(self, terminals: Terminals) -> ServingDetails:
        """A raw socket has no device clear, which is what ends a list."""
        return ServingDetails(False)


class K2450Spec(TwoPanelSpec):
    model = "k2450"
    title = "Keithley 2450"
    identity = r"KEITHLEY.*MODEL 2450\b"
    usual_end = "off"

    def driver(self) -> type["SourceMeter"]:
        from instruments.source_meters.k2450 import Keithley2450

        return Keithley2450

    def survey(self, link: Link, identity: str) -> Survey:
        link.write("*LANG?")
        language = link.read().strip().upper()
        remedy = "" if language.startswith("SCPI") else ". Choose SCPI under Menu, System, Settings"
        as_2400 = "k2400" if language == "SCPI2400" else None
        return Survey({"command set": language + remedy}, (1,), model=as_2400)

    def emulate(self, setup: EmulatedSetup) -> Emulator:
        from simulated_backends.emulators.source_meters.k2450 import Keithley2450Emulator

        leads, after = self._leads(setup), self._after_list(setup)
        return Keithley2450Emulator(setup.circuit, setup.clock, setup.rng, leads, after)


class K2600Spec(SourceMeterSpec):
    model = "k2600"
    title = "Keithley 2600"
    identity = r"KEITHLEY.*MODEL 26(0[124]|1[124]|3[456])[AB]\b"

    baud: PositiveInt = 9600

    def driver(self) -> type["SourceMeter"]:
        from instruments.source_meters.k2600 import Keithley2600

        return Keithley2600

    def survey(self, link: Link, identity: str) -> Survey:
        from instruments.source_meters.k2600 import ratings_of

        smus = (1, 2)[: ratings_of(identity).channels]
        return Survey({f"smu {n}": f"channel {'AB'[n - 1]}" for n in smus}, smus)

    def open_session(self, visa_library: str) -> BusSession:
        return open_port(self.address, visa_library, self.baud)

    def emulate(self, setup: EmulatedSetup) -> Emulator:
        from simulated_backends.emulators.source_meters.k2600 import Keithley2600Emulator

        return Keithley2600Emulator(setup.circuit, setup.clock, setup.rng, self._leads(setup))

    def serving(self, terminals: Terminals) -> ServingDetails:
        """A script prints long after its message, so the emulator must be told of each read."""
        return ServingDetails(False)
