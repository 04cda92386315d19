"""Keithley 4200-SCS and 4200A-SCS, over KXCI. Not yet tried on hardware."""

from collections.abc import Mapping

from instruments.core.roles import Roles
from instruments.core.wiring import Terminal
from instruments.k4200.cvu import K4200Cvu
from instruments.k4200.mainframe import K4200
from instruments.k4200.modules import check_wiring
from instruments.k4200.older_pmu import OlderPmu
from instruments.k4200.pmu import K4200Digitiser, K4200Pmu
from instruments.k4200.sequencer import K4200Sequencer
from instruments.k4200.smu import K4200Smu

__all__ = ["K4200", "fill_roles"]


def fill_roles(roles: Roles, k4200: K4200, terminals: Mapping[str, Terminal]) -> None:
    check_wiring(k4200.cards, terminals)
    if any(terminal.smu for terminal in terminals.values()):
        roles.smu = K4200Smu(k4200, terminals)
    if any(terminal.pulser for terminal in terminals.values()):
        if k4200.modern:
            roles.pulser = pmu = K4200Pmu(k4200, terminals)
            roles.digitiser = K4200Digitiser(k4200, pmu)
            roles.sequencer = K4200Sequencer(k4200, pmu)
        else:
            roles.pulser = OlderPmu(k4200, terminals)
    if any(terminal.cmu for terminal in terminals.values()):
        roles.impedance = K4200Cvu(k4200, terminals)
