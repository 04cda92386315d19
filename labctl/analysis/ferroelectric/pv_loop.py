"""Remanent polarisation, coercive voltages and imprint from hysteresis loops."""

from collections.abc import Iterator
from functools import partial
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field

from instruments.core.errors import Refused
from instruments.core.roles import Floats, Status
from instruments.core.settings import measured_in
from labctl.analysis.core.distributions import spread_of
from labctl.analysis.core.registry import register_analysis
from labctl.analysis.core.results import (
    Conclusion,
    Method,
    Missing,
    Part,
    Remark,
    Result,
    ResultEntry,
    Value,
)
from labctl.analysis.core.stimulus import holds_levels
from labctl.analysis.curves import scatter, turning_points
from labctl.analysis.ferroelectric.hysteresis import (
    HysteresisLoop,
    LoopShape,
    charge_of,
    measure_loop,
    periods,
)
from labctl.analysis.ferroelectric.leakage import without_leakage
from labctl.analysis.ferroelectric.polarisation import MICROCOULOMBS_PER_CM2, NO_AREA
from labctl.analysis.tables.columns import holds, table_with
from labctl.analysis.tables.dimensions import Area, area_of
from labctl.analysis.tables.table import Table
from labctl.plotting import Axis, Figure, Panel
from labctl.storage.reader import Run

LoopFrequency = Annotated[float, Field(gt=0), measured_in("Hz")]

_RESPONSES = ("polarisation", "current", "charge")
_ALIKE = 0.03  # of a loop's half width or half height
_MOST_FLAGGED = 0.05  # of a loop's readings
_NEAR_ZERO = 0.25  # of the amplitude
_CLEAR = 5.0  # standard deviations
_MOST_DRAWN = 20
_METHOD = "crossings of the axes, with the loop centred between its tips"
_NOT_CROSSED = "the loop starts from a relaxed film, or does not cross. Measure two periods"


class LoopAxes(NamedTuple):
    """What is drawn against what. Without an area or a clock, the height is in no known unit."""

    drive: str
    drive_unit: str
    no_height: str  # the reason, if there is one

    @property
    def names(self) -> dict[str, tuple[str, str]]:
        """The name and the unit of each of a loop's values."""
        named = {
            f"{side}_coercive": (f"{side}_coercive_{self.drive}", self.drive_unit)
            for side in ("positive", "negative")
        }
        named["imprint"] = "imprint", self.drive_unit
        for side in () if self.no_height else ("positive", "negative"):
            named[f"{side}_remanent"] = f"{side}_remanent_polarisation", "µC/cm²"
        return named


@register_analysis("pv-loop")
def pv_loop(
    run: Run,
    area: Area | None = None,
    frequency: LoopFrequency | None = None,
    compensate: bool = True,
) -> Result:
    """Remanent polarisations, coercive voltages and imprint, where a loop crosses the axes.

    It takes polarisation or charge against voltage or field, or integrates a current. A charge or a
    current needs `area`, by default the run's own. A current also needs times, or else the
    loop's `frequency`. Imprint is the mean of the coercive voltages. Loops that agree give their
    median. Of records that differ, as in a series of amplitudes, the first sound one is given and
    all are listed. A run of `pv-loop` has its leakage taken off, unless `compensate` is false.
    """
    drive = "field" if not holds(run, "voltage") and holds(run, "field") else "voltage"
    response = next((each for each in _RESPONSES if holds(run, drive, each)), "current")
    clock = ("time",) if response == "current" else ()
    table = table_with(run, drive, response, optional=("cycle", "curve", *clock))
    table, about_leakage = without_leakage(run, table) if compensate else (table, [])
    area, no_height = area or area_of(run), ""
    if response != "polarisation" and not area:
        no_height = NO_AREA
    elif response == "current" and "time" not in table and not frequency:
        no_height = "there are no times. Pass the loop's frequency, as in frequency=1kHz"
    axes = LoopAxes(drive, "V" if drive == "voltage" else "kV/cm", no_height)
    by_record = [list(_loops(each, drive, area, frequency)) for each in _records(table)]
    loops = [loop for each in by_record for loop in each]
    if not loops or (drive == "voltage" and _is_pulsed(table)):
        raise Refused(
            f"{run.path} has no whole loop of unflagged readings that reaches both polarities. "
            "Analyse PUND pulses with polarisation."
        )
    if response == "current" and _only_conducts(table[drive], table["current"], len(loops)):
        raise Refused(
            f"The current in {run.path} shows conduction or noise, and no charging. "
            "Check the probes, sweep faster, or analyse a sweep with switching."
        )
    result = Result(Method("pv_loop_method", _METHOD), Value("loops", len(loops)), *about_leakage)
    if left_out := sum(not each for each in by_record):
        result.add(Remark("records_note", f"{left_out} left out: flagged, or not a whole loop"))
    shape = next(each for each in LoopShape if any(loop.shape == each for loop in loops))
    best = [loop for loop in loops if loop.shape == shape]
    result.add(Conclusion("loop", shape))
    if len(by_record) > 2 and not _agree(best) and len(best) > 2 and _agree(best[1:]):
        best = best[1:]  # as with the first of several periods
        result.add(Remark("loops_note", "the first loop differs from the rest, and is left out"))
    elif len(by_record) > 1 and not _agree(best):
        best = next(same for each in by_record if (same := [x for x in each if x.shape == shape]))
        number = 1 + [each is best[0] for each in loops].index(True)
        note = f"the loops differ, so these values are of loop {number}. Choose with record="
        result.add(Remark("loops_note", note))
    if shape != LoopShape.NO_SWITCHING:
        result.add(Value("loops_used", len(best)), *_medians(best, axes))
    if len(loops) > 1 or shape == LoopShape.NO_SWITCHING:
        result.add(Part("each_loop", _listed(loops, axes)))
    result.figure = partial(_figure, loops, best, axes)
    return result


def _records(table: Table) -> Iterator[Table]:
    """An import's records or curves. The cycles of a run of labctl follow on from each other."""
    starts = np.flatnonzero(np.diff(table.get("curve", np.zeros(1)))) + 1
    return (table.where(rows) for rows in np.split(np.arange(table.rows), starts))


def _loops(
    record: Table, drive: str, area: float | None, frequency: float | None
) -> Iterator[HysteresisLoop]:
    record = record.where(np.isfinite(record[drive]))
    for rows in periods(record[drive]):
        period = record.where(rows)
        good = period["status"] == 0
        if 1 - good.mean() > _MOST_FLAGGED or ("current" in period and not _may_bridge(period)):
            continue
        applied = period[drive] / (1e5 if drive == "field" else 1.0)  # in kV/cm
        if "polarisation" in period:
            found = period["polarisation"][good]
            yield measure_loop(applied[good], found * MICROCOULOMBS_PER_CM2, is_centred=True)
        elif "charge" in period:
            found = period["charge"][good] / (area or 1.0)
            yield measure_loop(applied[good], found * MICROCOULOMBS_PER_CM2, is_centred=False)
        else:
            time = np.linspace(0, 1 / (frequency or 1.0), period.rows)
            if "time" in record:  # without any gap between the period's two halves
                time = np.cumsum(np.diff(record["time"], prepend=record["time"][0])[rows])
            found = charge_of(time, period["current"]) / (area or 1.0)
            yield measure_loop(applied, found * MICROCOULOMBS_PER_CM2, is_centred=False)


def _is_pulsed(table: Table) -> bool:
    """Triangular pulses turn round at 0 V. An import may do so between its records."""
    voltage = np.nan_to_num(table["voltage"])
    least = _NEAR_ZERO * np.abs(voltage).max() / 2
    turns = voltage[turning_points(voltage, least)[1:-1]]
    return holds_levels(voltage) or (not table.imported and bool((np.abs(turns) < least).any()))


def _only_conducts(voltage: Floats, current: Floats, loops: int) -> bool:
    """A capacitor gives back charge as the voltage returns to zero. A conductor never does."""
    voltage, current = np.nan_to_num(voltage), np.nan_to_num(current)
    size = np.abs(voltage)
    returning = (np.gradient(size) < 0) & (size < _NEAR_ZERO * size.max())
    charging = abs(np.sign(np.gradient(voltage)) @ (current - current.mean()))
    # Taking the leakage off puts the same noise on every loop, so more loops do not lessen it.
    is_noise = charging <= _CLEAR * scatter(current) * np.sqrt(len(current) * loops)
    given_back = -np.sign(voltage[returning]) @ current[returning] * (voltage @ current)
    return bool(is_noise or given_back <= 0)


def _may_bridge(period: Table) -> bool:
    """A settling meter delays charge, but one that overflows loses it."""
    return bool(np.isin(period["status"], (0, Status.UNSETTLED.value)).all())


def _agree(loops: list[HysteresisLoop]) -> bool:
    widths = np.array([(each.positive_coercive, each.negative_coercive) for each in loops])
    heights = np.array([(each.positive_remanent, each.negative_remanent) for each in loops])
    return not any(
        (np.ptp(each, axis=0) > _ALIKE * (each[0, 0] - each[0, 1])).any()
        for each in (widths, heights)
    )


def _medians(loops: list[HysteresisLoop], axes: LoopAxes) -> Iterator[ResultEntry]:
    for field, (name, unit) in axes.names.items():
        if spread := spread_of([getattr(each, field) for each in loops]):
            error = spread.median_error if spread.size > 1 else None
            yield Value(name, spread.median, unit, error, spread.size)
        else:
            yield Missing(name, _NOT_CROSSED)
    if axes.no_height:
        yield Missing("remanent_polarisation", axes.no_height)


def _listed(loops: list[HysteresisLoop], axes: LoopAxes) -> Result:
    shapes = [each.shape for each in loops]
    result = Result(Conclusion("shape", shapes, [each.partition(":")[0] for each in shapes]))
    for field, (name, unit) in axes.names.items():
        result.add(Value(name, [getattr(each, field) for each in loops], unit))
    return result


def _figure(loops: list[HysteresisLoop], used: list[HysteresisLoop], axes: LoopAxes) -> Figure:
    height = Axis("charge, to no scale") if axes.no_height else Axis("polarisation", "µC/cm²")
    panel = Panel(Axis(axes.drive, axes.drive_unit), height)
    for each in loops[:: 1 + len(loops) // _MOST_DRAWN]:
        panel.line(each.voltage, each.polarisation, role="background")
    shown = used[len(used) // 2]
    panel.line(shown.voltage, shown.polarisation, "loop used" * (len(loops) > 1))
    if shown.shape != LoopShape.NO_SWITCHING:
        panel.marker([shown.positive_coercive, shown.negative_coercive], 0, "coercive", colour=1)
        panel.marker(0, [shown.positive_remanent, shown.negative_remanent], "remanent", colour=2)
    return Figure(f"Hysteresis: {shown.shape.partition(':')[0]}", panel)
