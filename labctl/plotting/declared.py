"""From a procedure's declared Plot to a sketch of its rows."""

from collections.abc import Mapping

from labctl.plotting.axes import spoken
from labctl.plotting.grouping import Curves, Detail
from labctl.plotting.sketches import Grid, Images, Sketch, Units
from procedures.framework.streams import Plot

_MOST_GUESSED = 4


def plots_to_show(
    declared: tuple[Plot, ...], streams: Mapping[str, Units], live: bool
) -> tuple[Plot, ...]:
    """The declared plots, with a training's loss, and the raw data if there would be nothing."""
    added = []
    for name, units in streams.items():
        if {"epoch", "loss"} <= units.keys() and not any("loss" in plot.y for plot in declared):
            added.append(Plot("Loss", name, "epoch", ("loss",)))
    if not any(plot.stream in streams or not live for plot in declared):
        for name, units in list(streams.items())[: 1 if declared else _MOST_GUESSED]:
            x = next((key for unit in "sV" for key in units if units[key] == unit), None)
            y = next((key for unit in "AS" for key in units if units[key] == unit), None)
            if x and y:
                added.append(Plot(f"{spoken(name).capitalize()}: {spoken(y)}", name, x, (y,)))
    return (*added, *declared)


def new_sketch(plot: Plot, units: Units, detail: Detail) -> Sketch:
    if plot.kind in ("map", "counts"):
        return Grid(plot, units)
    return Images(plot, units) if plot.kind == "images" else Curves(plot, units, detail)
