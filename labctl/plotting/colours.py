"""The colours of figures, on paper and on a dark screen."""

from typing import NamedTuple

import numpy as np

# Even steps along viridis, which reads in order also in grey and to colour-blind eyes.
GRADIENT = (
    *("#440154", "#472d7b", "#3b528b", "#2c728e", "#21918c"),
    *("#28ae80", "#5ec962", "#addc30", "#fde725"),
)
_TINT = 0.3


class Palette(NamedTuple):
    paper: str
    ink: str
    faint: str
    finding: str
    flagged: str
    data: tuple[str, ...]
    shades: tuple[float, float]  # the part of the gradient that stands out from the paper

    def shade(self, share: float) -> str:
        """The colour of a curve that lies this far along a series of them."""
        place = np.interp(share, (0, 1), self.shades) * (len(GRADIENT) - 1)
        channels = zip(*(bytes.fromhex(each[1:]) for each in GRADIENT), strict=True)
        mixed = (np.interp(place, range(len(GRADIENT)), each) for each in channels)
        return "#" + bytes(map(round, mixed)).hex()

    def tint(self, colour: str, strength: float = _TINT) -> str:
        """The colour, faded towards the paper. Unlike transparency, it never piles up."""
        pairs = zip(bytes.fromhex(colour[1:]), bytes.fromhex(self.paper[1:]), strict=True)
        mixed = (strength * own + (1 - strength) * paper for own, paper in pairs)
        return "#" + bytes(map(round, mixed)).hex()


# The data colours are Okabe and Ito's, which colour-blind readers tell apart, less their yellow.
ON_WHITE = Palette(
    *("#ffffff", "#000000", "#bfbfbf", "#882255", "#c01c28"),
    ("#0072b2", "#d55e00", "#009e73", "#e69f00", "#56b4e9", "#cc79a7", "#333333", "#999999"),
    (0.0, 0.85),
)
ON_BLACK = Palette(
    *("#16191d", "#e4e8ee", "#5c6673", "#ff922b", "#ff7b7b"),
    ("#5aa9ff", "#e8d44d", "#46d39a", "#d48cf0", "#cfa67e", "#4dd0e1", "#aab4c0", "#f7a1c4"),
    (0.25, 1.0),
)
