"""A user's own limits, scales and labels for the axes of a figure."""

import math
from dataclasses import replace
from typing import NamedTuple

from instruments.core.errors import Refused, unknown
from instruments.core.units import parse_quantity
from labctl.plotting import Axis, Figure, Heatmap, Panel

Limits = str | tuple[float | str | None, float | str | None]


class AxisChanges(NamedTuple):
    limits: Limits = ""
    scale: str = ""
    label: str = ""


def adjust(figure: Figure, x: AxisChanges, y: AxisChanges) -> None:
    """Every panel gets the changes. On a map, those for y go to the colour scale."""
    for panel in figure.panels:
        if isinstance(panel, Panel):
            panel.x, panel.y = changed_axis(panel.x, x), changed_axis(panel.y, y)
        elif isinstance(panel, Heatmap):
            panel.scale = changed_axis(panel.scale, y)


def changed_axis(axis: Axis, changes: AxisChanges) -> Axis:
    if changes.scale not in ("", "log", "linear"):
        raise unknown("scale", changes.scale, ("log", "linear"))
    if changes.scale and axis.log != (changes.scale == "log"):
        axis = replace(axis, log=not axis.log, limits=None)
    if changes.limits:
        axis = replace(axis, limits=_limits(changes.limits, axis))
    return replace(axis, quantity=changes.label or axis.quantity)


def _limits(given: Limits, axis: Axis) -> tuple[float, float]:
    """An end that is left out stays as it was."""
    ends = given.split("..") if isinstance(given, str) else given
    if len(ends) != 2:
        raise Refused(f"'{given}' is no pair of limits. Write them like 1nA..1mA, or ..1mA.")
    unit = "" if axis.unit == "share" else axis.unit
    low, high = (
        before if end in ("", None) else parse_quantity(end, unit)
        for end, before in zip(ends, axis.limits or (math.nan, math.nan), strict=True)
    )
    if low >= high or (axis.log and (low <= 0 or high <= 0)):
        raise Refused(
            f"'{given}' cannot be the limits of {axis.quantity}. Give the lower one first, and on "
            "a logarithmic axis both above 0."
        )
    return low, high
