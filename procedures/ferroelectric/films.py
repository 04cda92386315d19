"""What measurements of a ferroelectric film share: the two heights, the area and the range."""

from collections.abc import Iterable
from typing import ClassVar, NamedTuple

import numpy as np

from instruments.core.errors import Refused
from instruments.core.profile import Profile
from instruments.core.requests import Waveform
from instruments.core.roles import Flags, Floats, Status
from procedures.framework.measurement import Measurement
from procedures.framework.parameters import OptionalQuantity, Quantity
from procedures.pulsed.captures import Capture

LARGEST_RANGE = 10e-3
_MOST_SWITCHED = 0.6  # C/m², which few films exceed
_PEAKED = 5  # the highest switching current, over its mean along the ramp


def range_for(profile: Profile, area: float | None, rise: float) -> float:
    """The current to expect of a film that switches on a ramp of `rise` seconds."""
    if not area or profile.conductance:  # a diode or a tunnel junction also conducts
        return LARGEST_RANGE
    return min(float(f"{_PEAKED * _MOST_SWITCHED * area / rise:.2g}"), LARGEST_RANGE)


class FilmMeasurement(Measurement):
    default_bench = "sim:k4200:fe-capacitor"
    roles: ClassVar[tuple[str, ...]] = ("digitiser",)

    amplitude = Quantity(
        "Highest voltage", "V", positive=True, automatic="the device's positive pulse"
    )
    negative_amplitude = Quantity(
        "Lowest voltage",
        "V",
        automatic="minus amplitude if that is given, else the device's negative pulse",
    )
    current_range = Quantity(
        "Largest current to expect",
        "A",
        positive=True,
        automatic="from the area and the rise time; 10 mA for a device that conducts",
    )
    area = OptionalQuantity(
        "Area of the electrode in m², such as 1e-8 for 100 µm × 100 µm",
        positive=True,
        maximum=1e-3,
        profile="area",
    )

    def rise_time(self) -> float:
        """From 0 V to the highest voltage, in what is recorded."""
        raise NotImplementedError

    def complete(self) -> None:
        given, profile = self.values(), self.bench.profile
        if given["amplitude"] is None:
            lower, higher = sorted(profile.need(f"{kind}.amplitude") for kind in ("set", "reset"))
            self.amplitude = higher
        else:
            lower = -self.amplitude
        if given["negative_amplitude"] is None:
            self.negative_amplitude = lower
        if self.negative_amplitude >= 0:
            raise Refused("negative_amplitude must be below 0 V. Give it a minus sign.")
        expected = range_for(profile, self.area or profile.area, self.rise_time())
        self.current_range = self.current_range or expected


class SwitchedCharge(NamedTuple):
    """Of a pair of pulses, in their direction. The charges are NaN if the meter overflowed."""

    charge: float  # of the first pulse less the second
    leaked: float  # by the second
    voltage: float  # at which half of the charge had switched
    status: int


class Triangles(NamedTuple):
    """Triangular pulses. The width is taken at half height, so it is also the rise time."""

    width: float
    gap: float

    @property
    def period(self) -> float:
        return 2 * self.width + self.gap

    def waveform(
        self, terminal: str, amplitudes: Iterable[float], current_range: float, samples: int
    ) -> Waveform:
        """One period for each amplitude, with about `samples` in each."""
        lead = round(self.gap / 2, 8)
        corners = np.array([lead, lead + self.width, lead + 2 * self.width, self.period])
        times, levels = [0.0], [0.0]
        for amplitude in amplitudes:
            times += (times[-1] + corners).tolist()
            levels += [0.0, amplitude, 0.0, 0.0]
        interval = self.period / samples
        return Waveform(tuple(times), {terminal: tuple(levels)}, 1, current_range, interval)

    def switched(self, captured: Capture, first: int) -> SwitchedCharge:
        """What the pulse of this number, counted from 0, moved beyond the next one."""
        since = captured["time"] - captured["time"][0]
        within = since[since < self.period]

        def of(column: str, pulse: int) -> Floats:
            return np.asarray(np.interp(within + pulse * self.period, since, captured[column]))

        voltage, second = of("voltage", first), of("current", first + 1)
        flags: Flags = captured["status"][np.isin(since // self.period, (first, first + 1))]
        if (flags & Status.OVERFLOW.value).any():
            return SwitchedCharge(np.nan, np.nan, np.nan, Status.OVERFLOW.value)
        sign, steps = np.sign(voltage.sum()), np.gradient(within)
        moved = sign * np.cumsum((of("current", first) - second) * steps)
        offset = second[within < self.gap / 2].mean()
        leaked = sign * (second - offset) @ steps
        return SwitchedCharge(moved[-1], leaked, voltage[np.argmax(moved >= moved[-1] / 2)], 0)
