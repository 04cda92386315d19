"""A result at each device's position."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from instruments.core.errors import Refused
from instruments.core.roles import Floats, Indices
from instruments.core.units import prefixed
from labctl.comparing.drawings import Drawing
from labctl.comparing.factors import Factor
from labctl.comparing.groups import Grouping, parted
from labctl.comparing.series import Series, axis_for, counted, series_of
from labctl.plotting import Axis, Heatmap

_MOST_ACROSS = 500
_MOST_NAMED = 12  # rows or columns
_OFF_THE_GRID = 0.2  # of the pitch


def wafer_maps(grouping: Grouping, name: str, x: Factor, y: Factor) -> list[Drawing]:
    """One for each group, all on one colour scale."""
    (across, columns), (up, rows) = _grid(x, grouping), _grid(y, grouping)
    up = replace(up, names=up.names[::-1])  # y rises upwards, and row 0 is at the top
    drawings, every = [], []
    for group in grouping.groups:
        values, crossed = np.full((len(up.names), len(across.names)), np.nan), []
        for (at_x, at_y), members in parted(group.members, [x, y]).items():
            row, column = len(up.names) - 1 - rows[at_y], columns[at_x]
            found = series_of(members, name)
            values[row, column] = _typical(found[0]) if len(found) == 1 else np.nan
            if np.isnan(values[row, column]):
                crossed.append((column, row))
        title, found = grouping.full_label(group), series_of(group.members, name)
        every += found
        panel = Heatmap(
            _thinned(across), _thinned(up), Axis(""), values, title, True, True, crossed
        )
        what = f"Map of the median {found[0].words}, from {found[0].support}." if found else ""
        if crossed:
            what += f" A cross marks a position that gave no value ({len(crossed)})."
        if survivors := sum(int(each.censored.sum()) for each in found):
            what += f" {counted(survivors, 'device')} gave only a lower bound, which is shown."
        drawings.append(Drawing(panel, what.strip(), [(title, each) for each in found]))
    panels = [each.panel for each in drawings if isinstance(each.panel, Heatmap)]
    scale = _scale(every, [each.values for each in panels])
    for panel in panels:
        panel.scale = scale
    return drawings


def _typical(series: Series) -> float:
    return float(np.median(series.values)) if series.censored.any() else series.median


def _scale(every: Sequence[Series], maps: Sequence[Floats]) -> Axis:
    values = np.ravel(maps)
    if not (values := values[np.isfinite(values)]).size:
        raise Refused(f"No position has a median {every[0].words}. Choose another y.")
    is_log = bool(values.min() > 0 and values.max() > 10 * values.min())
    limits = (float(values.min()), float(values.max())) if np.ptp(values) else None
    return replace(axis_for(every, is_log), limits=limits)


def _grid(factor: Factor, grouping: Grouping) -> tuple[Axis, dict[float, int]]:
    """An axis with a name for each row or column, and the number of the one at each position."""
    levels = np.array(factor.levels(grouping.members), float)
    is_whole = not factor.unit and not np.any(levels % 1)
    pitch = 1.0 if is_whole or len(levels) < 2 else float(np.diff(levels).min())
    steps = (levels - levels[0]) / pitch
    places: Indices = np.arange(len(levels))
    marked = levels
    # Positions that are on no regular grid get a row or a column each.
    if steps[-1] < _MOST_ACROSS and np.abs(steps - steps.round()).max() < _OFF_THE_GRID:
        places = steps.round().astype(np.intp)
        marked = np.interp(np.arange(places[-1] + 1), places, levels)
    if len(marked) > _MOST_ACROSS:
        raise Refused(
            f"The runs have over {_MOST_ACROSS} values of {factor.name}. Number the dies."
        )
    unit, size = prefixed(factor.unit, float(np.abs(levels).max()))
    names = tuple(f"{round(each / size, 3):zg}".replace("-", "−") for each in marked)
    axis = Axis(f"{factor.name} ({unit})" if unit else f"die {factor.name}", names=names)
    return axis, dict(zip(levels.tolist(), places.tolist(), strict=True))


def _thinned(axis: Axis) -> Axis:
    step = 1 + (len(axis.names) - 1) // _MOST_NAMED
    return replace(axis, names=axis.names[::step], places=tuple(range(0, len(axis.names), step)))
