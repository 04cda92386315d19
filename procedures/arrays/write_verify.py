"""Programs cells by pulsing and reading: adaptively, or by the usual ramp of amplitudes."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from enum import IntEnum
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from instruments.core.profile import Profile
from instruments.core.requests import ArrayPulses
from instruments.core.roles import Conductances, Flags, Floats, Indices
from instruments.safety.guarded_array import GuardedArray

Mask = NDArray[np.bool_]

LARGEST_BLOCK = 32768
_LARGEST_DOSE = 32.0  # nominal steps in one burst
_MOST_PULSES = 1000  # in one burst, since a longer one counts as DC on a wired array
_MOVEMENT = 0.04  # of the range, or of a reading above that: more than read noise can feign
_DEAD_AFTER = 8.0  # nominal steps without any movement
_PROBE = 4  # nominal steps the other way, which tell a dead cell from one at the end of its range
_STALLED_AFTER = 96.0  # nominal steps without movement, for a cell that has moved before
_AIM = 0.75  # of the tolerance: the rest is left for the noise of the verifying read
_NOISE_READS = 16
_MOST_READS = 256
_SPLIT = 8  # a burst of several short pulses averages out their cycle-to-cycle spread
_TRUST = 0.7  # nominal steps of a cell's own history that weigh as much as the whole array's


class WriteOutcome(IntEnum):
    ON_TARGET = 0
    MISSED = 1
    DEAD = 2
    UNREADABLE = 3  # its read was flagged, so it was left alone


class NominalPulses(NamedTuple):
    """The pulses that program a cell, from the device profile. Index 0 resets and index 1 sets."""

    amplitude: Floats
    width: Floats
    burst: Indices = np.ones(2, np.intp)  # pulses in one nominal step

    @classmethod
    def of(cls, profile: Profile) -> Self:
        return cls(
            np.array([profile.need("reset.amplitude"), profile.need("set.amplitude")]),
            np.array([profile.need("reset.width"), profile.need("set.width")]),
            np.array([profile.get("reset.burst") or 1, profile.get("set.burst") or 1]),
        )

    def sized(
        self, up: Indices, size: Floats | float, shortest: float
    ) -> tuple[Floats, Floats, Indices]:
        """The amplitudes, widths and counts that give the share `size` of a step each way."""
        pulses = self.burst[up] * size
        count = np.ceil(pulses)
        width = self.width[up]
        cut = np.minimum(np.maximum(width * (pulses / count), shortest), width)
        return self.amplitude[up], cut, count.astype(np.intp)

    def requests(self, profile: Profile) -> list[ArrayPulses]:
        pairs = zip(self.amplitude.tolist(), self.width.tolist(), strict=True)
        return [ArrayPulses(profile.pulse_terminal, volts, width) for volts, width in pairs]


class Programmed(NamedTuple):
    conductance: Floats
    status: Flags
    outcome: NDArray[np.uint8]
    rounds: Indices  # bursts, each followed by a verifying read
    pulses: Indices


class WriteBurst(NamedTuple):
    amplitude: Floats
    width: Floats
    pulses: Indices
    dose: Floats


def growing_blocks(count: int, largest: int = LARGEST_BLOCK, done: int = 0) -> Iterator[Indices]:
    """Small blocks of cells come first, so that the large ones start from a learned response."""
    while done < count:
        size = min(1 + 3 * done, largest, count - done)
        yield np.arange(done, done + size)
        done += size


class Writer(ABC):
    """The loop of pulses and verifying reads. Dose is counted in nominal steps."""

    def __init__(
        self,
        array: GuardedArray,
        pulses: NominalPulses,
        low: float,
        high: float,
        settle: float | None = None,
    ) -> None:
        """`settle` is the wait before each verifying read, as in `Array.pulse_and_read`."""
        self._array = array
        self._nominal = pulses
        self._low, self._span = low, high - low
        self._settle = settle
        # Progress and dose so far, each way. The first guess is a fast device, so that the first
        # burst falls short, not long.
        self.experience = np.array([[0.25e-3] * 2, [1e-3] * 2])
        self.reads = 1  # averaged in each verification
        self.cells_to_listen_to = 0  # on so many more, the read noise is measured to raise `reads`

    def state(self) -> dict[str, ArrayLike]:
        return {"experience": self.experience, "reads": [self.reads, self.cells_to_listen_to]}

    def restore(self, state: Mapping[str, NDArray[Any]]) -> None:
        self.experience = state["experience"]
        self.reads, self.cells_to_listen_to = state["reads"].tolist()

    def read(self, cells: Indices) -> Conductances:
        return self._array.read(cells, self.reads)

    def program(
        self, cells: Indices, targets: Floats, tolerance: float, max_rounds: int
    ) -> Programmed:
        """`tolerance` is a share of the conductance range. A cell that uses up the device's pulse
        budget is missed."""
        first = self._approach(cells, targets, tolerance, max_rounds)
        # Noise depends on the state, so it is measured on the first cells that reach a target.
        live = cells[first.outcome <= WriteOutcome.MISSED][: self.cells_to_listen_to]
        if live.size == 0:
            return first
        self.cells_to_listen_to -= len(live)
        before, self.reads = self.reads, max(self.reads, self._reads_needed(live, tolerance))
        if self.reads == before:
            return first
        again = self._approach(cells, targets, tolerance, max_rounds)
        return again._replace(
            rounds=first.rounds + again.rounds, pulses=first.pulses + again.pulses
        )

    def _reads_needed(self, cells: Indices, tolerance: float) -> int:
        repeats = 1 + math.ceil(_NOISE_READS / len(cells))
        steps = np.diff(self._array.read_repeatedly(cells, repeats).conductance, axis=0)
        variance = np.mean(np.nan_to_num(steps) ** 2) / 2
        margin = (1 - _AIM) * tolerance * self._span
        return int(np.clip(round(variance / margin**2), 1, _MOST_READS))

    def _approach(
        self, cells: Indices, targets: Floats, tolerance: float, max_rounds: int
    ) -> Programmed:
        conductance, status = self.read(cells)
        rounds, pulses = np.zeros((2, len(cells)), np.intp)
        resting, futile = conductance.copy(), np.zeros(len(cells))
        moved, dead = np.zeros((2, len(cells)), bool)
        window = tolerance * self._span

        allowed = self._array.pulses_left(cells)

        def pulse_and_verify(active: Indices, burst: WriteBurst) -> None:
            count = np.minimum(burst.pulses, allowed[active] - pulses[active])
            conductance[active], status[active] = self._array.pulse_and_read(
                cells[active], burst.amplitude, burst.width, count, self._settle, self.reads
            )
            rounds[active] += 1
            pulses[active] += count
            futile[active] += burst.dose * (count / burst.pulses)
            least = _MOVEMENT * np.maximum(self._span, resting[active])
            shifted = active[np.abs(conductance[active] - resting[active]) > least]
            moved[shifted], resting[shifted], futile[shifted] = True, conductance[shifted], 0

        self._begin(len(cells))
        while True:
            off_target = np.abs(conductance - targets) > _AIM * window
            going = ~dead & (status == 0) & (rounds < max_rounds) & (futile < _STALLED_AFTER)
            going &= pulses < allowed
            if (active := np.flatnonzero(off_target & going)).size == 0:
                break
            up = (targets[active] > conductance[active]).astype(np.intp)
            if (suspect := ~moved[active] & (futile[active] >= _DEAD_AFTER)).any():
                active, back = active[suspect], 1 - up[suspect]
                amplitude, width = self._nominal.amplitude[back], self._nominal.width[back]
                count = np.minimum(_PROBE * self._nominal.burst[back], _MOST_PULSES)
                probe = WriteBurst(amplitude, width, count, np.zeros(len(active)))
                pulse_and_verify(active, probe)
                dead[active] = ~moved[active] & (pulses < allowed)[active]
                continue
            before = conductance[active]
            pulse_and_verify(active, burst := self._choose(active, up, before, targets[active]))
            self._learn(active, up, burst.dose, before, conductance[active], moved[active])
        outcome = np.select(
            [status > 0, dead, np.abs(conductance - targets) <= window],
            [WriteOutcome.UNREADABLE, WriteOutcome.DEAD, WriteOutcome.ON_TARGET],
            WriteOutcome.MISSED,
        )
        return Programmed(conductance, status, outcome.astype(np.uint8), rounds, pulses)

    @abstractmethod
    def _begin(self, count: int) -> None:
        """Start on new cells. The other methods name them by their place among these."""

    @abstractmethod
    def _choose(self, active: Indices, up: Indices, now: Floats, targets: Floats) -> WriteBurst: ...

    def _learn(  # noqa: B027
        self, active: Indices, up: Indices, dose: Floats, old: Floats, new: Floats, alive: Mask
    ) -> None:
        """Take note of what the last burst did."""


class WriteVerify(Writer):
    """Sizes each burst to land on target. No pulse is wider or higher than the profile's.

    Progress is counted on a scale where a saturating cell moves evenly. The gain from dose to
    progress is learned for the array and refined for each cell.
    """

    def _begin(self, count: int) -> None:
        self._own = np.zeros((2, 2, count))  # as `experience`, for each cell

    def _choose(self, active: Indices, up: Indices, now: Floats, targets: Floats) -> WriteBurst:
        prior = (self.experience[0] / self.experience[1])[up]
        progress, dose = self._own[:, up, active]
        gain = np.maximum((progress + _TRUST * prior) / (dose + _TRUST), 1e-6)
        wanted = (self._position(targets, up) - self._position(now, up)) / gain
        nominal, shortest = self._nominal.width[up], self._array.shortest_verified_width
        burst = self._nominal.burst[up]
        time = np.minimum(np.minimum(wanted, _LARGEST_DOSE) * burst, _MOST_PULSES - 1) * nominal
        count = np.maximum(np.ceil(time / nominal), np.clip(time // (4 * shortest), 1, _SPLIT))
        width = np.maximum(time / count, shortest)
        amplitude = self._nominal.amplitude[up]
        dose = width * count / nominal / burst
        return WriteBurst(amplitude, width, count.astype(np.intp), dose)

    def _learn(
        self, active: Indices, up: Indices, dose: Floats, old: Floats, new: Floats, alive: Mask
    ) -> None:
        progress = np.nan_to_num(np.maximum(self._position(new, up) - self._position(old, up), 0))
        # Older bursts count for less, as the response changes along the range.
        self._own[:, up, active] = self._own[:, up, active] / 2 + [progress, dose]
        self.experience += [np.bincount(up, each * alive, 2) for each in (progress, dose)]

    def _position(self, conductance: Floats, up: Indices) -> Floats:
        """Minus the logarithm of the way left to go, with room for cells beyond the range."""
        level = (conductance - self._low) / self._span
        left = np.where(up, 1 - level, level)
        position: Floats = -np.sign(left) * np.log1p(np.abs(left) / 0.02)
        return position


class AmplitudeRamp(NamedTuple):
    """Amplitudes, as shares of the profile's. The defaults are tuned on the Fe-diode."""

    start: float = 0.95
    step: float = 0.05
    stop: float = 1.0


class Ispp(Writer):
    """Incremental step pulse programming: one pulse a round, each higher than the last.

    After an overshoot, the ramp starts again in the other direction.
    """

    ramp = AmplitudeRamp()

    def _begin(self, count: int) -> None:
        self._steps, self._direction = np.zeros((2, count), np.intp)

    def _choose(self, active: Indices, up: Indices, now: Floats, targets: Floats) -> WriteBurst:
        steps = self._steps[active] * (up == self._direction[active])
        self._steps[active], self._direction[active] = steps + 1, up
        start, step, stop = self.ramp
        share = np.minimum(start + step * steps, stop)
        # Only pulses at the top of the ramp count as evidence that a cell is dead.
        dose = (share >= min(stop, 1.0)).astype(float)
        amplitude = share * self._nominal.amplitude[up]
        return WriteBurst(amplitude, self._nominal.width[up], self._nominal.burst[up], dose)
