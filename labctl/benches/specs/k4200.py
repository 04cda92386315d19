"""The Keithley 4200-SCS and 4200A-SCS."""

from typing import ClassVar, Literal

from pydantic import Field

from instruments.core.clock import Clock
from instruments.core.roles import Instrument, Roles
from instruments.transport.link import Link
from labctl.benches.driver_spec import Channels, EmulatedSetup, ServingDetails, Survey, Terminals
from labctl.benches.specs.analysers import AnalyserSpec
from labctl.benches.specs.variants import chosen_variants
from simulated_backends.emulators.base import Emulator

_STARTER_TERMINALS = """\
top = { smu = 1 }
# With PMU channel 1, whose RPM also carries SMU 1:
# top = { smu = 1, pulser = 1 }
bottom = { smu = 2 }"""


class K4200Spec(AnalyserSpec):
    model = "k4200"
    title = "Keithley 4200"
    identity = r"KI4200|MODEL 4200"
    advice = "Close Clarius and start KXCI, and check the interface and port in KCon."
    needs_for: ClassVar = {
        **dict.fromkeys(("pulser", "digitiser", "sequencer"), "a 4225-PMU"),
        "impedance": "a CVU",
    }
    starter_terminals = _STARTER_TERMINALS
    simulation_keys = ("clarius", "kxci")  # the version of its software, and its variants

    framing: Literal["ethernet", "gpib"] | None = None  # by default, found on connecting
    most_readings: int = Field(4096, ge=2, le=4096)  # in one test of the SMUs
    long_captures: bool = False  # its PMU is known to hold more than 4,096 samples

    @property
    def ethernet(self) -> bool:
        """The framing of its emulator."""
        address = self.address.upper()
        by_address = address.endswith("SOCKET") or "HISLIP" in address
        return self.framing == "ethernet" if self.framing else by_address

    def connect(self, link: Link, clock: Clock, terminals: Terminals, roles: Roles) -> Instrument:
        from instruments.k4200 import K4200, fill_roles

        mainframe = K4200(
            link,
            clock,
            self.line_frequency,
            framing=self.framing,
            most_readings=self.most_readings,
            long_captures=self.long_captures,
        )
        fill_roles(roles, mainframe, terminals)
        return mainframe

    def ask_identity(self, link: Link) -> str:
        """KXCI on Ethernet hears only messages that end with a NUL, and a 4200-SCS only ID."""
        if self.ethernet:
            link.write_termination = link.read_termination = "\0"
        else:
            link.write_termination, link.read_termination = "\r\n", ""
        link.write("ID")
        return str(link.read())

    def survey(self, link: Link, identity: str) -> Survey:
        from instruments.k4200.modules import parse_options

        link.write("*OPT?")
        cards = parse_options(link.read())
        additions: dict[str, dict[str, Channels]] = {}
        if rpms := sorted(cards.rpms)[:2]:
            ends = dict(zip(("top", "bottom"), rpms, strict=False))
            additions["With pulses, if each RPM carries that terminal's SMU"] = {
                name: {"pulser": channel} for name, channel in ends.items()
            }
            if cards.cvu and len(rpms) == 2:
                additions["With the capacitance unit too"] = {
                    name: {"pulser": ends[name], "cmu": side}
                    for name, side in (("top", "high"), ("bottom", "low"))
                }
        return Survey(cards.names, tuple(sorted(cards.smus)), additions)

    def emulate(self, setup: EmulatedSetup) -> Emulator:
        from simulated_backends.emulators.k4200 import K4200Emulator
        from simulated_backends.emulators.k4200.variants import VARIANTS

        terminals = setup.terminals.values()
        return K4200Emulator(
            setup.circuit,
            setup.clock,
            setup.rng,
            smus=max(2, *(each.smu or 0 for each in terminals)),
            pulse_cards=max((each.pulser or 0) + 1 for each in terminals) // 2,
            rpms={each.pulser: each.smu for each in terminals if each.pulser and each.smu},
            cvu=any(each.cmu for each in terminals),
            version=setup.options.get("clarius", "1.13"),
            ethernet=self.ethernet,
            variants=chosen_variants(setup.options.get("kxci", ""), VARIANTS),
        )

    def serving(self, terminals: Terminals) -> ServingDetails:
        """A client that knows nothing of RPMs would measure an open circuit."""
        rpms = (
            divmod(each.pulser - 1, 2) for each in terminals.values() if each.smu and each.pulser
        )
        to_smus = tuple(f"SS;RP PMU{card + 1}-{channel + 1},2;DE" for card, channel in rpms)
        return ServingDetails(self.ethernet, b"\0" if self.ethernet else b"\n", True, to_smus)
