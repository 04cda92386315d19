"""Set, reset and forming voltages, resistances and the switching mode, cycle by cycle."""

import math
from collections import Counter
from itertools import pairwise
from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from instruments.core.errors import Refused
from instruments.core.roles import Flags, Floats
from instruments.core.settings import Volts
from labctl.analysis.core.distributions import fit_weibull, spread_of
from labctl.analysis.core.registry import register_analysis
from labctl.analysis.core.results import (
    Conclusion,
    Method,
    Part,
    Result,
    Value,
    Verdict,
)
from labctl.analysis.core.stimulus import sweep_table
from labctl.analysis.switching.excursions import Excursion, split_cycles
from labctl.analysis.switching.transitions import (
    Transition,
    find_transition,
    resistance_at,
    was_lost,
)
from labctl.storage.reader import Run

Ratio = Annotated[float, Field(gt=1, allow_inf_nan=False)]

_USUAL_READ = 0.2
_FORMING_EXCESS = 1.5  # a first set this far above every later one is the forming
_LIKE_A_SET = 0.9  # of the first jump's voltage
_RISE = "first point after the largest rise in current"
_METHOD = (
    f"set: {_RISE}; reset peak: largest current; reset drop: first point after the largest fall; "
    "resistances: interpolated on each branch; medians over cycles"
)


class SwitchingMode(Verdict):
    BIPOLAR = "bipolar"
    UNIPOLAR = "unipolar"
    THRESHOLD = "threshold"  # the cell fell off by itself
    NO_RESET = "no reset"  # it set, and the opposite sweep left it on
    SET_ONLY = "set only"
    RESET_ONLY = "reset only"
    NONE = "did not switch"


class WithoutVoltage(Verdict):
    """Why a set or a reset has no voltage."""

    GRADUAL = "gradual"
    NO_RESET = "no reset"


class NoForming(Verdict):
    DID_NOT_SWITCH = "did not switch"
    FORMED_ALREADY = "formed already: later cycles set at about the same voltage"


class SweptCycle(NamedTuple):
    """One cycle's results, NaN where it has none. Voltages carry their sign."""

    mode: SwitchingMode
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


CYCLE_UNITS = {
    "forming_voltage": "V",
    "set_voltage": "V",
    "hold_voltage": "V",
    "reset_peak_voltage": "V",
    "reset_drop_voltage": "V",
    "on_resistance": "ohm",
    "off_resistance": "ohm",
    "on_off_ratio": "",
}
"""The fields of a SweptCycle that have statistics, with their units."""


def switching_cycles(
    voltage: Floats,
    current: Floats,
    status: Flags | None = None,
    cycle: NDArray[Any] | None = None,
    read_voltage: float | None = None,
    min_ratio: float = 2.0,
) -> list[SweptCycle]:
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


def cycles_of(
    run: Run, read_voltage: float | None = None, min_ratio: float = 2.0
) -> list[SweptCycle]:
    """`switching_cycles` for a stored run, read at its device profile's voltage if it has one."""
    if read_voltage == 0:
        raise Refused("read_voltage is 0 V, which gives no resistance. Use a small voltage.")
    table = sweep_table(run)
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
    modes = Counter(each.mode for each in cycles if each.mode != SwitchingMode.NONE)
    mode = modes.most_common(1)[0][0] if modes else SwitchingMode.NONE
    result = Result(Conclusion("switching_mode", mode))
    if not modes:
        return result.add(Conclusion("reset", WithoutVoltage.NO_RESET))
    sets, resets = sum(each.has_set for each in cycles), sum(each.has_reset for each in cycles)
    if len(cycles) > 1:
        tallies = {"cycles": len(cycles), "cycles_that_set": sets, "cycles_that_reset": resets}
        result.add(*(Value(name, tally) for name, tally in tallies.items()))
    medians = _medians(cycles)
    if sets and "set_voltage" not in medians:
        result.add(Conclusion("set", WithoutVoltage.GRADUAL))
    if "reset_drop_voltage" not in medians:
        result.add(
            Conclusion("reset", WithoutVoltage.GRADUAL if resets else WithoutVoltage.NO_RESET)
        )
    result.add(*medians.values())
    if read := spread_of([each.read_voltage for each in cycles]):
        result.add(Value("read_voltage", read.median, "V", count=read.size))
    return result.add(Method("switching_method", _METHOD))


@register_analysis("forming")
def forming(run: Run, min_ratio: Ratio = 2.0) -> Result:
    """The forming voltage: where the current of the first sweep jumps by at least min_ratio.

    A cell that sets at as high a voltage in a later cycle was formed already.
    """
    table = sweep_table(run)
    swept = split_cycles(table["voltage"], table["current"], table["status"])
    jump = find_transition(swept[0][0], min_ratio) if swept else None
    if jump is None or jump.kind != "set" or math.isnan(jump.voltage):
        return Result(Conclusion("forming", NoForming.DID_NOT_SWITCH))
    later = (find_transition(cycle[0], min_ratio) for cycle in swept[1:])
    if any(t and t.kind == "set" and t.voltage / jump.voltage > _LIKE_A_SET for t in later):
        return Result(Conclusion("forming", NoForming.FORMED_ALREADY))
    voltage = Value("forming_voltage", jump.voltage, "V", jump.step, count=1)
    return Result(voltage, Method("forming_method", _RISE))


@register_analysis("cycle-statistics")
def cycle_statistics(run: Run, read_voltage: Volts | None = None, min_ratio: Ratio = 2.0) -> Result:
    """Each cycle's switching values, with their spread and a Weibull fit to their magnitudes.

    The options are those of `switching`.
    """
    cycles = cycles_of(run, read_voltage, min_ratio)
    modes = (Value(str(mode), n) for mode, n in Counter(each.mode for each in cycles).items())
    result = Result(Value("cycles", len(cycles)), Part("modes", Result(*modes)))
    for name, unit in CYCLE_UNITS.items():
        if statistics := _statistics([getattr(each, name) for each in cycles], unit):
            result.add(Part(name, statistics))
    return result.add(Method("cycle_statistics_method", f"{_METHOD}; Weibull: maximum likelihood"))


def _statistics(values: list[float], unit: str) -> Result:
    if (spread := spread_of(values)) is None:
        return Result()
    count = spread.size
    median = Value("median", spread.median, unit, _if_known(spread.median_error), count)
    result = Result(Value("cycles", count), median)
    for name in ("deviation", "interquartile", "lowest", "highest"):
        if math.isfinite(number := getattr(spread, name)):
            result.add(Value(name, number, unit, count=count))
    if weibull := fit_weibull(values):
        result.add(
            Value("weibull_shape", weibull.shape, "", weibull.shape_error, count),
            Value("weibull_scale", weibull.scale, unit, weibull.scale_error, count),
        )
    return result.add(Value("each_cycle", values, unit))


def _mode(swept: list[Excursion], transitions: list[Transition], min_ratio: float) -> SwitchingMode:
    sets, resets = _by_kind(transitions)
    if not sets:
        return SwitchingMode.RESET_ONLY if resets else SwitchingMode.NONE
    on = sets[0].excursion
    if resets:
        is_unipolar = on.polarity == resets[0].excursion.polarity
        return SwitchingMode.UNIPOLAR if is_unipolar else SwitchingMode.BIPOLAR
    after = [following for each, following in pairwise(swept) if each is on]
    lost = any(was_lost(on, following, min_ratio) for following in after)
    abrupt, fell_off = np.isfinite([sets[0].voltage, sets[0].hold_voltage])
    if fell_off or (abrupt and lost):
        return SwitchingMode.THRESHOLD
    was_reversed = any(each.polarity != on.polarity for each in after)
    return SwitchingMode.NO_RESET if was_reversed else SwitchingMode.SET_ONLY


def _by_kind(transitions: list[Transition]) -> list[list[Transition]]:
    return [[each for each in transitions if each.kind == kind] for kind in ("set", "reset")]


def _cycle(mode: SwitchingMode, transitions: list[Transition], read_voltage: float) -> SweptCycle:
    if not transitions:
        return SweptCycle(mode)
    sets, resets = _by_kind(transitions)
    read = max(transitions, key=lambda each: each.excursion.polarity * read_voltage)
    polarity, out, back = read.excursion
    volts = abs(read_voltage)
    before = math.nan if volts >= abs(read.voltage) else resistance_at(out, volts)
    after = math.nan if mode == SwitchingMode.THRESHOLD else resistance_at(back, volts)
    on, off = (after, before) if read.kind == "set" else (before, after)
    return SweptCycle(
        mode,
        set_voltage=sets[0].voltage if sets else math.nan,
        hold_voltage=sets[0].hold_voltage if mode == SwitchingMode.THRESHOLD else math.nan,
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


def _medians(cycles: list[SweptCycle]) -> dict[str, Value]:
    """A voltage is known no better than the sweep's step."""
    step = spread_of([each.voltage_step for each in cycles])
    medians = {}
    for name, unit in CYCLE_UNITS.items():
        if spread := spread_of([getattr(each, name) for each in cycles]):
            least = step.median if step and unit == "V" else math.nan
            error = _if_known(float(np.fmax(spread.median_error, least)))
            medians[name] = Value(name, spread.median, unit, error, spread.size)
    return medians


def _if_known(error: float) -> float | None:
    return error if math.isfinite(error) else None
