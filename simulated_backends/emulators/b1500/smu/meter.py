"""An SMU's measuring side: ranging, integration time, accuracy and noise.

Steps and accuracy are the data sheet's. It gives no noise, settling times or automatic sample
counts, so those are estimates: slower and noisier, relative to the range, below 1 µA.
"""

from collections.abc import Generator, Sequence
from typing import Any

import numpy as np

from instruments.core.roles import Floats
from simulated_backends.circuit.sample import PortSamples, PortState
from simulated_backends.devices.base import BOLTZMANN, ROOM_TEMPERATURE
from simulated_backends.emulators.b1500.cabling import port
from simulated_backends.emulators.b1500.channels import B1500SmuChannel
from simulated_backends.emulators.b1500.formats import (
    COMPLIANCE,
    OTHER_COMPLIANCE,
    OVERFLOW,
    DataColumn,
)
from simulated_backends.emulators.b1500.mainframe import B1500State, States
from simulated_backends.emulators.b1500.output import Element
from simulated_backends.emulators.b1500.settings import HIGH_RESOLUTION, HIGH_SPEED
from simulated_backends.emulators.b1500.smu.ranges import COUNTS, CURRENT, VOLTAGE, SmuQuantity
from simulated_backends.emulators.b1500.smu.sources import SourceProgram

LINE_CYCLE = 0.02
_SAMPLE_TIME = {False: 16e-6, True: 80e-6}  # by whether the ADC is the high-resolution one
_SAMPLE_NOISE = {False: 1.5 / COUNTS, True: 0.4 / COUNTS}  # of one sample, as a share of the range
_SETTLING = 1e-4  # from 1 µA up
_RANGE_CHANGE = 2e-3
_OVER_RANGE = 1.15
_NOISE_FLOOR = 1e-15


def in_compliance(smu: B1500SmuChannel, state: PortState | PortSamples) -> Any:
    """A current source is at its compliance when the circuit leaves it short of its current."""
    if smu.output.quantity is VOLTAGE:
        return state.limited
    return np.logical_and(np.logical_not(state.limited), smu.output.level != 0)


class Meter:
    """One channel measuring one quantity. Its arrays have an entry for each range."""

    def __init__(
        self,
        frame: B1500State,
        smu: B1500SmuChannel,
        quantity: SmuQuantity,
        ranging: int | None = None,
        adc: int | None = None,
        longest: float = np.inf,
    ) -> None:
        """With `longest`, a reading has no more time than that, and none for auto ranging."""
        self.smu, self.quantity = smu, quantity
        self._ranging = smu.ranging[quantity] if ranging is None else ranging
        self._hurried = longest < np.inf
        self._codes = list(smu.model.ranges[quantity])
        self._scale = scale = np.array(list(smu.model.ranges[quantity].values()))
        self._reach = scale * _OVER_RANGE
        self._bounds: dict[tuple[SmuQuantity, int, float], tuple[int, int, float]] = {}
        adc = smu.adc if adc is None else adc
        fine = adc == HIGH_RESOLUTION
        self.column = DataColumn(quantity.value, smu.number, adc=int(fine))

        decades_down = np.maximum(np.log10(1e-6 / scale), 0)
        mode, number = frame.settings.integration[adc]
        unit = (_SAMPLE_TIME[fine] * 4**decades_down, _SAMPLE_TIME[fine], LINE_CYCLE, 1.0)[mode]
        self.aperture = np.minimum(number * unit, np.full_like(scale, longest))
        self.conversion = self.aperture * (2 if fine and frame.settings.auto_zero else 1)
        self.settling = _SETTLING * 4.5**decades_down

        variance = (scale * _SAMPLE_NOISE[fine]) ** 2 * _SAMPLE_TIME[fine] / self.aperture
        gain, offset = smu.calibration[quantity]
        self._step = scale / (10**6 if fine else COUNTS)
        if quantity is CURRENT:
            # The thermal noise of a sense resistor that drops 1 V at full scale.
            variance += 2 * BOLTZMANN * ROOM_TEMPERATURE * scale / self.aperture + _NOISE_FLOOR**2
            self._step = np.maximum(self._step, np.where(scale < 1e-9, 1e-15, 1e-14))
            self._gain = 1 + gain * np.where(scale > 1e-8, 1e-3, 2.5e-3)
            self._offset = offset * np.maximum(np.clip(3e-4 * scale, 15e-15, 3e-13), 2e-4 * scale)
        else:
            self._gain, self._offset = 1 + gain * 3e-4, offset * 2e-4 * scale
        self._noise = np.sqrt(variance)

    def value(self, state: PortState | PortSamples) -> Floats | float:
        return state.current if self.quantity is CURRENT else state.voltage

    def range_for(self, value: Floats | float) -> Any:
        """The position of the range that reads each value."""
        lowest, highest, _ = self._limits()
        return lowest + self._reach[lowest:highest].searchsorted(abs(value))

    def read(self, value: Floats | float, status: Floats | float) -> Element:
        n = self.range_for(value)
        over = abs(value) > self._scale[n] * self._limits()[2]
        reading = value * self._gain[n] + self._offset[n]
        return Element(
            reading, self._scale[n], status + OVERFLOW * over, self._noise[n], self._step[n]
        )

    def _limits(self) -> tuple[int, int, float]:
        """The lowest and highest range, and how far past full scale a reading may go."""
        output = self.smu.output
        key = (output.quantity, output.range, output.compliance)
        if key not in self._bounds:
            position = self._codes.index
            if output.quantity is self.quantity:
                bounds = position(output.range), position(output.range), _OVER_RANGE
            elif self._ranging < 0:
                bounds = position(-self._ranging), position(-self._ranging), 1 + 1e-6
            else:
                top, bottom = (
                    position(self.smu.model.covering(self.quantity, value, self._ranging))
                    for value in (output.compliance, 0.0)
                )
                bounds = top if self._hurried else bottom, top, _OVER_RANGE
            self._bounds[key] = bounds
        return self._bounds[key]


class MeterReadout:
    """The channels that are measured at each point."""

    def __init__(self, frame: B1500State, meters: Sequence[Meter], stamped: bool) -> None:
        self.meters = meters
        self.stamped = stamped
        self.parallel = bool(frame.settings.parallel) and all(
            m.smu.adc == HIGH_SPEED and m.smu.ranging[m.quantity] < 0 for m in meters
        )
        self.columns: list[DataColumn] = []
        for meter in meters:
            self.columns += [DataColumn("T", meter.smu.number)] * stamped + [meter.column]
        self.limited: list[B1500SmuChannel] = []  # in compliance at the last point
        self._frame = frame
        self._live = [smu for smu in frame.every(B1500SmuChannel) if smu.on]

    def ranges(self, states: States) -> list[int]:
        seen_by = self._frame.cabling.seen_by
        return [m.range_for(m.value(seen_by(m.smu.number, states))) for m in self.meters]

    def schedule(self, ranges: Sequence[int]) -> tuple[list[float], float]:
        """When each channel's conversion starts, and when the last one ends."""
        starts, end = [], 0.0
        for meter, n in zip(self.meters, ranges, strict=True):
            starts.append(0.0 if self.parallel else end)
            end = max(end, starts[-1] + float(meter.conversion[n]))
        return starts, end

    def aperture(self, ranges: Sequence[int]) -> float:
        return float(min(m.aperture[n] for m, n in zip(self.meters, ranges, strict=True)))

    def settle_and_read(self, delay: float = 0.0) -> Generator[float, float, list[Element]]:
        """Wait for the sources and the ranges, then convert."""
        factor, offset = self._frame.settings.waits[2]
        in_use = [m.smu.range_in_use[m.quantity] for m in self.meters]
        wait = max(delay, factor * self._settling(in_use) + offset)
        ranges = self.ranges((yield from self._frame.elapse(wait)))
        if ranges != in_use:
            for meter, n in zip(self.meters, ranges, strict=True):
                meter.smu.range_in_use[meter.quantity] = n
            yield from self._frame.pause(_RANGE_CHANGE + factor * self._settling(ranges))
        return (yield from self.read(ranges))

    def read(self, ranges: Sequence[int]) -> Generator[float, float, list[Element]]:
        frame = self._frame
        starts, duration = self.schedule(ranges)
        stamps = [frame.stamp(start) for start in starts]
        states = yield from frame.elapse(duration)
        noise = frame.circuit.noise(1, duration, self.aperture(ranges))
        seen = {}
        for smu in self._live:
            state = frame.cabling.seen_by(smu.number, states)
            if not state.limited and (drawn := noise.get(port(smu.number))) is not None:
                state = PortState(state.voltage, state.current + drawn[0], False)
            seen[smu] = state
        self.limited = [smu for smu, state in seen.items() if in_compliance(smu, state)]
        return self.elements(seen, stamps)

    def elements(
        self,
        seen: dict[B1500SmuChannel, PortState] | dict[B1500SmuChannel, PortSamples],
        stamps: Sequence[Element],
    ) -> list[Element]:
        limited = {smu: in_compliance(smu, state) for smu, state in seen.items()}
        total = sum(limited.values())
        elements = []
        for meter, stamp in zip(self.meters, stamps, strict=True):
            own = limited[meter.smu]
            status = COMPLIANCE * own + OTHER_COMPLIANCE * (total > own)
            elements += [stamp] * self.stamped + [meter.read(meter.value(seen[meter.smu]), status)]
        return elements

    def _settling(self, ranges: Sequence[int]) -> float:
        return float(max(m.settling[n] for m, n in zip(self.meters, ranges, strict=True)))


def selected(
    frame: B1500State,
    programs: Sequence[SourceProgram] = (),
    adc: int | None = None,
    longest: float = np.inf,
) -> MeterReadout:
    """The channels that `MM` named, as they will be once the programs run."""
    forced = {program.smu: program.start.quantity for program in programs}
    meters = []
    for channel in frame.settings.measured:
        smu = frame.live(B1500SmuChannel, channel.number)
        source = forced.get(smu, smu.output.quantity)
        quantity = (source.other, CURRENT, VOLTAGE, source)[smu.side]
        meters.append(Meter(frame, smu, quantity, adc=adc, longest=longest))
    return MeterReadout(frame, meters, bool(frame.settings.time_stamps))
