"""The things that a panel holds. `Panel`'s methods make them."""

from dataclasses import dataclass
from typing import Literal

from instruments.core.roles import Floats

Role = Literal["data", "background", "fit", "finding", "flagged"]
Shape = Literal[
    "line", "steps", "points", "marker", "band", "vertical", "horizontal", "arrow", "text"
]
Symbol = Literal["circle", "square", "triangle", "diamond"]


@dataclass(frozen=True, eq=False)
class Mark:
    """Something drawn at the places x and y.

    A band and error bars reach from `low` to `high`. A vertical mark is a line at one x, or a
    shaded span between two, and a horizontal one likewise in y. Steps are a line whose corners are
    no readings, and so get no dots. An arrow points from the first of two places to the second.
    """

    shape: Shape
    x: Floats
    y: Floats
    label: str = ""
    role: Role = "data"
    colour: int | float | None = None  # a place in the palette, or a share of its gradient
    low: Floats | None = None
    high: Floats | None = None
    symbol: Symbol = "circle"
    hollow: bool = False
    strength: float = 1.0  # less fades it towards the paper

    @property
    def is_guide(self) -> bool:
        return self.shape in ("vertical", "horizontal")

    @property
    def is_labelled_in_place(self) -> bool:
        """Any other label goes in the key."""
        return self.is_guide or (self.shape in ("marker", "text") and len(self.x) == 1)
