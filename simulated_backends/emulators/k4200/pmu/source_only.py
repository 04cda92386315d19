"""The two-letter pulse commands, which source but do not measure.

The status byte does not show their bursts. One channel pulses at a time.
"""

from simulated_backends.emulators.k4200.cabling import pmu_port
from simulated_backends.emulators.k4200.errors import require
from simulated_backends.emulators.k4200.mainframe import SOURCE_ONLY, K4200State, Work
from simulated_backends.emulators.k4200.pmu import pulse_plan
from simulated_backends.emulators.k4200.pmu.outputs import PmuOutputs, hold
from simulated_backends.emulators.k4200.settings import SourceOnlyChannel, Timing
from simulated_backends.emulators.k4200.syntax import command, look_up, one_of, within
from simulated_backends.emulators.waveforms.playback import Playback
from simulated_backends.emulators.waveforms.shapes import Cycle

_RANGES = {5.0: 10.0, 10.0: 10.0, 20.0: 40.0, 40.0: 40.0}  # named by the level on 50 Ω, or on none
_ENDLESS = 10**18


def _is_on(frame: K4200State, channel: int) -> bool:
    return pmu_port(channel) in frame.cabling.drives


def _rest(frame: K4200State, channel: int) -> None:
    each = frame.source_only[channel]
    hold(frame, channel, pulse_plan.open_circuit(each.levels[0], each.load, each.source_range))


@command("PH")
def halt(frame: K4200State, channel: int) -> None:
    if look_up(frame.source_only, channel).firing:
        frame.stop(SOURCE_ONLY)


@command("PS")
def reset(frame: K4200State, channel: int) -> None:
    halt(frame, channel)
    hold(frame, channel, None)
    frame.source_only[channel] = SourceOnlyChannel()


@command("PD")
def set_load(frame: K4200State, channel: int, ohms: float) -> None:
    look_up(frame.source_only, channel).load = within(ohms, 1, 1e7)


@command("PT")
def set_timing(
    frame: K4200State, channel: int, period: float, width: float, rise: float, fall: float
) -> None:
    settings, timing = look_up(frame.source_only, channel), Timing(width, rise, fall)
    pulse_plan.corners(period, timing, 10.0)
    settings.period, settings.timing = period, timing


@command("PV")
def set_levels(
    frame: K4200State, channel: int, high: float, low: float, volts: float, current_limit: float
) -> None:
    """The card has no compliance, so the limit protects nothing."""
    settings, source_range = look_up(frame.source_only, channel), look_up(_RANGES, volts)
    within(current_limit, 0, 0.8)
    for level in (high, low):
        pulse_plan.open_circuit(level, settings.load, source_range)
    settings.levels, settings.source_range = (low, high), source_range
    if _is_on(frame, channel) and not settings.firing:
        _rest(frame, channel)


@command("TS")
def set_trigger_source(frame: K4200State, channel: int, source: int) -> None:
    """Nothing is cabled to the trigger input, so only the software trigger is taken."""
    require(channel in frame.source_only and source == 0)


@command("PO")
def set_output(frame: K4200State, channel: int, on: int, complement: int = 0) -> None:
    require(channel in frame.source_only and complement == 0)
    if not one_of(on, (0, 1)):
        halt(frame, channel)
        hold(frame, channel, None)
    elif not _is_on(frame, channel):
        _rest(frame, channel)


def _burst(frame: K4200State, channel: int, cycle: Cycle) -> Work[None]:
    settings = frame.source_only[channel]
    settings.firing = True
    try:
        yield from Playback(PmuOutputs(frame), {}).play([cycle])
    finally:
        settings.firing = False
        hold(frame, channel, cycle.shapes[channel].levels[0])


@command("PG")
def fire(frame: K4200State, channel: int, continuous: int, count: int = 1) -> None:
    each = look_up(frame.source_only, channel)
    count = _ENDLESS if one_of(continuous, (0, 1)) else one_of(count, range(1, 2**32))
    times = pulse_plan.corners(each.period, each.timing, each.source_range)
    shape = pulse_plan.pulse(times, each.levels, each.load, each.source_range)
    if _is_on(frame, channel) and len(set(each.levels)) > 1:
        frame.start(SOURCE_ONLY, _burst(frame, channel, Cycle({channel: shape}, count)))
