"""Which curves a plot draws, in what colours and under what names."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyqtgraph as pg

from instruments.core.roles import Floats
from labctl.gui import theme
from labctl.gui.plots.sketches import Curves
from labctl.gui.words import spoken
from labctl.plotting.thinning import ThinnedCurve

_NAMED_UP_TO = 6  # groups


class Series(NamedTuple):
    name: str
    colour: str
    style: str  # line, points or marks
    x: Floats
    y: Floats


def series_of(sources: Sequence[tuple[str, Curves]], live: bool) -> list[Series]:
    """Those that have a value. A column may be all NaN, as an accuracy that was not measured is."""
    return [each for each in _all_series(sources, live) if not np.isnan(each.y).all()]


def _all_series(sources: Sequence[tuple[str, Curves]], live: bool) -> Iterator[Series]:
    colours = theme.current()
    for number, (source, sketch) in enumerate(sources):
        if len(sources) > 1:
            yield from _one_run_among_others(sketch, source, number)
        elif live and len(sketch.groups) > _NAMED_UP_TO:
            yield from _latest_over_earlier(sketch)
        else:
            yield from _each_group(sketch)
        for why, trace in sketch.marks.items():
            colour = colours.error if why == "compliance" else colours.faint
            yield Series(why, colour, "marks", trace.x, trace.y)


def _one_run_among_others(sketch: Curves, source: str, number: int) -> Iterator[Series]:
    groups = list(sketch.groups.values())
    names = list(groups[0]) if groups else []
    for place, name in enumerate(names):
        called = f"{source} {name}" if len(names) > 1 else source
        colour = _colour(number * len(names) + place)
        yield Series(called, colour, sketch.plot.kind, *_joined([group[name] for group in groups]))


def _latest_over_earlier(sketch: Curves) -> Iterator[Series]:
    """Far quicker to draw than a colour for each."""
    *earlier, latest = sketch.groups.values()
    before = _joined([trace for group in earlier for trace in group.values()])
    yield Series("earlier", theme.current().faint, sketch.plot.kind, *before)
    for place, (name, trace) in enumerate(latest.items()):
        called = name if len(latest) > 1 else f"latest {spoken(str(sketch.plot.split))}"
        yield Series(called, _colour(place), sketch.plot.kind, trace.x, trace.y)


def _each_group(sketch: Curves) -> Iterator[Series]:
    count = len(sketch.groups)
    for rank, (key, traces) in enumerate(sketch.groups.items()):
        group = f"{spoken(str(sketch.plot.split))} {key:g}" if count > 1 else ""
        for place, (name, trace) in enumerate(traces.items()):
            called = f"{name if len(traces) > 1 else ''} {group}".strip()
            colour = _colour(rank * len(traces) + place)
            if count > _NAMED_UP_TO:
                colour = _shade(rank / (count - 1))
                called = group if rank in (0, count - 1) else ""
            yield Series(called, colour, sketch.plot.kind, trace.x, trace.y)


def _joined(traces: list[ThinnedCurve]) -> tuple[Floats, Floats]:
    """As one line, which a NaN breaks between them."""
    gap = [np.nan]
    return (
        np.concatenate([part for trace in traces for part in (gap, trace.x)])[1:],
        np.concatenate([part for trace in traces for part in (gap, trace.y)])[1:],
    )


def _colour(number: int) -> str:
    colours = theme.current().curves
    return colours[number % len(colours)]


def _shade(share: float) -> str:
    lowest = 0.25 if theme.current() is theme.DARK else 0.0
    return str(pg.colormap.get("viridis").map(lowest + 0.75 * share, "qcolor").name())
