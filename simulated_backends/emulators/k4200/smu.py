"""A 4200-SMU: its ranges, resolution, accuracy, noise and reading time.

Settling times are estimates, set to make a reading take 10 ms at best and seconds at worst.
"""

import math
from typing import NamedTuple

import numpy as np

from simulated_backends.circuit.sample import Drive, PortState
from simulated_backends.devices.base import BOLTZMANN, ROOM_TEMPERATURE
from simulated_backends.emulators.k4200.cabling import RpmCabling, smu_port
from simulated_backends.emulators.k4200.syntax import covering

VOLTAGE, CURRENT = "V", "I"
OTHER = {VOLTAGE: CURRENT, CURRENT: VOLTAGE}
OVER_RANGE = 1.05
OVERFLOW = 9.91e37
LINE_CYCLE = 0.02

# By full scale: the share of the reading, and the offset.
_ACCURACY = {
    VOLTAGE: {0.2: (1.2e-4, 1e-4), 2.0: (1.2e-4, 1.5e-4), 20.0: (1e-4, 1e-3), 200.0: (2e-4, 3e-3)},
    CURRENT: {
        1e-12: (1e-2, 1e-14), 1e-11: (5e-3, 1.5e-14), 1e-10: (1e-3, 3e-14), 1e-9: (5e-4, 1e-13),
        1e-8: (5e-4, 1e-12), 1e-7: (5e-4, 3e-11), 1e-6: (5e-4, 1e-10), 1e-5: (5e-4, 6e-10),
        1e-4: (3.3e-4, 3e-9), 1e-3: (3.5e-4, 3e-8), 1e-2: (3.7e-4, 3e-7), 1e-1: (4.5e-4, 3e-6),
    },
}  # fmt: skip
_SOURCE_STEPS = {VOLTAGE: 40_000, CURRENT: 20_000}
_NOISE = 1e-5  # of the range, in one line cycle
_FINEST_STEP = 1e-16
_SETTLING = 0.01  # from 1 µA up, at a delay factor of 1


class Speed(NamedTuple):
    delay_factor: float
    line_cycles: float

    @property
    def aperture(self) -> float:
        return self.line_cycles * LINE_CYCLE

    def settling(self, current_range: float) -> float:
        decades_down = max(math.log10(1e-6 / current_range), 0)
        return _SETTLING * max(self.delay_factor, 0.1) * math.pow(2.2, decades_down)


SPEEDS = {1: Speed(0.8, 0.1), 2: Speed(1.0, 1.0), 3: Speed(1.3, 10.0)}


class SmuOutput(NamedTuple):
    quantity: str
    level: float
    compliance: float
    range: float = 0.0  # auto

    @property
    def voltage_range_needed(self) -> float:
        return max(abs(self.level), self.range) if self.quantity == VOLTAGE else self.compliance


class K4200SmuChannel:
    def __init__(
        self, number: int, cabling: RpmCabling, preamplifier: bool, rng: np.random.Generator
    ) -> None:
        self.number, self.port, self.preamplifier = number, smu_port(number), preamplifier
        self.ranges = {
            VOLTAGE: list(_ACCURACY[VOLTAGE]),
            CURRENT: [r for r in _ACCURACY[CURRENT] if preamplifier or r >= 1e-7],
        }
        self._cabling, self._rng = cabling, rng
        self._gain, self._offset = rng.uniform(-0.5, 0.5, 2).tolist()  # shares of the accuracy
        self.output: SmuOutput | None = None
        self.reset()

    def reset(self) -> None:
        self.turn_off()
        self.lowest_range = 1e-9 if self.preamplifier else 1e-7
        self.fixed_range: float | None = None

    def turn_off(self) -> None:
        self.output = None
        self._cabling.drive(self.port, None)

    def settable(self, output: SmuOutput) -> SmuOutput:
        """What the SMU makes of a request. Too low a compliance is raised without a word."""
        quantity, level, compliance, full_scale = output
        ranges = [r for r in self.ranges[quantity] if full_scale in (0, r)]
        step = covering(ranges, level, OVER_RANGE) / _SOURCE_STEPS[quantity]
        covering(self.ranges[OTHER[quantity]], compliance, OVER_RANGE)
        least = 0.0 if quantity == CURRENT else 1e-10 if self.preamplifier else 1e-7
        return SmuOutput(
            quantity, round(level / step) * step, max(abs(compliance), least), full_scale
        )

    def force(self, output: SmuOutput) -> None:
        self.output = output
        if output.quantity == VOLTAGE:
            drive = Drive(output.level, output.compliance)
        else:
            drive = Drive(math.copysign(output.compliance, output.level), abs(output.level))
        self._cabling.drive(self.port, drive)

    def in_compliance(self, state: PortState) -> bool:
        if self.output and self.output.quantity == CURRENT:
            return not state.limited and self.output.level != 0
        return state.limited

    def range_for(self, quantity: str, value: float) -> float:
        ranges = self.ranges[quantity]
        if self.output and self.output.quantity == quantity:
            value = max(abs(value), abs(self.output.level), self.output.range)
        elif quantity == CURRENT:
            if self.fixed_range:
                return self.fixed_range
            value = max(abs(value), self.lowest_range)
        return covering(ranges, min(abs(value), ranges[-1]), OVER_RANGE)

    def digitise(self, quantity: str, value: float, speed: Speed) -> float:
        full_scale = self.range_for(quantity, value)
        if abs(value) > full_scale * OVER_RANGE * (1 + 1e-6):
            return OVERFLOW
        variance = (_NOISE * full_scale) ** 2 / speed.line_cycles
        if quantity == CURRENT:  # a sense resistor that drops 1 V at full scale
            variance += 2 * BOLTZMANN * ROOM_TEMPERATURE * full_scale / speed.aperture
        gain, offset = _ACCURACY[quantity][full_scale]
        value += value * gain * self._gain + offset * self._offset
        step = max(1e-6 * full_scale, _FINEST_STEP)
        counts: int = round(self._rng.normal(value, math.sqrt(variance)) / step)
        return counts * step
