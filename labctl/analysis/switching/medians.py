"""What the cycles of a sweep give together: the median of each value, or why there is none."""

import math
from collections import Counter

import numpy as np

from instruments.core.roles import Floats
from labctl.analysis.core.distributions import spread_of
from labctl.analysis.core.results import Missing, Value
from labctl.analysis.switching.cycles import USUAL_RATIO, SweptCycle, SwitchingMode
from labctl.analysis.switching.reads import BranchRead, Unread

_CHANCES = {
    "set_voltage": lambda cycle: cycle.has_set and math.isnan(cycle.forming_voltage),
    "hold_voltage": lambda cycle: cycle.mode == SwitchingMode.THRESHOLD,
    "reset_peak_voltage": lambda cycle: cycle.has_reset,
    "reset_drop_voltage": lambda cycle: cycle.has_reset,
}
_OUT_OF_REACH = {Unread.IN_NOISE, Unread.IN_COMPLIANCE}
_MOST_SWEEPS = (0.1, 0.9)
_CLEAR = 6.0  # standard errors of a read
_READS = {"on_off_ratio": ("on_resistance", "off_resistance")}


def values_of(cycles: list[SweptCycle], name: str) -> Floats:
    """One for each cycle, with NaN for those that have none.

    Voltages of the two polarities are never pooled: the rarer sign is left out. A voltage that
    under half of the sets or resets have is a stray step in a gradual change, and counts in none.
    """
    values = np.array([getattr(each, name) for each in cycles], float)
    if name in _CHANCES:
        usual = 1 if np.nansum(np.sign(values)) >= 0 else -1
        values[values * usual < 0] = np.nan
        if 2 * np.isfinite(values).sum() < sum(map(_CHANCES[name], cycles)):
            values[:] = np.nan
    return values


def beyond_reach(cycles: list[SweptCycle], name: str) -> Floats:
    """Where noise or compliance hides a resistance or a ratio: +1 if too high, −1 if too low."""

    def side(cycle: SweptCycle) -> int:
        reasons = {read.reason for read in _reads_behind(cycle, name)} - {None}
        if name == "on_off_ratio":
            is_wide = (
                cycle.reads.get("on_resistance", BranchRead()).reason != Unread.IN_NOISE
                and cycle.reads.get("off_resistance", BranchRead()).reason != Unread.IN_COMPLIANCE
            )
            return int(is_wide and bool(reasons) and reasons <= _OUT_OF_REACH)
        high = (reasons == {Unread.IN_NOISE}) - (reasons == {Unread.IN_COMPLIANCE})
        return high if name != "read_current" else -high * int(np.sign(cycle.read_voltage))

    return np.array(list(map(side, cycles)), float)


def median_of(cycles: list[SweptCycle], name: str, unit: str) -> Value | Missing | None:
    """None for a value that does not apply. Cycles beyond reach keep their rank in the median."""
    values, beyond = values_of(cycles, name), beyond_reach(cycles, name)
    reads = [read for each in cycles for read in _reads_behind(each, name)]
    ranked = np.sort(np.r_[values[np.isfinite(values)], beyond[beyond != 0] * np.inf])
    middle = ranked[(len(ranked) - 1) // 2 :][: 2 - len(ranked) % 2]
    if not (spread := spread_of(values)) or not np.isfinite(middle).all():
        reasons = Counter(read.reason for read in reads if read.reason)
        return Missing(name, str(reasons.most_common(1)[0][0])) if reasons else None
    median = float(middle.mean())
    if unit == "V":  # known no better than the sweep's step
        steps = [s.excursion.out.step for each in cycles for s in each.sweeps if s.transition]
        least = float(np.median(steps))
    else:
        shares = [read.error for read in reads if not read.reason]
        reads_in_one = len(_READS.get(name, [name]))
        least = abs(median) * float(np.median(shares)) * math.sqrt(reads_in_one / spread.size)
    return Value(name, median, unit, float(np.fmax(spread.median_error, least)), spread.size)


def read_current_of(cycles: list[SweptCycle]) -> Value | Missing | None:
    """Of sweeps that do not switch. A median over several states would describe none of them."""
    if holds_several_states(cycles):
        return Missing("read_current", "the sweeps are of different states or devices")
    return median_of(cycles, "read_current", "A")


def holds_several_states(cycles: list[SweptCycle]) -> bool:
    """Whether the read currents differ by as much as a switch would make them, beyond noise."""
    read = [each for each in cycles if math.isfinite(each.read_current) and each.read_current]
    if len(read) < 2:
        return False
    low, high = np.quantile([math.log(abs(each.read_current)) for each in read], _MOST_SWEEPS)
    noise = np.median([each.reads["read_current"].error for each in read])
    return bool(high - low > max(math.log(USUAL_RATIO), _CLEAR * noise))


def _reads_behind(cycle: SweptCycle, name: str) -> list[BranchRead]:
    return [cycle.reads[each] for each in _READS.get(name, [name]) if each in cycle.reads]
