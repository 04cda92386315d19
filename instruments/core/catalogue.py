"""Things that users choose by name, such as procedures, and that plug-ins can add to."""

from collections.abc import Iterator, Mapping
from typing import TypeVar

T = TypeVar("T")

_OWN_PACKAGES = ("labctl", "procedures", "instruments", "simulated_backends")


class Catalogue(Mapping[str, T]):
    """A plug-in's entry wins over a built-in one of its name, whichever was imported first."""

    def __init__(self) -> None:
        self.built_in: dict[str, T] = {}
        self.plugged_in: dict[str, T] = {}

    def add(self, name: str, entry: T, module: str) -> None:
        """`module` is the name of the module that defines the entry."""
        is_ours = module.partition(".")[0] in _OWN_PACKAGES
        (self.built_in if is_ours else self.plugged_in)[name] = entry

    def __getitem__(self, name: str) -> T:
        return self.plugged_in[name] if name in self.plugged_in else self.built_in[name]

    def __iter__(self) -> Iterator[str]:
        return iter(sorted(self.built_in | self.plugged_in))

    def __len__(self) -> int:
        return len(self.built_in | self.plugged_in)
