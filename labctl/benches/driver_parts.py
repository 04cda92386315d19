"""Names from the lower layers that the author of a driver imports from `labctl`."""

from instruments.core.clock import Clock
from instruments.core.roles import Instrument, Roles
from instruments.core.settings import measured_in
from instruments.core.wiring import Terminal
from instruments.safety.guards import Guard
from instruments.safety.role_specs import register_role
from instruments.transport.link import Link
from instruments.transport.scpi import ScpiInstrument
from simulated_backends.circuit.sample import Circuit
from simulated_backends.emulators.scpi import ScpiEmulator, ScpiError

__all__ = [
    "Circuit",
    "Clock",
    "Guard",
    "Instrument",
    "Link",
    "Roles",
    "ScpiEmulator",
    "ScpiError",
    "ScpiInstrument",
    "Terminal",
    "measured_in",
    "register_role",
]
