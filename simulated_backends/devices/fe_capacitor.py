"""A polycrystalline ferroelectric capacitor.

docs/explanations/devices/fe-capacitor.md gives the equations.
"""

import math
from functools import cached_property
from operator import itemgetter
from typing import ClassVar, Self

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from instruments.core.roles import Floats
from simulated_backends.devices.base import (
    BOLTZMANN,
    CHARGE,
    ROOM_TEMPERATURE,
    VACUUM_PERMITTIVITY,
    Cells,
    Complexes,
    DeviceModel,
    Noise,
    Stimulus,
    spread,
)
from simulated_backends.devices.maths import (
    Values,
    any_of,
    arcsinh,
    exp,
    expm1,
    maximum,
    minimum,
    sinh,
    sqrt,
)

# Classes of grains, from easy to hard: their distance from the median in standard deviations.
_HARDNESS = np.linspace(-3, 3, 32)
_SHARES = np.exp(-(_HARDNESS**2) / 2) / np.exp(-(_HARDNESS**2) / 2).sum()
_GRAINS = [f"up_{n}" for n in range(len(_SHARES))]
_AND_WHOLE = (*_GRAINS, "up")
_of_grains = itemgetter(*_GRAINS)
_PULLED = np.resize([1.0, -1.0], _HARDNESS.shape)  # the sign of a class's bias before wake-up
_FORGETTING_CYCLES = 10.0  # which undo imprint
_TINY_VOLTAGE = 1e-9  # keeps 1/V finite
_NONE_LEFT = 1e-15
_NEGLIGIBLE = 1e-12  # a share, or a dose
_LARGEST_EXPONENT = 50.0


class FeCapacitor(DeviceModel):
    """Each class of grains has its own activation voltage, and a share that is polarised up.

    `cycles` counts all switching so far. `stored` is how long the film has rested up, less how
    long down, and `wear` reaches 1 at breakdown.
    """

    name: ClassVar[str] = "fe-capacitor"
    takes_floats: ClassVar[bool] = True
    steady_for: ClassVar[float] = 1.0

    area: PositiveFloat
    thickness: PositiveFloat
    permittivity: PositiveFloat
    wall_permittivity: NonNegativeFloat
    loss_tangent: NonNegativeFloat
    remanent_polarisation: PositiveFloat

    coercive_voltage: PositiveFloat
    coercive_rate: PositiveFloat
    built_in_voltage: float
    attempt_time: PositiveFloat
    field_exponent: PositiveFloat
    avrami_exponent: PositiveFloat
    grain_spread: NonNegativeFloat
    softening: NonNegativeFloat

    woken: bool
    pinned: float = Field(ge=0, lt=1)
    pinching_voltage: NonNegativeFloat
    wake_up_cycles: PositiveFloat
    fatigue_cycles: PositiveFloat
    fatigue_exponent: PositiveFloat

    imprint_voltage: NonNegativeFloat
    imprint_time: PositiveFloat
    imprint_energy: NonNegativeFloat

    leakage_density: NonNegativeFloat
    leakage_voltage: PositiveFloat
    worn_leakage: NonNegativeFloat
    endurance: PositiveFloat
    endurance_shape: PositiveFloat
    wear_voltage: PositiveFloat
    broken_conductance: PositiveFloat
    range_spread: NonNegativeFloat

    @model_validator(mode="after")
    def _can_switch(self) -> Self:
        _ = self.median_activation
        return self

    @cached_property
    def median_activation(self) -> float:
        """The activation voltage at which a steady ramp crosses P = 0 at the coercive voltage."""
        ramp = (np.arange(400) + 0.5) / 400 * self.coercive_voltage
        step = self.coercive_voltage / self.coercive_rate / len(ramp)

        def polarisation(median: float) -> float:
            dose = self._rate(median * self._hardness, ramp[:, None]).sum(axis=0) * step
            down = _SHARES @ np.exp(-(dose**self.avrami_exponent))
            switched = self.remanent_polarisation * (1 - 2 * down)
            return float(switched + self._capacitance_density * self.coercive_voltage)

        low, high = 1e-3 * self.coercive_voltage, 1e3 * self.coercive_voltage
        if polarisation(low) * polarisation(high) > 0:
            raise ValueError(
                "no film of this kind has that coercive_voltage. Give a larger "
                "remanent_polarisation, or a lower permittivity or coercive_rate"
            )
        while high > low * (1 + _NEGLIGIBLE):  # importing SciPy's solvers would take far longer
            middle = math.sqrt(low * high)
            low, high = (middle, high) if polarisation(middle) > 0 else (low, middle)
        return low

    def create(self, level: Floats, rng: np.random.Generator) -> Cells:
        return {
            **{name: level.copy() for name in _AND_WHOLE},
            **{name: np.zeros_like(level) for name in ("cycles", "stored", "wear")},
            "lifetime": self.endurance * rng.weibull(self.endurance_shape, len(level)),
            "size": spread(self.range_spread, len(level), rng),
        }

    def advance(self, cells: Cells, at: Stimulus, duration: Floats | float) -> Cells:
        imprint = -self.imprint_voltage * arcsinh(cells["stored"] / self.imprint_time)
        field = at.voltage - self.built_in_voltage - imprint
        pinching = self.pinching_voltage * self._asleep(cells)
        softer = math.exp(-self.softening * (at.temperature - ROOM_TEMPERATURE))
        activation = self.median_activation * softer
        up, cycles, grains = cells["up"], 0.0, Cells()
        if self._can_turn(up, field, pinching, activation, duration):
            fields = _for_each_class(field) + _for_each_class(pinching) * _PULLED
            grains, cycles = self._turned(cells, fields, activation, duration)
            up = grains["up"]
        warmer = 1 / ROOM_TEMPERATURE - 1 / at.temperature
        ageing = math.exp(self.imprint_energy * CHARGE / BOLTZMANN * warmer) * duration
        return grains | {
            "cycles": cells["cycles"] + cycles,
            "stored": cells["stored"] * exp(-cycles / _FORGETTING_CYCLES) + (2 * up - 1) * ageing,
            "wear": cells["wear"] + self._stress(at) * duration / cells["lifetime"],
        }

    def _can_turn(
        self, up: Values, field: Values, pinching: Values, activation: float, duration: Values
    ) -> bool:
        """Whether grains are left to turn, in a field that can move the easiest of them."""
        raising, lowering = up < 1 - _NEGLIGIBLE, up > _NEGLIGIBLE
        strongest = maximum((pinching + field) * raising, (pinching - field) * lowering)
        rate = self._rate(activation * self._easiest, maximum(strongest, 0.0))
        return any_of(rate * duration > _NEGLIGIBLE)

    def _turned(
        self, cells: Cells, field: Floats, activation: float, duration: Values
    ) -> tuple[dict[str, Values], Values]:
        """The shares that are up afterwards, and the cycles that this adds."""
        before = np.minimum(np.array(_of_grains(cells)).T, 1.0)
        # A class has exp(-dose^n) of its grains left, so what is left tells the dose so far.
        waiting, power = np.abs((field > 0) - before), self.avrami_exponent
        dose = (-np.log(np.maximum(waiting, _NONE_LEFT))) ** (1 / power)
        dose += self._rate(activation * self._hardness, field) * _for_each_class(duration)
        turned = np.maximum(waiting - np.exp(-(dose**power)), 0.0)
        after = before + np.copysign(turned, field)

        up, cycles, grains = after @ _SHARES, turned @ _SHARES / 2, after.T
        if after.ndim == 1:  # a lone cell, for which NumPy's own floats are slow
            up, cycles, grains = float(up), float(cycles), after.tolist()
        return dict(zip(_AND_WHOLE, (*grains, up), strict=True)), cycles

    def current(self, cells: Cells, at: Stimulus) -> Floats:
        return self._conductance(cells, at) * at.voltage

    def charge(self, cells: Cells, at: Stimulus) -> Floats:
        switched = self.remanent_polarisation * self._active(cells) * (2 * cells["up"] - 1)
        return self.area * cells["size"] * (switched + self._capacitance_density * at.voltage)

    def admittance(self, cells: Cells, at: Stimulus, frequency: float) -> Complexes:
        """Domain walls swing with a small signal. There are most in a half-switched film."""
        walls = 4 * cells["up"] * (1 - cells["up"]) * self._active(cells)
        permittivity = self.permittivity + self.wall_permittivity * walls
        farads = self.area * cells["size"] * VACUUM_PERMITTIVITY * permittivity / self.thickness
        leakage = super().admittance(cells, at, 0.0)
        return np.asarray(leakage + 2 * np.pi * frequency * farads * (1j + self.loss_tangent))

    def noise(self, cells: Cells, at: Stimulus) -> Noise:
        conductance = self._conductance(cells, at)
        white = conductance * (4 * BOLTZMANN * at.temperature + 2 * CHARGE * _magnitude(at))
        return Noise(white, 0.0 * white)

    @cached_property
    def _capacitance_density(self) -> float:
        return VACUUM_PERMITTIVITY * self.permittivity / self.thickness

    @cached_property
    def _hardness(self) -> Floats:
        return np.exp(self.grain_spread * _HARDNESS)

    @cached_property
    def _easiest(self) -> float:
        return float(self._hardness[0])

    def _rate(self, activation: Values, voltage: Values) -> Floats:
        barrier = (activation / (abs(voltage) + _TINY_VOLTAGE)) ** self.field_exponent
        return exp(-barrier) / self.attempt_time

    def _asleep(self, cells: Cells) -> Floats:
        return (not self.woken) / (1 + cells["cycles"] / self.wake_up_cycles)

    def _active(self, cells: Cells) -> Floats:
        tired = (cells["cycles"] / self.fatigue_cycles) ** self.fatigue_exponent
        active: Floats = (1 - self.pinned * self._asleep(cells)) / (1 + tired)
        return active

    def _stress(self, at: Stimulus) -> Floats:
        return expm1(minimum(_magnitude(at) / self.wear_voltage, _LARGEST_EXPONENT))

    def _conductance(self, cells: Cells, at: Stimulus) -> Floats:
        bias = minimum(_magnitude(at) / self.leakage_voltage + 1e-9, _LARGEST_EXPONENT)
        leakage = self.area * self.leakage_density / self.leakage_voltage * sinh(bias) / bias
        worn = leakage * (1 + self.worn_leakage * sqrt(minimum(cells["wear"], 1.0)))
        conductance: Floats = worn + self.broken_conductance * (cells["wear"] >= 1)
        return conductance


def _magnitude(at: Stimulus) -> Values:
    return abs(at.voltage)


def _for_each_class(of_cells: Values) -> Values:
    return of_cells[:, None] if isinstance(of_cells, np.ndarray) and of_cells.ndim else of_cells
