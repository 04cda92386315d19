"""Any analogue cell, described by its response to pulses.

docs/how-to/fit-a-twin.md gives the equations.
"""

from typing import ClassVar, Self

import numpy as np
from pydantic import BaseModel, NonNegativeFloat, PositiveFloat, model_validator

from instruments.core.roles import Floats
from simulated_backends.devices.base import BOLTZMANN, Cells, DeviceModel, Noise, Stimulus, spread
from simulated_backends.devices.forgetting import Forgetting
from simulated_backends.devices.maths import (
    absolute,
    all_of,
    any_of,
    clip,
    expm1,
    maximum,
    minimum,
    sign,
    sqrt,
    where,
)

_LARGEST_EXPONENT = 50.0
_UNNOTICED = 1e-3  # a share of the state, less than the noise of one read
_STRAIGHT = 1e-12  # a rate that keeps quotients finite


class Response(BaseModel):
    """What pulses of one polarity do. Steps are shares of the range."""

    model_config = DeviceModel.model_config

    amplitude: float
    width: PositiveFloat
    threshold: NonNegativeFloat
    step: PositiveFloat  # of the first pulse from the far end
    bend: float  # the share of that step which is lost across the range
    step_noise: NonNegativeFloat

    @model_validator(mode="after")
    def _acts(self) -> Self:
        if abs(self.amplitude) <= self.threshold:
            raise ValueError("the amplitude must be beyond the threshold")
        return self

    def dose(self, voltage: Floats | float, duration: Floats | float) -> Floats:
        return dose(voltage, duration / self.width, self.amplitude, self.threshold)


def dose(
    voltage: Floats | float, widths: Floats | float, amplitude: float, threshold: float
) -> Floats:
    """How many pulses of `amplitude` a stimulus is worth."""
    excess: Floats = maximum(voltage * sign(amplitude) - threshold, 0.0)
    return widths * (excess / (abs(amplitude) - threshold)) ** 2


def accrued(rate: Floats | float, pulses: Floats | float) -> Floats:
    """What is left of one unit added with each pulse, when each also takes the share `rate`."""
    rate = where(absolute(rate) < _STRAIGHT, _STRAIGHT, rate)
    left: Floats = -expm1(minimum(-rate * pulses, _LARGEST_EXPONENT)) / rate
    return left


class PulseResponse(DeviceModel):
    """An ohmic cell whose `level` runs from 0 at `off_conductance` to 1 at `on_conductance`.

    `wander` is an offset that pulses stir up and later pulses erase. `dosed` counts the dose since
    the noise was last drawn, so that a pulse does the same however finely it is cut into steps.
    With `forgetting`, a cell also has an `age`, which each pulse takes back to 0.
    """

    name: ClassVar[str] = "pulse-response"
    takes_floats: ClassVar[bool] = True
    adds_up_pulses: ClassVar[bool] = True

    off_conductance: NonNegativeFloat
    on_conductance: PositiveFloat
    overshoot: NonNegativeFloat  # how far the level can pass 0 and 1
    up: Response
    down: Response

    wander: NonNegativeFloat
    wander_pulses: PositiveFloat
    read_noise: tuple[NonNegativeFloat, NonNegativeFloat]  # at levels 0 and 1, in `read_time`
    read_time: PositiveFloat
    flicker: NonNegativeFloat

    off_spread: NonNegativeFloat
    range_spread: NonNegativeFloat
    step_spread: NonNegativeFloat

    forgetting: Forgetting | None = None

    @model_validator(mode="after")
    def _goes_both_ways(self) -> Self:
        if self.off_conductance >= self.on_conductance:
            raise ValueError("on_conductance must be above off_conductance")
        if self.up.amplitude * self.down.amplitude > 0:
            raise ValueError("the amplitudes of up and down must have opposite signs")
        return self

    @property
    def steady_for(self) -> float:  # type: ignore[override]
        return 1.0 if self.forgetting else np.inf

    def steady_at(self, temperature: float) -> float:
        if not (law := self.forgetting) or not law.rate:
            return np.inf
        ages = law.onset * np.geomspace(1, 1e30, 301)
        unnoticed = ages[law.decay(ages) <= _UNNOTICED][-1]
        return max(float(unnoticed) / law.speed(temperature), self.steady_for)

    def ageing_note(self) -> str:
        if not self.forgetting:
            return "This twin was fitted without retention data, so it never forgets."
        if self.forgetting.activation_energy:
            return ""
        return (
            f"At any temperature this twin drifts as at {self.forgetting.temperature - 273.15:.0f} "
            "°C. To change that, fit data whose drift differs between two temperatures."
        )

    def create(self, level: Floats, rng: np.random.Generator) -> Cells:
        count = len(level)
        among_others = count > 1  # a lone cell stands for the one that was measured
        cells = {
            "level": level.copy(),
            "wander": np.zeros(count),
            "off": self.off_conductance * spread(self.off_spread * among_others, count, rng),
            "size": spread(self.range_spread * among_others, count, rng),
            "speed": spread(self.step_spread * among_others, count, rng),
        }
        if law := self.forgetting:
            cells |= {"age": np.zeros(count), "pace": spread(law.spread * among_others, count, rng)}
        return cells | self.redraw(cells, rng)

    def redraw(self, cells: Cells, rng: np.random.Generator) -> Cells:
        count = len(cells["level"])
        step_luck, wander_luck = rng.normal(0.0, 1.0, (2, count))
        return {"step_luck": step_luck, "wander_luck": wander_luck, "dosed": np.zeros(count)}

    def advance(self, cells: Cells, at: Stimulus, duration: Floats | float) -> Cells:
        up, down = self.up, self.down
        pulses = up.dose(at.voltage, duration) + down.dose(at.voltage, duration)
        switched = self._switched(cells, at, pulses) if any_of(pulses) else {}
        if not self.forgetting:
            return switched
        if all_of(pulses > 0):
            return switched | {"age": 0.0 * pulses}
        age = cells["age"] + duration * self.forgetting.speed(at.temperature)
        decay = cells["pace"] * (self.forgetting.decay(age) - self.forgetting.decay(cells["age"]))
        away = (self._conductance(cells) - self.forgetting.resting_conductance) / self._span(cells)
        drifted = cells["level"] + away * expm1(-decay)
        return switched | {
            "level": where(pulses > 0, switched.get("level", drifted), drifted),
            "age": where(pulses > 0, 0.0, age),
        }

    def _switched(self, cells: Cells, at: Stimulus, pulses: Floats) -> Cells:
        up, down = self.up, self.down
        rising, dosed = at.voltage * up.amplitude > 0, cells["dosed"]
        step = where(rising, up.step, down.step) * cells["speed"]
        rate = step * where(rising, up.bend, down.bend)
        kicks = where(rising, up.step_noise, down.step_noise) * cells["step_luck"]
        come = where(rising, cells["level"], 1 - cells["level"])
        come = _relaxed(come, step, rate, kicks, dosed, pulses)
        fading = 1 / self.wander_pulses
        stirring = self.wander * sqrt(2 * fading) * cells["wander_luck"]
        return {
            "level": clip(where(rising, come, 1 - come), -self.overshoot, 1 + self.overshoot),
            "wander": _relaxed(cells["wander"], 0.0, fading, stirring, dosed, pulses),
            "dosed": dosed + pulses,
        }

    def current(self, cells: Cells, at: Stimulus) -> Floats:
        return self._conductance(cells) * at.voltage

    def noise(self, cells: Cells, at: Stimulus) -> Noise:
        conductance, (low, high) = self._conductance(cells), self.read_noise
        scatter = (low + (high - low) * clip(cells["level"], 0.0, 1.0)) * self._span(cells)
        white = 2 * self.read_time * (scatter * at.voltage) ** 2
        thermal = 4 * BOLTZMANN * at.temperature * conductance
        return Noise(white + thermal, self.flicker * (conductance * at.voltage) ** 2)

    def _span(self, cells: Cells) -> Floats:
        return (self.on_conductance - self.off_conductance) * cells["size"]

    def _conductance(self, cells: Cells) -> Floats:
        above = (cells["level"] + cells["wander"]) * self._span(cells)
        conductance: Floats = maximum(cells["off"] + above, 0.0)
        return conductance


def _relaxed(
    value: Floats,
    step: Floats | float,
    rate: Floats | float,
    kick: Floats,
    dosed: Floats,
    pulses: Floats,
) -> Floats:
    """The exact solution of dx = (step − rate x) dn + noise, where `kick` is one pulse's noise."""
    gained = accrued(rate, pulses)
    kept = 1 - rate * gained
    noise = sqrt(accrued(2 * rate, dosed + pulses)) - kept * sqrt(accrued(2 * rate, dosed))
    after: Floats = kept * value + step * gained + kick * noise
    return after
