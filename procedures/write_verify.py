"""Programs cells by pulsing and reading, sizing each burst from what earlier ones did."""

from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from instruments.guards import GuardedArray
from instruments.profile import Profile
from instruments.requests import ArrayPulses
from instruments.roles import Flags, Floats, Indices

_LARGEST_BLOCK = 32768
_LARGEST_DOSE = 32.0  # nominal pulses in one burst
_DEAD_AFTER = 8.0  # nominal pulses without any movement
_SPLIT = 8  # a burst of several short pulses averages out their cycle-to-cycle spread
_TRUST = 0.7  # nominal pulses of a cell's own history that weigh as much as the whole array's


class Outcome(IntEnum):
    ON_TARGET = 0
    MISSED = 1
    DEAD = 2
    UNREADABLE = 3  # its read was flagged, so it was left alone


class NominalPulses(NamedTuple):
    """The profile's programming pulses. Index 0 depresses and index 1 potentiates."""

    amplitude: Floats
    width: Floats

    @classmethod
    def of(cls, profile: Profile) -> Self:
        return cls(
            np.array([profile.need("reset.amplitude"), profile.need("set.amplitude")]),
            np.array([profile.need("reset.width"), profile.need("set.width")]),
        )

    def requests(self, profile: Profile) -> list[ArrayPulses]:
        pairs = zip(self.amplitude.tolist(), self.width.tolist(), strict=True)
        return [ArrayPulses(profile.pulse_terminal, volts, width) for volts, width in pairs]


class Programmed(NamedTuple):
    conductance: Floats
    status: Flags
    outcome: NDArray[np.uint8]
    rounds: Indices  # bursts, each followed by a verifying read
    pulses: Indices


def growing_blocks(count: int) -> Iterator[Indices]:
    """Small blocks of cells come first, so that the large ones start from a learned response."""
    done = 0
    while done < count:
        size = min(1 + 3 * done, _LARGEST_BLOCK, count - done)
        yield np.arange(done, done + size)
        done += size


class WriteVerify:
    """Dose is counted in nominal pulses, and progress on a scale where a saturating cell moves
    evenly. The gain between the two is learned for the array and refined for each cell."""

    def __init__(self, array: GuardedArray, pulses: NominalPulses, low: float, high: float) -> None:
        self._array = array
        self._nominal = pulses
        self._low, self._span = low, high - low
        # The first guess is a fast device, so that the first burst falls short, not long.
        self._array_progress = np.full(2, 0.25e-3)
        self._array_dose = np.full(2, 1e-3)

    def program(
        self, cells: Indices, targets: Floats, tolerance: float, max_rounds: int
    ) -> Programmed:
        """`tolerance` is a share of the conductance range."""
        conductance, status = self._array.read(cells)
        first = conductance.copy()
        rounds, pulses = np.zeros((2, len(cells)), np.intp)
        own_progress, own_dose = np.zeros((2, 2, len(cells)))
        moved = np.zeros(len(cells), bool)
        window = tolerance * self._span
        for turn in range(max_rounds + 1):
            off_target = ~(np.abs(conductance - targets) <= window)
            dead = ~moved & (own_dose.sum(axis=0) >= _DEAD_AFTER)
            active = np.flatnonzero(off_target & ~dead & (status == 0))
            if turn == max_rounds or active.size == 0:
                break
            up = (targets[active] > conductance[active]).astype(np.intp)
            before = self._position(conductance[active], up)
            prior = (self._array_progress / self._array_dose)[up]
            gain = (own_progress[up, active] + _TRUST * prior) / (own_dose[up, active] + _TRUST)
            wanted = (self._position(targets[active], up) - before) / np.maximum(gain, 1e-6)
            dose, count = self._burst(cells[active], up, wanted)

            conductance[active], status[active] = self._array.read(cells[active])
            progress = np.nan_to_num(
                np.maximum(self._position(conductance[active], up) - before, 0)
            )
            moved[active] |= np.abs(conductance[active] - first[active]) > min(
                window, 0.05 * self._span
            )
            # Older bursts count for less, as the response changes along the range.
            own_progress[up, active] = own_progress[up, active] / 2 + progress
            own_dose[up, active] = own_dose[up, active] / 2 + dose
            self._array_progress += np.bincount(up, progress * moved[active], 2)
            self._array_dose += np.bincount(up, dose * moved[active], 2)
            rounds[active] += 1
            pulses[active] += count
        outcome = np.select(
            [status > 0, ~off_target, dead],
            [Outcome.UNREADABLE, Outcome.ON_TARGET, Outcome.DEAD],
            Outcome.MISSED,
        )
        return Programmed(conductance, status, outcome.astype(np.uint8), rounds, pulses)

    def _position(self, conductance: Floats, up: Indices) -> Floats:
        """Minus the logarithm of the way left to go, with room for cells beyond the range."""
        level = (conductance - self._low) / self._span
        left = np.where(up, 1 - level, level)
        position: Floats = -np.sign(left) * np.log1p(np.abs(left) / 0.02)
        return position

    def _burst(self, cells: Indices, up: Indices, dose: Floats) -> tuple[Floats, Indices]:
        """No pulse is wider or higher than the profile's. Returns the dose given and the counts."""
        nominal, shortest = self._nominal.width[up], self._array.shortest_width
        time = np.minimum(dose, _LARGEST_DOSE) * nominal
        count = np.maximum(np.ceil(time / nominal), np.clip(time // (4 * shortest), 1, _SPLIT))
        width = np.maximum(time / count, shortest)
        counts = count.astype(np.intp)
        self._array.pulse(cells, self._nominal.amplitude[up], width, counts)
        return width * count / nominal, counts
