"""Pulses as lists of equally long steps, which is all that a source meter can play."""

import math
from collections.abc import Sequence
from itertools import count, pairwise
from typing import NamedTuple

from instruments.core.errors import Refused
from instruments.core.requests import PulseRequest, PulseTrain
from instruments.core.units import format_quantity

FASTER = "Faster pulses need a pulse unit, such as the B1500A's HV-SPGU or the 4200's PMU."

_LONGEST_STEP = 0.1
_LONG_GAP = 1.0  # seconds, from which the computer's timing is good enough
_ROUNDING = 0.02  # of each width and gap
_EDGE = 0.1  # of a width. A faster edge is made as fast as the source meter can.


class FlatPulse(NamedTuple):
    amplitude: float
    width: float
    gap: float  # at 0 V, after it


class PulseList(NamedTuple):
    levels: tuple[float, ...]
    step: float
    repeats: int = 1
    then_wait: float = 0.0


class PulseLists(NamedTuple):
    """The computer waits for `lead`, and then plays the lists in turn, `rounds` times."""

    terminal: str
    lead: float
    lists: list[PulseList]
    rounds: int


def common_step(durations: Sequence[float], shortest: float, owner: str) -> float:
    """The longest step of which each duration is nearly a whole number."""
    least = min(durations)
    for parts in count(math.ceil(least / _LONGEST_STEP - 1e-9)):
        if (step := least / parts) < shortest * (1 - 1e-9):
            break
        if all(abs(round(each / step) * step - each) <= _ROUNDING * each for each in durations):
            return step
    times = " and ".join(format_quantity(each, "s") for each in sorted(set(durations))[:4])
    raise Refused(
        f"Pulses from {owner} take equal steps of at least {format_quantity(shortest, 's')}, "
        f"and no such step fits {times}. Make each time a multiple of the shortest. {FASTER}"
    )


def as_lists(request: PulseRequest, shortest: float, longest_list: int, owner: str) -> PulseLists:
    """A list has one compliance, so a new one begins where the polarity changes."""
    terminal, lead, pulses, repeats = _flat_pulses(request, owner)
    for pulse in pulses:
        if pulse.width < shortest * (1 - 1e-9):
            raise Refused(
                f"The pulse width is {format_quantity(pulse.width, 's')}, but {owner} takes at "
                f"least {format_quantity(shortest, 's')}. Give a longer width, and a lower "
                f"amplitude to match. {FASTER}"
            )

    def listed(group: list[FlatPulse], wraps: bool) -> PulseList:
        gaps = [pulse.gap for pulse in (group if wraps else group[:-1])]
        if min(gaps, default=1.0) <= 0:
            raise Refused("The period leaves no gap between the pulses. Make it longer.")
        step = common_step([*(pulse.width for pulse in group), *gaps], shortest, owner)
        times = [*gaps, step][: len(group)]
        runs = [
            run
            for pulse, gap in zip(group, times, strict=True)
            for run in ((pulse.amplitude, round(pulse.width / step)), (0.0, round(gap / step)))
        ]
        if (steps := sum(length for _, length in runs)) > longest_list:
            raise Refused(f"These pulses take {steps} steps, and {owner} holds {longest_list}.")
        levels = tuple(level for level, length in runs for _ in range(length))
        return PulseList(levels, step, repeats if wraps else 1, max(group[-1].gap - times[-1], 0.0))

    lists, group = [], []
    following = [*pulses[1:], pulses[0] if repeats > 1 and pulses else None]
    for pulse, after in zip(pulses, following, strict=False):
        group.append(pulse)
        if after is None or pulse.gap >= _LONG_GAP or pulse.amplitude * after.amplitude < 0:
            lists.append(listed(group, wraps=False))
            group = []
    if group and not lists:
        return PulseLists(terminal, lead, [listed(group, wraps=True)], 1)
    return PulseLists(terminal, lead, lists + ([listed(group, False)] if group else []), repeats)


def _flat_pulses(request: PulseRequest, owner: str) -> tuple[str, float, list[FlatPulse], int]:
    """The terminal, the time before the first pulse, the pulses, and how often they repeat."""
    if isinstance(request, PulseTrain):
        gap = request.period - request.width if request.period else request.width
        _check_edge(request.edge, request.width, owner)
        pulse = FlatPulse(request.amplitude, request.width, gap * (request.count > 1))
        return request.terminal, 0.0, [pulse], request.count
    request.check_shape()
    driven = [name for name, levels in request.levels.items() if any(levels)]
    if len(driven) > 1:
        raise Refused(f"Two terminals cannot be pulsed in step by {owner}. {FASTER}")
    terminal, times = next(iter([*driven, *request.levels])), request.times
    levels, spans = request.levels[terminal], []
    for first, last in pairwise(corner for corner, level in enumerate(levels) if level == 0):
        if last > first + 1:
            start, end = (times[first] + times[first + 1]) / 2, (times[last - 1] + times[last]) / 2
            edge = max(times[first + 1] - times[first], times[last] - times[last - 1])
            is_flat = len(set(levels[first + 1 : last])) == 1
            _check_edge(edge if is_flat else math.inf, end - start, owner)
            spans.append((levels[first + 1], start, end))
    if not spans:
        return terminal, times[-1] * request.repeats, [], 1
    lead = spans[0][1]
    nexts = [*(start for _, start, _ in spans[1:]), times[-1] + lead * (request.repeats > 1)]
    pulses = [
        FlatPulse(level, end - start, following - end)
        for (level, start, end), following in zip(spans, nexts, strict=True)
    ]
    return terminal, lead, pulses, request.repeats


def _check_edge(edge: float, width: float, owner: str) -> None:
    if edge > _EDGE * width:
        raise Refused(
            f"Pulses from {owner} start at 0 V and have flat tops and steep edges. "
            "Ramps need a pulse unit, such as the 4200's PMU."
        )
