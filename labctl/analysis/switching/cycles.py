"""Set, reset and forming voltages, resistances and the switching mode, cycle by cycle."""

import math
from collections import Counter
from itertools import pairwise
from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from instruments.errors import Refused
from instruments.roles import Flags, Floats
from instruments.settings import Volts
from labctl.analysis.core.distributions import fit_weibull, spread_of
from labctl.analysis.core.registry import Result, register_analysis
from labctl.analysis.core.stimulus import sweep_columns
from labctl.analysis.switching.excursions import Excursion, split_cycles
from labctl.analysis.switching.transitions import (
    Transition,
    find_transition,
    resistance_at,
    was_lost,
)
from labctl.storage.reader import Run

Ratio = Annotated[float, Field(gt=1, allow_inf_nan=False)]

NO_SWITCH = "did not switch"
_USUAL_READ = 0.2
_FORMING_EXCESS = 1.5  # a first set this far above every later one is the forming
_LIKE_A_SET = 0.9  # of the first jump's voltage
_RISE = "first point after the largest rise in current"
_METHOD = (
    f"set: {_RISE}; reset peak: largest current; reset drop: first point after the largest fall; "
    "resistances: interpolated on each branch; medians over cycles"
)


class Cycle(NamedTuple):
    """One cycle's results, NaN where it has none. Voltages carry their sign.

    The mode is bipolar, unipolar, threshold (the cell fell off by itself), no reset (it set, and
    the opposite sweep left it on), set only, reset only, or did not switch.
    """

    mode: str
    forming_voltage: float = math.nan
    set_voltage: float = math.nan
    hold_voltage: float = math.nan
    reset_peak_voltage: float = math.nan
    reset_drop_voltage: float = math.nan
    on_resistance: float = math.nan
    off_resistance: float = math.nan
    on_off_ratio: float = math.nan
    read_voltage: float = math.nan
    voltage_step: float = math.nan
    has_set: bool = False
    has_reset: bool = False


QUANTITIES = {
    "forming_voltage": "_V",
    "set_voltage": "_V",
    "hold_voltage": "_V",
    "reset_peak_voltage": "_V",
    "reset_drop_voltage": "_V",
    "on_resistance": "_ohm",
    "off_resistance": "_ohm",
    "on_off_ratio": "",
}
"""The fields of a Cycle that have statistics, with the ending that gives each one's unit."""


def switching_cycles(
    voltage: Floats,
    current: Floats,
    status: Flags | None = None,
    cycle: NDArray[Any] | None = None,
    read_voltage: float | None = None,
    min_ratio: float = 2.0,
) -> list[Cycle]:
    """Without `read_voltage`, reads are at 0.2 V, or half the switching voltage if that is less."""
    swept = split_cycles(voltage, current, status, cycle)
    found = [[t for each in part if (t := find_transition(each, min_ratio))] for part in swept]
    if read_voltage is None:
        typical = spread_of([abs(each.voltage) for part in found for each in part])
        read_voltage = min(_USUAL_READ, typical.median / 2) if typical else _USUAL_READ
    cycles = [
        _cycle(_mode(part, transitions, min_ratio), transitions, read_voltage)
        for part, transitions in zip(swept, found, strict=True)
    ]
    later = spread_of([abs(each.set_voltage) for each in cycles[1:]])
    if later and abs(cycles[0].set_voltage) > _FORMING_EXCESS * later.highest:
        cycles[0] = cycles[0]._replace(forming_voltage=cycles[0].set_voltage, set_voltage=math.nan)
    return cycles


def cycles_of(run: Run, read_voltage: float | None = None, min_ratio: float = 2.0) -> list[Cycle]:
    """`switching_cycles` for a stored run, read at its device profile's voltage if it has one."""
    if read_voltage == 0:
        raise Refused("read_voltage is 0 V, which gives no resistance. Use a small voltage.")
    table = sweep_columns(run)
    return switching_cycles(
        table["voltage"],
        table["current"],
        table["status"],
        table.get("cycle"),
        read_voltage or run.profile.get("read", {}).get("voltage"),
        min_ratio,
    )


@register_analysis("switching")
def switching(run: Run, read_voltage: Volts | None = None, min_ratio: Ratio = 2.0) -> Result:
    """Switching mode, set and reset voltages, both resistances and their ratio.

    Values are medians over the cycles. A cell has switched when its current has changed by the
    factor min_ratio. Resistances are read at read_voltage, by default the device profile's or
    0.2 V. A gradual change has no voltage.
    """
    cycles = cycles_of(run, read_voltage, min_ratio)
    modes = Counter(each.mode for each in cycles if each.mode != NO_SWITCH)
    if not modes:
        return {"switching_mode": NO_SWITCH, "reset": "no reset"}
    sets, resets = sum(each.has_set for each in cycles), sum(each.has_reset for each in cycles)
    result: Result = {"switching_mode": modes.most_common(1)[0][0]}
    if len(cycles) > 1:
        result |= {"cycles": len(cycles), "cycles_that_set": sets, "cycles_that_reset": resets}
    medians = _medians(cycles)
    if sets and "set_voltage_V" not in medians:
        result["set"] = "gradual"
    if "reset_drop_voltage_V" not in medians:
        result["reset"] = "gradual" if resets else "no reset"
    if read := spread_of([each.read_voltage for each in cycles]):
        medians["read_voltage_V"] = read.median
    return result | medians | {"switching_method": _METHOD}


@register_analysis("forming")
def forming(run: Run, min_ratio: Ratio = 2.0) -> Result:
    """The forming voltage: where the current of the first sweep jumps by at least min_ratio.

    A cell that sets at as high a voltage in a later cycle was formed already.
    """
    table = sweep_columns(run)
    swept = split_cycles(table["voltage"], table["current"], table["status"])
    jump = find_transition(swept[0][0], min_ratio) if swept else None
    if jump is None or jump.kind != "set" or math.isnan(jump.voltage):
        return {"forming": NO_SWITCH}
    later = (find_transition(cycle[0], min_ratio) for cycle in swept[1:])
    if any(t and t.kind == "set" and t.voltage / jump.voltage > _LIKE_A_SET for t in later):
        return {"forming": "formed already: later cycles set at about the same voltage"}
    return {
        "forming_voltage_V": jump.voltage,
        "forming_voltage_error_V": jump.step,
        "forming_method": _RISE,
    }


@register_analysis("cycle-statistics")
def cycle_statistics(run: Run, read_voltage: Volts | None = None, min_ratio: Ratio = 2.0) -> Result:
    """Each cycle's switching values, with their spread and a Weibull fit to their magnitudes.

    The options are those of `switching`.
    """
    cycles = cycles_of(run, read_voltage, min_ratio)
    result: Result = {"cycles": len(cycles), "modes": dict(Counter(each.mode for each in cycles))}
    for name, unit in QUANTITIES.items():
        values = [getattr(each, name) for each in cycles]
        if (spread := spread_of(values)) is None:
            continue
        measures = {field + unit: value for field, value in spread._asdict().items()}
        result[name] = {"cycles": measures.pop(f"size{unit}")} | _finite(measures)
        if weibull := fit_weibull(values):
            result[name] |= {
                f"weibull_{field}{unit if 'scale' in field else ''}": value
                for field, value in weibull._asdict().items()
            }
        result[name][f"each_cycle{unit}"] = [None if math.isnan(v) else v for v in values]
    return result | {"cycle_statistics_method": f"{_METHOD}; Weibull: maximum likelihood"}


def _mode(swept: list[Excursion], transitions: list[Transition], min_ratio: float) -> str:
    sets, resets = _by_kind(transitions)
    if not sets:
        return "reset only" if resets else NO_SWITCH
    on = sets[0].excursion
    if resets:
        return "unipolar" if on.polarity == resets[0].excursion.polarity else "bipolar"
    after = [following for each, following in pairwise(swept) if each is on]
    lost = any(was_lost(on, following, min_ratio) for following in after)
    abrupt, fell_off = np.isfinite([sets[0].voltage, sets[0].hold_voltage])
    if fell_off or (abrupt and lost):
        return "threshold"
    return "no reset" if any(each.polarity != on.polarity for each in after) else "set only"


def _by_kind(transitions: list[Transition]) -> list[list[Transition]]:
    return [[each for each in transitions if each.kind == kind] for kind in ("set", "reset")]


def _cycle(mode: str, transitions: list[Transition], read_voltage: float) -> Cycle:
    if not transitions:
        return Cycle(mode)
    sets, resets = _by_kind(transitions)
    read = max(transitions, key=lambda each: each.excursion.polarity * read_voltage)
    polarity, out, back = read.excursion
    volts = abs(read_voltage)
    before = math.nan if volts >= abs(read.voltage) else resistance_at(out, volts)
    after = math.nan if mode == "threshold" else resistance_at(back, volts)
    on, off = (after, before) if read.kind == "set" else (before, after)
    return Cycle(
        mode,
        set_voltage=sets[0].voltage if sets else math.nan,
        hold_voltage=sets[0].hold_voltage if mode == "threshold" else math.nan,
        reset_peak_voltage=resets[0].voltage if resets else math.nan,
        reset_drop_voltage=resets[0].drop_voltage if resets else math.nan,
        on_resistance=on,
        off_resistance=off,
        on_off_ratio=off / on,
        read_voltage=polarity * volts,
        voltage_step=float(np.fmax.reduce([each.step for each in transitions])),
        has_set=bool(sets),
        has_reset=bool(resets),
    )


def _medians(cycles: list[Cycle]) -> Result:
    """A voltage is known no better than the sweep's step."""
    step = spread_of([each.voltage_step for each in cycles])
    medians = {}
    for name, unit in QUANTITIES.items():
        if spread := spread_of([getattr(each, name) for each in cycles]):
            least = step.median if step and unit == "_V" else math.nan
            medians[name + unit] = spread.median
            medians[f"{name}_error{unit}"] = float(np.fmax(spread.median_error, least))
    return _finite(medians)


def _finite(values: Result) -> Result:
    return {name: value for name, value in values.items() if math.isfinite(value)}
