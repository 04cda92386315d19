"""Set, reset and forming voltages, resistances and the switching mode, cycle by cycle."""

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from instruments.core.errors import Refused
from instruments.core.roles import Flags, Floats
from labctl.analysis.core.distributions import spread_of
from labctl.analysis.core.results import Verdict
from labctl.analysis.core.stimulus import sweep_table
from labctl.analysis.switching.coarse import judged_together
from labctl.analysis.switching.excursions import Excursion, cycles_in, split_cycles
from labctl.analysis.switching.reads import BranchRead, Unread, read_branch
from labctl.analysis.switching.transitions import (
    JudgedExcursion,
    Transition,
    conductance_ratio,
    judge,
)
from labctl.storage.reader import Run

Ratio = Annotated[float, Field(gt=1, allow_inf_nan=False)]
Sweeps = list[JudgedExcursion]

USUAL_RATIO = 2.0
FAINT_RATIO = 1.2  # enough where one polarity raises the current and the other lowers it
_RARE = 0.1  # of the cycles: noise opens a faint loop in so few
_USUAL_READ = 0.2
_LARGER_READS = (0.5, 1.0, 2.0, 5.0)  # for a current that is lost in the noise at the usual one
_FORMING_EXCESS = 1.5  # a first set this far above every later one is the forming
_PLAINLY = 4.0  # polarities differ anyway, so a change between them must be this large
_ROUGH = 0.25  # the largest error of a current where nothing else shows that a cell is there
_TRIAL_CYCLES = 25  # that choose the sign of the read voltage
_NEXT_CYCLES = 5  # that show the states of the cell as the run begins, before it drifts


class SwitchingMode(Verdict):
    BIPOLAR = "bipolar"
    UNIPOLAR = "unipolar"
    THRESHOLD = "threshold"  # the cell fell off by itself
    NO_RESET = "no reset"  # it set, and the opposite sweep left it on
    SET_ONLY = "set only"
    RESET_ONLY = "reset only"
    NONE = "did not switch"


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
    read_current: float = math.nan  # of a cycle that did not switch
    has_set: bool = False
    has_reset: bool = False
    reset_is_hidden: bool = False  # the cell rectifies, and blocks the sweep that would show it
    reset_in_compliance: bool = False
    false_start: Unread | None = None  # the first sweep met a cell that had switched already
    reads: Mapping[str, BranchRead] = {}  # behind the resistances and the current, by their names
    sweeps: tuple[JudgedExcursion, ...] = ()

    @property
    def is_one_way(self) -> bool:
        """Whether it set and reset at opposite polarities, in sweeps that have no way back."""
        return self.mode == SwitchingMode.BIPOLAR and not any(s.excursion.back for s in self.sweeps)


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
    min_ratio: float | None = None,
    applied: Floats | None = None,
) -> list[SweptCycle]:
    """Each cycle of a sweep, with the options of the `switching` analysis."""
    return _cycles(split_cycles(voltage, current, status, cycle, applied), read_voltage, min_ratio)


def cycles_of(
    run: Run, read_voltage: float | None = None, min_ratio: float | None = None
) -> list[SweptCycle]:
    """`switching_cycles` for a stored run, read at its device profile's voltage if it has one."""
    if read_voltage == 0:
        raise Refused("read_voltage is 0 V, which gives no resistance. Use a small voltage.")
    read_voltage = read_voltage or run.profile.get("read", {}).get("voltage")
    parts = cycles_in(table := sweep_table(run))
    if table.imported and not parts:
        raise Refused(f"{run.path} has no sweep of good readings that leads away from 0 V.")
    return _cycles(parts, read_voltage, min_ratio, run.profile.get("conductance"))


def _cycles(
    parts: list[list[Excursion]],
    read_voltage: float | None,
    min_ratio: float | None,
    nominal: Sequence[float] | None = None,
) -> list[SweptCycle]:
    """`nominal` is the lowest and the highest conductance of the device's profile."""
    judged = judged_together([list(map(judge, part)) for part in parts])
    kept = [_large_enough(part, min_ratio) for part in judged]
    is_rare = sum(any(each.transition for each in part) for part in kept) < _RARE * len(kept)
    if is_rare and not min_ratio:
        kept = [list(map(_if_plain, part)) for part in kept]
    swept = _paired(kept)
    cycles = [_switched(part, later) for part, later in pairwise([*swept, []])]
    later = spread_of([abs(each.set_voltage) for each in cycles[1:]])
    if later and abs(cycles[0].set_voltage) > _FORMING_EXCESS * later.highest:
        cycles[0] = cycles[0]._replace(forming_voltage=cycles[0].set_voltage, set_voltage=math.nan)
    read_voltage = _read_voltage(cycles, read_voltage)
    if cycles:
        first, *following = cycles[: 1 + _NEXT_CYCLES]
        cycles[0] = _without_false_start(first, following, read_voltage, nominal)
    cycles = [_with_reads(each, read_voltage) for each in cycles]
    return cycles if _has_window(cycles) else list(map(_without_states, cycles))


def _without_false_start(
    first: SweptCycle, later: list[SweptCycle], voltage: float, nominal: Sequence[float] | None
) -> SweptCycle:
    """A run finds the cell in any state, and a reset that only deepens the HRS is not one from LRS.

    Later sweeps need no such check: a wrong state there is a failed switch, and has to show.
    """
    sweep = first.sweeps[0]
    voltage = math.copysign(voltage, sweep.polarity)
    found = _with_reads(first, voltage)
    on, off = _usual_states(found, later)
    if off <= on:
        return first
    highest_on = on * np.fmin(math.sqrt(off / on), _PLAINLY)
    # A lone sweep that changes little has only the profile to go by.
    if nominal and len(first.sweeps) == 1 and not later and found.on_off_ratio < _PLAINLY:
        highest_on = 1 / math.sqrt(math.prod(nominal)) if nominal[0] else math.nan
    if sweep.kind == "reset" and found.on_resistance > highest_on:
        return first._replace(
            false_start=Unread.NOT_ON, reset_peak_voltage=math.nan, reset_drop_voltage=math.nan
        )
    if sweep.kind == "set" and found.off_resistance < highest_on:
        return first._replace(false_start=Unread.NOT_OFF, set_voltage=math.nan)
    return first


def _usual_states(first: SweptCycle, later: list[SweptCycle]) -> tuple[float, float]:
    """The LRS and the HRS that the run's own sweeps leave, at the first cycle's read voltage."""
    later = [_with_reads(each, first.read_voltage) for each in later]
    on = spread_of([each.on_resistance for each in later])
    off = spread_of([each.off_resistance for each in later])
    if on:
        return on.median, off.median if off else math.nan
    # The other polarity shows them too, unless the cell rectifies: both read the state between.
    other = _with_reads(first, -first.read_voltage)
    between = "on_resistance" if first.sweeps[0].kind == "set" else "off_resistance"
    scale = getattr(first, between) / getattr(other, between)
    scale = scale if 1 / USUAL_RATIO < scale < USUAL_RATIO else math.nan
    return scale * other.on_resistance, scale * other.off_resistance


def _has_window(cycles: list[SweptCycle]) -> bool:
    """A loop that is open at high voltages may be closed, or even crossed, at the read voltage."""
    ratio = spread_of([each.on_off_ratio for each in cycles])
    return ratio is None or ratio.median > 1


def _without_states(cycle: SweptCycle) -> SweptCycle:
    if cycle.mode == SwitchingMode.NONE:
        return cycle
    reads = dict.fromkeys(cycle.reads, BranchRead(reason=Unread.NO_WINDOW))
    return cycle._replace(
        reads=reads, on_resistance=math.nan, off_resistance=math.nan, on_off_ratio=math.nan
    )


def _large_enough(part: Sweeps, min_ratio: float | None) -> Sweeps:
    """Without the changes that are too small to count as switching."""
    faint = min(min_ratio or FAINT_RATIO, FAINT_RATIO)
    seen = [
        (each, found)
        for each in part
        if (found := each.transition) and found.ratio >= faint and each.excursion.back
    ]
    # Charging, heating and drift go the same way at both polarities.
    senses = {(each.polarity, found.kind) for each, found in seen}
    is_bipolar = senses in ({(1, "set"), (-1, "reset")}, {(-1, "set"), (1, "reset")})
    is_bipolar = is_bipolar and max(found.ratio for _, found in seen) >= (min_ratio or faint)
    least = faint if is_bipolar else min_ratio or USUAL_RATIO
    return [
        each._replace(transition=None)
        if each.transition and each.transition.ratio < least
        else each
        for each in part
    ]


def _if_plain(sweep: JudgedExcursion) -> JudgedExcursion:
    """Without a change that is both gradual and small."""
    found = sweep.transition
    if found and found.ratio < _PLAINLY and np.isnan([found.voltage, found.drop_voltage]).all():
        return sweep._replace(transition=None)
    return sweep


def _paired(swept: list[Sweeps]) -> list[Sweeps]:
    """A sweep that only sets and one that only resets make one cycle, as in a unipolar cell."""
    cycles: list[Sweeps] = []
    for part in swept:
        both = [*cycles[-1], *part] if cycles else []
        if len(both) == 2 and {each.kind for each in both} == {"set", "reset"}:
            cycles[-1] = both
        else:
            cycles.append(part)
    return cycles


def _first(sweeps: Sweeps, kind: str) -> tuple[JudgedExcursion, Transition] | None:
    """The first that has a voltage, or else the first."""
    found = [(each, each.transition) for each in sweeps if each.transition and each.kind == kind]
    return min(found, key=lambda pair: math.isnan(pair[1].voltage), default=None)


def _switched(sweeps: Sweeps, later: Sweeps) -> SweptCycle:
    cycle = SweptCycle(SwitchingMode.NONE, sweeps=tuple(sweeps))
    if reset := _first(sweeps, "reset"):
        cycle = cycle._replace(
            mode=SwitchingMode.RESET_ONLY,
            reset_peak_voltage=reset[1].voltage,
            reset_drop_voltage=reset[1].drop_voltage,
            reset_in_compliance=reset[1].in_compliance,
            has_reset=True,
        )
    if not (found := _first(sweeps, "set")):
        return cycle
    on, transition = found
    cycle = cycle._replace(set_voltage=transition.voltage, has_set=True)
    if reset:
        is_unipolar = on.polarity == reset[0].polarity
        return cycle._replace(mode=SwitchingMode.UNIPOLAR if is_unipolar else SwitchingMode.BIPOLAR)
    # A rectifying cell's branches may meet in its leakage, though it keeps its state.
    rectifies = any(each.polarity != on.polarity and _is_blocked(each, on) for each in sweeps)
    if not (math.isnan(transition.hold_voltage) or (rectifies and math.isnan(transition.voltage))):
        return cycle._replace(mode=SwitchingMode.THRESHOLD, hold_voltage=transition.hold_voltage)
    return _without_reset(cycle, on, later, rectifies)


def _without_reset(
    cycle: SweptCycle, on: JudgedExcursion, later: Sweeps, rectifies: bool
) -> SweptCycle:
    """What became of a set, as the sweeps after it show."""
    after = [*cycle.sweeps[[each is on for each in cycle.sweeps].index(True) + 1 :], *later]
    back = on.excursion.back
    if not after or after[0].polarity == on.polarity or after[0].kind == "reset":
        return cycle._replace(mode=SwitchingMode.SET_ONLY, reset_is_hidden=rectifies)
    following = after[0]
    if not back:
        return cycle._replace(mode=SwitchingMode.NO_RESET)
    is_lost = conductance_ratio(following.excursion.out, back, following.noise) >= _PLAINLY
    is_abrupt = not math.isnan(cycle.set_voltage)
    if is_lost and (following.kind == "set" or (is_abrupt and not rectifies)):
        return cycle._replace(mode=SwitchingMode.THRESHOLD)
    if not rectifies and not is_lost:
        return cycle._replace(mode=SwitchingMode.NO_RESET)
    again = next((each for each in after if each.polarity == on.polarity), None)
    if again and again.kind != "set":
        return cycle._replace(mode=SwitchingMode.NO_RESET)
    mode = SwitchingMode.BIPOLAR if again else SwitchingMode.SET_ONLY
    return cycle._replace(mode=mode, has_reset=bool(again), reset_is_hidden=True)


def _is_blocked(opposite: JudgedExcursion, on: JudgedExcursion) -> bool:
    """Whether the other polarity passes plainly less than even the cell's off state does."""
    found = on.transition.voltage if on.transition else math.nan
    shared = min(on.excursion.out.voltage.max(), opposite.excursion.out.voltage.max())
    high = 0.6 * float(np.fmin(abs(found) / shared, 1.0))
    out, blocked = on.excursion.out, opposite.excursion.out
    return conductance_ratio(blocked, out, opposite.noise, 0.7 * high, high) >= _PLAINLY


def _read_voltage(cycles: list[SweptCycle], wanted: float | None) -> float:
    """One voltage for all cycles. Its sign is the one at which more of them can be read."""
    trial = cycles[:: 1 + len(cycles) // _TRIAL_CYCLES]
    sweeps = [each for cycle in trial for each in cycle.sweeps]
    larger: list[float] = []
    if wanted:
        is_swept = any(each.polarity * wanted > 0 and each.transition for each in sweeps)
        if is_swept:
            return wanted
    else:
        changes = [each.transition for each in sweeps if each.transition]
        typical = spread_of([np.fmin(abs(t.voltage), abs(t.drop_voltage)) for t in changes])
        reach = max((each.excursion.out.voltage.max() for each in sweeps), default=math.inf)
        wanted = min(_USUAL_READ, typical.median / 2 if typical else math.inf)
        wanted = float(f"{wanted if wanted <= reach else reach / 2:.2g}")
        most = min(reach, typical.median if typical else math.inf) / 2
        larger = [sign * each for each in _LARGER_READS if each <= 1.01 * most for sign in (1, -1)]

    def readable(voltage: float) -> int:
        count = sum(not read.reason for cycle in trial for read in _reads(cycle, voltage).values())
        return count * _has_window([_with_reads(each, voltage) for each in trial])

    best = max((wanted, -wanted), key=readable)
    reasons = [read.reason for cycle in trial for read in _reads(cycle, best).values()]
    if 2 * reasons.count(Unread.IN_NOISE) < len(trial):
        return best
    return max((best, *larger), key=readable)


def _reads(cycle: SweptCycle, voltage: float) -> dict[str, BranchRead]:
    sweeps = [each for each in cycle.sweeps if each.polarity * voltage > 0]
    if cycle.mode == SwitchingMode.NONE:
        reads = [read_branch(each.excursion.out, each.noise, abs(voltage)) for each in sweeps[:1]]
        read = reads[0] if reads else BranchRead(reason=Unread.NOT_SWEPT)
        return {"read_current": BranchRead(reason=Unread.IN_NOISE) if read.error > _ROUGH else read}
    found = dict.fromkeys(("on_resistance", "off_resistance"), BranchRead(reason=Unread.NOT_SWEPT))
    for sweep in sweeps:
        if not (transition := sweep.transition):
            continue
        _, out, back = sweep.excursion
        before, after = (read_branch(each, sweep.noise, abs(voltage)) for each in (out, back))
        if abs(voltage) >= np.fmin(abs(transition.voltage), abs(transition.drop_voltage)):
            before = BranchRead(reason=Unread.SWITCHED)
        elif transition.voltage == cycle.forming_voltage:
            before = BranchRead(reason=Unread.UNFORMED)
        elif cycle.false_start and sweep is cycle.sweeps[0]:
            before = BranchRead(reason=cycle.false_start)
        if cycle.mode == SwitchingMode.THRESHOLD:
            after = BranchRead(reason=Unread.FELL_OFF)
        on, off = (after, before) if transition.kind == "set" else (before, after)
        for name, read in {"on_resistance": on, "off_resistance": off}.items():
            found[name] = read if found[name].reason else found[name]
    return found


def _with_reads(cycle: SweptCycle, voltage: float) -> SweptCycle:
    reads = _reads(cycle, voltage)
    if cycle.is_one_way:  # each state shows only before it switches, at its own polarity
        opposite = _reads(cycle, -voltage)
        reads |= {
            name: opposite[name] for name in reads if reads[name].reason == Unread.NO_WAY_BACK
        }
    cycle = cycle._replace(reads=reads, read_voltage=voltage)
    if cycle.mode == SwitchingMode.NONE:
        return cycle._replace(read_current=voltage / reads["read_current"].resistance)
    on, off = reads["on_resistance"].resistance, reads["off_resistance"].resistance
    return cycle._replace(on_resistance=on, off_resistance=off, on_off_ratio=off / on)
