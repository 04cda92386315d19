"""Which instrument has each terminal, and the biases that they hold."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from instruments.core.errors import Refused, unknown
from instruments.core.patterns import Pattern
from instruments.core.profile import Profile
from instruments.core.requests import (
    Bias,
    Request,
    SmuMeasurement,
)
from instruments.core.roles import Roles
from instruments.core.wiring import Terminal


class MixedSources:
    def __init__(
        self, roles: Mapping[str, Roles], terminals: Mapping[str, Terminal], profile: Profile
    ) -> None:
        """`roles` has those of each instrument, by its name."""
        self._roles = roles
        self._terminals = terminals
        self.pulsed = profile.pulse_terminal
        self._idle = {
            name: Bias(name, 0.0, profile.limits_of(name).current)
            for name, terminal in terminals.items()
            if terminal.smu
        }
        self._on: dict[str, Bias] = {}
        self._switched_out: str | None = None  # the instrument whose SMUs have stepped aside

    def every(self, role: str) -> list[Any]:
        return [found for each in self._roles.values() if (found := getattr(each, role))]

    def instrument_of(self, terminal: str) -> str:
        if terminal not in self._terminals:
            raise unknown("terminal", terminal, self._terminals)
        if (name := self._terminals[terminal].instrument) is None:
            raise Refused(f"Terminal '{terminal}' has no channel. Give it one in the bench file.")
        return name

    def role_of(self, terminal: str, role: str) -> Any:
        name = self.instrument_of(terminal)
        if (found := getattr(self._roles.get(name), role, None)) is None:
            raise Refused(
                f"Terminal '{terminal}' is wired to '{name}', which has no {role} for it. "
                "Change its channels in the bench file."
            )
        return found

    def role_for(self, request: Request | Pattern, role: str) -> Any:
        first, *others = (stress.terminal for stress in request.stress())
        for other in others:
            if self.instrument_of(other) != self.instrument_of(first):
                raise Refused(
                    f"'{first}' and '{other}' are on two instruments, which cannot pulse in step. "
                    "Wire both to one, or hold one of them at a bias."
                )
        return self.role_of(first, role)

    @property
    def held(self) -> dict[str, Bias]:
        """With the idle terminals, which the guard holds at 0 V before any request."""
        return self._idle | self._on

    def turn_to(self, request: Request | Pattern, role: str) -> Any:
        """The role that is about to carry out a request, with all other terminals held.

        A pulse or capacitance unit borrows terminals from its own instrument's SMUs, and only
        that instrument's next request would give them back.
        """
        driven = [stress.terminal for stress in request.stress()]
        name = self.instrument_of(driven[0])
        if (borrower := self._switched_out) not in (None, name):
            for bias in self._on.values():
                if self.instrument_of(bias.terminal) == borrower:
                    self.role_of(bias.terminal, "smu").bias(bias)
            self._switched_out = None
        if role != "smu":
            self._switched_out = name
        for terminal in driven:  # as it will be afterwards
            if isinstance(request, Bias):
                self._on[terminal] = request
            elif isinstance(request, SmuMeasurement):
                self._on[terminal] = Bias(terminal, 0.0, request.compliance)
            elif terminal in self._on:
                self._on[terminal] = replace(self._on[terminal], voltage=0.0)
        return self.role_for(request, role)

    def forget(self) -> None:
        """The outputs are being turned off."""
        self._on, self._switched_out = {}, None
