"""A silver conductive-bridge cell. docs/explanations/devices/cbram.md gives the equations."""

import math
from typing import ClassVar, NamedTuple

import numpy as np
from pydantic import BaseModel, NonNegativeFloat, PositiveFloat

from instruments.core.roles import Floats
from simulated_backends.devices.base import (
    BOLTZMANN,
    CHARGE,
    ROOM_TEMPERATURE,
    Cells,
    DeviceModel,
    Noise,
    Stimulus,
    spread,
)
from simulated_backends.devices.maths import (
    any_of,
    clip,
    exp,
    expm1,
    log1p,
    maximum,
    minimum,
    sinh,
    sqrt,
    until_done,
    where,
)

_ROOM_THERMAL_VOLTAGE = BOLTZMANN * ROOM_TEMPERATURE / CHARGE
_OHMIC_ABOVE = 100.0  # thermal voltages across the contact, short of where exp overflows
_TOLERANCE = 0.01  # between a step's first- and second-order results, relative to the conductance
_NEVER = 1e-100  # a rate that keeps quotients finite


class FilamentDrift(BaseModel):
    """Ions hopping in the field: `rate` × sinh((V − `onset`) / `scale`) at room temperature."""

    model_config = DeviceModel.model_config

    rate: NonNegativeFloat
    onset: NonNegativeFloat
    scale: PositiveFloat


def _relaxed(value: Floats, gain: Floats, loss: Floats, duration: Floats) -> Floats:
    """The exact solution of dx/dt = gain (1 − x) − loss x."""
    rate = gain + loss + _NEVER
    return value - (gain / rate - value) * expm1(-rate * duration)


class _Rates(NamedTuple):
    height_gain: Floats
    height_loss: Floats
    section_gain: Floats
    section_loss: Floats

    def averaged(self, other: "_Rates") -> "_Rates":
        return _Rates(*[(mine + theirs) / 2 for mine, theirs in zip(self, other, strict=True)])

    def after(self, height: Floats, section: Floats, duration: Floats) -> tuple[Floats, Floats]:
        return (
            _relaxed(height, self.height_gain, self.height_loss, duration),
            _relaxed(section, self.section_gain, self.section_loss, duration),
        )


class Cbram(DeviceModel):
    """A filament grows across the oxide, and then thickens. A thin one diffuses away by itself.

    `height` is a share of the oxide's thickness. `section` is the radius squared, as a share of
    the largest.
    """

    name: ClassVar[str] = "cbram"
    takes_floats: ClassVar[bool] = True

    conductance: PositiveFloat
    seed_section: PositiveFloat
    tunnelling: PositiveFloat
    contact_barrier: NonNegativeFloat
    ideality: PositiveFloat
    leakage: PositiveFloat

    growth: FilamentDrift
    thickening: FilamentDrift
    dissolution: FilamentDrift
    hopping_barrier: PositiveFloat

    height_lifetime: PositiveFloat
    section_lifetime: PositiveFloat
    stable_section: PositiveFloat
    holding_voltage: PositiveFloat
    diffusion_barrier: PositiveFloat
    thermal_resistance: NonNegativeFloat
    thermodiffusion: NonNegativeFloat

    flicker: NonNegativeFloat
    range_spread: NonNegativeFloat
    step_spread: NonNegativeFloat
    cycle_spread: NonNegativeFloat

    def create(self, level: Floats, rng: np.random.Generator) -> Cells:
        return {
            "height": np.sign(level),
            "section": level.copy(),
            "size": spread(self.range_spread, len(level), rng),
            "speed": spread(self.step_spread, len(level), rng),
            "luck": np.ones_like(level),
        }

    def redraw(self, cells: Cells, rng: np.random.Generator) -> Cells:
        return {"luck": spread(self.cycle_spread, len(cells["luck"]), rng)}

    def current(self, cells: Cells, at: Stimulus) -> Floats:
        return self._filament(cells) * self._rectified(at) + self.leakage * at.voltage

    def noise(self, cells: Cells, at: Stimulus) -> Noise:
        current = self.current(cells, at)
        at_rest = self._filament(cells) * self._contact_share(at) + self.leakage
        # The larger of thermal noise, which rules near 0 V, and shot noise.
        white = maximum(4 * BOLTZMANN * at.temperature * at_rest, 2 * CHARGE * abs(current))
        # Fluctuators average out over a thick filament.
        return Noise(white, self.flicker * current**2 / (cells["section"] + self.seed_section))

    def advance(self, cells: Cells, at: Stimulus, duration: Floats | float) -> Cells:
        """Exponential steps at the mean of the rates at both ends. Each cell sizes its own."""

        def take_step(
            left: Floats, height: Floats, section: Floats, step: Floats, *conditions: Floats
        ) -> tuple[Floats, ...]:
            first = self._rates(at.temperature, height, section, *conditions)
            guess = first.after(height, section, step)
            mean = first.averaged(self._rates(at.temperature, *guess, *conditions))
            moved = mean.after(height, section, step)
            error = self._distance(guess, moved) / _TOLERANCE
            refused = error > 1
            left = where(refused, left, left - step)
            step = minimum(step * clip(0.8 / sqrt(error + 1e-9), 0.1, 10.0), left)
            height, section = where(refused, height, moved[0]), where(refused, section, moved[1])
            return left, height, section, step, *conditions

        heating = self.thermal_resistance * cells["size"] * at.voltage * self._rectified(at)
        conditions = at.voltage, cells["speed"] * cells["luck"], heating
        start = duration, cells["height"], cells["section"], duration
        _, height, section, *_ = until_done(take_step, *start, *conditions)
        return {"height": height, "section": section}

    def _distance(self, one: tuple[Floats, Floats], other: tuple[Floats, Floats]) -> Floats:
        height, section = abs(one[0] - other[0]), abs(one[1] - other[1])
        return height * (1 + self.tunnelling) + section / (other[1] + self.seed_section)

    def _rates(
        self,
        ambient: float,
        height: Floats,
        section: Floats,
        voltage: Floats,
        agility: Floats,
        heating: Floats,
    ) -> _Rates:
        """`heating` is the temperature rise for each siemens of the filament."""
        contact = self._contact(height)
        rise = heating * self.conductance * (section + self.seed_section) * contact
        coolness = ROOM_TEMPERATURE / (ambient + rise)
        warming = (1 - coolness) / _ROOM_THERMAL_VOLTAGE
        hopping = agility * exp(self.hopping_barrier * warming)
        mobility = exp(self.diffusion_barrier * warming)

        def drift(law: FilamentDrift, push: Floats) -> Floats:
            if not any_of(push > law.onset):
                return 0.0 * push
            # The field can flatten the barrier, and no more.
            flat = self.hopping_barrier / _ROOM_THERMAL_VOLTAGE
            tilt = minimum(maximum(push - law.onset, 0.0) / law.scale, flat)
            rate: Floats = law.rate * hopping * sinh(tilt * coolness)
            return rate

        thinness = exp(-minimum((section / self.stable_section) ** 2, 200.0))
        diffusion = mobility * thinness * exp(-abs(voltage) / self.holding_voltage)
        dissolution = drift(self.dissolution, -voltage)
        soret = self.thermodiffusion * mobility * rise / (ambient + rise)
        return _Rates(
            drift(self.growth, voltage),
            diffusion / self.height_lifetime + dissolution * thinness * contact,
            drift(self.thickening, voltage) * contact,
            diffusion / self.section_lifetime + dissolution + soret,
        )

    def _contact(self, height: Floats) -> Floats:
        """Transmission across the gap at the filament's tip: 0 with no filament, 1 with no gap."""
        contact: Floats = expm1(self.tunnelling * height) / math.expm1(self.tunnelling)
        return contact

    def _filament(self, cells: Cells) -> Floats:
        """Its conductance."""
        section = cells["section"] + self.seed_section
        return self.conductance * cells["size"] * section * self._contact(cells["height"])

    def _contact_share(self, at: Stimulus) -> float:
        """How much of the filament's conductance the contact lets through at 0 V."""
        barrier = self.contact_barrier / (self.ideality * at.thermal_voltage)
        return math.exp(-barrier) / (1 + math.exp(-barrier))

    def _rectified(self, at: Stimulus) -> Floats:
        """The voltage left for the filament by the rectifying contact in series with it."""
        unit = self.ideality * at.thermal_voltage
        bias: Floats = minimum(at.voltage, _OHMIC_ABOVE * unit)
        left: Floats = unit * log1p(self._contact_share(at) * expm1(bias / unit))
        return left + (at.voltage - bias)
