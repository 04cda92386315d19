"""The worst that some requests can do to a device, as a prompt or a dry run announces it."""

import math
from dataclasses import dataclass

from instruments.core.units import format_quantity


@dataclass(frozen=True)
class Exposure:
    """Add two to get the worst of both, with the sum of their pulses."""

    lowest: float = 0.0  # of any terminal, from ground or from the reference terminal
    highest: float = 0.0
    current: float = 0.0  # in any one terminal; infinite if nothing bounds it
    pulses: int = 0
    across: float = 0.0  # the largest voltage between two other terminals
    between: tuple[str, str] = ("", "")

    def __add__(self, other: "Exposure") -> "Exposure":
        wider = other if abs(other.across) > abs(self.across) else self
        return Exposure(
            min(self.lowest, other.lowest),
            max(self.highest, other.highest),
            max(self.current, other.current),
            self.pulses + other.pulses,
            wider.across,
            wider.between,
        )

    def covers(self, other: "Exposure") -> bool:
        """Whether it is at least as bad in every way. One that declares nothing covers nothing."""
        return (
            self != Exposure()
            and self.lowest <= other.lowest
            and self.highest >= other.highest
            and abs(self.across) >= abs(other.across)
            and self.current >= other.current
            and self.pulses >= other.pulses
        )

    @property
    def peak(self) -> float:
        """The largest voltage between any two terminals, with its sign."""
        return max(self.lowest, self.highest, self.across, key=abs)

    def __str__(self) -> str:
        if self == Exposure():
            return "no declared voltage"
        parts = [f"{format_quantity(self.lowest, 'V')} to {format_quantity(self.highest, 'V')}"]
        if abs(self.across) > max(-self.lowest, self.highest):
            pair = " and ".join(self.between)
            parts.append(f"{format_quantity(self.across, 'V')} between {pair}")
        if math.isinf(self.current):
            parts.append("with no current limit")
        elif self.current:
            parts.append(f"up to {format_quantity(self.current, 'A')}")
        return ", ".join(parts + ["with pulses"] * bool(self.pulses))
