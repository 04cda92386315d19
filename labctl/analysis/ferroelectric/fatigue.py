"""Wake-up, fatigue and breakdown, from the polarisation after more and more cycles."""

from collections.abc import Iterator
from functools import partial
from typing import Annotated

import numpy as np
from pydantic import Field

from instruments.core.errors import Refused
from instruments.core.roles import Floats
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
from labctl.analysis.curves import scatter
from labctl.analysis.ferroelectric.polarisation import MICROCOULOMBS_PER_CM2, NO_AREA
from labctl.analysis.tables.columns import holds, table_with
from labctl.analysis.tables.dimensions import Area, area_of
from labctl.analysis.tables.table import Table
from labctl.plotting import Axis, Figure, Panel
from labctl.storage.reader import Run

_FEWEST, _FEWEST_FOR_NOISE = 2, 4
_FEWEST_IN_A_DECADE = 1.5  # with fewer, the bend of the wake-up itself passes for scatter
_CLEAR = 5.0  # standard deviations
_LEAST_CHANGE = 0.02
_LEAKY = 3.0  # the leaked charge over the switched one, as in `polarisation`
_VOLTAGES = ("positive_voltage", "negative_voltage")
_METHOD = "half the charge that each PUND switched; crossings interpolated in log cycles"


class FilmFate(Verdict):
    SURVIVED = "survived"
    FATIGUED = "fatigued"
    BROKE_DOWN = "broke down, or leaks too much to be measured"
    NO_SWITCHING = "did not switch"


@register_analysis("fatigue")
def fatigue(
    run: Run,
    area: Area | None = None,
    remaining: Annotated[float, Field(gt=0, lt=1)] = 0.5,
) -> Result:
    """Wake-up, and the cycles to fatigue or breakdown, from polarisation against cycles.

    Wake-up is the gain from the first measurement to the highest. The film has fatigued when only
    the share `remaining` of that highest value is left. `area` is by default the run's.
    """
    column = "switched_charge" if holds(run, "cycle", "switched_charge") else "polarisation"
    table = table_with(run, "cycle", column, optional=("leaked_charge", "charge_error", *_VOLTAGES))
    if (np.diff(table["cycle"]) <= 0).any() or table.rows < _FEWEST:
        raise Refused(
            f"{run.path} does not have one value for each of {_FEWEST} or more rising counts of "
            "cycles. Measure them with fatigue."
        )
    area, size = area or area_of(run), table[column]
    height = Axis("remanent polarisation", "µC/cm²")
    if column == "polarisation":
        scale = MICROCOULOMBS_PER_CM2 * np.sign(np.nanmedian(size))
    elif area:
        scale = MICROCOULOMBS_PER_CM2 / (2 * area)
    else:
        scale, height = 1.0, Axis("switched charge", "C")
    sound = (table["status"] == 0) & np.isfinite(size)
    if "leaked_charge" in table:
        sound &= ~(table["leaked_charge"] > _LEAKY * np.abs(size))
    result = Result(Method("fatigue_method", _METHOD), Value("measurements", table.rows))
    cycles, values = table["cycle"][sound].astype(float), size[sound] * scale
    noise = scatter(values) if len(values) >= _FEWEST_FOR_NOISE else 0.0
    is_lost = "charge_error" in table and not (size > _CLEAR * table["charge_error"]).any()
    if is_lost or not len(values) or np.median(values) <= _CLEAR * noise * (values.min() <= 0):
        return result.add(Conclusion("outcome", FilmFate.NO_SWITCHING))
    name = height.quantity.replace(" ", "_")
    if height.unit == "C":
        result.add(Missing("remanent_polarisation", NO_AREA))
    for when, row in (("first", 0), ("highest", values.argmax()), ("last", -1)):
        result.add(Value(f"{when}_{name}", values[row], height.unit))
    if len(cycles) - 1 < _FEWEST_IN_A_DECADE * np.ptp(np.log10(np.maximum(cycles, 1))):
        stated = table["charge_error"][sound].max() * scale if "charge_error" in table else 0.0
        noise = min(noise, stated)
    result.add(*_wake_up(cycles, values, noise), *_ending(table, cycles, values, remaining))
    if _VOLTAGES[0] in table:
        imprint = np.mean([table[each][sound] for each in _VOLTAGES], axis=0)
        result.add(Value("first_imprint", imprint[0], "V"), Value("last_imprint", imprint[-1], "V"))
    result.figure = partial(_figure, table.where(sound), values, height, result)
    return result


def _crossing(cycles: Floats, values: Floats, level: float) -> float:
    """Between two measurements. A count of 0, of the pristine film, is taken as 1."""
    along = (level - values[0]) / (values[1] - values[0])
    return float(np.exp(np.interp(along, (0, 1), np.log(np.maximum(cycles, 1)))))


def _wake_up(cycles: Floats, values: Floats, noise: float) -> Iterator[ResultEntry]:
    gain = values.max() - values[0]
    if gain <= max(_LEAST_CHANGE * values.max(), _CLEAR * noise) or values[0] <= 0:
        yield Missing("wake_up", "the polarisation did not rise beyond its scatter")
        return
    after = int(np.argmax(values >= (level := values[0] + gain / 2)))
    rows = slice(after - 1, after + 1)
    yield Value("wake_up_gain", gain / values[0], SHARE)
    yield Value("half_woken_after", _crossing(cycles[rows], values[rows], level), "cycles")
    yield Value("highest_after", cycles[values.argmax()], "cycles")


def _ending(
    table: Table, cycles: Floats, values: Floats, remaining: float
) -> Iterator[ResultEntry]:
    level, fate = remaining * values.max(), FilmFate.SURVIVED
    # A single low measurement, from which the film recovers, is no fatigue.
    last_above = np.flatnonzero(values >= level)[-1]
    if last_above + 1 < len(values):
        rows, fate = slice(last_above, last_above + 2), FilmFate.FATIGUED
        yield Value("fatigued_after", _crossing(cycles[rows], values[rows], level), "cycles")
    yield Value("remaining", values[-1] / values.max(), SHARE)
    yield Value("last_measured_after", cycles[-1], "cycles")
    if len(later := table["cycle"][table["cycle"] > cycles[-1]]):
        fate = FilmFate.BROKE_DOWN
        yield Value("broken_by", float(later[0]), "cycles")
    yield Conclusion("outcome", fate)


def _figure(table: Table, values: Floats, height: Axis, result: Result) -> Figure:
    along, cycles = Axis("cycles", log=True), np.maximum(table["cycle"], 1)
    panels = [Panel(along, height).line(cycles, values, role="background").points(cycles, values)]
    for key, label in (
        ("half_woken_after_cycles", "half woken"),
        ("fatigued_after_cycles", "fatigued"),
        ("broken_by_cycles", "broken"),
    ):
        if key in result:
            panels[0].vertical(result.number(key), label)
    if _VOLTAGES[0] in table:
        panels.append(Panel(along, Axis("voltage at half the charge", "V")))
        for name in _VOLTAGES:
            panels[-1].points(cycles, table[name], name.removesuffix("_voltage"))
    return Figure("Fatigue", *panels)
