"""An RRAM in series with its select transistor.

docs/explanations/devices/1t1r.md gives the equations.
"""

from typing import Any, ClassVar

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat, model_validator

from instruments.core.roles import Floats
from simulated_backends.devices.base import (
    BOLTZMANN,
    PROBE,
    ROOM_TEMPERATURE,
    Cells,
    DeviceModel,
    Noise,
    Stimulus,
    spread,
)
from simulated_backends.devices.maths import (
    absolute,
    all_of,
    any_of,
    clip,
    expm1,
    log,
    maximum,
    minimum,
    softplus,
    where,
)
from simulated_backends.devices.rram import Rram

_SOLVED = 1e-7  # volts
_MOST_ITERATIONS = 60
_SLIGHT = 0.003  # a relative change of the filament that hardly moves the voltage across it
_TOLERANCE = 0.02  # of the filament, between a step taken at its first and at its last voltage
_SHORTEST_STEP = 1e-12


class OneTransistorCell(DeviceModel):
    """Top electrode, RRAM, drain, channel, bottom electrode.

    With the top electrode positive, the transistor saturates and so limits the current. The
    preset's parameters that are not the transistor's go to the `rram` model.
    """

    name: ClassVar[str] = "1t1r"
    takes_floats: ClassVar[bool] = True
    terminals: ClassVar[tuple[str, ...]] = ("top", "bottom", "gate")
    gate_selects: ClassVar[bool] = True
    steady_for: ClassVar[float] = Rram.steady_for

    rram: Rram
    transconductance: PositiveFloat
    threshold: float
    threshold_deviation: NonNegativeFloat
    transconductance_spread: NonNegativeFloat
    ideality: PositiveFloat
    length_modulation: NonNegativeFloat
    mobility_exponent: float
    gate_capacitance: NonNegativeFloat

    @model_validator(mode="before")
    @classmethod
    def _part_the_parameters(cls, given: dict[str, Any]) -> dict[str, Any]:
        own = {name: value for name, value in given.items() if name in cls.model_fields}
        return {"rram": {name: given[name] for name in given if name not in own}} | own

    def create(self, level: Floats, rng: np.random.Generator) -> Cells:
        return self.rram.create(level, rng) | {
            "threshold": rng.normal(self.threshold, self.threshold_deviation, len(level)),
            "strength": spread(self.transconductance_spread, len(level), rng),
        }

    def redraw(self, cells: Cells, rng: np.random.Generator) -> Cells:
        return self.rram.redraw(cells, rng)

    def current(self, cells: Cells, at: Stimulus) -> Floats:
        return self._divide(cells, at)[1]

    def gate_charge(self, cells: Cells, at: Stimulus) -> Floats | float:
        return self.gate_capacitance * at.gate

    def noise(self, cells: Cells, at: Stimulus) -> Noise:
        """Each part's noise reaches the terminals by its share of the resistance."""
        across, _, of_rram, of_channel = self._divide(cells, at)
        inner = self.rram.noise(cells, at._replace(voltage=across))
        share = of_channel / (of_channel + of_rram)
        thermal = 4 * BOLTZMANN * at.temperature * self._channel(cells, at, 0.0)[1]
        return Noise(inner.white * share**2 + thermal * (1 - share) ** 2, inner.flicker * share**2)

    def advance(self, cells: Cells, at: Stimulus, duration: Floats | float) -> Cells:
        """The voltage on the filament changes as it does, so each cell takes steps of its own."""
        left = duration + 0.0 * cells["filament"]
        step, changed = left, Cells()
        inner = at._replace(voltage=self._divide(cells, at)[0])
        while True:
            early = self.rram.advance(cells, inner, step)
            if not changed and all_of(abs(early["filament"] / cells["filament"] - 1) <= _SLIGHT):
                return early
            ended = at._replace(voltage=self._divide(cells | early, at)[0])
            late = self.rram.advance(cells, ended, step)
            error = abs(log(late["filament"] / early["filament"])) / _TOLERANCE
            good = (error <= 1) | (step <= _SHORTEST_STEP)
            changed = {
                name: where(good, (early[name] + late[name]) / 2, cells[name]) for name in early
            }
            cells, left = cells | changed, left - good * step
            if not any_of(left):
                return changed
            step = minimum(step * where(good, where(error < 0.25, 4, 1.5), 0.2), left)
            if any_of(good):
                inner = at._replace(voltage=self._divide(cells, at)[0])

    def _divide(self, cells: Cells, at: Stimulus) -> tuple[Floats, Floats, Floats, Floats]:
        """The voltage on the RRAM, the current, and the slope dI/dV of RRAM and of channel."""
        low, high = minimum(at.voltage, 0.0), maximum(at.voltage, 0.0)
        drain = 0.0 * cells["filament"]
        for _ in range(_MOST_ITERATIONS):
            across = at.voltage - drain
            through = self.rram.current(cells, Stimulus(across, 0.0, at.temperature))
            nudged = self.rram.current(cells, Stimulus(across + PROBE, 0.0, at.temperature))
            of_rram = (nudged - through) / PROBE
            current, of_channel = self._channel(cells, at, drain)
            move = (through - current) / (of_rram + of_channel)
            drain = clip(drain + move, low, high)
            if all_of(abs(move) < _SOLVED):
                break
        return at.voltage - drain, current + of_channel * move, of_rram, of_channel

    def _channel(self, cells: Cells, at: Stimulus, drain: Floats | float) -> tuple[Floats, Floats]:
        """The current and its slope, from below threshold to saturation (the EKV form)."""
        width = 2 * self.ideality * at.thermal_voltage
        overdrive = (at.gate - cells["threshold"]) / width
        at_bottom = softplus(overdrive)
        at_drain = softplus(overdrive - drain / width)
        mobility = (at.temperature / ROOM_TEMPERATURE) ** -self.mobility_exponent
        gain = self.transconductance * mobility * width * cells["strength"]
        plain = gain * width / 2 * (at_bottom**2 - at_drain**2)
        shortening = 1 + self.length_modulation * absolute(drain)
        slope = -gain * at_drain * expm1(-at_drain) * shortening
        return plain * shortening, slope + self.length_modulation * abs(plain)
