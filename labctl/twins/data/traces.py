"""A stimulus, and what devices answered each time that it was given."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from instruments.core.roles import Floats, Indices
from instruments.core.units import ZERO_CELSIUS
from labctl.analysis.core.series import rms
from labctl.analysis.curves import scatter
from labctl.analysis.tables.temperature import ROOM_CELSIUS, nominal_temperatures

FEWEST_REPEATS = 3
_FLOOR = 3.0  # standard deviations of the smallest currents
_DECADES = 1e-7  # of the largest current: nothing smaller is compared
_ALIKE = 0.05  # of the largest voltage
_CLEARLY_BETTER = 0.9
_SMOOTHEST = 5  # the degree of a polynomial that stands in for the mean of repeats


@dataclass(frozen=True)
class StimulusResponse:
    """Each array has one entry for a reading. Pulses give conductances, and the rest currents."""

    kind: Literal["iv", "transfer", "pulses"]
    voltage: Floats  # of the sweep, of the gate, or of the pulses before the reading
    duration: Floats  # at that voltage
    readings: Floats  # one row for each repeat; NaN where flagged
    devices: tuple[str, ...]  # of each repeat
    bias: Floats  # the read or drain voltage
    limit: Floats  # the compliance
    pulses: Floats
    rest: float = 0.0  # at 0 V between pulses and their read
    read_time: float = 0.0  # at the read voltage
    celsius: float = ROOM_CELSIUS
    series_resistor: float = 0.0  # between the device and the source that gives `voltage`

    @property
    def kelvin(self) -> float:
        return self.celsius + ZERO_CELSIUS

    @property
    def is_pulsed(self) -> bool:
        return self.kind == "pulses"

    @cached_property
    def typical(self) -> Floats:
        """The mean response to pulses, or the median sweep, in which a jump stays sharp."""
        middle, known = np.full(len(self.voltage), np.nan), np.isfinite(self.readings).any(axis=0)
        middle[known] = (np.nanmean if self.is_pulsed else np.nanmedian)(self.readings[:, known], 0)
        return middle

    @cached_property
    def trains(self) -> list[Indices]:
        """The readings under pulses of one sign, starting with the one before the first pulse."""
        rows = np.arange(1, len(self.voltage))
        parts = np.split(rows, np.flatnonzero(np.diff(np.sign(self.voltage[rows]))) + 1)
        return [np.r_[part[0] - 1, part] for part in parts]

    @cached_property
    def mean_curve(self) -> Floats:
        """`typical`, smoothed if the pulses were repeated too few times to average out noise."""
        curve = self.typical.copy()
        if self.is_pulsed and len(self.readings) < FEWEST_REPEATS:
            for train in self.trains:
                rows = train[np.isfinite(self.typical[train])]
                if len(rows) > 4 * _SMOOTHEST:
                    curve[rows] = _smoothed(rows - train[0], self.typical[rows])
        return curve

    @cached_property
    def scale(self) -> float:
        """The range of a pulse response, or the current below which a sweep is lost in noise."""
        if self.is_pulsed:
            return float(np.nanmax(self.mean_curve) - np.nanmin(self.mean_curve))
        size = np.abs(self.typical)
        smallest = self.readings[:, size <= np.nanquantile(size, 0.25)].ravel()
        smallest = smallest[np.isfinite(smallest)]
        noise = scatter(smallest) if len(smallest) > 2 else 0.0
        return max(_FLOOR * noise, _DECADES * float(np.nanmax(size)))

    def compared(self, values: Floats) -> Floats:
        """On the scale of residuals: shares of the range, or decades of current."""
        relative = values / self.scale
        return relative if self.is_pulsed else np.asarray(np.arcsinh(relative) / np.log(10))

    def of(self, device: str) -> "StimulusResponse":
        own: NDArray[np.bool_] = np.array(self.devices) == device
        return replace(self, readings=self.readings[own], devices=(device,) * int(own.sum()))

    def each_device(self) -> dict[str, "StimulusResponse"]:
        return {device: self.of(device) for device in dict.fromkeys(self.devices)}


class NoiseLevel(NamedTuple):
    """A current's noise, white + flicker / f. A term that the trace does not show is NaN."""

    voltage: float
    current: float
    white: float
    flicker: float
    celsius: float


def pooled(traces: Sequence[StimulusResponse]) -> list[StimulusResponse]:
    """Those of one stimulus and temperature become repeats. The most readings come first."""
    groups: list[list[StimulusResponse]] = []
    nominal = nominal_temperatures(each.celsius for each in traces)
    for trace in (replace(each, celsius=nominal[each.celsius]) for each in traces):
        if group := next((each for each in groups if _same_stimulus(each[0], trace)), None):
            group.append(trace)
        else:
            groups.append([trace])
    return sorted(map(_joined, groups), key=lambda each: -each.readings.size)


def _same_stimulus(one: StimulusResponse, other: StimulusResponse) -> bool:
    if (one.kind, one.celsius, len(one.voltage)) != (other.kind, other.celsius, len(other.voltage)):
        return False
    if one.series_resistor != other.series_resistor:
        return False
    slack = _ALIKE * np.abs(one.voltage).max() if one.kind == "iv" else 0.0
    return bool(
        np.allclose(one.voltage, other.voltage, atol=slack + 1e-3)
        and np.allclose(one.bias, other.bias, rtol=_ALIKE)
        and np.allclose(one.duration, other.duration, rtol=_ALIKE if one.is_pulsed else 1, atol=0)
        and np.allclose(one.pulses, other.pulses)
        and np.allclose(one.limit, other.limit, rtol=2 * _ALIKE, atol=0)
    )


def _joined(group: list[StimulusResponse]) -> StimulusResponse:
    return replace(
        group[0],
        readings=np.vstack([each.readings for each in group]),
        devices=tuple(device for each in group for device in each.devices),
    )


def _smoothed(pulse: Indices, values: Floats) -> Floats:
    """By a polynomial in the pulse number, or in its root where the first pulses do most."""
    even, steep = (
        np.polynomial.Chebyshev.fit(x, values, _SMOOTHEST)(x) for x in (pulse, pulse**0.5)
    )
    return np.asarray(steep if rms(steep - values) < _CLEARLY_BETTER * rms(even - values) else even)
