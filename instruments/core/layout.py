"""The sample and its wiring, as a bench file gives them."""

from collections.abc import Mapping
from dataclasses import dataclass

from instruments.core.profile import Profile
from instruments.core.wiring import ArrayWiring, PulseProtection, Terminal


@dataclass(frozen=True)
class Layout:
    """What the bench file says."""

    name: str
    text: str
    simulated: bool
    profile: Profile
    terminals: Mapping[str, Terminal]
    protection: PulseProtection | None
    array: ArrayWiring | None = None
    unlimited_bias: bool = False  # the file accepts that a capacitance unit has no compliance
