"""The hardware's sequencer, which plays every connected channel into the circuit."""

from collections.abc import Mapping
from contextlib import suppress

import numpy as np

from instruments.core.clock import Clock
from instruments.core.roles import Floats
from simulated_backends.circuit.sample import Circuit
from simulated_backends.emulators.b1500.cabling import port
from simulated_backends.emulators.waveforms.playback import Playback, Playing
from simulated_backends.emulators.waveforms.shapes import TICK, ticks
from simulated_backends.emulators.wgfmu.channels import WgfmuChannel
from simulated_backends.emulators.wgfmu.meter import WgfmuMeter
from simulated_backends.emulators.wgfmu.tracks import Track, cycles

COMPLETED, DONE, RUNNING, ABORT_COMPLETED, ABORTED, ILLEGAL, IDLE = range(10000, 10007)

_FLUSHING = 0.5e-3  # seconds from the end of a run until its data are complete
_BRIEF = 0.05  # of a run; a shorter gap before the next one hardly matters to the sample


class EmulatedSequencer:
    def __init__(
        self,
        channels: Mapping[int, WgfmuChannel],
        circuit: Circuit,
        clock: Clock,
        rng: np.random.Generator,
    ) -> None:
        self.channels, self.circuit, self._clock, self._rng = channels, circuit, clock, rng
        self.tracks: dict[int, Track] = {}  # of the last run, until its results are erased
        self.meters: dict[int, WgfmuMeter] = {}
        self.erased = False
        self._stamps: dict[int, Floats] = {}
        self._job: Playing | None = None
        self._needed = self._start = self._end = self.total = 0.0
        self._aborted = self._illegal = False
        self._reruns = 0
        circuit.players.append(self)

    @property
    def running(self) -> bool:
        return self._job is not None

    @property
    def status(self) -> int:
        if self.running:
            return ILLEGAL if self._illegal else RUNNING
        if not self.tracks:
            return IDLE
        flushing = bool(self._clock.now() < self._end + _FLUSHING)
        return (ABORT_COMPLETED if self._aborted else COMPLETED) + flushing

    @property
    def elapsed(self) -> float:
        return min(self._clock.now(), self._end) - self._start if self.tracks else 0.0

    def start(self, tracks: dict[int, Track]) -> None:
        # A long train comes as the same run again and again.
        goes_on = self.status == COMPLETED and self._clock.now() - self._end < _BRIEF * self.total
        self._reruns = (
            self._reruns + 1 if goes_on and not any(t.values for t in tracks.values()) else 0
        )
        self.tracks, self.meters, self._stamps = tracks, {}, {}
        for number, track in tracks.items():
            if track.values:
                channel = self.channels[number]
                scale, moves = channel.in_force.full_scale, track.moves
                self.meters[number] = WgfmuMeter(
                    track, scale, moves, channel.errors, self.circuit, port(number), self._rng
                )
        length = max(track.length for track in tracks.values())
        self.total, self._start = length * TICK, self._clock.now()
        self._end = self._start + self.total
        self.erased = self._aborted = self._illegal = False
        played = (
            c._replace(played_before=c.loops * self._reruns) for c in cycles(tracks, 0, length)
        )
        self._job = Playback(self, self.meters).play(played)
        self._needed = next(self._job)

    def abort(self) -> None:
        """Each channel keeps the voltage of this instant, even the top of a pulse."""
        job, self._job = self._job, None
        if job is None:
            return
        job.close()
        self._end, self._aborted = self._clock.now(), True
        played, now = (ticks(time - self._start) for time in (self.circuit.time, self._end))
        rest = Playback(self, {}).play(cycles(self.tracks, played, now))
        with suppress(StopIteration):
            next(rest)
            while True:
                rest.send(self._end - self.circuit.time)
        for number, track in self.tracks.items():
            self.hold(number, track.level_at(now))

    def change_setup(self) -> None:
        """A run goes on, but nothing of it can be read any more."""
        self.erased |= bool(self.tracks)
        if self.running:
            self._illegal = True
        else:
            self.tracks, self.meters = {}, {}

    def data(self, channel: int) -> tuple[Floats, Floats]:
        """The time of every value of the run, and the values so far."""
        if channel not in self.meters:
            return np.empty(0), np.empty(0)
        if channel not in self._stamps:
            self._stamps[channel] = self.tracks[channel].stamps()
        return self._stamps[channel], self.meters[channel].values

    def play_until(self, time: float) -> bool:
        while self._job:
            if (passed := time - self.circuit.time) < self._needed:
                return True
            try:
                self._needed = self._job.send(passed)
            except StopIteration:
                self._job = None
                if self._illegal:
                    self.change_setup()
        return False

    def port(self, channel: int) -> str:
        return port(channel)

    def reaches(self, port: str) -> bool:
        return port in self.circuit.drives

    def hold(self, channel: int, level: float | None) -> None:
        self.channels[channel].force(level or 0.0)
