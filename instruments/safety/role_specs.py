"""The roles that a procedure can ask for, each with the guard that stands before its driver."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from instruments.core.catalogue import Catalogue

Guarding = TypeVar("Guarding", bound=Callable[..., Any])


class RoleSpec(NamedTuple):
    description: str
    guarded: Callable[..., Any]


ROLES = Catalogue[RoleSpec]()


def register_role(name: str, description: str) -> Callable[[Guarding], Guarding]:
    """Add a role, by decorating the class that guards it.

    `bench.role(name)` calls that class with what the driver put in `roles`, and with the bench's
    `Guard`. Procedures get the result, and never the driver. It is made anew each time, so keep
    any state in the driver. `description` ends the sentence "This needs ...".
    """

    def register(guarded: Guarding) -> Guarding:
        ROLES.add(name, RoleSpec(description, guarded), guarded.__module__)
        return guarded

    return register
