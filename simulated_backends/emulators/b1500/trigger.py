"""Choosing a measurement mode, and starting it."""

from collections.abc import Callable
from typing import NamedTuple

from simulated_backends.emulators.b1500 import cmu
from simulated_backends.emulators.b1500.channels import B1500SmuChannel, Cmu
from simulated_backends.emulators.b1500.errors import FlexError, require
from simulated_backends.emulators.b1500.mainframe import B1500State
from simulated_backends.emulators.b1500.smu import pulsed, sampling, spot, sweeps
from simulated_backends.emulators.b1500.syntax import Job, command, one_of


class _Mode(NamedTuple):
    measure: Callable[[B1500State], Job]
    module: type[B1500SmuChannel] | type[Cmu]
    most_channels: int


_MODES = {
    1: _Mode(spot.spot, B1500SmuChannel, 10),
    2: _Mode(sweeps.staircase, B1500SmuChannel, 10),
    3: _Mode(pulsed.pulsed_spot, B1500SmuChannel, 1),
    4: _Mode(pulsed.pulsed_sweep, B1500SmuChannel, 1),
    5: _Mode(pulsed.staircase_with_pulsed_bias, B1500SmuChannel, 1),
    10: _Mode(sampling.sample, B1500SmuChannel, 10),
    16: _Mode(sweeps.staircase, B1500SmuChannel, 10),
    17: _Mode(cmu.spot, Cmu, 1),
    18: _Mode(cmu.sweep, Cmu, 1),
    22: _Mode(cmu.sweep, Cmu, 1),
}


@command("MM")
def set_mode(frame: B1500State, mode: int, *numbers: int) -> None:
    _, module, most = _MODES[one_of(mode, *_MODES)]
    channels = [frame.channel(number) for number in numbers]
    require(1 <= len(set(channels)) == len(channels) <= most, 122)
    for number in numbers:
        frame.find(module, number)
    frame.settings.mode, frame.settings.measured = mode, channels


@command("XE")
def trigger(frame: B1500State) -> Job:
    if frame.settings.mode is None:
        raise FlexError(214)
    return _MODES[frame.settings.mode].measure(frame)
