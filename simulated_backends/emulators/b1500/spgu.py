"""The HV-SPGU in pulse mode, and the selector that shares a probe between it and an SMU."""

import math

import numpy as np

from simulated_backends.emulators.b1500.cabling import GENERATOR_OPENED
from simulated_backends.emulators.b1500.channels import SPGU_RESISTANCE, PulseSource, Spgu
from simulated_backends.emulators.b1500.errors import require
from simulated_backends.emulators.b1500.mainframe import B1500State
from simulated_backends.emulators.b1500.syntax import command, on_grid, one_of
from simulated_backends.emulators.b1500.train import Train, Waveform

_EDGE_SHARE = 0.8  # edge times are given from 10 % to 90 %
_HIGHEST_LEVEL = 40.01  # 40 V into the largest load that can be declared
_SLACK = 1e-13
_SOURCES_OF_MODE = ((), (1,), (2,), (1, 2))


def _fitted(frame: B1500State) -> list[Spgu]:
    channels = frame.every(Spgu)
    require(channels, 2000)
    return channels


def _channel(frame: B1500State, number: int) -> Spgu:
    _fitted(frame)
    return frame.find(Spgu, number)


def _listed(*values: float) -> str:
    return ",".join(f"{value:+.8E}" for value in values)


@command("SIM")
def set_waveform_mode(frame: B1500State, mode: int) -> None:
    channels = _fitted(frame)
    frame.settings.spgu_waveform_mode = one_of(mode, 0, 1)
    frame.train = None
    for channel in channels:
        if channel.on:
            channel.initialise()


@command("SIM?")
def waveform_mode(frame: B1500State) -> str:
    _fitted(frame)
    return str(frame.settings.spgu_waveform_mode)


@command("SPM")
def set_mode(frame: B1500State, channel: int, mode: int) -> None:
    _channel(frame, channel).mode = one_of(mode, 0, 1, 2, 3)


@command("SPM?")
def pulse_mode(frame: B1500State, channel: int) -> str:
    return str(_channel(frame, channel).mode)


@command("SPV")
def set_levels(
    frame: B1500State, channel: int, source: int, base: float, peak: float | None = None
) -> None:
    pulse = _channel(frame, channel).sources[one_of(source, 0, 1, 2)]
    pulse.base, pulse.peak = (
        on_grid(level, -40, 40, 1e-3, 2105) for level in (base, base if peak is None else peak)
    )


@command("SPV?")
def levels(frame: B1500State, channel: int, source: int) -> str:
    pulse = _channel(frame, channel).sources[one_of(source, 0, 1, 2)]
    return _listed(pulse.base, pulse.peak) if source else _listed(pulse.base)


@command("SPT")
def set_timing(
    frame: B1500State,
    channel: int,
    source: int,
    delay: float,
    width: float,
    lead: float,
    trail: float | None = None,
) -> None:
    pulse = _channel(frame, channel).sources[one_of(source, 1, 2)]
    trail = lead if trail is None else trail
    width_step, edge_step = (10e-9, 8e-9) if max(lead, trail) > 8e-6 else (2.5e-9, 2e-9)
    pulse.delay, pulse.width, pulse.lead, pulse.trail = (
        on_grid(delay, 0, 10 - 20e-9, width_step, 2113),
        on_grid(width, 10e-9, 10 - 10e-9, width_step, 2114),
        on_grid(lead, 8e-9, 0.4, edge_step, 2106),
        on_grid(trail, 8e-9, 0.4, edge_step, 2107),
    )


@command("SPT?")
def timing(frame: B1500State, channel: int, source: int) -> str:
    pulse = _channel(frame, channel).sources[one_of(source, 1, 2)]
    return _listed(pulse.delay, pulse.width, pulse.lead, pulse.trail)


@command("SPPER")
def set_period(frame: B1500State, seconds: float) -> None:
    _fitted(frame)
    frame.settings.spgu_period = on_grid(seconds, 20e-9, 10, 10e-9, 2103)


@command("SPPER?")
def period(frame: B1500State) -> str:
    _fitted(frame)
    return _listed(frame.settings.spgu_period)


@command("SPRM")
def set_run_mode(frame: B1500State, mode: int, amount: float | None = None) -> None:
    _fitted(frame)
    if one_of(mode, 0, 1, 2):
        least, most, step = (1, 10**6, 1) if mode == 1 else (1e-6, 31_556_926, 1e-8)
        amount = on_grid(least if amount is None else amount, least, most, step, 2104)
    frame.settings.spgu_run = (mode, amount or 0)


@command("SPRM?")
def run_mode(frame: B1500State) -> str:
    _fitted(frame)
    mode, amount = frame.settings.spgu_run
    return ("0", f"1,{amount:.0f}", f"2,{_listed(amount)}")[mode]


@command("SER")
def set_load(frame: B1500State, channel: int, ohms: float) -> None:
    spgu = _channel(frame, channel)
    require(0.1 <= ohms <= 1e6, 2101)
    spgu.load = ohms


@command("SER?")
def load(frame: B1500State, channel: int) -> str:
    return _listed(_channel(frame, channel).load)


def _corners(pulse: PulseSource, period: float) -> list[float]:
    lead, trail = pulse.lead / _EDGE_SHARE, pulse.trail / _EDGE_SHARE
    falls = pulse.delay + pulse.width
    require(pulse.width + _SLACK >= lead, 2111)
    require(period + _SLACK >= falls + trail, 2112)
    return [pulse.delay, min(pulse.delay + lead, falls), falls, min(falls + trail, period)]


def _waveform(frame: B1500State, channel: Spgu) -> Waveform:
    """A three-level pulse is source 1 plus the excursion of source 2."""
    require(frame.settings.spgu_waveform_mode == 0, 2151)
    pulses = [channel.sources[n] for n in _SOURCES_OF_MODE[channel.mode]]
    corners = [_corners(pulse, frame.settings.spgu_period) for pulse in pulses]
    times = np.unique([0.0, *(time for shape in corners for time in shape)])
    level = np.full_like(times, (pulses or channel.sources)[0].base)
    for pulse, shape in zip(pulses, corners, strict=True):
        level += (pulse.peak - pulse.base) * np.interp(times, shape, [0, 1, 1, 0])
    level *= (channel.load + SPGU_RESISTANCE) / channel.load
    require(np.abs(level).max() <= _HIGHEST_LEVEL, 2105)
    frame.check_interlock(np.abs(level).max())
    return times, level


@command("SPUPD")
def apply_setup(frame: B1500State, *numbers: int) -> None:
    """A channel that is running keeps its waveform until the next SRP."""
    fitted = _fitted(frame)
    channels = [frame.live(Spgu, number) for number in numbers] or [c for c in fitted if c.on]
    for channel, (_, level) in {c: _waveform(frame, c) for c in channels}.items():
        channel.force(float(level[0]))


@command("SRP")
def start(frame: B1500State) -> None:
    """Every channel that is on takes part, whether or not it was set up."""
    waveforms = {channel: _waveform(frame, channel) for channel in _fitted(frame) if channel.on}
    require(waveforms, 200)
    period, (mode, amount) = frame.settings.spgu_period, frame.settings.spgu_run
    length = (math.inf, amount * period, amount)[mode]
    frame.train = Train(frame.cabling, waveforms, period, length)


@command("SPP")
def stop(frame: B1500State) -> None:
    _fitted(frame)
    if frame.train and frame.train.running:
        frame.train.stop()


@command("SPST?")
def running(frame: B1500State) -> str:
    _fitted(frame)
    return str(int(frame.pulsing))


@command("ERMOD")
def set_digital_port_mode(frame: B1500State, mode: int) -> None:
    frame.settings.selector_mode = one_of(mode, 0, 1)
    if not mode:
        frame.open_selectors()


@command("ERMOD?")
def digital_port_mode(frame: B1500State) -> str:
    return str(frame.settings.selector_mode)


@command("ERSSP")
def route(frame: B1500State, selector: int, state: int) -> None:
    require(frame.settings.selector_mode == 1)
    require(one_of(state, 0, 1, 2, 3) != GENERATOR_OPENED or selector in (0, 2))
    frame.cabling.route(one_of(selector, *frame.cabling.routes), state)


@command("ERSSP?")
def routed(frame: B1500State, selector: int) -> str:
    return str(frame.cabling.routes[one_of(selector, *frame.cabling.routes)])
