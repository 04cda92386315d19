"""The Keysight B1500A."""

from instruments.core.clock import Clock
from instruments.core.roles import Instrument, Roles
from instruments.core.wiring import Terminal
from instruments.transport.link import Link
from labctl.benches.driver_spec import EmulatedSetup, ServingDetails, Terminals
from labctl.benches.specs.analysers import AnalyserSpec
from simulated_backends.emulators.base import Emulator

_STARTER_TERMINALS = """\
# smu is the slot number, which `labctl doctor` lists. It need not be EasyEXPERT's SMU number.
top = { smu = 3 }
# With an HV-SPGU in slot 1, and port 0 of a 16440A selector:
# top = { smu = 3, pulser = 101, selector = 0 }
bottom = { smu = 4 }"""


class B1500Spec(AnalyserSpec):
    model = "b1500"
    roles = ("smu", "pulser", "impedance")
    advice = "Close EasyEXPERT, but leave its Start EasyEXPERT window open."
    starter_terminals = _STARTER_TERMINALS

    def connect(self, link: Link, clock: Clock, terminals: Terminals, roles: Roles) -> Instrument:
        from instruments.b1500 import B1500, fill_roles

        mainframe = B1500(link, clock, self.line_frequency)
        fill_roles(roles, mainframe, terminals, self.binary)
        return mainframe

    def emulate(self, setup: EmulatedSetup) -> Emulator:
        from simulated_backends.emulators.b1500 import B1500Emulator

        terminals, modules = setup.terminals.values(), _modules(setup.terminals)
        if any(each.cmu for each in terminals):
            modules[_cmu_slot(setup.terminals)] = "B1520A"
        selectors = {
            each.selector: (each.smu, each.pulser)
            for each in terminals
            if each.selector is not None and each.smu and each.pulser
        }
        return B1500Emulator(setup.circuit, setup.clock, setup.rng, modules, selectors)

    def ports(self, terminal: Terminal, terminals: Terminals) -> tuple[str, str, str]:
        cmu = f"b1500.{_cmu_slot(terminals)}{'.low' if terminal.cmu == 'low' else ''}"
        return f"b1500.{terminal.smu}", f"b1500.{terminal.pulser}", cmu

    def serving(self, terminals: Terminals) -> ServingDetails:
        """It has no socket of its own: it must be told when its client reads. And a client that
        knows nothing of selectors would measure an open circuit."""
        ports = (each.selector for each in terminals.values() if each.selector is not None)
        return ServingDetails(False, first_messages=tuple(f"ERMOD 1;ERSSP {n},1" for n in ports))


def _modules(terminals: Terminals) -> dict[int, str]:
    modules = {each.pulser // 100: "B1525A" for each in terminals.values() if each.pulser}
    return modules | {each.smu: "B1517A" for each in terminals.values() if each.smu}


def _cmu_slot(terminals: Terminals) -> int:
    return max(set(range(1, 11)) - _modules(terminals).keys(), default=10)
