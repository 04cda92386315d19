"""Oscilloscopes, each behind a transimpedance amplifier."""

from typing import TYPE_CHECKING

from pydantic import Field

from instruments.core.clock import Clock
from instruments.core.roles import Instrument, Roles
from instruments.core.wiring import Amplifier
from instruments.transport.link import Link
from labctl.benches.driver_spec import DriverSpec, EmulatedSetup, Terminals
from labctl.benches.specs.variants import chosen_variants
from simulated_backends.circuit.amplifier import TransimpedanceAmplifier
from simulated_backends.emulators.base import Emulator

if TYPE_CHECKING:
    from simulated_backends.emulators.scopes.base import ScopeEmulator

_STARTER_OPTIONS = """\
channel = 1
# The transimpedance amplifier, as its knobs are set. A negative gain means that it inverts.
amplifier = { gain = "1e8 V/A", bandwidth = "7 kHz", noise = "13 fA/rtHz" }"""


class ScopeSpec(DriverSpec):
    roles = ("scope",)
    has_outputs = False
    starter_options = _STARTER_OPTIONS
    simulation_keys = ("infiniivision", "tektronix")  # the variants of each emulator

    channel: int = Field(1, ge=1, le=8)
    amplifier: Amplifier

    def _emulated(self, kind: type["ScopeEmulator"], setup: EmulatedSetup) -> Emulator:
        knobs = self.amplifier.model_dump()
        amplifier = TransimpedanceAmplifier(
            setup.circuit, setup.rng, **knobs, line_frequency=setup.line_frequency
        )
        scope = kind(amplifier, setup.clock, setup.rng, self.channel)
        scope.variants = chosen_variants(setup.options.get(self.model, ""), kind.known_variants)
        return scope


class InfiniiVisionSpec(ScopeSpec):
    model = "infiniivision"
    title = "Keysight InfiniiVision oscilloscope"
    identity = r"(KEYSIGHT|AGILENT).*,\s*(DSO|MSO|EDU)-?X"
    advice = "Use its raw socket, on port 5025."

    def connect(self, link: Link, clock: Clock, terminals: Terminals, roles: Roles) -> Instrument:
        from instruments.scopes.infiniivision import InfiniiVision

        roles.scope = scope = InfiniiVision(link, clock, self.channel, self.amplifier)
        return scope

    def emulate(self, setup: EmulatedSetup) -> Emulator:
        from simulated_backends.emulators.scopes.infiniivision import InfiniiVisionEmulator

        return self._emulated(InfiniiVisionEmulator, setup)


class TektronixSpec(ScopeSpec):
    model = "tektronix"
    title = "Tektronix oscilloscope"
    identity = r"TEKTRONIX,\s*(MSO|DPO|MDO)"
    advice = "Use its raw socket, on port 4000 with the protocol None."

    def connect(self, link: Link, clock: Clock, terminals: Terminals, roles: Roles) -> Instrument:
        from instruments.scopes.tektronix import Tektronix

        roles.scope = scope = Tektronix(link, clock, self.channel, self.amplifier)
        return scope

    def emulate(self, setup: EmulatedSetup) -> Emulator:
        from simulated_backends.emulators.scopes.tektronix import TektronixEmulator

        return self._emulated(TektronixEmulator, setup)
