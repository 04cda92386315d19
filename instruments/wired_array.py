"""The cell under the probes, as an array of one."""

import numpy as np

from instruments.profile import Profile
from instruments.requests import Acquisition, PulseTrain, Spot
from instruments.roles import Conductances, Floats, Indices, Pulser, Singles, Smu, Tile


class WiredArray:
    size = 1
    shape = (1, 1)

    def __init__(self, smu: Smu, pulser: Pulser, profile: Profile) -> None:
        self._smu = smu
        self._pulser = pulser
        self._profile = profile

    @property
    def shortest_width(self) -> float:
        return self._pulser.shortest_width

    def sums_physically(self, tile: Tile) -> bool:
        return False

    def read(self, cells: Indices) -> Conductances:
        profile = self._profile
        request = Spot(
            profile.drive,
            profile.need("read.voltage"),
            profile.need("read.compliance"),
            acquisition=Acquisition(integration=profile.read.time),
        )
        result = Conductances(np.empty(len(cells)), np.empty(len(cells), np.uint8))
        for position in range(len(cells)):
            reading = self._smu.spot(request)
            result.conductance[position] = reading.current[profile.drive][0] / request.voltage
            result.status[position] = reading.status[0]
        return result

    def pulse(self, cells: Indices, amplitude: Floats, width: Floats, count: Indices) -> None:
        for volts, seconds, times in zip(amplitude, width, count, strict=True):
            terminal = self._profile.pulse_terminal
            self._pulser.fire(PulseTrain(terminal, float(volts), float(seconds), int(times)))

    def multiply(self, tile: Tile, inputs: Singles) -> Singles:
        """Summed digitally, from read-back conductances."""
        pairs = self.read(np.arange(tile.first, tile.end)).conductance
        weights = (pairs[::2] - pairs[1::2]).reshape(tile.rows, tile.columns)
        return inputs @ weights.astype(np.float32)
