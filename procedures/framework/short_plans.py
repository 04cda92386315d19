"""Keeps a plan short, however many pulses its run gives. Each is checked again as it is sent."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from instruments.core.requests import Request, Stress, Sweep, Waveform
from instruments.core.roles import Indices

_MOST_LISTED = 256  # amplitudes


@dataclass(frozen=True)
class _Repeats:
    plays: int = 1

    def stress(self) -> list[Stress]:
        once: list[Stress] = super().stress()  # type: ignore[misc]
        return [each._replace(pulses=each.pulses * self.plays) for each in once]


@dataclass(frozen=True)
class _RepeatedWaveform(_Repeats, Waveform):
    pass


@dataclass(frozen=True)
class _RepeatedSweep(_Repeats, Sweep):
    pass


def repeated(request: Waveform | Sweep, times: int) -> list[Request]:
    """Stands in a plan for `[request] * times`: the request, and one that counts the others."""
    if times <= 1:
        return [request] * times
    kind = _RepeatedWaveform if isinstance(request, Waveform) else _RepeatedSweep
    return [request, kind(**vars(request), plays=times - 1)]


def bounding_amplitudes(amplitudes: ArrayLike) -> Indices:
    """The places of the amplitudes that a plan must list, in order: all of them, if they are few.

    Of many, those are the smallest and the largest between each two whole volts. The device's
    limits bound the largest, and a source's abilities change only with its voltage range.
    """
    volts = np.asarray(amplitudes, float)
    if len(volts) <= _MOST_LISTED:
        return np.arange(len(volts))
    rising = np.argsort(volts)
    band = (np.sign(volts) * np.ceil(np.abs(volts)))[rising]
    ends = np.flatnonzero(np.diff(band))
    return np.unique(rising[np.r_[0, ends, ends + 1, -1]])
