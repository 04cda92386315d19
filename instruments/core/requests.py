"""What a procedure can ask of a source, in SI units and by terminal name.

A request describes a whole sweep or train, so the instrument does the timing and the bench can
check the request before any output turns on. `stress` refuses one that no instrument could take.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise

from instruments.core.errors import Refused
from instruments.core.sequences import Sequence
from instruments.core.stress import Stress as Stress
from instruments.core.stress import check_count, check_numbers, check_times, stress_of


def _check_reading(request: "SmuMeasurement") -> None:
    check_numbers("compliance", request.compliance)
    check_numbers("current range", request.acquisition.current_range or 0.0)
    check_times(integration=request.acquisition.integration)
    also = request.also
    if isinstance(also, str) or len({request.terminal, *also}) <= len(also):
        raise Refused(f"also is {also!r}. Name each other terminal once, as in ('gate',).")


@dataclass(frozen=True)
class Acquisition:
    """How a source-measure unit (SMU) takes each reading of current.

    `current_range` fixes the range that holds this current, and None lets the SMU choose.
    `integration` is the time over which a reading is averaged. `lowest_range` keeps an SMU whose
    lower ranges are slow, as the 4200's are, from choosing them.
    """

    current_range: float | None = None
    integration: float = 1e-3
    lowest_range: float = 0.0


@dataclass(frozen=True)
class Bias:
    """Hold a terminal at a voltage until further notice. `compliance` limits its current."""

    terminal: str
    voltage: float
    compliance: float

    def stress(self) -> list[Stress]:
        check_numbers("compliance", self.compliance)
        return [stress_of(self.terminal, self.compliance, self.voltage)]


@dataclass(frozen=True)
class Spot:
    """Take one reading: apply a voltage, wait `delay`, read the current and return to 0 V.

    `also` names other terminals whose currents are recorded.
    """

    terminal: str
    voltage: float
    compliance: float
    delay: float = 0.0
    also: tuple[str, ...] = ()
    acquisition: Acquisition = Acquisition()

    def stress(self) -> list[Stress]:
        _check_reading(self)
        check_times(delay=self.delay)
        return [stress_of(self.terminal, self.compliance, self.voltage)]


@dataclass(frozen=True)
class SweepPulse:
    """Makes each point of a sweep a pulse from `base`, read at the pulse's end."""

    width: float
    period: float
    base: float = 0.0


@dataclass(frozen=True)
class Sweep:
    """Step a voltage from `start` to `stop`, read the current at each point, and return to 0 V.

    It waits `hold` at `start`, and `delay` at each level before its reading.

    A double sweep returns to `start` and reads its turning point twice. With `stop_on_compliance`
    the instrument ends the sweep itself, and the point in compliance is the last one delivered.
    """

    terminal: str
    start: float
    stop: float
    points: int
    compliance: float
    double: bool = False
    hold: float = 0.0
    delay: float = 0.0
    also: tuple[str, ...] = ()
    acquisition: Acquisition = Acquisition()
    stop_on_compliance: bool = False
    pulse: SweepPulse | None = None

    @property
    def readings(self) -> int:
        return self.points * (2 if self.double else 1)

    def stress(self) -> list[Stress]:
        _check_reading(self)
        check_count("points", self.points)
        check_times(hold=self.hold, delay=self.delay)
        if self.pulse:
            check_times(width=self.pulse.width, period=self.pulse.period)
        base, pulses = (self.pulse.base, self.readings) if self.pulse else (self.start, 0)
        return [
            stress_of(self.terminal, self.compliance, self.start, self.stop, base, pulses=pulses)
        ]


@dataclass(frozen=True)
class Sampling:
    """Read the current `count` times at one voltage, `interval` apart, and return to 0 V."""

    terminal: str
    voltage: float
    compliance: float
    interval: float
    count: int
    hold: float = 0.0
    also: tuple[str, ...] = ()
    acquisition: Acquisition = Acquisition()

    def stress(self) -> list[Stress]:
        _check_reading(self)
        check_count("samples", self.count)
        check_times(hold=self.hold, interval=self.interval)
        return [stress_of(self.terminal, self.compliance, self.voltage)]


@dataclass(frozen=True)
class PulseTrain:
    """Send `count` equal voltage pulses from 0 V, with `bench.pulser.fire`.

    `width` is taken at half height, and `edge` is the time to rise or fall. With no `period`, the
    gap after a pulse is at least as long as the pulse. Nothing limits the current.
    """

    terminal: str
    amplitude: float
    width: float
    count: int = 1
    period: float | None = None
    edge: float = 20e-9

    def stress(self) -> list[Stress]:
        check_count("pulses", self.count)
        check_times(width=self.width, period=self.period or 0.0, edge=self.edge)
        return [stress_of(self.terminal, None, 0.0, self.amplitude, pulses=self.count)]


@dataclass(frozen=True)
class Waveform:
    """Play a voltage of any shape, given by its corners, `repeats` times.

    `levels` gives each terminal a voltage at each of the `times`, and straight lines join them. It
    starts at 0 s and 0 V, and ends at 0 V. `bench.pulser.fire` only plays it, and
    `bench.digitiser.capture` records it too. That takes `current_range`, the largest current to
    expect, and `sample_interval`, by default as short as the instrument's memory allows.
    """

    times: tuple[float, ...]
    levels: Mapping[str, tuple[float, ...]]
    repeats: int = 1
    current_range: float = 10e-3
    sample_interval: float | None = None

    def stress(self) -> list[Stress]:
        self.check_shape()
        return [
            stress_of(terminal, None, *levels, pulses=int(self.repeats) * _excursions(levels))
            for terminal, levels in self.levels.items()
        ]

    def check_shape(self) -> None:
        times, rows = self.times, self.levels.values()
        check_count("repeats", self.repeats)
        check_numbers("time of a corner", *times)
        check_numbers("voltage", *(level for row in rows for level in row))
        if not (
            len(times) > 1
            and times[0] == 0
            and all(earlier <= later for earlier, later in pairwise(times))
            and rows
            and all(len(row) == len(times) and row[0] == row[-1] == 0 for row in rows)
        ):
            raise Refused(
                "A waveform needs times that start at 0 s and rise, and for each terminal a level "
                "at every time, starting and ending at 0 V."
            )


def _excursions(levels: tuple[float, ...]) -> int:
    """How many times the level leaves 0 V or changes sign."""
    return sum(bool(now != 0 and before * now <= 0) for before, now in pairwise(levels))


@dataclass(frozen=True)
class ImpedanceSweep:
    """Complex impedance at each frequency, at one bias, ending back at 0 V.

    The meter cannot limit its current. So an SMU tries the bias first, and a device that draws
    `compliance` (by default its limit) is refused. It goes on to each of `further_biases` without
    returning to 0 V, and there waits `hold` and measures each frequency again.
    """

    terminal: str
    frequencies: tuple[float, ...]
    bias: float = 0.0
    rms: float = 0.03
    hold: float = 0.0
    compliance: float | None = None
    further_biases: tuple[float, ...] = ()

    @property
    def biases(self) -> tuple[float, ...]:
        return self.bias, *self.further_biases

    def stress(self) -> list[Stress]:
        check_count("frequencies", len(self.frequencies))
        check_numbers("frequency", *self.frequencies)
        check_numbers("voltage", *self.biases, self.rms)
        check_numbers("compliance", self.compliance or 0.0)
        check_times(hold=self.hold)
        peak = self.rms * 2**0.5
        return [stress_of(self.terminal, None, min(self.biases) - peak, max(self.biases) + peak)]


@dataclass(frozen=True)
class ArrayPulses:
    """Announces, in a procedure's plan, pulses that it will give to the cells of an array."""

    terminal: str
    amplitude: float
    width: float
    count: int = 1  # the least that some cell will get

    def stress(self) -> list[Stress]:
        return [stress_of(self.terminal, None, 0.0, self.amplitude, pulses=self.count)]


SmuMeasurement = Spot | Sweep | Sampling
SmuRequest = Bias | SmuMeasurement
PulseRequest = PulseTrain | Waveform
Request = SmuRequest | PulseRequest | Sequence | ImpedanceSweep | ArrayPulses


def recorded_terminals(request: SmuMeasurement) -> tuple[str, ...]:
    """The driven terminal comes first."""
    return (request.terminal, *request.also)
