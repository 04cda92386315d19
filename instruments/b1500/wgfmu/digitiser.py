"""The WGFMU as a digitiser. A channel measures either its voltage or its current."""

import math
from collections.abc import Iterator

import numpy as np

from instruments.b1500.wgfmu.module import WgfmuValues
from instruments.b1500.wgfmu.programs import (
    LONGEST_AVERAGE,
    OWNER,
    TICK,
    MeasureEvent,
    WgfmuLoop,
    loop_of,
    ticks,
)
from instruments.b1500.wgfmu.pulser import WgfmuPulser
from instruments.b1500.wgfmu.setups import (
    CURRENT_RANGES,
    WIDEST,
    ChannelSetup,
    covering,
    setups_for,
)
from instruments.core.checks import check_range
from instruments.core.errors import Refused
from instruments.core.requests import Waveform
from instruments.core.roles import Floats, Readings, Status
from instruments.core.units import format_quantity

_MOST_SAMPLES = 4_000_000
_USUAL_SAMPLES = 2**15  # the whole memory would take minutes to fetch
_SHORTEST_INTERVAL, _LONGEST_INTERVAL = 5e-9, 1.34  # the first becomes one tick


class WgfmuDigitiser:
    """Each sample is the mean over its interval, so that a sum of samples is a charge."""

    def __init__(self, pulser: WgfmuPulser) -> None:
        self._pulser = pulser

    def check(self, request: Waveform) -> None:
        self._plan(request)

    def settling_time(self, request: Waveform) -> float:
        loop, setups = self._plan(request)
        return _settling(loop, setups) + loop.events[0].average * TICK / 2

    def capture(self, request: Waveform) -> Iterator[Readings]:
        loop, setups = self._plan(request)
        settling, bends = self.settling_time(request) / TICK, _bends(loop)
        for block in self._pulser.play([loop], setups):
            phase = block.time / TICK % loop.period
            voltage, currents = _quantities(block, loop, setups, phase)
            status = np.zeros(len(phase), np.uint8)
            status[np.isnan([voltage, *currents.values()]).any(axis=0)] = Status.OVERFLOW
            before = np.where(block.time / TICK < loop.period, -np.inf, bends[-1] - loop.period)
            latest = bends.searchsorted(phase, "right") - 1
            since_bend = phase - np.where(latest < 0, before, bends[latest])
            status[since_bend < settling] |= np.uint8(Status.UNSETTLED)
            yield Readings(block.start + block.time, voltage, currents, status)

    def _plan(self, request: Waveform) -> tuple[WgfmuLoop, dict[str, ChannelSetup]]:
        """Where every terminal is on the WGFMU, the others' currents give that of the first, with
        none of its cable's. Then it can measure its voltage."""
        if not request.current_range > 0:
            raise Refused("The current range must be above 0 A. Give the largest current expected.")
        check_range("The current range", request.current_range, 0, WIDEST, "A", OWNER)
        loop = loop_of(request)
        loop = loop._replace(events=(_sampling(loop, request.sample_interval),))
        first, *others = taking_part = self._pulser.taking_part(loop.levels)
        closed = others and len(taking_part) == len(self._pulser.terminals)
        currents = dict.fromkeys(others if closed else taking_part, covering(request.current_range))
        return loop, setups_for([loop], taking_part, currents, first if closed else None)


def _sampling(loop: WgfmuLoop, wanted: float | None) -> MeasureEvent:
    total = loop.period * loop.repeats
    if wanted is None:
        usual = min(math.ceil(total / _USUAL_SAMPLES), loop.period)
        wanted = min(usual * TICK, _LONGEST_INTERVAL)
    check_range("The sample interval", wanted, _SHORTEST_INTERVAL, _LONGEST_INTERVAL, "s", OWNER)
    interval = max(ticks(wanted), 1)
    if interval > loop.period:
        raise Refused("The sample interval is longer than the waveform. Use a shorter one.")
    points = loop.period // interval
    if points * loop.repeats > _MOST_SAMPLES:
        raise Refused(
            f"Sampling every {format_quantity(wanted, 's')} needs more than the {_MOST_SAMPLES:,} "
            f"samples of {OWNER}. Use a longer interval, a shorter waveform or fewer repeats."
        )
    return MeasureEvent(0, points, interval, min(interval, LONGEST_AVERAGE))


def _settling(loop: WgfmuLoop, setups: dict[str, ChannelSetup]) -> float:
    ranges = {name: CURRENT_RANGES[each.amperes] for name, each in setups.items() if each.amperes}
    return max(
        each.own_settling if any(loop.levels.get(name, ())) else each.settling
        for name, each in ranges.items()
    )


def _bends(loop: WgfmuLoop) -> Floats:
    """The corners at which some terminal's voltage changes its slope."""
    slopes = np.diff(list(loop.levels.values())) / np.diff(loop.corners)
    slopes = np.pad(slopes, ((0, 0), (1, 1)))
    bent = ~np.isclose(slopes[:, 1:], slopes[:, :-1], rtol=1e-2, atol=0).all(axis=0)
    return np.array(loop.corners, float)[bent] if bent.any() else np.array([-np.inf])


def _quantities(
    block: WgfmuValues, loop: WgfmuLoop, setups: dict[str, ChannelSetup], phase: Floats
) -> tuple[Floats, dict[str, Floats]]:
    """The first terminal's voltage, as measured or else as programmed, and every current."""
    first, currents = next(iter(setups)), dict(block.values)
    if setups[first].amperes:
        return np.interp(phase, loop.corners, loop.levels[first]), currents
    voltage = currents.pop(first)
    return voltage, {first: -np.sum(list(currents.values()), axis=0), **currents}
