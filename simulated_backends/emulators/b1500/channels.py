"""The plug-in modules' channels, each with its settings and its output switch."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from simulated_backends.circuit.sample import Drive
from simulated_backends.emulators.b1500.cabling import SelectorCabling, port
from simulated_backends.emulators.b1500.smu.ranges import CURRENT, VOLTAGE, SmuModel, SmuQuantity

HIGH_VOLTAGE = 42.0
SPGU_RESISTANCE = 50.0
_SMU_SERIES_RESISTOR = 1e6
_CMU_BIAS_LIMIT = 10e-3


class Channel(ABC):
    def __init__(self, number: int, cabling: SelectorCabling) -> None:
        self.number = number
        self.on = False
        self._cabling = cabling
        self.reset()

    @abstractmethod
    def reset(self) -> None:
        """Take the initial settings. The output is off."""

    @abstractmethod
    def initialise(self) -> None:
        """Go to 0 V, as on closing the switch."""

    @abstractmethod
    def zero(self) -> None:
        """Go to 0 V, and remember the output for `restore`."""

    @abstractmethod
    def restore(self) -> None: ...

    def enable(self) -> None:
        if not self.on:
            self.on = True
            self.initialise()

    def disable(self) -> None:
        self.on = False
        self._cabling.drive(self.number, None)


class ChannelOutput(NamedTuple):
    """What an SMU forces. `range` is the code of the range in use."""

    quantity: SmuQuantity
    range: int
    level: float
    compliance: float

    @property
    def highest_voltage(self) -> float:
        return abs(self.level if self.quantity is VOLTAGE else self.compliance)


_SMU_AT_ZERO = ChannelOutput(VOLTAGE, 200, 0.0, 100e-6)


class B1500SmuChannel(Channel):
    def __init__(
        self, number: int, cabling: SelectorCabling, model: SmuModel, rng: np.random.Generator
    ) -> None:
        self.model = model
        # This unit's gain and offset error on each range, as shares of what is specified.
        self.calibration = {
            q: rng.uniform(-0.5, 0.5, (2, len(model.ranges[q]))) for q in SmuQuantity
        }
        super().__init__(number, cabling)

    def reset(self) -> None:
        self.output = self.remembered = _SMU_AT_ZERO
        self.ranging = {CURRENT: 0, VOLTAGE: 0}
        self.range_in_use = {CURRENT: -1, VOLTAGE: -1}  # as positions in the model's ranges
        self.range_policy = (1, 50)
        self.side = 0
        self.adc = 0
        self.filter = 0
        self.series_resistor = 0

    @property
    def high_voltage(self) -> bool:
        return self.on and self.output.highest_voltage > HIGH_VOLTAGE

    def force(self, output: ChannelOutput) -> None:
        self.output = output
        if output.quantity is VOLTAGE:
            voltage, limit = output.level, output.compliance
        else:
            voltage, limit = math.copysign(output.compliance, output.level), abs(output.level)
        resistance = self.series_resistor * _SMU_SERIES_RESISTOR
        self._cabling.drive(self.number, Drive(voltage, limit, resistance))

    def initialise(self) -> None:
        self.force(_SMU_AT_ZERO)

    def zero(self) -> None:
        self.remembered = self.output
        self.initialise()

    def restore(self) -> None:
        self.force(self.remembered)

    def disable(self) -> None:
        super().disable()
        self.output = _SMU_AT_ZERO
        self.ranging[CURRENT] = 0


class BiasChannel(Channel):
    """A channel whose steady output is one voltage."""

    def reset(self) -> None:
        self.level = self.remembered = 0.0

    @abstractmethod
    def force(self, level: float) -> None: ...

    def initialise(self) -> None:
        self.force(0.0)

    def zero(self) -> None:
        self.remembered = self.level
        self.initialise()

    def restore(self) -> None:
        self.force(self.remembered)


class Cmu(BiasChannel):
    @property
    def low_port(self) -> str:
        return f"{port(self.number)}.low"

    def reset(self) -> None:
        super().reset()
        self.amplitude = 0.0
        self.frequency = 1e3

    def force(self, level: float) -> None:
        self.level = level
        self._cabling.drive(self.number, Drive(level, _CMU_BIAS_LIMIT))
        self._cabling.circuit.drive(self.low_port, Drive(0.0))

    def disable(self) -> None:
        super().disable()
        self.level = self.amplitude = 0.0
        self._cabling.circuit.drive(self.low_port, None)


@dataclass
class PulseSource:
    base: float = -0.5
    peak: float = 0.5
    delay: float = 0.0
    width: float = 100e-9
    lead: float = 20e-9
    trail: float = 20e-9


class Spgu(BiasChannel):
    """Its `level` is the voltage behind the 50 Ω, which only an open circuit sees in full."""

    def reset(self) -> None:
        super().reset()
        self.mode = 1
        self.load = 50.0
        self.sources = [PulseSource(base=0.0), PulseSource(), PulseSource()]  # DC, 1 and 2

    def force(self, level: float) -> None:
        self.level = level
        self._cabling.drive(self.number, Drive(level, resistance=SPGU_RESISTANCE))
