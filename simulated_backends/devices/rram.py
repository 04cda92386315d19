"""A bipolar oxide RRAM with one filament. docs/explanations/devices/rram.md gives the equations."""

import math
from typing import ClassVar, Literal

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat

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
    absolute,
    all_of,
    any_of,
    exp,
    expm1,
    log,
    maximum,
    minimum,
    only_where,
    sinh,
    softplus,
    where,
)

_QUANTUM = 7.748e-5  # siemens: a filament thinner than this conducts by tunnelling
_LOG_ATTEMPTS = math.log(1e13)  # lattice vibrations in a second
_LARGEST_EXPONENT = 50.0
_DEEPEST = 0.03  # of the off conductance: no reset undoes forming
_NEGLIGIBLE = 1e-3
_INERT = 18.0  # slopes below a threshold, where the filament changes by a part in 10⁸
_TINY = 1e-200  # keeps logarithms and quotients finite


class Rram(DeviceModel):
    """The state `filament` is a conductance in series with a fixed resistance.

    `gap` is the logarithm of the factor by which reset has thinned it, and `wear` reaches 1 at
    breakdown. Ions hop at a rate of exp((|V| - threshold) / slope) a second, where the threshold
    follows the state, and no faster than they can drift. Each rate law has an exact solution, and
    the slowest step of a sequence decides how far the state gets.
    """

    name: ClassVar[str] = "rram"
    takes_floats: ClassVar[bool] = True
    steady_for: ClassVar[float] = 10.0

    set_polarity: Literal[-1, 1]
    formed: bool
    series_resistance: PositiveFloat
    pristine_conductance: PositiveFloat
    off_conductance: PositiveFloat
    on_conductance: PositiveFloat
    tunnelling_voltage: PositiveFloat

    slope: PositiveFloat
    set_voltage: PositiveFloat
    set_feedback: PositiveFloat
    growth_voltage: PositiveFloat
    growth_rate: PositiveFloat
    thinning_voltage: PositiveFloat
    thinning_feedback: PositiveFloat
    rupture_voltage: PositiveFloat
    rupture_feedback: PositiveFloat
    dissolution_time: PositiveFloat

    endurance: PositiveFloat
    wear_voltage: PositiveFloat
    worn_conductance: PositiveFloat
    breakdown_conductance: PositiveFloat
    flicker: NonNegativeFloat

    set_deviation: NonNegativeFloat
    growth_deviation: NonNegativeFloat
    rupture_deviation: NonNegativeFloat
    thinning_spread: NonNegativeFloat
    cycle_spread: NonNegativeFloat
    range_spread: NonNegativeFloat
    step_spread: NonNegativeFloat
    pristine_spread: NonNegativeFloat
    endurance_shape: PositiveFloat

    def create(self, level: Floats, rng: np.random.Generator) -> Cells:
        count = len(level)
        off = np.full(count, self.off_conductance)
        if not self.formed:
            off = self.pristine_conductance * spread(self.pristine_spread, count, rng)
        filament = off + level * (self.on_conductance - off)
        cells = {
            "filament": filament,
            "gap": np.log(self.on_conductance / filament),
            "wear": np.zeros(count),
            "lifetime": self.endurance * rng.weibull(self.endurance_shape, count),
            "size": spread(self.range_spread, count, rng),
            "speed": spread(self.step_spread, count, rng),
        }
        return cells | self.redraw(cells, rng)

    def redraw(self, cells: Cells, rng: np.random.Generator) -> Cells:
        count = len(cells["filament"])
        return {
            "luck": spread(self.cycle_spread, count, rng),
            "set_shift": rng.laplace(0, self.set_deviation / math.sqrt(2), count),
            "growth_shift": rng.laplace(0, self.growth_deviation / math.sqrt(2), count),
            "rupture_shift": rng.normal(0, self.rupture_deviation, count),
            "toughness": spread(self.thinning_spread, count, rng),
        }

    def advance(self, cells: Cells, at: Stimulus, duration: Floats | float) -> Cells:
        before, magnitude = cells["filament"], absolute(at.voltage)
        warmth = at.temperature / ROOM_TEMPERATURE
        slope = self.slope * warmth
        # Time and heat act as extra voltage: `drive` does in 1 s at 25 °C what this stimulus does.
        heat = self.slope * (warmth - 1) * _LOG_ATTEMPTS
        drive = magnitude + heat + slope * log(maximum(duration, _TINY))
        if self._is_inert(cells, drive + _INERT * slope):  # as in most reads
            return {name: cells[name] for name in ("filament", "gap", "wear")}
        drift = duration * cells["speed"] * cells["luck"]
        setting = at.voltage * self.set_polarity > 0
        if all_of(setting):
            after = self._grow(cells, drive, slope, drift)
        elif any_of(setting):
            grown = self._grow(cells, drive, slope, drift)
            after = where(setting, grown, self._dissolve(cells, drive, slope, drift))
        else:
            after = self._dissolve(cells, drive, slope, drift)

        stress = exp(minimum(magnitude / self.wear_voltage, _LARGEST_EXPONENT))
        swing = abs(after - before) / (2 * self.on_conductance)
        wear = cells["wear"] + swing * stress / cells["lifetime"]
        broken = (wear >= 1) | (after >= self.breakdown_conductance)
        after = where(broken, self.breakdown_conductance, after)
        # Growth fills the gap from both sides, so it closes twice as fast as it opened.
        gap = maximum(cells["gap"] + (1 + setting) * log(before / after), 0.0)
        return {"filament": after, "gap": gap, "wear": where(broken, 1.0, wear)}

    def current(self, cells: Cells, at: Stimulus) -> Floats:
        return self._conductance(cells, at) * at.voltage

    def noise(self, cells: Cells, at: Stimulus) -> Noise:
        conductance = self._conductance(cells, at)
        current = conductance * at.voltage
        # One trap matters most in a filament of a few atoms.
        thin = _QUANTUM / (_QUANTUM + cells["filament"])
        white = 4 * BOLTZMANN * at.temperature * conductance + 2 * CHARGE * thin * abs(current)
        return Noise(white, self.flicker * (thin * current) ** 2)

    def _conductance(self, cells: Cells, at: Stimulus) -> Floats:
        filament, series = cells["filament"], self.series_resistance
        bias = absolute(at.voltage) / self.tunnelling_voltage / (1 + series * filament)
        bias = minimum(bias + 1e-9, _LARGEST_EXPONENT)
        inner = filament * (1 + (sinh(bias) / bias - 1) * _QUANTUM / (_QUANTUM + filament))
        conductance: Floats = cells["size"] * inner / (1 + series * inner)
        return conductance

    def _is_inert(self, cells: Cells, drive: Floats) -> bool:
        """Whether this drive is below every threshold of every cell."""
        filament = cells["filament"]
        if not all_of(drive < self.thinning_voltage) or np.shape(drive) != np.shape(filament):
            return False
        thinness = log(self.off_conductance / filament)
        bridging = self.set_voltage + self.set_feedback * thinness + cells["set_shift"]
        widening = self.growth_voltage * (1 + self.series_resistance * filament)
        rupture = self.rupture_voltage + self.rupture_feedback * thinness + cells["rupture_shift"]
        growth = maximum(bridging, widening + cells["growth_shift"])
        return all_of((drive < minimum(growth, rupture)) & (cells["wear"] < 1))

    def _grow(self, cells: Cells, drive: Floats, slope: float, drift: Floats) -> Floats:
        """The gap closes ever faster, then the filament widens until too little voltage is left."""
        filament, feedback = cells["filament"], self.set_feedback
        threshold = self.set_voltage + feedback * log(self.off_conductance / filament)
        dose = exp(minimum((drive - threshold - cells["set_shift"]) / slope, 0.0))
        waiting = log(maximum(1 - dose, _TINY))  # the gap snaps shut at a dose of 1
        bridged = filament * exp(minimum(-waiting * slope / feedback, _LARGEST_EXPONENT))

        holding = self.growth_voltage + cells["growth_shift"]
        per_siemens = self.growth_voltage * self.series_resistance
        scale = slope / per_siemens
        hopping = _creep((drive - holding - per_siemens * filament) / slope)
        widened = filament + scale * _with_drift(hopping, self.growth_rate * drift / scale)
        grown: Floats = minimum(bridged, widened)
        return grown

    def _dissolve(self, cells: Cells, drive: Floats, slope: float, drift: Floats) -> Floats:
        """The filament thins at a nearly constant current, until a higher voltage ruptures it."""
        filament, gap = cells["filament"], cells["gap"]
        left = drive - self.growth_voltage * self.series_resistance * filament * exp(gap)
        feedback = self.thinning_feedback * cells["toughness"]
        thinned = _creep((left - self.thinning_voltage - feedback * gap) / slope)

        beyond_off = self.rupture_feedback * log(self.off_conductance / filament)
        threshold = self.rupture_voltage + cells["rupture_shift"] + beyond_off
        ruptured = _creep((left - threshold) / slope)

        ruptures = ruptured * feedback > thinned * self.rupture_feedback
        scale = slope / where(ruptures, self.rupture_feedback, feedback)
        hopping = where(ruptures, ruptured, thinned)
        depth = scale * _with_drift(hopping, drift / self.dissolution_time / scale)
        # Vacancies that cycling has made stay behind, and close the window.
        residue = _DEEPEST * self.off_conductance + self.worn_conductance * cells["wear"] ** 4
        thinner: Floats = maximum(filament * exp(-depth), minimum(filament, residue))
        return thinner


def _creep(excess: Floats) -> Floats:
    """How far a threshold rises, in slopes, when its rise slows the hopping that causes it."""
    return softplus(excess) + _TINY


def _with_drift(hopping: Floats, drifting: Floats) -> Floats:
    """The rise when ions must both hop and drift, from the rise that each alone would give.

    Their shares of the time add up to 1, which Newton's method solves on their logarithm.
    """
    # In an array, few cells are near a threshold. Those that are stuck do not drift.
    slowed = (hopping >= _NEGLIGIBLE * drifting) & (drifting > 0)
    rises: Floats = only_where(slowed, _shared_rise, minimum(hopping, drifting), hopping, drifting)
    return rises


def _shared_rise(rise: Floats, hopping: Floats, drifting: Floats) -> Floats:
    drifting, whole = drifting + _TINY, -expm1(-hopping)
    for _ in range(4):
        hop_rate = exp(rise - hopping) / whole
        shares = rise / drifting - hop_rate * expm1(-rise) + _TINY
        rise = maximum(rise - shares * log(shares) / (1 / drifting + hop_rate), 0.0)
    return rise
