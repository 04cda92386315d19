"""Keysight B1500A, over its FLEX command set. Not yet tried on hardware."""

from collections.abc import Mapping

from instruments.b1500.cmu import B1500ImpedanceMeter
from instruments.b1500.mainframe import B1500
from instruments.b1500.modules import CMU
from instruments.b1500.smu import B1500Smu
from instruments.b1500.spgu import B1500Pulser
from instruments.b1500.wgfmu.digitiser import WgfmuDigitiser
from instruments.b1500.wgfmu.pulser import WgfmuPulser
from instruments.b1500.wgfmu.sequencer import WgfmuSequencer
from instruments.b1500.wiring import check_wiring
from instruments.core.errors import Refused
from instruments.core.roles import Roles
from instruments.core.wiring import Terminal

__all__ = ["B1500", "check_wiring", "fill_roles"]


def fill_roles(
    roles: Roles, b1500: B1500, terminals: Mapping[str, Terminal], binary: bool = False
) -> None:
    if any(terminal.smu for terminal in terminals.values()):
        roles.smu = B1500Smu(b1500, terminals, binary)
    if any(terminal.pulser for terminal in terminals.values()):
        if b1500.wgfmu:
            roles.pulser = pulser = WgfmuPulser(b1500, b1500.wgfmu, terminals)
            roles.digitiser, roles.sequencer = WgfmuDigitiser(pulser), WgfmuSequencer(pulser)
        else:
            roles.pulser = B1500Pulser(b1500, terminals)
    if any(terminal.cmu for terminal in terminals.values()):
        slot = next((slot for slot, model in b1500.modules.items() if model == CMU), None)
        if slot is None:
            raise Refused("A terminal is wired to the capacitance unit, but this B1500A has none.")
        roles.impedance = B1500ImpedanceMeter(b1500, slot, terminals)
