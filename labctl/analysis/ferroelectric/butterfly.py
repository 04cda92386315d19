"""The two peaks of a ferroelectric's capacitance against bias."""

from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from instruments.core.errors import Refused
from instruments.core.roles import Floats
from labctl.analysis.core.constants import VACUUM_PERMITTIVITY
from labctl.analysis.core.registry import register_analysis
from labctl.analysis.core.results import (
    SHARE,
    Conclusion,
    Method,
    Missing,
    Result,
    ResultEntry,
    Value,
    Verdict,
)
from labctl.analysis.curves import scatter, turning_points
from labctl.analysis.tables.columns import measured_tables, table_with
from labctl.analysis.tables.dimensions import area_of, thickness_of
from labctl.plotting import Axis, Figure, Panel
from labctl.storage.reader import Run

_FEWEST = 5  # points of a branch
_WHOLE = 0.9  # of the span
_CLEAR = 8.0  # standard deviations
_LEAST_PEAK = 0.003  # of the capacitance
_TOP = 0.75  # of a peak's height
_METHOD = "a parabola through the top quarter of each branch's peak; means over cycles"


class CvShape(Verdict):
    BUTTERFLY = "butterfly"
    CLOCKWISE = "the peaks come before the bias has crossed over, as with charge trapping"
    ONE_PEAK = "both branches peak together: a tunable dielectric"
    ONE_WAY = "swept only one way, which cannot show a butterfly"
    NO_PEAK = "no peak on both branches"


class CvBranch(NamedTuple):
    """One way across the whole span. With no peak, its place and height are NaN."""

    bias: Floats
    capacitance: Floats
    peak_bias: float
    peak_capacitance: float

    @property
    def rises(self) -> bool:
        return bool(self.bias[-1] > self.bias[0])


@register_analysis("cv")
def cv(run: Run) -> Result:
    """The peaks of a butterfly, its imprint and its tunability, from capacitance against bias.

    Only branches that cross the whole span count. The lowest capacitance has least of the domain
    walls in it, so it gives the permittivity, if the run has an area and a thickness.
    """
    counted = ("cycle",) if measured_tables(run) else ()  # other procedures record these two too
    table = table_with(run, "bias", "capacitance", *counted).unflagged()
    table = table.where(np.isfinite(table["capacitance"]))
    branches = list(_branches(table["bias"], table["capacitance"])) if table.rows else []
    ways = {
        name: [each for each in branches if each.rises == rises]
        for name, rises in (("rising", True), ("falling", False))
    }
    if table.imported and branches and not all(ways.values()):
        return _one_way(branches)
    if not all(ways.values()):
        raise Refused(
            f"{run.path} has no sweep of unflagged readings that goes down and up again. "
            "Measure one with cv."
        )
    lowest = float(np.mean([_lowest(each.capacitance) for each in branches]))
    result = Result(Method("cv_method", _METHOD), *_peaks(ways, lowest))
    result.add(Value("lowest_capacitance", lowest, "F", count=len(branches)))
    if (area := area_of(run)) and (thickness := thickness_of(run)):
        result.add(Value("permittivity", lowest * thickness / area / VACUUM_PERMITTIVITY))
    else:
        result.add(Missing("permittivity", "label the run with its area and thickness"))
    result.figure = partial(_figure, branches)
    return result


def _one_way(branches: list[CvBranch]) -> Result:
    """A butterfly needs both ways. The lowest capacitance may be that of a depleted substrate."""
    first = branches[0]
    peak = [Value("peak_voltage", first.peak_bias, "V")] if np.isfinite(first.peak_bias) else []
    return Result(
        Conclusion("shape", CvShape.ONE_WAY),
        *peak,
        Value("lowest_capacitance", _lowest(first.capacitance), "F"),
        Value("highest_capacitance", -_lowest(-first.capacitance), "F"),
        figure=partial(_figure, branches),
    )


def _branches(bias: Floats, capacitance: Floats) -> Iterator[CvBranch]:
    span = float(np.ptp(bias))
    for first, last in pairwise(turning_points(bias, 0.1 * span)):
        rows = slice(first, last + 1)
        if abs(bias[last] - bias[first]) > _WHOLE * span and last - first >= _FEWEST:
            yield CvBranch(bias[rows], capacitance[rows], *_peak(bias[rows], capacitance[rows]))


def _lowest(capacitance: Floats) -> float:
    return float(np.convolve(capacitance, np.ones(3) / 3, "valid").min())


def _peak(bias: Floats, capacitance: Floats) -> tuple[float, float]:
    top = int(capacitance.argmax())
    foot = max(capacitance[: top + 1].min(), capacitance[top:].min())
    height = capacitance[top] - foot
    if height <= max(_CLEAR * scatter(capacitance), _LEAST_PEAK * abs(capacitance[top])):
        return np.nan, np.nan
    below = np.flatnonzero(capacitance < foot + _TOP * height)
    rows = slice(min(below[below < top][-1] + 1, top - 1), max(below[below > top][0], top + 2))
    parabola = np.polynomial.Polynomial.fit(bias[rows], capacitance[rows] / height, 2)
    place = np.clip(parabola.deriv().roots()[0], bias[rows].min(), bias[rows].max())
    return float(place), float(parabola(place) * height)


def _peaks(ways: dict[str, list[CvBranch]], lowest: float) -> Iterator[ResultEntry]:
    places = {name: np.array([each.peak_bias for each in found]) for name, found in ways.items()}
    up, down = (float(each.mean()) for each in places.values())
    if np.isnan(up + down):
        yield Conclusion("shape", CvShape.NO_PEAK)
        return
    step = float(np.median(np.diff(ways["rising"][0].bias)))
    if abs(up - down) <= 2 * step:
        yield Conclusion("shape", CvShape.ONE_PEAK)
    else:
        yield Conclusion("shape", CvShape.BUTTERFLY if up > down else CvShape.CLOCKWISE)
    for name, found in places.items():
        spread = found.std(ddof=1) / np.sqrt(len(found)) if len(found) > 1 else 0.0
        yield Value(f"{name}_peak_voltage", found.mean(), "V", max(spread, step / 2), len(found))
    yield Value("imprint", (up + down) / 2, "V", step / 2)
    highest = float(np.mean([each.peak_capacitance for found in ways.values() for each in found]))
    yield Value("peak_capacitance", highest, "F")
    yield Value("tunability", 1 - lowest / highest, SHARE)


def _figure(branches: list[CvBranch]) -> Figure:
    panel = Panel(Axis("bias", "V"), Axis("capacitance", "F"))
    for each in branches:
        panel.line(each.bias, each.capacitance, "rising" if each.rises else "falling")
    peaks = [(each.peak_bias, each.peak_capacitance) for each in branches]
    if np.isfinite(peaks).any():
        biases, heights = np.transpose(peaks)
        panel.marker(biases, heights, "peaks")
    return Figure("Capacitance against bias", panel)
