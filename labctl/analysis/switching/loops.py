"""The analyses of current-voltage loops: `switching`, `forming` and `cycle-statistics`."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from instruments.core.settings import Volts
from labctl.analysis.core.distributions import fit_weibull, spread_of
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
    Verdict,
)
from labctl.analysis.switching.cycles import (
    CYCLE_UNITS,
    Ratio,
    SweptCycle,
    SwitchingMode,
    cycles_of,
)
from labctl.analysis.switching.loop_figures import loop_figure, statistics_figure
from labctl.analysis.switching.medians import (
    beyond_reach,
    holds_several_states,
    median_of,
    read_current_of,
    values_of,
)
from labctl.storage.reader import Run

_LIKE_A_SET = 0.9  # of the first jump's voltage
_MOST_BEYOND_REACH = 0.1  # of the cycles, for a Weibull fit to the rest
_MOST_NAMED = 5
_RESPONSES = ("current", "current_density")
_RISE = "first point after the largest rise in current"
_METHOD = (
    f"set: {_RISE}; reset peak: largest current; reset drop: first point after the largest fall; "
    "resistances: interpolated on each branch; medians over cycles"
)


class WithoutVoltage(Verdict):
    """Why a set or a reset has no voltage."""

    GRADUAL = "gradual"
    COARSE = "no voltage: the sweep has too few points to show one"
    NO_RESET = "no reset"
    ALREADY = "no voltage: the cell had switched before the run"
    HIDDEN = "not seen: the cell rectifies, and the reverse sweep does not show its state"


class NoForming(Verdict):
    DID_NOT_SWITCH = "did not switch"
    GRADUAL = "gradual: the cell came on with no jump"
    FORMED_ALREADY = "formed already: later cycles set at about the same voltage"


@register_analysis("switching")
def switching(
    run: Run, read_voltage: Volts | None = None, min_ratio: Ratio | None = None
) -> Result:
    """Switching mode, set and reset voltages, both resistances and their ratio.

    Values are medians over the cycles. A cell has switched when its current has changed clearly
    beyond its noise, and by the factor min_ratio: by default 2, or 1.2 where one polarity raises
    the current and the other lowers it. Resistances are read at read_voltage, by default the device
    profile's or ±0.2 V. A gradual change has no voltage. A sweep that does not switch gives its
    current at the read voltage.
    """
    cycles = cycles_of(run, read_voltage, min_ratio)
    modes = Counter(each.mode for each in cycles if each.mode != SwitchingMode.NONE)
    # Where some resets failed or are missing, the cycles that are whole tell the kind of cell.
    whole = {SwitchingMode.BIPOLAR, SwitchingMode.UNIPOLAR}
    mode = max(modes, key=lambda m: modes[m] * (1 + (m in whole)), default=SwitchingMode.NONE)
    if modes.keys() == {SwitchingMode.SET_ONLY, SwitchingMode.RESET_ONLY}:
        mode = _mode_across(cycles) or mode
    result = Result(Conclusion("switching_mode", mode))
    result.add(*(_switched(cycles) if modes else _unswitched(cycles)))
    if cycles:
        result.add(Value("read_voltage", cycles[0].read_voltage, "V"))
    result.add(*_left_out(run), *_false_start(cycles))
    if modes:
        result.add(Method("switching_method", _METHOD))
    result.figure = partial(loop_figure, "Switching", cycles, result)
    return result


def _mode_across(cycles: list[SweptCycle]) -> SwitchingMode | None:
    """Where reads or failed tries part each set from its reset."""
    sets, resets = (
        {each.polarity for cycle in cycles for each in cycle.sweeps if each.kind == kind}
        for kind in ("set", "reset")
    )
    if len(sets) != 1 or len(resets) != 1:
        return None
    return SwitchingMode.UNIPOLAR if sets == resets else SwitchingMode.BIPOLAR


def _left_out(run: Run) -> Iterator[Remark]:
    names = [
        name
        for name, each in run.streams.items()
        if each.source
        and each.rows
        and not each.source.repeats
        and not any(each.source.quantities.keys() >= {"voltage", y} for y in _RESPONSES)
    ]
    if names:
        listed = ", ".join(names[:_MOST_NAMED]) + ", …" * (len(names) > _MOST_NAMED)
        yield Remark("records_note", f"left out, with no known voltage and current: {listed}")


def _false_start(cycles: list[SweptCycle]) -> Iterator[Remark]:
    if cycles and (reason := cycles[0].false_start):
        note = f"{reason}. That sweep's voltage and the resistance before it are left out"
        yield Remark("first_cycle_note", note)


def _unswitched(cycles: list[SweptCycle]) -> Iterator[ResultEntry]:
    yield Conclusion("reset", WithoutVoltage.NO_RESET)
    no_sweep = Missing("read_current", "no sweep leads away from 0 V")
    yield read_current_of(cycles) or no_sweep
    if holds_several_states(cycles):
        yield Value("read_current_of_each_sweep", values_of(cycles, "read_current").tolist(), "A")


def _switched(cycles: list[SweptCycle]) -> Iterator[ResultEntry]:
    sets, resets = sum(each.has_set for each in cycles), sum(each.has_reset for each in cycles)
    if len(cycles) > 1:
        yield Value("cycles", len(cycles))
        yield Value("cycles_that_set", sets)
        yield Value("cycles_that_reset", resets)
    if 2 * (count := sum(each.mode != SwitchingMode.NONE for each in cycles)) < len(cycles):
        note = f"only {count} of {len(cycles)} cycles switched, and the values are theirs"
        yield Remark("cycles_note", note)
    found = {name: median_of(cycles, name, unit) for name, unit in CYCLE_UNITS.items()}
    if sets and not (found["set_voltage"] or found["forming_voltage"]):
        yield Conclusion("set", _why_no_jump(cycles, "set"))
    if not found["reset_drop_voltage"]:
        yield Conclusion("reset", _why_no_drop(cycles))
    for name, entry in found.items():
        if entry:
            yield entry
        if isinstance(entry, Value) and entry.count != len(cycles) and name != "forming_voltage":
            yield Value(f"cycles_with_{name}", entry.count)
    if limited := sum(each.reset_in_compliance for each in cycles):
        yield Remark(
            "reset_note",
            f"{limited} of {resets} in compliance, where the current has no peak and the cell may "
            "feel less than the recorded voltage",
        )
    for kind in ("set", "reset"):
        sweeps = (each for cycle in cycles for each in cycle.sweeps if each.kind == kind)
        branches = (each.excursion.out for each in sweeps)
        limits = [each.current[each.limited].max() for each in branches if each.limited.any()]
        if limits:
            yield Value(f"{kind}_limited_to", float(np.median(limits)), "A", count=len(limits))
    if any(each.is_one_way for each in cycles):
        note = "the sweeps have no way back, so the two states are read at opposite polarities"
        yield Remark("read_note", note)


def _why_no_drop(cycles: list[SweptCycle]) -> WithoutVoltage:
    hidden = sum(each.reset_is_hidden for each in cycles)
    seen = sum(each.has_reset and not each.reset_is_hidden for each in cycles)
    if hidden > seen:
        return WithoutVoltage.HIDDEN
    return _why_no_jump(cycles, "reset") if seen else WithoutVoltage.NO_RESET


def _why_no_jump(cycles: list[SweptCycle], kind: str) -> WithoutVoltage:
    switches = [each for cycle in cycles for each in cycle.sweeps if each.kind == kind]
    if cycles[0].false_start and len(switches) == 1 and switches[0] is cycles[0].sweeps[0]:
        return WithoutVoltage.ALREADY
    coarse = [each.excursion.out.is_coarse for cycle in cycles for each in cycle.sweeps]
    return WithoutVoltage.COARSE if 2 * sum(coarse) > len(coarse) else WithoutVoltage.GRADUAL


@register_analysis("forming")
def forming(run: Run, min_ratio: Ratio = 2.0) -> Result:
    """The forming voltage: where the current first jumps, by at least min_ratio.

    A cell that sets at as high a voltage in a later cycle was formed already.
    """
    cycles = cycles_of(run, min_ratio=min_ratio)
    sweeps = [(s, s.transition) for cycle in cycles for s in cycle.sweeps if s.transition]
    result = Result(*_left_out(run))
    result.figure = partial(loop_figure, "Forming", cycles, result)
    if not sweeps or sweeps[0][1].kind != "set":
        return result.add(Conclusion("forming", NoForming.DID_NOT_SWITCH))
    (sweep, first), *later = sweeps
    if math.isnan(first.voltage):
        return result.add(Conclusion("forming", NoForming.GRADUAL))
    if any(t.kind == "set" and t.voltage / first.voltage > _LIKE_A_SET for _, t in later):
        return result.add(Conclusion("forming", NoForming.FORMED_ALREADY))
    voltage = Value("forming_voltage", first.voltage, "V", sweep.excursion.out.step, count=1)
    return result.add(voltage, Method("forming_method", _RISE))


@register_analysis("cycle-statistics")
def cycle_statistics(
    run: Run, read_voltage: Volts | None = None, min_ratio: Ratio | None = None
) -> Result:
    """Each cycle's switching values, with their spread and a Weibull fit to their magnitudes.

    The options are those of `switching`, and a value that it withholds has no statistics.
    """
    cycles = cycles_of(run, read_voltage, min_ratio)
    modes = (Value(str(mode), n) for mode, n in Counter(each.mode for each in cycles).items())
    result = Result(Value("cycles", len(cycles)), Part("modes", Result(*modes)), *_left_out(run))
    result.add(*_false_start(cycles))
    for name, unit in CYCLE_UNITS.items():
        if isinstance(median := median_of(cycles, name, unit), Value):
            result.add(Part(name, _statistics(cycles, median)))
        elif median:
            result.add(Missing(f"{name}_note", median.content))
    if cycles:
        result.add(Value("read_voltage", cycles[0].read_voltage, "V"))
    result.figure = partial(statistics_figure, cycles, result)
    return result.add(Method("cycle_statistics_method", f"{_METHOD}; Weibull: maximum likelihood"))


def _statistics(cycles: list[SweptCycle], median: Value) -> Result:
    values, unit = values_of(cycles, median.name), median.unit
    spread = spread_of(values)
    assert spread
    count = spread.size
    result = Result(Value("cycles", count), replace(median, name="median"))
    for name in ("deviation", "interquartile", "lowest", "highest"):
        if math.isfinite(number := getattr(spread, name)):
            result.add(Value(name, number, unit, count=count))
    hidden = np.count_nonzero(beyond_reach(cycles, median.name))
    if hidden > _MOST_BEYOND_REACH * count:
        reason = f"noise or compliance hides {hidden} more cycles, so the spread is too narrow"
        result.add(Missing("weibull", reason))
    elif unit == "V" and count > 2 and spread.highest - spread.lowest < 2 * median.error:
        result.add(Missing("weibull", "the spread is within the sweep's step"))
    elif weibull := fit_weibull(values):
        result.add(
            Value("weibull_shape", weibull.shape, "", weibull.shape_error, count),
            Value("weibull_scale", weibull.scale, unit, weibull.scale_error, count),
        )
    return result.add(Value("each_cycle", values.tolist(), unit))
