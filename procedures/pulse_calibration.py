"""What a training measures of its cells before it starts."""

from typing import NamedTuple

import numpy as np

from instruments.errors import InstrumentError
from instruments.guards import GuardedArray
from instruments.roles import Conductances, Floats, Indices
from procedures.write_verify import NominalPulses

_PULSES_TO_SATURATE = 64
_MIDDLE = 0.3, 0.7  # of the range


class PulseResponse(NamedTuple):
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
    array: GuardedArray, pulses: NominalPulses, cells: Indices
) -> PulseResponse:
    """Take some cells to each end in one burst, and across the middle pulse by pulse.

    Medians keep stuck cells out of the result.
    """

    def after(up: int, count: int) -> float:
        return _median(array.pulse_and_read(cells, pulses.amplitude[up], pulses.width[up], count))

    ends = [after(up, _PULSES_TO_SATURATE) for up in (0, 1)]
    low, high = ends
    if not high - low > 0.05 * abs(high):
        raise InstrumentError(
            "The cells' conductance does not rise under the profile's set pulses, so they cannot "
            "hold weights. Check device.set and device.reset with `labctl run pulse`."
        )
    steps = []
    for up in (0, 1):
        start, way = after(0, _PULSES_TO_SATURATE) if up else high, [0.0]
        while way[-1] < _MIDDLE[1] and len(way) <= _PULSES_TO_SATURATE:
            way.append(abs(after(up, 1) - start) / (high - low))
        steps.append(np.diff(way)[np.array(way[1:]) > _MIDDLE[0]])
    if not all(map(len, steps)):
        raise InstrumentError(
            "Single pulses do not move the cells both ways, so they cannot be trained. "
            "Check device.set and device.reset with `labctl run pulse`."
        )
    return PulseResponse(low, high, float(np.concatenate(steps).mean()))


def _median(reading: Conductances) -> float:
    good = reading.conductance[reading.status == 0]
    if good.size == 0:
        raise InstrumentError(
            "Every read of the calibration cells was flagged. Check device.read.compliance."
        )
    return float(np.median(good))
