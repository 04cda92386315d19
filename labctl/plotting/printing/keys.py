"""Puts a panel's key where it covers nothing."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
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
_STRETCHES = (1.1, 1.2, 1.35)


def find_room_for_key(axes: Axes, panel: Panel, marks: list[Mark]) -> bool:
    """Move the key to a free place in the panel. An axis with no limits may grow to make one."""
    legend = axes.get_legend()
    assert legend
    size = np.array(legend.get_window_extent().size) / axes.bbox.size + 2 * _KEY_MARGIN
    inked = np.vstack([_inked(axes, marks), *map(_corners, axes.texts)])
    stretches = [(1.0, 1.0)]
    for each in _STRETCHES:
        stretches += [(1.0, each)] * (not panel.y.limits) + [(each, 1.0)] * (not panel.x.limits)
    for stretch in stretches if (size < 1).all() else ():
        taken = inked / stretch
        for name, place in _KEY_PLACES.items():
            corner = np.multiply(place, 1 - size)
            if not ((taken > corner) & (taken < corner + size)).all(axis=1).any():
                right, top = (axes.transScale + axes.transLimits).inverted().transform(stretch)
                if stretch != (1, 1):
                    axes.set(xlim=(None, right), ylim=(None, top))
                legend.set_loc(name)
                return True
    return False


def put_key_below(axes: Axes, key: dict[str, Any], title: str) -> float:
    """In as many columns as fit. Gives its height in inches."""
    sheet, narrow = axes.figure, axes.get_legend()
    assert narrow
    columns = max(int(axes.bbox.width / narrow.get_window_extent().width), 1)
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
