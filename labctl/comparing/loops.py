"""Current-voltage loops laid over each other: every cycle faint, their median on top."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np

from instruments.core.errors import Refused
from instruments.core.roles import Floats
from labctl.analysis.switching.branches import Branch
from labctl.analysis.switching.cycles import cycles_of
from labctl.comparing.drawings import Drawing, resting_on
from labctl.comparing.groups import Group, Grouping
from labctl.comparing.members import LeftOut, Member
from labctl.comparing.series import counted, devices_of
from labctl.plotting import Axis, Panel

T = TypeVar("T")

_MOST_CYCLES = 400  # behind a group's median
_MOST_FAINT = 100  # in a panel
_FEWEST_FOR_A_MEDIAN = 3
_GRID = 200  # voltages of a median's leg, at most
_NEAR_ZERO = 0.025  # of the highest voltage; a current there is mostly the meter's offset
_ARROW_LENGTH, _ARROW_GAP = 0.09, 0.06  # of the panel
_OPEN = 0.05  # of the panel's height: a narrower loop has no direction worth showing


class _Leg(NamedTuple):
    polarity: int
    turn: int  # of the cycle's excursions with that polarity
    is_back: bool


_Loop = dict[_Leg, Branch]


def loops(grouping: Grouping, left_out: LeftOut, density: bool = False) -> Drawing:
    """With `density`, currents are divided by each device's area."""
    up = Axis("current density", "A/cm²", True) if density else Axis("current", "A", True)
    panel = Panel(Axis("voltage", "V"), up, key_title=grouping.key_title)
    found = [(group, *_loops_of(group, left_out, density)) for group in grouping.groups]
    if not (found := [each for each in found if each[1]]):
        raise Refused(f"There is no sweep to draw. {left_out[-1][1] if left_out else ''}")
    is_alone, medians, supports = len(found) == 1, [], []
    for group, cycles, support in found:
        supports.append((group.label, support))
        if len(cycles) < _FEWEST_FOR_A_MEDIAN:
            panel.line(*_joined(cycles), group.label, colour=group.colour)
            continue
        faint = _evenly(cycles, max(_MOST_FAINT // len(found), 5))
        label = support.partition(" of ")[0] * is_alone
        panel.line(*_joined(faint), label, "background", colour=None if is_alone else group.colour)
        medians.append(_median(cycles))
        panel.line(*_joined(medians[-1:]), group.label or "median", colour=group.colour)
    panel.note = ""
    panel.y = replace(up, limits=_limits([loop for _, cycles, _ in found for loop in cycles]))
    if panel.y.limits and is_alone:
        _add_arrows(panel, (medians or found[0][1])[0], panel.y.limits)
    what = "Current-voltage loops."
    what += " Faint lines are single cycles, and a bold one is their median." * bool(medians)
    what += " Arrows show the direction of the sweep." * (panel.marks[-1].shape == "arrow")
    return Drawing(panel, f"{what} {resting_on(supports)}")


def _loops_of(group: Group, left_out: LeftOut, density: bool) -> tuple[list[_Loop], str]:
    """Of many cycles, evenly spaced ones. The text says how many they are."""
    cycles: list[_Loop] = []
    used: list[Member] = []
    chosen, total = _evenly(group.members, _MOST_CYCLES), 0
    for member in chosen:
        try:
            own = list(_loops_in(member, density))
        except Refused as refusal:
            left_out.append((member.name, str(refusal)))
            continue
        cycles += _evenly(own, _MOST_CYCLES // len(chosen))
        used += [member] * bool(own)
        total += len(own)
    among = f" (evenly chosen from {total:,})" * (total > len(cycles))
    return cycles, f"{counted(len(cycles), 'cycle')} of {devices_of(used)}{among}"


def _loops_in(member: Member, density: bool) -> Iterator[_Loop]:
    if density and not member.listed.area:
        raise Refused("It has no area. `labctl label` adds one, as in area=25um2.")
    per_ampere = 1e-4 / member.listed.area if density and member.listed.area else 1.0
    for cycle in cycles_of(member.load()):
        loop, turns = {}, Counter[int]()
        for excursion in (each.excursion for each in cycle.sweeps):
            turns[excursion.polarity] += 1
            for is_back, branch in enumerate(excursion.branches):
                leg = _Leg(excursion.polarity, turns[excursion.polarity], bool(is_back))
                loop[leg] = branch._replace(current=np.abs(branch.current) * per_ampere).thinned()
        yield loop


def _evenly(items: Sequence[T], most: int) -> list[T]:
    places = np.unique(np.linspace(0, len(items) - 1, min(most, len(items))).round())
    return [items[int(place)] for place in places]


def _joined(cycles: Sequence[_Loop]) -> tuple[Floats, Floats]:
    """Signed, with a gap after each leg."""
    legs = [(leg.polarity, branch) for loop in cycles for leg, branch in loop.items()]
    voltage = np.concatenate([np.r_[sign * each.voltage, np.nan] for sign, each in legs])
    current = np.concatenate([np.r_[sign * each.current, np.nan] for sign, each in legs])
    return voltage, current


def _median(cycles: Sequence[_Loop]) -> _Loop:
    """Leg by leg, at each voltage that at least half of them reach."""
    alike = defaultdict(list)
    for loop in cycles:
        for leg, branch in loop.items():
            alike[leg].append(branch)
    median = {}
    for leg, branches in alike.items():
        typical = sorted(branches, key=lambda each: each.voltage.max())[(len(branches) - 1) // 2]
        if len(branches) < _FEWEST_FOR_A_MEDIAN <= max(map(len, alike.values())):
            continue
        grid = np.unique(_evenly(list(typical.voltage), _GRID))
        currents = np.array([each.interpolate(each.current, grid) for each in branches])
        shared = 2 * np.isfinite(currents).sum(axis=0) >= len(branches)
        middle = np.nanmedian(currents[:, shared], axis=0)
        median[leg] = Branch(grid[shared], middle, np.zeros(len(middle), bool))
    return median


def _limits(cycles: Sequence[_Loop]) -> tuple[float, float] | None:
    voltage, current = np.abs(_joined(cycles))
    current = current[(voltage > _NEAR_ZERO * np.nanmax(voltage)) & (current > 0)]
    if not current.size:
        return None
    return float(np.quantile(current, 0.002) / 2), float(current.max() * 2.5)


def _add_arrows(panel: Panel, loop: _Loop, limits: tuple[float, float]) -> None:
    """Beside each leg and outside the loop, where that is open."""
    reach = [leg.polarity * each.voltage.max() for leg, each in loop.items()]
    width, height = np.ptp([0, *reach]), np.log(limits[1] / limits[0])
    for leg, out in loop.items():
        if leg.is_back or (back := loop.get(leg._replace(is_back=True))) is None:
            continue
        grid = np.linspace(0.15, 0.9, 31) * out.voltage.max()
        opening = np.nan_to_num(_log_at(back, grid) - _log_at(out, grid)) / height
        wide = grid[np.abs(opening) > max(_OPEN, 0.6 * np.abs(opening).max())]
        if not wide.size:
            continue
        ends = np.median(wide) + np.array([-0.5, 0.5]) * min(_ARROW_LENGTH * width, grid[0] * 2)
        above = np.sign(opening[np.abs(opening).argmax()])
        for branch, way, side in (out, 1, -above), (back, -1, above):
            current = np.exp(_log_at(branch, ends) + side * _ARROW_GAP * height)
            start, end = list(zip(leg.polarity * ends, current, strict=True))[::way]
            panel.arrow(start, end)


def _log_at(branch: Branch, voltage: Floats) -> Floats:
    return branch.interpolate(np.log(np.maximum(branch.current, 1e-30)), voltage)
