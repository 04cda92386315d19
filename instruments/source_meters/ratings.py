"""What each model of source meter can source and measure."""

from typing import NamedTuple

from instruments.core.errors import Refused
from instruments.core.units import format_quantity


class Ratings(NamedTuple):
    channels: int
    envelope: tuple[tuple[float, float], ...]  # the most current, up to each voltage
    current_ranges: tuple[float, ...]
    least_compliance: float
    line_cycles: tuple[float, float]  # the shortest and the longest integration
    shortest_step: float  # of a list, in seconds
    longest_list: int

    def most_current(self, voltage: float) -> float:
        return next((amps for volts, amps in self.envelope if abs(voltage) <= volts), 0.0)

    def range_for(self, current: float) -> float:
        """The lowest range that holds this current."""
        for full_scale in self.current_ranges:
            if 0 < current <= full_scale * 1.000001:
                return full_scale
        raise Refused(
            f"No current range of this source meter holds {format_quantity(current, 'A')}."
        )


def _decades(lowest: int, *above: float) -> tuple[float, ...]:
    return (*(float(f"1e{power}") for power in range(lowest, 1)), *above)


_TWO_RANGES = ((21.0, 1.0), (210.0, 0.1))

K2400 = Ratings(1, _TWO_RANGES, _decades(-6), 1e-9, (0.01, 10), 2e-3, 2500)
K2401 = K2400._replace(envelope=_TWO_RANGES[:1])
K2450 = K2400._replace(current_ranges=_decades(-8))

_K260X = Ratings(1, ((6.0, 3.0), (40.0, 1.0)), _decades(-7, 3.0), 1e-8, (0.001, 25), 1e-3, 10_002)
_K261X = _K260X._replace(envelope=((20.0, 1.5), (200.0, 0.1)), current_ranges=_decades(-7, 1.5))
_K263X = _K261X._replace(current_ranges=_decades(-9, 1.5), least_compliance=1e-10)

K2600_SERIES = {
    model: family._replace(channels=1 if model in ("2601", "2611", "2635") else 2)
    for family, models in (
        (_K260X, ("2601", "2602", "2604")),
        (_K261X, ("2611", "2612", "2614")),
        (_K263X, ("2634", "2635", "2636")),
    )
    for model in models
}
