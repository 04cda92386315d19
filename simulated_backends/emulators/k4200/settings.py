"""What the commands have set up, and `*RST` forgets."""

from dataclasses import dataclass, field
from typing import NamedTuple

from simulated_backends.emulators.k4200.smu import CURRENT, SPEEDS, VOLTAGE, Speed

SOURCE_VOLTAGE, SOURCE_CURRENT, COMMON = MODES = range(1, 4)
VAR1, VAR2, CONSTANT, FOLLOWER = FUNCTIONS = range(1, 5)
STANDARD, SEGMENT_ARB = 0, 1
AUTO, LIMITED_AUTO, FIXED = RANGING = range(3)
UNMEASURED, SPOT_MEAN, WAVEFORM, AVERAGED_SPOT_MEAN, AVERAGED_WAVEFORM = MEASURE_MODES = range(5)


class Definition(NamedTuple):
    """An SMU's part in a system-mode test."""

    names: dict[str, str]  # by quantity
    mode: int
    function: int

    @property
    def forced(self) -> str:
        return CURRENT if self.mode == SOURCE_CURRENT else VOLTAGE


class KxciSource(NamedTuple):
    quantity: str
    levels: tuple[float, ...]
    compliance: float


@dataclass
class SystemSettings:
    channels: dict[int, Definition]
    sweep: KxciSource | None = None
    lists: dict[int, KxciSource] = field(default_factory=dict)
    steps: dict[int, KxciSource] = field(default_factory=dict)  # by VAR2 index
    constants: dict[int, KxciSource] = field(default_factory=dict)
    standby: dict[int, int] = field(default_factory=dict)
    times: dict[str, float] = field(
        default_factory=lambda: {"HT": 0.0, "DT": 0.0, "WT": 0.0, "IN": 0.01}
    )
    readings: int = 1
    list_display: bool = False
    listed: tuple[str, ...] = ()
    plotted: dict[str, str] = field(default_factory=dict)  # by axis
    exit_on_compliance: bool = False


class Timing(NamedTuple):
    width: float = 500e-9
    rise: float = 100e-9
    fall: float = 100e-9
    delay: float = 0.0


Levels = tuple[float, float]
"""A pulse's base and amplitude."""


@dataclass
class PulseChannel:
    enabled: bool = False
    load: float = 1e6
    source_range: float = 10.0
    ranging: int = FIXED
    current_range: float = 1e-2
    timing: Timing = field(default_factory=Timing)
    levels: tuple[Levels, ...] = ((0.0, 0.0),)
    stepped: bool = False  # its levels belong to the outer loop
    spot_levels: str = "HL"
    spot_window: tuple[float, float] = (0.75, 0.9)
    waveform_margins: tuple[float, float] = (0.2, 0.2)
    compensated: bool = False
    sequences: dict[int, dict[str, list[float]]] = field(default_factory=dict)
    play_list: list[tuple[int, int]] = field(default_factory=list)  # sequence and loops


@dataclass
class PmuSettings:
    channels: dict[int, PulseChannel]
    mode: int | None = None  # until INIT
    measure_mode: int = SPOT_MEAN
    period: float = 1e-6
    burst: int = 1
    sample_rate: float = 200e6


@dataclass
class SourceOnlyChannel:
    """A channel as the two-letter commands see it. Their default load doubles an open level."""

    load: float = 50.0
    source_range: float = 10.0
    period: float = 1e-6
    timing: Timing = field(default_factory=Timing)
    levels: Levels = (0.0, 1.0)
    firing: bool = False


@dataclass
class CvuSettings:
    system_mode: bool = False
    model: int = 2
    speed: Speed = SPEEDS[2]
    amplitude: float = 0.03
    frequency: float = 1e6
    bias: float = 0.0
    range: float = 0.0  # auto
    points: tuple[tuple[float | None, float | None], ...] = ()  # bias and frequency, where swept
