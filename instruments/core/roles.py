"""What a procedure needs from a bench, whatever the instrument, in SI units.

A role's `check` raises Refused for a request that the instrument cannot carry out, and sends
nothing. Long operations yield blocks as they arrive and raise Aborted when a stop is requested.
Times are on the bench's clock.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import IntFlag
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from instruments.core.patterns import Capacity, FastMeter, Pattern, PatternReads
from instruments.core.requests import (
    Bias,
    ImpedanceSweep,
    PulseRequest,
    Sampling,
    SmuRequest,
    Spot,
    Sweep,
    Waveform,
)
from instruments.core.wiring import Amplifier

Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
Indices = NDArray[np.intp]
Flags = NDArray[np.uint8]


class Status(IntFlag):
    """Why a reading cannot be taken at face value. A good reading has status 0."""

    COMPLIANCE = 1
    OTHER_COMPLIANCE = 2  # another terminal's source was limiting
    OVERFLOW = 4  # the value is NaN
    UNSETTLED = 8
    GAP = 16  # the instrument skipped samples just before this one


LIMITING = np.uint8(Status.COMPLIANCE | Status.OTHER_COMPLIANCE)


@dataclass
class Cost:
    """What a bench has spent since it was opened."""

    bus_messages: int = 0
    pulses: int = 0
    reads: int = 0
    energy: float = 0.0  # NaN where it cannot be known, as on hardware
    relay_operations: int = 0  # of the matrix in front of an array
    drifted_cells: int = 0  # times that a cell of it was found changed by its neighbours' pulses


@dataclass(frozen=True)
class Readings:
    """A block of readings from an SMU or a digitiser, as arrays.

    `voltage` is the driven terminal's. `current` has an array for each terminal, and flows into the
    device.
    """

    time: Floats
    voltage: Floats
    current: Mapping[str, Floats]
    status: Flags

    def __len__(self) -> int:
        return len(self.time)


class Smu(Protocol):
    """Multi-channel source and meter. A terminal is open until something biases it."""

    def check(self, request: SmuRequest) -> None: ...

    def bias(self, *biases: Bias) -> None:
        """Apply the biases in the order given. They stay on through later operations."""

    def spot(self, request: Spot) -> Readings: ...

    def sweep(self, request: Sweep) -> Iterator[Readings]: ...

    def sample(self, request: Sampling) -> Iterator[Readings]: ...


@runtime_checkable
class ReadsHeldTerminals(Protocol):
    """An `Smu` that can take part in a measurement which another instrument drives."""

    def read_held(self, request: Spot) -> Readings:
        """Read the terminals as they are biased now. The request's levels are not applied."""


class Pulser(Protocol):
    """A voltage pulse generator. It has no compliance and never repeats a burst."""

    @property
    def shortest_width(self) -> float: ...

    def check(self, request: PulseRequest) -> None: ...

    def fire(self, request: PulseRequest) -> None:
        """Route the terminals to the generator, and return once the burst has ended."""


class Digitiser(Protocol):
    """A pulse generator that records voltage and current while it plays."""

    def check(self, request: Waveform) -> None: ...

    def settling_time(self, request: Waveform) -> float:
        """For how long after each corner of the waveform its samples will be flagged."""

    def capture(self, request: Waveform) -> Iterator[Readings]:
        """`voltage` is from the waveform's first terminal to the return. Each has a current."""


class Sequencer(Protocol):
    """A pulse generator that reads between its pulses. It is given a sequence piece by piece."""

    def capacity(self, peaks: Mapping[str, float]) -> Capacity:
        """What one load holds, when these terminals go up to these voltages, of either sign."""

    def meter(self, terminal: str, current: float, peak: float) -> FastMeter:
        """The smallest range that holds `current`, or else the largest, beside pulses of `peak`."""

    def check(self, pattern: Pattern) -> None: ...

    def play(self, pattern: Pattern) -> PatternReads:
        """Route the terminals to the generator, play the pattern once, and end at 0 V."""


class Impedances(NamedTuple):
    time: Floats
    frequency: Floats
    impedance: NDArray[np.complex128]
    status: Flags


class ImpedanceMeter(Protocol):
    def check(self, request: ImpedanceSweep) -> None: ...

    def measure(self, request: ImpedanceSweep) -> Iterator[Impedances]: ...


class Record(NamedTuple):
    """One gapless oscilloscope record of the device's current."""

    start: float
    interval: float
    current: Singles


class Scope(Protocol):
    """An oscilloscope behind a transimpedance amplifier."""

    @property
    def amplifier(self) -> Amplifier: ...

    def capture(self, duration: float, points: int, span: float, centre: float = 0.0) -> Record:
        """Record currents within `centre` ± `span` / 2. Averaged or clipped records raise."""


class Matrix(Protocol):
    def connect(self, routes: Mapping[int, int]) -> None:
        """Join each output (key) to one input (value) and open the rest, break before make."""


class Thermal(Protocol):
    """A source of heat or cold. It is sent to rest whenever a bench opens or closes."""

    @property
    def resting(self) -> float:
        """The temperature that `rest` aims for."""

    def is_at_rest(self, celsius: float) -> bool:
        """Whether a sample at this temperature may be probed."""

    def check(self, celsius: float) -> None: ...

    def settle(self, celsius: float) -> None:
        """Return once the temperature has been reached and soaked."""

    def temperature(self) -> float: ...

    def sample_temperature(self) -> float | None:
        """The same reading, or None if the sensor is not at the sample."""

    def wait_until_steady(self) -> None:
        """Let a sample that is still on its way to rest get there."""

    def rest(self) -> None:
        """Stop heating or cooling the sample. Returns at once, while it is still on its way."""

    def come_to_rest(self) -> None:
        """The same, but return only once the sample is near enough to rest to be probed."""


class Conductances(NamedTuple):
    """Current over voltage for each cell read."""

    conductance: Floats
    status: Flags


class Tile(NamedTuple):
    """The part of an array that `bench.array.multiply` uses as a matrix of weights.

    It goes row by row from cell `first`. A weight is two neighbouring cells: the conductance of the
    even one less that of the odd one.
    """

    first: int
    rows: int
    columns: int

    @property
    def end(self) -> int:
        return self.first + 2 * self.rows * self.columns


class ConverterRanges(NamedTuple):
    """What the converters of a product are set to before it is read. They clip what lies beyond."""

    inputs: Singles  # for each vector, the input that keeps its row on for a whole read time
    output: float  # the largest sum in siemens, with inputs counted as shares of that time


class Products(NamedTuple):
    """Sums in siemens, as vectors × outputs, and the vectors with a sum that was clipped."""

    sums: Singles
    clipped: Indices


class Array(Protocol):
    """Cells numbered from 0, read at the profile's read voltage.

    There is no way to set a conductance, because hardware has none.
    """

    @property
    def size(self) -> int: ...

    @property
    def shape(self) -> tuple[int, int]:
        """Rows and columns. Cells are numbered row by row."""

    @property
    def shortest_width(self) -> float: ...

    def sums_physically(self, tile: Tile) -> bool:
        """False if `multiply` reads the cells one by one and adds up digitally."""

    def read(self, cells: Indices) -> Conductances: ...

    def pulse(self, cells: Indices, amplitude: Floats, width: Floats, count: Indices) -> None:
        """Give each cell, named once, `count` pulses of its own amplitude and width."""

    def multiply(
        self, tile: Tile, inputs: Singles, ranges: ConverterRanges, backward: bool
    ) -> Products:
        """`inputs` (vectors × rows, none negative) times the tile's weights.

        `backward` drives the columns and senses the rows, which multiplies by the transpose.
        """


@runtime_checkable
class ParallelArray(Protocol):
    """An array in which each cell may have a source and a meter of its own."""

    @property
    def drives_in_parallel(self) -> bool: ...

    def drive(self, cells: Indices, amplitude: Floats, width: float) -> Conductances:
        """Pulse the cells at one moment, rest for as long, and read them at one moment."""


class Entropy(Protocol):
    """Noise sources numbered from 0, whose strength follows their read voltage."""

    @property
    def size(self) -> int: ...

    @property
    def voltage_range(self) -> tuple[float, float]:
        """Read voltages at which the noise is white and the sources are not disturbed."""

    def sample(self, sources: Indices, voltage: float, rounds: int) -> Singles:
        """Fluctuations about the mean current, in amperes, as rounds × sources."""


class Instrument(Protocol):
    """What every driver offers, whatever its roles. It turns its outputs off as it connects."""

    @property
    def identity(self) -> str: ...

    def make_safe(self) -> None:
        """Stop, turn every output off and confirm it. Raises if that cannot be confirmed."""

    def errors(self) -> list[tuple[int, str]]:
        """Empty the error queue."""

    def close(self) -> None: ...


SOURCE_ROLES = frozenset({"smu", "pulser", "digitiser", "sequencer", "impedance"})
"""The roles that drive terminals. Several instruments of a bench may fill each."""


@dataclass
class Roles:
    """The roles that an instrument fills. Its driver sets them, as in `roles.smu = self`.

    A role from `register_role` is set in the same way.
    """

    smu: Smu | None = None
    pulser: Pulser | None = None
    digitiser: Digitiser | None = None
    sequencer: Sequencer | None = None
    impedance: ImpedanceMeter | None = None
    scope: Scope | None = None
    matrix: Matrix | None = None
    thermal: Thermal | None = None
    array: Array | None = None
    entropy: Entropy | None = None
