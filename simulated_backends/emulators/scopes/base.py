"""What oscilloscopes share: the trigger, the acquisition memory and the converter."""

import math
from abc import abstractmethod
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from instruments.core.clock import Clock
from instruments.core.roles import Floats
from simulated_backends.circuit.amplifier import TransimpedanceAmplifier
from simulated_backends.emulators.scpi import NO_DATA, ScpiEmulator, ScpiError

_FINEST_NOISE = 1.5e-4  # volts rms
_NOISE_PER_DIVISION = 0.03
_INSTANT = 1e-12


class FrontEnd(NamedTuple):
    """A channel's settings. Volts are as displayed, which is `factor` times those at the input."""

    division: float
    middle: float
    factor: float
    ac_coupled: bool
    codes_per_division: float

    @property
    def step(self) -> float:
        return self.division / self.codes_per_division


@dataclass
class ScopeAcquisition:
    """One record, with the settings that it was taken with."""

    armed_at: float
    window: float
    before_trigger: float
    depth: int
    channels: dict[int, FrontEnd]
    mode: str  # SAMPLE, AVERAGE, SMOOTH or PEAK
    averages: int = 1
    start: float = math.inf  # until the trigger
    taken: int = 0
    pieces: list[Floats] = field(default_factory=list)
    digitised: dict[int, Floats] = field(default_factory=dict)

    @property
    def ready_at(self) -> float:
        return self.armed_at + self.before_trigger

    @property
    def end(self) -> float:
        return self.start + self.window


def block(data: bytes, digits: int = 0) -> bytes:
    size = f"{len(data):0{digits}d}"
    return f"#{len(size)}{size}".encode() + data


class ScopeEmulator(ScpiEmulator):
    """Samples are worked out when they are first needed, and only as many as are then asked for."""

    known_variants: ClassVar[tuple[str, ...]]  # the other reading of each uncertain point

    def __init__(
        self, amplifier: TransimpedanceAmplifier, clock: Clock, rng: np.random.Generator, wired: int
    ) -> None:
        super().__init__(clock)
        self.variants: frozenset[str] = frozenset()
        self.amplifier = amplifier
        self.circuit = amplifier.circuit
        self.wired = wired
        self.numbers = range(1, max(4, wired) + 1)
        self.acquisition: ScopeAcquisition | None = None
        self.free_running = True
        self._rng = rng

    @abstractmethod
    def plan(self) -> ScopeAcquisition:
        """An acquisition armed now, with the present settings."""

    @property
    def acquiring(self) -> bool:
        return self.acquisition is not None and self.clock.now() < self.acquisition.end

    def reset(self) -> None:
        super().reset()
        self.run()

    def run(self) -> None:
        self.free_running, self.acquisition = True, None

    def stop(self) -> None:
        """An unfinished record is lost. A scope that ran freely keeps its last one."""
        if self.free_running:
            self.acquisition = self._keep(self.plan())
            self.acquisition.start = self.clock.now() - self.acquisition.window
        elif self.acquiring:
            self.acquisition = None
        self.free_running = False

    def arm(self, level: float | None) -> None:
        """A trigger level near the signal is crossed by noise at once. None needs no trigger."""
        self.free_running = False
        self.acquisition = record = self._keep(self.plan())
        front = record.channels[self.wired]
        if level is None or abs(front.factor * self.amplifier.level() - level) < front.step:
            record.start = record.armed_at

    def force(self) -> None:
        """Ignored until the part of the record before the trigger has been filled."""
        record, now = self.acquisition, self.clock.now()
        if record and record.start == math.inf and now >= record.ready_at:
            record.start = now - record.before_trigger

    def wait_for_record(self) -> None:
        if self.acquisition and self.acquisition.end < math.inf:
            self.clock.wait(self.acquisition.end - self.clock.now() + _INSTANT)

    def finished(self) -> ScopeAcquisition:
        """The record that waveform queries describe."""
        if self.free_running:
            return self.plan()
        if self.acquisition is None or self.acquiring:
            raise ScpiError(NO_DATA)
        return self.acquisition

    def levels(self, channel: int, points: int) -> Floats:
        """`points` values in converter steps from the middle of the screen, not yet clipped."""
        if self.free_running:
            self.arm(None)
            self.wait_for_record()
            levels = self.levels(channel, points)
            self.run()
            return levels
        record = self.finished()
        if record.taken == 0 and record.mode == "SAMPLE":
            record.depth = points
        if channel not in record.digitised:
            self.circuit.catch_up(self.clock.now())
            record.digitised[channel] = self._digitise(record, channel)
        return _reduce(record.digitised[channel], points, record)

    def play_until(self, time: float) -> bool:
        record = self.acquisition
        if record is None or record.taken == record.depth or time <= record.start:
            return False
        interval = record.window / record.depth
        due = record.depth if time >= record.end else int((time - record.start) / interval)
        if due > record.taken:
            # While another instrument runs the circuit, the scope sees it as it stands.
            others = [each.play_until(time) for each in self.circuit.players if each is not self]
            horizon = -math.inf if any(others) else time
            if record.taken == 0:
                self.amplifier.settle(self._time_left(min(record.start, horizon)))
            times = record.start + interval * np.arange(record.taken + 1, due + 1)
            elapsed = self._time_left(min(times[-1], horizon))
            record.pieces.append(self.amplifier.sample(times, interval, elapsed))
            record.taken = due
        return False

    def _time_left(self, until: float) -> float:
        return max(until - self.circuit.time, _INSTANT)

    def _keep(self, record: ScopeAcquisition) -> ScopeAcquisition:
        if self not in self.circuit.players:
            self.circuit.players.append(self)
        return record

    def _digitise(self, record: ScopeAcquisition, channel: int) -> Floats:
        front = record.channels[channel]
        volts = np.concatenate(record.pieces) if channel == self.wired else np.zeros(record.depth)
        if front.ac_coupled:
            volts -= volts.mean()
        noise = max(_FINEST_NOISE * abs(front.factor), _NOISE_PER_DIVISION * front.division)
        shown = front.factor * volts + self._rng.normal(-front.middle, noise, len(volts))
        return np.rint(shown / front.step)


def _reduce(levels: Floats, points: int, record: ScopeAcquisition) -> Floats:
    groups = levels[: len(levels) // points * points].reshape(points, -1)
    reduced: NDArray[Any] = groups[:, 0]
    if record.mode == "SMOOTH":
        reduced = groups.mean(axis=1)
    elif record.mode == "PEAK":
        reduced = np.where(np.arange(points) % 2, groups.max(axis=1), groups.min(axis=1))
    elif record.mode == "AVERAGE":  # of steady noise, the mean of many records
        reduced = reduced.mean() + (reduced - reduced.mean()) / math.sqrt(record.averages)
    return reduced
