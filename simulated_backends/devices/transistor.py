"""An oxide transistor gated through a proton conductor.

See docs/explanations/devices/transistor.md.
"""

import math
from typing import ClassVar

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat

from instruments.core.roles import Floats
from simulated_backends.devices.base import (
    BOLTZMANN,
    CHARGE,
    PROBE,
    ROOM_TEMPERATURE,
    Cells,
    Complexes,
    DeviceModel,
    Noise,
    Stimulus,
    spread,
)
from simulated_backends.devices.maths import (
    absolute,
    clip,
    exp,
    expm1,
    maximum,
    sinh,
    softplus,
    where,
)

_TINY_VOLTAGE = 1e-9  # keeps 1/V finite
_SHORTEST_SPAN = 1e-3  # volts along the channel, below which a mean would be lost in rounding


class Transistor(DeviceModel):
    """Four states lag behind the gate's overdrive, in volts, each with its own time constant.

    `accumulated` and `double_layer` hold charge on the gate. `fast_sites`, `double_layer` and
    `slow_sites` lower the threshold for a short time, and `adsorbed` lowers it for long.
    """

    name: ClassVar[str] = "transistor"
    takes_floats: ClassVar[bool] = True
    terminals: ClassVar[tuple[str, ...]] = ("drain", "source", "gate")

    transconductance: PositiveFloat
    threshold: float
    ideality: PositiveFloat
    film_conductance: tuple[PositiveFloat, PositiveFloat]

    depleted_capacitance: PositiveFloat
    accumulation_capacitance: NonNegativeFloat
    accumulation_time: PositiveFloat
    double_layer_capacitance: NonNegativeFloat
    leakage_current: NonNegativeFloat
    leakage_voltage: PositiveFloat

    onset: float
    onset_width: PositiveFloat
    fast_time: PositiveFloat
    fast_gain: NonNegativeFloat
    double_layer_time: PositiveFloat
    slow_time: PositiveFloat
    slow_gain: NonNegativeFloat
    hopping_energy: NonNegativeFloat

    nominal_voltage: PositiveFloat
    nominal_shift: NonNegativeFloat
    isotherm_power: PositiveFloat
    full_voltage: PositiveFloat
    attempt_time: PositiveFloat
    adsorption_voltage: PositiveFloat
    desorption_voltage: PositiveFloat
    retention_time: PositiveFloat
    retention_energy: NonNegativeFloat

    flicker: NonNegativeFloat
    range_spread: NonNegativeFloat
    step_spread: NonNegativeFloat
    cycle_spread: NonNegativeFloat

    def create(self, level: Floats, rng: np.random.Generator) -> Cells:
        at_rest = Stimulus(0.0)
        low, high = self.film_conductance
        return {
            **{name: np.full_like(level, self._drive(at_rest)) for name in self._times(at_rest)},
            "adsorbed": level * self.nominal_shift,
            "film": low * (high / low) ** rng.random(len(level)),
            "size": spread(self.range_spread, len(level), rng),
            "speed": spread(self.step_spread, len(level), rng),
            "luck": np.ones_like(level),
        }

    def redraw(self, cells: Cells, rng: np.random.Generator) -> Cells:
        return {"luck": spread(self.cycle_spread, len(cells["luck"]), rng)}

    def advance(self, cells: Cells, at: Stimulus, duration: Floats | float) -> Cells:
        drive = self._drive(at)
        relaxed = {
            name: cells[name] + (cells[name] - drive) * expm1(-duration / time)
            for name, time in self._times(at).items()
        }
        return relaxed | {"adsorbed": self._adsorb(cells, at, duration)}

    def current(self, cells: Cells, at: Stimulus) -> Floats:
        return self._conductance(cells, at) * at.voltage

    def gate_current(self, cells: Cells, at: Stimulus) -> Floats:
        leakage = self.leakage_current / _slowing(self.hopping_energy, at)
        current: Floats = leakage * sinh(at.gate / self.leakage_voltage) * cells["size"]
        return current

    def gate_charge(self, cells: Cells, at: Stimulus) -> Floats:
        return cells["size"] * (
            self.depleted_capacitance * at.gate
            + self.accumulation_capacitance * cells["accumulated"]
            + self.double_layer_capacitance * cells["double_layer"]
        )

    def gate_admittance(
        self, cells: Cells, at: Stimulus, frequency: float
    ) -> tuple[Complexes, Complexes]:
        """Each relaxation follows the signal by the share 1 / (1 + jωτ)."""
        channel, gate = super().gate_admittance(cells, at, frequency)
        j_omega = 2j * np.pi * frequency
        push = self._drive(at._replace(gate=at.gate + PROBE)) - self._drive(at)
        for name, time in self._times(at).items():
            moved = cells | {name: cells[name] + push}
            share = (1 - cells["stuck"]) / (1 + j_omega * time) / PROBE
            channel += share * (self.current(moved, at) - self.current(cells, at))
            gate += j_omega * share * (self.gate_charge(moved, at) - self.gate_charge(cells, at))
        return channel, gate

    def noise(self, cells: Cells, at: Stimulus) -> Noise:
        conductance = self._conductance(cells, at)
        thermal = 4 * BOLTZMANN * at.temperature * conductance
        return Noise(thermal, self.flicker * (conductance * at.voltage) ** 2)

    def _conductance(self, cells: Cells, at: Stimulus) -> Floats:
        oxide = self.depleted_capacitance + self.accumulation_capacitance
        shift = (
            self.fast_gain * cells["fast_sites"]
            + self.double_layer_capacitance / oxide * cells["double_layer"]
            + self.slow_gain * cells["slow_sites"]
            + cells["adsorbed"]
        )
        width = 2 * self.ideality * at.thermal_voltage
        overdrive = _mean_overdrive(at, self.threshold - shift, width)
        conductance: Floats = cells["film"] + self.transconductance * cells["size"] * overdrive
        return conductance

    def _drive(self, at: Stimulus) -> Floats:
        return _mean_overdrive(at, self.onset, self.onset_width)

    def _times(self, at: Stimulus) -> dict[str, float]:
        slowing = _slowing(self.hopping_energy, at)
        return {
            "accumulated": self.accumulation_time,
            "fast_sites": self.fast_time * slowing,
            "double_layer": self.double_layer_time * slowing,
            "slow_sites": self.slow_time * slowing,
        }

    def _adsorb(self, cells: Cells, at: Stimulus, duration: Floats | float) -> Floats:
        """A higher voltage opens deeper sites, which stay filled when it is taken away."""
        bias = at.gate - at.voltage / 2
        filling = bias > 0
        barrier = where(filling, self.adsorption_voltage, self.desorption_voltage)
        rate = exp(-barrier / (absolute(bias) + _TINY_VOLTAGE)) * cells["speed"] * cells["luck"]
        rate /= self.attempt_time * _slowing(self.hopping_energy, at)
        gain = rate * filling
        loss = rate - gain + 1 / (self.retention_time * _slowing(self.retention_energy, at))
        reach = clip(bias, 0.0, self.full_voltage) / self.nominal_voltage
        balance = self.nominal_shift * reach**self.isotherm_power * gain / (gain + loss)
        adsorbed = cells["adsorbed"]
        after: Floats = where(
            adsorbed < balance,
            adsorbed + (adsorbed - balance) * expm1(-(gain + loss) * duration),
            maximum(adsorbed * exp(-loss * duration), balance),
        )
        return after


def _mean_overdrive(at: Stimulus, threshold: Floats | float, width: float) -> Floats:
    """The gate's excess over a soft threshold, averaged from source to drain (the EKV form)."""
    middle = at.gate - at.voltage / 2 - threshold
    span = maximum(absolute(at.voltage), _SHORTEST_SPAN)
    high = softplus((middle + span / 2) / width)
    low = softplus((middle - span / 2) / width)
    mean: Floats = width**2 * (high - low) * (high + low) / (2 * span)
    return mean


def _slowing(electronvolts: float, at: Stimulus) -> float:
    """How much longer an activated process takes than at room temperature."""
    coldness = 1 / at.temperature - 1 / ROOM_TEMPERATURE
    return math.exp(electronvolts * CHARGE / BOLTZMANN * coldness)
