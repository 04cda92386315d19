"""All that labctl knows of one model of instrument. See docs/how-to/add-an-instrument.md."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from typing import Any, ClassVar, NamedTuple

import numpy as np

from instruments.bench import Bench
from instruments.core.catalogue import Catalogue
from instruments.core.clock import Clock
from instruments.core.errors import InstrumentError, OutputsUnknown, Refused
from instruments.core.roles import SOURCE_ROLES, Instrument, Roles, Thermal
from instruments.core.settings import Settings
from instruments.core.wiring import ArrayWiring, Terminal
from instruments.transport.link import BusSession, Link, open_visa
from simulated_backends.circuit.sample import Circuit
from simulated_backends.emulators.base import Emulator

DRIVERS = Catalogue[type["DriverSpec"]]()

Terminals = Mapping[str, Terminal]
Channels = Mapping[str, int | str]
"""A terminal as a bench file writes it, such as {"smu": 1}."""


class Finding(NamedTuple):
    """One line of `labctl doctor`."""

    step: str
    ok: bool
    detail: str


class Survey(NamedTuple):
    """What `labctl init` reads from an instrument, and the wiring that follows from it."""

    modules: Mapping[str, str] = {}  # what is in each place
    smus: tuple[int, ...] = ()
    # By what they are for: further channels of the terminals "top" and "bottom".
    additions: Mapping[str, Mapping[str, Channels]] = {}
    model: str | None = None  # if it is set to behave as another
    options: Mapping[str, Mapping[str, Any]] = {}  # of the instrument, that an addition needs


class EmulatedSetup(NamedTuple):
    """What an emulator is put among: the sample's circuit, its time and its wiring."""

    circuit: Circuit
    clock: Clock
    rng: np.random.Generator  # this emulator's own, which follows from the seed
    terminals: Terminals  # with this instrument's channels only
    line_frequency: float
    options: Mapping[str, str]  # the bench file's [simulation] table, beyond `device`


class ServingDetails(NamedTuple):
    """How `labctl serve` offers an emulator."""

    raw_socket: bool  # or else VXI-11
    ending: bytes = b"\n"  # of each message
    one_client: bool = False  # at a time, on a raw socket
    first_messages: tuple[str, ...] = ()  # sent to it before any client comes


class DriverSpec(Settings):
    """Describe a model of instrument: its options, driver, emulator, roles and checks.

    A subclass that sets `model` can be named in a bench file. Its fields are the options of that
    table, and an instance is one unit. Only `connect` must be written.
    """

    model: ClassVar[str]
    roles: ClassVar[tuple[str, ...]]  # that its driver may fill
    title: ClassVar[str] = ""  # what people call it
    identity: ClassVar[str] = ""  # a pattern in its reply to *IDN?, by which `labctl init` knows it
    needs_for: ClassVar[Mapping[str, str]] = {}  # the module that each role takes, if any
    pulses_from_smu: ClassVar[bool] = False  # and so under its compliance
    has_outputs: ClassVar[bool] = True  # if not, the guardian leaves it alone
    advice: ClassVar[str] = "Check the address, and that it is switched on."  # if it is silent
    smu_numbering: ClassVar[str] = ""  # a sentence, where people count its SMUs in another way
    starter_options: ClassVar[str] = ""  # the TOML that `labctl init` writes in its table
    starter_terminals: ClassVar[str] = 'top = { smu = 1 }\nbottom = "ground"'
    simulation_keys: ClassVar[tuple[str, ...]] = ()  # that its emulator takes from [simulation]

    address: str

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "model" in vars(cls):
            if not isinstance(getattr(cls, "roles", None), tuple | list):
                raise Refused(f'{cls.__name__} must list its roles, as in roles = ("smu",).')
            DRIVERS.add(cls.model.lower(), cls, cls.__module__)

    @classmethod
    def is_source(cls) -> bool:
        """Whether terminals can be wired to it."""
        return not SOURCE_ROLES.isdisjoint(cls.roles)

    def has_direct_pulses(self) -> bool:
        """Whether its pulse channels lack the usual 50 Ω, which limits a pulse's current."""
        return False

    def connect(self, link: Link, clock: Clock, terminals: Terminals, roles: Roles) -> Instrument:
        """Make the driver, with its outputs off, and put in `roles` what it can do.

        `terminals` has this instrument's channels only.
        """
        raise NotImplementedError

    def open_session(self, visa_library: str) -> BusSession:
        """Reach the real instrument. Override this for serial settings, or a bus of your own."""
        return open_visa(self.address, visa_library)

    def ask_identity(self, link: Link) -> str:
        """Ask an unknown instrument what it is, in a way that this model would answer."""
        link.write("*IDN?")
        return str(link.read())

    def survey(self, link: Link, identity: str) -> Survey:
        """Read its modules for `labctl init`, with queries that change nothing."""
        return Survey()

    def check_array(self, array: ArrayWiring, terminals: Terminals) -> None:
        """Raise Refused if this unit cannot serve the bench's array. Nothing is connected yet."""

    def examine(self, driver: Any) -> Iterator[Finding]:
        """Make checks for `labctl doctor`, beyond those of the identity and the error queue."""
        return iter(())

    def examine_resistor(self, bench: Bench, ohms: float, voltage: float) -> Iterator[Finding]:
        """Make checks for `labctl doctor --resistor`, once an SMU has found `ohms` at `voltage`."""
        return iter(())

    def emulate(self, setup: EmulatedSetup) -> Emulator:
        """Make the emulator, which dry runs, `sim_bench` and `labctl serve` need."""
        raise Refused(f"The driver for '{self.model}' has no emulator, so it cannot be simulated.")

    def ports(self, terminal: Terminal, terminals: Terminals) -> tuple[str, str, str]:
        """Name the circuit's ports that the emulator drives for an smu, a pulser and a cmu."""
        model = self.model
        return (
            f"{model}.smu{terminal.smu}",
            f"{model}.pmu{terminal.pulser}",
            f"{model}.cvu.{terminal.cmu}",
        )

    def serving(self, terminals: Terminals) -> ServingDetails:
        """Say how its emulator is served. By default that follows the address."""
        return ServingDetails(self.address.upper().endswith("SOCKET"))


class NamedInstrument(NamedTuple):
    """One instrument of a bench."""

    name: str
    spec: DriverSpec
    terminals: Terminals  # with its own channels only

    def attach(self, link: Link, clock: Clock, held: ExitStack) -> tuple[Instrument, Roles]:
        """Connect, with outputs off. When `held` closes, so does the driver, with its heat off."""
        driver = self.spec.connect(link, clock, self.terminals, roles := Roles())
        held.callback(driver.close)
        if thermal := roles.thermal:
            held.push(lambda _kind, earlier, _trace: end_heating(thermal, earlier))
        return driver, roles


def end_heating(thermal: Thermal, earlier: BaseException | None = None) -> None:
    """Send a heater to rest, or say that it may be on. An `earlier` alarm is kept in that error."""
    try:
        thermal.rest()
    except InstrumentError as error:
        alarm = f"THE HEATER MAY STILL BE ON. Check it before you touch the probes. {error}"
        both = f"{earlier} {alarm}" if isinstance(earlier, OutputsUnknown) else alarm
        raise OutputsUnknown(both) from error
