"""What a training measures of its cells before it starts."""

import math
from typing import NamedTuple

import numpy as np

from instruments.core.errors import InstrumentError
from instruments.core.roles import Conductances, Floats, Indices
from instruments.safety.guarded_array import GuardedArray
from procedures.arrays.write_verify import NominalPulses

_PULSES_TO_SATURATE = 64
_MIDDLE = 0.3, 0.7  # of the range
_LEAST_TRAVEL = 0.1
_TRIAL_TRAVEL = 0.3
_LEAST_EFFECT = 0.3  # of what a pulse would do if its effect were in proportion to its width


class MeasuredResponse(NamedTuple):
    """The conductance range, and the share of it that one pulse moves a cell at mid-range."""

    low: float
    high: float
    step: float

    def level(self, conductance: Floats) -> Floats:
        """As a share of the range."""
        return (conductance - self.low) / (self.high - self.low)

    def conductance(self, level: Floats) -> Floats:
        return self.low + level * (self.high - self.low)


def measure_pulse_response(
    array: GuardedArray,
    pulses: NominalPulses,
    cells: Indices,
    ends: tuple[float, float] | None = None,
) -> MeasuredResponse:
    """Take some cells across the middle of their range and back, pulse by pulse.

    If the range's `ends` are not given, one burst each way finds them. Medians keep stuck cells
    out of the result.
    """

    def after(up: int, steps: int = 1) -> float:
        count = steps * pulses.burst[up]
        return _median(array.pulse_and_read(cells, pulses.amplitude[up], pulses.width[up], count))

    low, high = ends or (after(0, _PULSES_TO_SATURATE), after(1, _PULSES_TO_SATURATE))
    if not high - low > 0.05 * abs(high):
        raise InstrumentError(
            "The cells' conductance does not rise under the profile's set pulses, so they cannot "
            "hold weights. Check device.set and device.reset with `labctl run pulse`."
        )

    def cross(up: int) -> Floats:
        """Pulse until the cells are past the middle. Returns the steps that they took in it."""
        start, span = (low, high - low) if up else (high, low - high)
        way = [(_median(array.read(cells)) - start) / span]
        while way[-1] < _MIDDLE[1] and len(way) <= _PULSES_TO_SATURATE:
            way.append((after(up) - start) / span)
        return np.diff(way)[np.array(way[1:]) > _MIDDLE[0]]

    cross(0)
    steps = cross(1), cross(0)
    if min(each.sum() for each in steps) < _LEAST_TRAVEL:
        raise InstrumentError(
            "Single pulses do not move the cells both ways across the middle of their range. "
            "Check device.set, device.reset and device.conductance with `labctl run pulse`."
        )
    return MeasuredResponse(low, high, float(np.concatenate(steps).mean()))


def short_pulses_work(
    array: GuardedArray,
    pulses: NominalPulses,
    cells: Indices,
    response: MeasuredResponse,
    size: float,
) -> bool:
    """Whether pulses cut to this share of their width still move the cells, up and back down.

    Some cells need a least time to start switching. Call it with the cells below mid-range.
    """
    count = math.ceil(min(_TRIAL_TRAVEL / response.step, _PULSES_TO_SATURATE) / size)
    levels = [_median(array.read(cells))]
    for up in (1, 0):
        amplitude, width, burst = pulses.sized(np.array([up]), size, array.shortest_width)
        levels.append(_median(array.pulse_and_read(cells, amplitude, width, count * burst)))
    rise, fall = np.diff(response.level(np.array(levels))) / (count * size * response.step)
    return bool(min(rise, -fall) > _LEAST_EFFECT)


def _median(reading: Conductances) -> float:
    good = reading.conductance[reading.status == 0]
    if good.size == 0:
        raise InstrumentError(
            "Every read of the calibration cells was flagged. Check device.read.compliance."
        )
    return float(np.median(good))
