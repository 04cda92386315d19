"""`labctl.plot`, and what the command of that name shares with it."""

import inspect
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from instruments.core.errors import Refused
from labctl.catalogue.selecting import Runs, find
from labctl.comparing.axis_changes import AxisChanges, Limits, adjust
from labctl.comparing.comparisons import Comparison, FigureRequest, compare
from labctl.plotting import PrintStyle

if TYPE_CHECKING:
    from labctl.plotting.printing import PrintedFigure

Names = str | Sequence[str]


def comparison_of(
    *runs: Runs,
    kind: Names = "",
    x: str = "",
    y: Names = "",
    by: Names = "",
    panels: Names = "",
    pool: Names = "",
    across: int | str = 0,
    xlim: Limits = "",
    ylim: Limits = "",
    xscale: str = "",
    yscale: str = "",
    xlabel: str = "",
    ylabel: str = "",
    **equal: Any,
) -> Comparison:
    """The figure that `plot` draws, with no toolkit in it."""
    if not str(across).isdecimal():
        raise Refused(f"across is '{across}'. Give the number of panels in a row.")
    request = FigureRequest(_names(kind), x, *map(_names, (y, by, panels, pool)))
    found = compare(find(*runs, **equal), request)
    adjust(found.figure, AxisChanges(xlim, xscale, xlabel), AxisChanges(ylim, yscale, ylabel))
    found.figure.across = min(int(across), len(found.figure.panels)) or found.figure.across
    return found


OPTIONS = tuple(inspect.getfullargspec(comparison_of).kwonlyargs)


def plot(
    *runs: Runs, out: str | Path | None = None, style: PrintStyle | None = None, **options: Any
) -> "PrintedFigure":
    """Draw a figure that compares runs, and return it as a matplotlib figure.

    Give files, folders, runs and conditions, as for `find`. The options are those of the command:
    `kind`, `x`, `y`, `by`, `panels`, `pool`, `across`, and `xlim`, `xscale` and `xlabel` with their
    likes for y. Any other keyword is a condition, as in `sample="W3"`. `out` writes a file, in
    place of any that has the name. The figure's `caption` says what it shows and rests on, and
    its `left_out` names the runs that it does not show.
    """
    from labctl.plotting.printing import draw  # matplotlib takes a while to import

    found, style = comparison_of(*runs, **options), style or PrintStyle()
    if out is not None:
        found.figure.save(out, style)
    sheet = draw(found.figure, style)
    sheet.caption, sheet.left_out = found.figure.caption, found.left_out
    return sheet


def _names(given: Names) -> tuple[str, ...]:
    names = given.split(",") if isinstance(given, str) else given
    return tuple(filter(None, (name.strip() for name in names)))
