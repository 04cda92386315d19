"""Choosing a measurement mode, and starting it."""

from collections.abc import Callable
from typing import NamedTuple

from simulated_backends.emulators.b1500 import cmu, pulsed, sampling, spot, sweeps
from simulated_backends.emulators.b1500.channels import Cmu, Smu
from simulated_backends.emulators.b1500.errors import Rejected, require
from simulated_backends.emulators.b1500.mainframe import Mainframe
from simulated_backends.emulators.b1500.syntax import Job, command, one_of


class _Mode(NamedTuple):
    measure: Callable[[Mainframe], Job]
    module: type[Smu] | type[Cmu]
    most_channels: int


_MODES = {
    1: _Mode(spot.spot, Smu, 10),
    2: _Mode(sweeps.staircase, Smu, 10),
    3: _Mode(pulsed.pulsed_spot, Smu, 1),
    4: _Mode(pulsed.pulsed_sweep, Smu, 1),
    5: _Mode(pulsed.staircase_with_pulsed_bias, Smu, 1),
    10: _Mode(sampling.sample, Smu, 10),
    16: _Mode(sweeps.staircase, Smu, 10),
    17: _Mode(cmu.spot, Cmu, 1),
    18: _Mode(cmu.sweep, Cmu, 1),
    22: _Mode(cmu.sweep, Cmu, 1),
}


@command("MM")
def set_mode(frame: Mainframe, mode: int, *numbers: int) -> None:
    _, module, most = _MODES[one_of(mode, *_MODES)]
    channels = [frame.channel(number) for number in numbers]
    require(1 <= len(set(channels)) == len(channels) <= most, 122)
    for number in numbers:
        frame.find(module, number)
    frame.settings.mode, frame.settings.measured = mode, channels


@command("XE")
def trigger(frame: Mainframe) -> Job:
    if frame.settings.mode is None:
        raise Rejected(214)
    return _MODES[frame.settings.mode].measure(frame)
