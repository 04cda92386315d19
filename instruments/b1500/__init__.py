"""Keysight B1500A, over its FLEX command set. Not yet tried on hardware."""

from collections.abc import Mapping

from instruments.b1500.mainframe import B1500
from instruments.b1500.smu import B1500Smu
from instruments.b1500.spgu import B1500Pulser
from instruments.roles import Roles
from instruments.wiring import Terminal

__all__ = ["B1500", "fill_roles"]


def fill_roles(roles: Roles, b1500: B1500, terminals: Mapping[str, Terminal]) -> None:
    b1500.check_wiring(terminals)
    if any(terminal.smu for terminal in terminals.values()):
        roles.smu = B1500Smu(b1500, terminals)
    if any(terminal.pulser for terminal in terminals.values()):
        roles.pulser = B1500Pulser(b1500, terminals)
