"""The size and the lettering of a figure that goes into a journal."""

import re
from dataclasses import dataclass

from instruments.core.errors import Refused
from instruments.core.units import parse_quantity

_COLUMNS = {"single": "89 mm", "double": "183 mm"}
_INCH = 0.0254
_SHORTEST, _LONGEST = 0.02, 1.0  # metres


@dataclass(frozen=True)
class PrintStyle:
    """How a figure is printed for a journal: at its final size, with no title and no grid.

    `width` is "single" (89 mm), "double" (183 mm), or a length such as "85 mm" or "3.4 in". By
    default one panel takes a single column, and a row of panels a double one. `font_size` is in
    points. The default `font` is Arial, or the nearest that is installed.
    """

    width: str | None = None
    height: str | None = None
    font: str | None = None
    font_size: float = 8.0

    def __post_init__(self) -> None:
        self.inches(1)
        if not 4 <= self.font_size <= 30:
            raise Refused(f"font_size is {self.font_size:g}. Give 4 to 30 points.")

    def inches(self, across: int) -> tuple[float, float | None]:
        """The width for so many panels in a row, and the height if one is given."""
        width = self.width or ("single" if across == 1 else "double")
        return _inches(_COLUMNS.get(width, width)), _inches(self.height) if self.height else None


def _inches(length: str) -> float:
    advice = "Write single, double, or a length from 20 mm to 1 m, such as 85mm or 3.4in."
    try:
        digits, is_imperial = re.subn(r"\s*in(ch(es)?)?$", "", str(length).strip())
        metres = parse_quantity(digits, "") * _INCH if is_imperial else parse_quantity(digits, "m")
    except Refused:
        metres = 0.0
    if not _SHORTEST <= metres <= _LONGEST or digits[-1].isdigit() != bool(is_imperial):
        raise Refused(f"'{length}' is no size for a figure. {advice}")
    return metres / _INCH
