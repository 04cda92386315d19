"""One channel of a source meter: its ranges, errors, noise and reading time.

No figures were found for the noise and the times. They are assumed, to give about 1 ms a step at
best, and slow readings on the lowest ranges.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from instruments.core.roles import Floats
from simulated_backends.circuit.sample import Circuit, Drive, PortState
from simulated_backends.devices.base import BOLTZMANN, ROOM_TEMPERATURE
from simulated_backends.emulators.source_meters.timeline import SamplesWanted, Work

OVER_RANGE = 1.05
INTERLOCKED_ABOVE = 42.0

_NOISE = 1e-5  # of the range, in one line cycle
_GAIN_ERROR, _OFFSET = 3e-4, 6e-5  # at most; the offset is a share of the range
_RANGE_CHANGE, _SETTLING_BELOW = 2e-3, 1e-6  # seconds, and the range under which that grows


class Hardware(NamedTuple):
    """What stands outside the commands: the model's ranges, the mains and the cables."""

    voltage_ranges: Sequence[float]
    current_ranges: Sequence[float]
    overhead: float  # seconds in each reading
    range_clamps: bool = False  # a fixed range below the compliance limits the source


class Leads(NamedTuple):
    line_frequency: float = 50.0
    resistance: float = 0.0  # which four wires take out
    rear: bool = False  # where the device is plugged in


class Setup(NamedTuple):
    """What the commands have set."""

    sources_voltage: bool
    level: float
    limit: float
    on: bool
    off_limit: float | None  # of the 0 V that an output gives when it is off; None if it is open
    four_wire: bool
    rear: bool
    current_range: float | None
    line_cycles: float
    auto_zero: bool


class Sample(NamedTuple):
    time: float
    voltage: float
    current: float  # infinite beyond its range
    limited: bool
    clamped: bool  # by the range, and not by the compliance


def covering(ranges: Sequence[float], value: float) -> float:
    return next((each for each in ranges if abs(value) <= each * OVER_RANGE), ranges[-1])


class MeterChannel:
    def __init__(
        self,
        circuit: Circuit,
        port: str,
        hardware: Hardware,
        leads: Leads,
        rng: np.random.Generator,
        setup: Callable[[], Setup],
    ) -> None:
        self.listed: float | None = None  # the level of a list, in place of the one that is set
        self.current_range = hardware.current_ranges[-1]  # in use
        self._circuit, self._port = circuit, port
        self._hardware, self._leads = hardware, leads
        self._rng = rng
        self._setup = setup
        self._gain, self._offset = rng.uniform(-0.5, 0.5, 2).tolist()

    @property
    def level(self) -> float:
        return self._setup().level if self.listed is None else self.listed

    def apply(self) -> None:
        setup, level, drive = self._setup(), self.level, None
        resistance = 0.0 if setup.four_wire else self._leads.resistance
        if not setup.on:
            drive = Drive(0.0, setup.off_limit) if setup.off_limit else None
        elif setup.sources_voltage:
            drive = Drive(level, self._most_current(setup), resistance)
        else:
            drive = Drive(math.copysign(setup.limit, level), abs(level), resistance)
        self._circuit.drive(self._port, drive if setup.rear == self._leads.rear else None)

    def step_to(self, level: float | None) -> None:
        self.listed = level
        self.apply()

    def is_limited(self) -> bool:
        return self._judged(self._state(self._circuit.run(0.0)))[2]

    def reading_time(self) -> float:
        return self._hardware.overhead + self._aperture() * (1 + 2 * self._setup().auto_zero)

    def read(self) -> Work[Sample]:
        setup, aperture, start = self._setup(), self._aperture(), self._circuit.time
        state = self._state((yield self.reading_time() - aperture))
        before = self.current_range
        self.current_range = self._range_for(setup, state.current)
        if setup.current_range is None and self.current_range != before:
            yield _RANGE_CHANGE * max(_SETTLING_BELOW / self.current_range, 1) ** 0.7
        state = self._state((yield aperture))
        voltage, current, limited = self._judged(state)
        if not state.limited and self._port in self._circuit.drives:
            current += float(self._circuit.noise(1, aperture, aperture)[self._port][0])
        (sample,) = self._digitised(setup, np.array([[start], [voltage], [current], [limited]]))
        return sample

    def read_often(self, count: int, wait: float, keep: Callable[[Sample], object]) -> Work[None]:
        """Readings at one level, each after a wait. They are drawn together, which is quick."""
        setup, interval = self._setup(), wait + self.reading_time()
        is_plain = setup.sources_voltage and setup.on and self._port in self._circuit.drives
        while count and not is_plain:
            yield wait
            keep((yield from self.read()))
            count -= 1
        while count:
            voltage, current, limited = (yield SamplesWanted(count, interval, self._aperture()))[
                self._port
            ]
            time = self._circuit.time + wait - interval * np.arange(len(current), 0, -1)
            for sample in self._digitised(setup, np.array([time, voltage, current, limited])):
                keep(sample)
            count -= len(current)

    def _aperture(self) -> float:
        return self._setup().line_cycles / self._leads.line_frequency

    def _most_current(self, setup: Setup) -> float:
        if self._hardware.range_clamps and setup.current_range:
            return min(setup.limit, setup.current_range * OVER_RANGE)
        return setup.limit

    def _state(self, states: dict[str, PortState]) -> PortState:
        """With no device on these terminals, the source sees an open circuit."""
        setup = self._setup()
        alone = self.level if setup.sources_voltage else math.copysign(setup.limit, self.level)
        return states.get(self._port, PortState(alone * setup.on, 0.0, False))

    def _judged(self, state: PortState) -> tuple[float, float, bool]:
        """A current source is a voltage source that is limited, unless it is in compliance."""
        setup = self._setup()
        limited = state.limited if setup.sources_voltage else not state.limited and self.level != 0
        return state.voltage, state.current, limited and setup.on

    def _range_for(self, setup: Setup, current: float) -> float:
        ranges = self._hardware.current_ranges
        if not setup.sources_voltage:
            return covering(ranges, self.level)
        return setup.current_range or covering(ranges, current)

    def _digitised(self, setup: Setup, columns: Floats) -> list[Sample]:
        samples, aperture, rng = [], self._aperture(), self._rng
        may_clamp = setup.sources_voltage and self._most_current(setup) < setup.limit
        for time, voltage, current, limited in columns.T.tolist():
            self.current_range = amps = self._range_for(setup, current)
            volts = covering(self._hardware.voltage_ranges, voltage)
            noise = _NOISE / math.sqrt(setup.line_cycles)
            # The sense resistor drops 1 V at full scale.
            variance = (noise * amps) ** 2 + 2 * BOLTZMANN * ROOM_TEMPERATURE * amps / aperture
            gain, offset = 1 + _GAIN_ERROR * self._gain, _OFFSET * self._offset
            read = rng.normal(current * gain + offset * amps, math.sqrt(variance))
            samples.append(
                Sample(
                    time,
                    rng.normal(voltage * gain + offset * volts, noise * volts),
                    read if abs(current) <= amps * OVER_RANGE * 1.000001 else math.inf,
                    bool(limited) and not may_clamp,
                    bool(limited) and may_clamp,
                )
            )
        return samples
