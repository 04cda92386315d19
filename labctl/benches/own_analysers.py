"""Drivers for analysers that labctl does not know, supplied by plug-ins."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from instruments.core.clock import Clock
from instruments.core.errors import unknown
from instruments.core.roles import Instrument, Roles
from instruments.core.wiring import Terminal
from instruments.transport.link import Link
from labctl.plugins.loading import load_standing_plugins
from simulated_backends.circuit.sample import Circuit
from simulated_backends.emulators.base import Emulator

_BUILT_IN = ("b1500", "k4200")

Driver = Callable[[Link, Clock, Mapping[str, Terminal], Roles], Instrument]
Emulation = Callable[[Circuit, Clock], Emulator]


class OwnAnalyser(NamedTuple):
    driver: Driver
    emulator: Emulation | None


OWN_ANALYSERS: dict[str, OwnAnalyser] = {}


def register_analyser(model: str, driver: Driver, emulator: Emulation | None = None) -> None:
    """Make `model` a choice for a bench file's analyser.

    `driver` connects with outputs off and fills the roles that it can. `emulator` makes dry runs
    and tests possible; it drives the circuit's ports `MODEL.smuN` and `MODEL.pmuN`.
    """
    OWN_ANALYSERS[model.lower()] = OwnAnalyser(driver, emulator)


def known_analyser(model: str) -> str:
    if model not in _BUILT_IN:
        load_standing_plugins()
        if model not in OWN_ANALYSERS:
            raise unknown("analyser", model, [*_BUILT_IN, *OWN_ANALYSERS])
    return model
