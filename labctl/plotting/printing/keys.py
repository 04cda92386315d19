"""Puts a panel's key where it covers nothing."""

from itertools import product
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.legend import Legend
from matplotlib.transforms import ScaledTranslation

from instruments.core.roles import Floats
from labctl.plotting.figures import Panel
from labctl.plotting.marks import Mark

_KEY_PLACES: dict[Any, tuple[float, float]] = {
    "upper left": (0, 1),
    "upper right": (1, 1),
    "lower right": (1, 0),
    "lower left": (0, 0),
    "upper center": (0.5, 1),
    "lower center": (0.5, 0),
    "center right": (1, 0.5),
    "center left": (0, 0.5),
    "center": (0.5, 0.5),
}
_KEY_MARGIN = 0.025  # of the panel
_STRETCHES = (1.1, 1.2, 1.3, 1.4)


def find_room_for_key(
    axes: Axes, panel: Panel, marks: list[Mark], key: dict[str, Any], title: str
) -> bool:
    """Put the key in a free place in the panel, in one column or two.

    An axis with no limits may grow to make room.
    """
    inked = np.vstack([_inked(axes, marks), *map(_corners, axes.texts)])
    stretches = [(1.0, 1.0)]
    for each in _STRETCHES:
        stretches += [(1.0, each)] * (not panel.y.limits) + [(each, 1.0)] * (not panel.x.limits)
    sizes = {}
    for columns in (2, 1) if len(key) > 2 else (1,):
        box = add_key(axes, key, title, columns).get_window_extent()
        sizes[columns] = np.array(box.size) / axes.bbox.size + 2 * _KEY_MARGIN
    for stretch, columns, name in product(stretches, sorted(sizes), _KEY_PLACES):
        size, taken = sizes[columns], inked / stretch
        corner = np.multiply(_KEY_PLACES[name], 1 - size)
        if (size < 1).all() and not ((taken > corner) & (taken < corner + size)).all(axis=1).any():
            right, top = (axes.transScale + axes.transLimits).inverted().transform(stretch)
            if stretch != (1, 1):
                axes.set(xlim=(None, right), ylim=(None, top))
            add_key(axes, key, title, columns).set_loc(name)
            return True
    return False


def add_key(axes: Axes, key: dict[str, Any], title: str, columns: int = 1) -> Legend:
    """In place of any that the panel has."""
    legend = axes.legend(key.values(), key, title=title, ncols=columns)
    legend.set(in_layout=False, zorder=10)
    return legend


def put_key_below(axes: Axes, key: dict[str, Any], title: str) -> float:
    """In as many columns as fit. Gives its height in inches."""
    sheet, narrow = axes.figure, axes.get_legend()
    assert narrow
    columns = max(int(1.1 * axes.bbox.width / narrow.get_window_extent().width), 1)
    drop = ((axes.xaxis.get_tightbbox() or axes.bbox).y0 - axes.bbox.y0) / sheet.dpi
    legend = axes.legend(key.values(), key, title=title, ncols=columns, loc="upper center")
    lowered = axes.transAxes + ScaledTranslation(0, drop, sheet.dpi_scale_trans)
    legend.set_bbox_to_anchor((0.5, 0), lowered)
    return float(legend.get_window_extent().height / sheet.dpi)


def _corners(text: Any) -> Floats:
    box = text.get_window_extent().transformed(text.axes.transAxes.inverted())
    return np.array([(x, y) for x in np.linspace(box.x0, box.x1, 5) for y in box.intervaly])


def _inked(axes: Axes, marks: list[Mark]) -> Floats:
    """Places that something is drawn on, as shares of the panel's width and height."""
    found, to_shares = [np.empty((0, 2))], (axes.transScale + axes.transLimits).transform
    for mark in marks:
        x = mark.x if mark.shape != "horizontal" else np.array(axes.get_xlim())
        y = mark.y if mark.shape != "vertical" else np.array(axes.get_ylim())
        points = to_shares(np.column_stack(np.broadcast_arrays(x, y)))
        ends = [(points, points)] if mark.shape == "points" else [(points[:-1], points[1:])]
        if mark.low is not None and mark.high is not None:
            ends.append((to_shares(np.c_[x, mark.low]), to_shares(np.c_[x, mark.high])))
        found += [np.linspace(start, end, 12).reshape(-1, 2) for start, end in ends]
    return np.vstack(found)
