"""The mainframe's settings. Every default is the value after a reset."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from instruments.core.roles import Floats
from simulated_backends.emulators.b1500.channels import B1500SmuChannel, Channel, Cmu
from simulated_backends.emulators.b1500.errors import require
from simulated_backends.emulators.b1500.smu.ranges import SmuQuantity
from simulated_backends.emulators.b1500.syntax import one_of

HIGH_SPEED, HIGH_RESOLUTION, PULSE_ADC = range(3)


class Steps(NamedTuple):
    mode: int  # 1 linear, 2 log; 3 and 4 the same, there and back
    start: float
    stop: float
    points: int

    def checked(self, most: int) -> "Steps":
        one_of(self.mode, 1, 2, 3, 4)
        require(1 <= self.points <= most)
        require(self.mode % 2 or self.start * self.stop > 0, 130)
        return self

    def levels(self) -> Floats:
        space = np.linspace if self.mode % 2 else np.geomspace
        out: Floats = space(self.start, self.stop, self.points)
        return np.concatenate([out, out[::-1]]) if self.mode > 2 else out


class FlexSource(NamedTuple):
    """An SMU's part in a measurement: a sweep, a pulse or a sampling bias."""

    smu: B1500SmuChannel
    quantity: SmuQuantity
    ranging: int
    base: float
    steps: Steps
    compliance: float | None
    power: float | None = None


class CmuSource(NamedTuple):
    cmu: Cmu
    steps: Steps


@dataclass
class SweepControl:
    hold: float = 0.0
    delay: float = 0.0
    step_delay: float = 0.0
    trigger_delays: tuple[float, float] = (0.0, 0.0)
    abort: int = 1  # 2 is on
    post: int = 1  # 1 ends on the start value, 2 on the stop value


@dataclass
class PulseTiming:
    hold: float = 0.0
    width: float = 1e-3
    period: float = 10e-3


@dataclass
class SamplingSettings:
    bias_hold: float = 0.0
    interval: float = 2e-3
    points: int = 1000
    base_hold: float = 0.0
    mode: int = 1
    abort: int = 1
    post: int = 2  # 1 ends on the base, 2 on the bias
    sources: dict[int, FlexSource] = field(default_factory=dict)


@dataclass
class B1500Settings:
    format: int = 1
    format_mode: int = 0
    time_stamps: int = 0
    auto_calibration: int = 1
    mode: int | None = None
    measured: list[Channel] = field(default_factory=list)
    zeroed: set[Channel] = field(default_factory=set)

    integration: list[tuple[int, float]] = field(  # mode and N of each ADC
        default_factory=lambda: [(0, 1), (0, 6), (3, 16e-6)]
    )
    auto_zero: int = 0
    parallel: int = 0
    waits: dict[int, tuple[float, float]] = field(  # factor and offset: 1 source, 2 measurement
        default_factory=lambda: {1: (1.0, 0.0), 2: (1.0, 0.0)}
    )

    sweeps: dict[str, SweepControl] = field(  # by the headers' ending: WT, WTDCV, WTFC
        default_factory=lambda: {kind: SweepControl() for kind in ("", "DCV", "FC")}
    )
    staircase: FlexSource | None = None
    synchronous: FlexSource | None = None
    pulse: FlexSource | None = None
    pulsed_sweep: FlexSource | None = None
    pulse_timing: PulseTiming = field(default_factory=PulseTiming)
    sampling: SamplingSettings = field(default_factory=SamplingSettings)

    cmu_sweeps: dict[str, CmuSource] = field(default_factory=dict)
    impedance_model: int = 100
    cmu_monitor: int = 0
    cmu_averaging: tuple[int, int] = (0, 2)

    spgu_waveform_mode: int = 0
    spgu_period: float = 1e-6
    spgu_run: tuple[int, float] = (0, 0)  # free run
    selector_mode: int = 0
