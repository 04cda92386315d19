"""What every device model provides."""

from abc import abstractmethod
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field

from instruments.core.catalogue import Catalogue
from instruments.core.roles import Floats
from simulated_backends.devices.maths import log1p, sqrt

CHARGE = 1.602176634e-19
BOLTZMANN = 1.380649e-23
VACUUM_PERMITTIVITY = 8.8541878188e-12
ROOM_TEMPERATURE = 298.15
PROBE = 1e-6  # volts, for derivatives

Complexes = NDArray[np.complex128]

Cells = dict[str, Floats]
"""The state and individual parameters of some cells: one array for each quantity."""

MODELS = Catalogue[type["DeviceModel"]]()


class Stimulus(NamedTuple):
    """What cells are exposed to. Voltages are taken from the bottom electrode or source."""

    voltage: Floats | float
    gate: Floats | float = 0.0
    temperature: float = ROOM_TEMPERATURE

    @property
    def thermal_voltage(self) -> float:
        return BOLTZMANN * self.temperature / CHARGE


class Trap(NamedTuple):
    """Makes the current jump between two levels about its mean: random telegraph noise."""

    step: Floats  # the current with the trap empty, less that with it full
    full_time: float  # the mean dwell in each state
    empty_time: float


class Noise(NamedTuple):
    """The current noise of a `DeviceModel`: one-sided, white + flicker / f, in A²/Hz."""

    white: Floats
    flicker: Floats
    trap: Trap | None = None


class DeviceModel(BaseModel):
    """The base class of a simulated device: its equations, over arrays of cells.

    Fields are the parameters that a preset gives.

    Methods never change `cells`: those that move the state return the quantities that changed.
    A subclass that sets `name` can be used in presets.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    name: ClassVar[str]
    terminals: ClassVar[tuple[str, ...]] = ("top", "bottom")  # a third one is the gate
    gate_selects: ClassVar[bool] = False  # so it is the top electrode that switches the cell
    takes_floats: ClassVar[bool] = False  # a lone cell may come as floats, which is much faster
    adds_up_pulses: ClassVar[bool] = False  # a burst acts exactly as one pulse of its whole width
    steady_for: ClassVar[float] = 0.0  # idle time in which the state changes too little to matter

    stuck_fraction: float = Field(0.0, ge=0, le=1)

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        # A subclass may add NumPy calls of its own, so each class must say so for itself.
        cls.takes_floats = cls.__dict__.get("takes_floats", False)
        if "name" in cls.__dict__:
            MODELS.add(cls.name, cls, cls.__module__)

    @abstractmethod
    def create(self, level: Floats, rng: np.random.Generator) -> Cells:
        """New cells with their device-to-device spread. Level 0 is as made, 1 is fully on."""

    @abstractmethod
    def current(self, cells: Cells, at: Stimulus) -> Floats:
        """Conduction from the top electrode or drain to the bottom electrode or source."""

    @abstractmethod
    def noise(self, cells: Cells, at: Stimulus) -> Noise: ...

    def steady_at(self, temperature: float) -> float:
        """As `steady_for`, which must hold at any temperature, for this one."""
        return self.steady_for

    def ageing_note(self) -> str:
        """What a result over time and temperature leaves out, as the model does not know it."""
        return ""

    def advance(self, cells: Cells, at: Stimulus, duration: Floats | float) -> Cells:
        """The state after a constant stimulus. It must hold for any duration, however long."""
        return {}

    def redraw(self, cells: Cells, rng: np.random.Generator) -> Cells:
        """Cycle-to-cycle variation, drawn whenever the bias leaves 0 V or changes sign."""
        return {}

    def charge(self, cells: Cells, at: Stimulus) -> Floats | float:
        """Charge on the top electrode or drain."""
        return 0.0

    def gate_current(self, cells: Cells, at: Stimulus) -> Floats | float:
        return 0.0

    def gate_charge(self, cells: Cells, at: Stimulus) -> Floats | float:
        return 0.0

    def admittance(self, cells: Cells, at: Stimulus, frequency: float) -> Complexes:
        """Small-signal dI/dV + jω dQ/dV, with the state too slow to follow the signal."""
        below, above = (
            self.current(cells, nudged) + 2j * np.pi * frequency * self.charge(cells, nudged)
            for nudged in (at._replace(voltage=at.voltage + side * PROBE) for side in (-1, 1))
        )
        return np.asarray((above - below) / (2 * PROBE), complex)

    def gate_admittance(
        self, cells: Cells, at: Stimulus, frequency: float
    ) -> tuple[Complexes, Complexes]:
        """The channel's and the gate's answer to a small signal on the gate, at a frozen state."""
        nudged, j_omega = at._replace(gate=at.gate + PROBE), 2j * np.pi * frequency
        answers = np.zeros((2, len(cells["stuck"])), complex)
        for sign, each in ((1, nudged), (-1, at)):
            answers[0] += sign * (self.current(cells, each) + j_omega * self.charge(cells, each))
            answers[1] += sign * (
                self.gate_current(cells, each) + j_omega * self.gate_charge(cells, each)
            )
        return answers[0] / PROBE, answers[1] / PROBE

    def populate(self, count: int, rng: np.random.Generator) -> Cells:
        """Cells as they come from the fab: in arrays of over 100, some stuck on or off."""
        stuck, level = np.zeros(count), np.zeros(count)
        if count > 100:
            chosen = rng.choice(count, int(np.ceil(self.stuck_fraction * count)), replace=False)
            stuck[chosen] = 1.0
            level[chosen[::2]] = 1.0
        return {**self.create(level, rng), "stuck": stuck}

    def evolve(self, cells: Cells, at: Stimulus, duration: Floats | float) -> Cells:
        """`advance`, for the cells that are not stuck."""
        return self.advance(cells, at, duration * (1.0 - cells["stuck"]))


def spread(relative: float, count: int, rng: np.random.Generator) -> Floats:
    """Log-normal factors with mean 1 and the given standard deviation."""
    variance = log1p(relative**2)
    return rng.lognormal(-variance / 2, sqrt(variance), count)
