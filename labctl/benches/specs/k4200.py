"""The Keithley 4200-SCS and 4200A-SCS."""

from instruments.core.clock import Clock
from instruments.core.roles import Instrument, Roles
from instruments.transport.link import Link
from labctl.benches.driver_spec import EmulatedSetup, ServingDetails, Terminals
from labctl.benches.specs.analysers import AnalyserSpec
from simulated_backends.emulators.base import Emulator

_STARTER_TERMINALS = """\
top = { smu = 1 }
# With PMU channel 1, whose RPM also carries SMU 1:
# top = { smu = 1, pulser = 1 }
bottom = { smu = 2 }"""


class K4200Spec(AnalyserSpec):
    model = "k4200"
    advice = "Close Clarius and start KXCI, and check the interface and port in KCon."
    starter_terminals = _STARTER_TERMINALS
    simulation_keys = ("clarius",)  # the version of its software

    @property
    def ethernet(self) -> bool:
        return self.address.upper().endswith("SOCKET")

    def connect(self, link: Link, clock: Clock, terminals: Terminals, roles: Roles) -> Instrument:
        from instruments.k4200 import K4200, fill_roles

        mainframe = K4200(link, clock, self.line_frequency)
        fill_roles(roles, mainframe, terminals)
        return mainframe

    def emulate(self, setup: EmulatedSetup) -> Emulator:
        from simulated_backends.emulators.k4200 import K4200Emulator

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
        )

    def serving(self, terminals: Terminals) -> ServingDetails:
        """A client that knows nothing of RPMs would measure an open circuit."""
        rpms = (
            divmod(each.pulser - 1, 2) for each in terminals.values() if each.smu and each.pulser
        )
        to_smus = tuple(f"SS;RP PMU{card + 1}-{channel + 1},2;DE" for card, channel in rpms)
        return ServingDetails(self.ethernet, b"\0" if self.ethernet else b"\n", True, to_smus)
