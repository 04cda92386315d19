"""The decorator with which a function enters a catalogue under a name."""

from collections.abc import Callable
from typing import Any, TypeVar

from instruments.core.catalogue import Catalogue
from instruments.core.errors import Refused

Function = TypeVar("Function", bound=Callable[..., object])


def registering(registry: Catalogue[Any], name: str) -> Callable[[Function], Function]:
    """A decorator that enters a function under this name."""
    if not isinstance(name, str):
        raise Refused('This decorator needs a name, as in @labctl.register_analysis("peak-power").')

    def register(function: Function) -> Function:
        registry.add(name, function, function.__module__)
        return function

    return register
