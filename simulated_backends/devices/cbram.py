"""A silver conductive-bridge cell. docs/devices/cbram.md gives the equations."""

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


class _Rates(NamedTuple):
    """dx/dt = gain (1 − x) − loss x, with a row for the height and one for the section."""

    gain: Floats
    loss: Floats

    def averaged(self, other: "_Rates") -> "_Rates":
        return _Rates((self.gain + other.gain) / 2, (self.loss + other.loss) / 2)

    def after(self, state: Floats, duration: Floats) -> Floats:
        total = self.gain + self.loss + _NEVER
        return state - (self.gain / total - state) * np.expm1(-total * duration)


class Cbram(DeviceModel):
    """A filament grows across the oxide, and then thickens. A thin one diffuses away by itself.

    `height` is a share of the oxide's thickness. `section` is the radius squared, as a share of
    the largest.
    """

    name: ClassVar[str] = "cbram"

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
        white = np.maximum(4 * BOLTZMANN * at.temperature * at_rest, 2 * CHARGE * np.abs(current))
        # Fluctuators average out over a thick filament.
        return Noise(white, self.flicker * current**2 / (cells["section"] + self.seed_section))

    def advance(self, cells: Cells, at: Stimulus, duration: Floats | float) -> Cells:
        """Exponential steps at the mean of the rates at both ends. Each cell sizes its own."""
        state = np.array([cells["height"], cells["section"]])
        given = np.empty((5, state.shape[1]))
        given[0], given[1], given[2] = duration, at.voltage, cells["speed"] * cells["luck"]
        given[3] = self.thermal_resistance * cells["size"] * at.voltage * self._rectified(at)
        given[4] = duration
        result, active = np.empty_like(state), np.arange(state.shape[1])
        while True:
            left, voltage, agility, heating, step = given
            conditions = voltage, agility, heating, at.temperature
            first = self._rates(state, *conditions)
            guess = first.after(state, step)
            moved = first.averaged(self._rates(guess, *conditions)).after(state, step)
            error = self._distance(guess, moved) / _TOLERANCE
            accepted = ~(error > 1)
            state = np.where(accepted, moved, state)
            left -= accepted * step
            result[:, active] = state
            going = left > 0
            if not going.any():
                return {"height": result[0], "section": result[1]}
            np.minimum(step * np.clip(0.8 / np.sqrt(error + 1e-9), 0.1, 10), left, out=step)
            state, given, active = state[:, going], given[:, going], active[going]

    def _distance(self, one: Floats, other: Floats) -> Floats:
        height, section = np.abs(one - other)
        distance: Floats = height * (1 + self.tunnelling) + section / (other[1] + self.seed_section)
        return distance

    def _rates(
        self, state: Floats, voltage: Floats, agility: Floats, heating: Floats, ambient: float
    ) -> _Rates:
        """`heating` is the temperature rise for each siemens of the filament."""
        height, section = state
        contact = self._contact(height)
        rise = heating * self.conductance * (section + self.seed_section) * contact
        coolness = ROOM_TEMPERATURE / (ambient + rise)
        warming = (1 - coolness) / _ROOM_THERMAL_VOLTAGE
        hopping = agility * np.exp(self.hopping_barrier * warming)
        mobility = np.exp(self.diffusion_barrier * warming)

        def drift(law: FilamentDrift, push: Floats) -> Floats:
            if push.max(initial=0) <= law.onset:
                return np.zeros_like(push)
            # The field can flatten the barrier, and no more.
            flat = self.hopping_barrier / _ROOM_THERMAL_VOLTAGE
            tilt = np.minimum(np.maximum(push - law.onset, 0) / law.scale, flat)
            rate: Floats = law.rate * hopping * np.sinh(tilt * coolness)
            return rate

        thinness = np.exp(-np.minimum((section / self.stable_section) ** 2, 200))
        diffusion = mobility * thinness * np.exp(-np.abs(voltage) / self.holding_voltage)
        dissolution = drift(self.dissolution, -voltage)
        soret = self.thermodiffusion * mobility * rise / (ambient + rise)
        gain = drift(self.growth, voltage), drift(self.thickening, voltage) * contact
        loss = (
            diffusion / self.height_lifetime + dissolution * thinness * contact,
            diffusion / self.section_lifetime + dissolution + soret,
        )
        return _Rates(np.array(gain), np.array(loss))

    def _contact(self, height: Floats) -> Floats:
        """Transmission across the gap at the filament's tip: 0 with no filament, 1 with no gap."""
        contact: Floats = np.expm1(self.tunnelling * height) / math.expm1(self.tunnelling)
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
        bias = np.minimum(at.voltage, _OHMIC_ABOVE * unit)
        left: Floats = unit * np.log1p(self._contact_share(at) * np.expm1(bias / unit))
        return left + (at.voltage - bias)
