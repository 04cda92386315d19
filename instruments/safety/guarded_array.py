"""Checks each call to an array against the device's limits and pulse budget."""

import math
from contextlib import AbstractContextManager, nullcontext
from typing import cast

import numpy as np
from numpy.typing import ArrayLike

from instruments.arrays.wired import Drift, WiredArray
from instruments.core.errors import Refused
from instruments.core.requests import (
    ArrayPulses,
)
from instruments.core.roles import (
    Array,
    Conductances,
    ConverterRanges,
    Floats,
    Indices,
    ParallelArray,
    Singles,
    Tile,
)
from instruments.core.stress import check_count, check_times
from instruments.safety.guards import Guard
from instruments.safety.role_specs import register_role

SHARED_WAIT = 1.0  # seconds: so long that cells had better share it than save relay moves


@register_role("array", "an array, or a cell wired to both an SMU and a pulse generator")
class GuardedArray:
    """Also the array of users' own scripts, so it takes lists and single values."""

    def __init__(self, array: Array, guard: Guard) -> None:
        self._array = array
        self._guard = guard

    @property
    def size(self) -> int:
        return self._array.size

    @property
    def shortest_width(self) -> float:
        return self._array.shortest_width

    @property
    def shortest_verified_width(self) -> float:
        """That for `pulse_and_read`, since a channel that also measures may be slower."""
        array = self._array
        return (
            array.shortest_verified_width if isinstance(array, WiredArray) else array.shortest_width
        )

    @property
    def shape(self) -> tuple[int, int]:
        return self._array.shape

    @property
    def drifted(self) -> list[Drift]:
        """Wired cells that were found changed after their neighbours had been pulsed."""
        return self._array.drifted if isinstance(self._array, WiredArray) else []

    def planning_at(self, celsius: float | None) -> AbstractContextManager[None]:
        """For checking a run that will first go to this temperature."""
        array = self._array
        return array.planning_at(celsius) if isinstance(array, WiredArray) else nullcontext()

    def sums_physically(self, tile: Tile) -> bool:
        return self._array.sums_physically(tile)

    def pulses_left(self, cells: ArrayLike) -> Indices:
        """What the device's pulse budget still allows each cell in this run."""
        chosen, budget = self._indices(cells), self._guard.limiter.profile.pulse_budget
        if budget is None:
            return np.full(len(chosen), np.iinfo(np.intp).max)
        return budget - self._guard.context().pulses_had(chosen)

    def read(self, cells: ArrayLike, reads: int = 1) -> Conductances:
        """Each cell's conductance, as the mean of so many reads."""
        if reads == 1 and not isinstance(self._array, WiredArray):
            self._guard.clock.check_stop()
            return self._array.read(self._indices(cells))
        return _mean(self.read_repeatedly(cells, reads))

    def read_repeatedly(self, cells: ArrayLike, reads: int) -> Conductances:
        """Every single reading, as reads × cells."""
        self._guard.clock.check_stop()
        check_count("reads", reads)
        chosen = self._indices(cells)
        if isinstance(self._array, WiredArray):
            return self._array.read_repeatedly(chosen, reads)
        each = [self._array.read(chosen) for _ in range(reads)]
        return Conductances(*map(np.array, zip(*each, strict=True)))

    def pulse(
        self, cells: ArrayLike, amplitude: ArrayLike, width: ArrayLike, count: ArrayLike = 1
    ) -> None:
        if pulses := self._admitted(cells, amplitude, width, count):
            self._array.pulse(*pulses)

    def pulse_and_read(
        self,
        cells: ArrayLike,
        amplitude: ArrayLike,
        width: ArrayLike,
        count: ArrayLike = 1,
        settle: float | None = None,
        reads: int = 1,
    ) -> Conductances:
        """Pulse each cell, wait `settle` seconds, and give the mean of `reads` reads.

        A wired cell is finished while it is selected, as one sequence. By default it waits for 150
        set pulses' widths, or 40 ms if that is less. Cells share a wait of a second or more.
        """
        check_count("reads", reads)
        check_times(settle=settle or 0.0)
        if pulses := self._admitted(cells, amplitude, width, count):
            if isinstance(self._array, WiredArray) and (settle or 0.0) < SHARED_WAIT:
                return _mean(self._array.pulse_and_read(*pulses, settle, reads))
            self._array.pulse(*pulses)
            self._guard.clock.sleep(settle or 0.0)
        return self.read(cells, reads)

    @property
    def drives_in_parallel(self) -> bool:
        """Whether each cell has a source and a meter of its own."""
        return isinstance(self._array, ParallelArray) and self._array.drives_in_parallel

    def drive(self, cells: ArrayLike, amplitude: ArrayLike, width: float) -> Conductances:
        """Pulse the cells at one moment, rest for as long, and read them at one moment."""
        if not self.drives_in_parallel:
            raise Refused("The cells of this bench share a source. Use sim:array-reservoir:DEVICE.")
        if not (pulses := self._admitted(cells, amplitude, width, 1)):
            return self.read(cells)
        return cast(ParallelArray, self._array).drive(*pulses[:2], width)

    def multiply(
        self,
        tile: Tile,
        inputs: ArrayLike,
        *,
        input_range: float | None = None,
        output_range: float | None = None,
        repeat_clipped: bool = True,
        backward: bool = False,
    ) -> Singles:
        """Multiply vectors by the tile's weights, or `backward` by their transpose, in siemens.

        `input_range` is the input that lasts a whole read time, and a larger one is clipped.
        Without it, each vector is scaled to fill that time. `output_range` is the largest sum of
        such shares, by default the profile's highest conductance times √inputs. A vector with a
        sum beyond it is read again in twice the range, unless `repeat_clipped` is false.
        """
        self._guard.clock.check_stop()
        vectors = np.atleast_2d(np.asarray(inputs, np.float32))
        if tile.first < 0 or tile.first % 2 or tile.end > self.size:
            raise Refused(f"{tile} must start on an even cell and fit in {self.size:,} cells.")
        length = tile.columns if backward else tile.rows
        if vectors.shape[1:] != (length,) or (largest := _largest_durations(vectors)) is None:
            raise Refused(
                f"Each input vector needs {length} finite values, none negative: "
                "inputs are the durations of read pulses."
            )
        if output_range is None:
            output_range = self._usual_range(tile) * math.sqrt(length)
        if not (
            0 < output_range < math.inf and (input_range is None or 0 < input_range < math.inf)
        ):
            raise Refused("input_range and output_range must be finite and above 0.")
        spans = np.maximum(largest, 1e-30) if input_range is None else largest * 0 + input_range
        sums, clipped = self._array.multiply(
            tile, vectors, ConverterRanges(spans, output_range), backward
        )
        while repeat_clipped and clipped.size:
            output_range *= 2
            wider = ConverterRanges(spans[clipped], output_range)
            sums[clipped], still = self._array.multiply(tile, vectors[clipped], wider, backward)
            clipped = clipped[still]
        return sums

    def _usual_range(self, tile: Tile) -> float:
        """The highest conductance: the profile's, or else by a read of the tile's first row."""
        if nominal := self._guard.limiter.profile.conductance:
            return nominal[1]
        first_row = np.arange(tile.first, tile.first + 2 * tile.columns)
        return float(np.nanmax(np.abs(self._array.read(first_row).conductance), initial=1e-15))

    def _indices(self, cells: ArrayLike) -> Indices:
        given = np.asarray(cells).ravel()
        if given.size and not (
            given.dtype.kind in "iu" and given.min() >= 0 and given.max() < self.size
        ):
            raise Refused(f"Cells are whole numbers from 0 to {self.size - 1:,} on this bench.")
        return given.astype(np.intp, copy=False)

    def _admitted(
        self, cells: ArrayLike, amplitude: ArrayLike, width: ArrayLike, count: ArrayLike
    ) -> tuple[Indices, Floats, Floats, Indices] | None:
        """The pulses for each cell, or None if no cell is named."""
        self._guard.clock.check_stop()
        chosen = self._indices(cells)
        if chosen.size == 0:
            return None
        if not (chosen[1:] > chosen[:-1]).all() and np.unique(chosen).size < chosen.size:
            raise Refused("A cell is named twice. Name it once, and give a count of pulses.")
        try:
            amplitudes = np.full(chosen.shape, amplitude, float)
            widths = np.full(chosen.shape, width, float)
            counts = np.empty(chosen.shape, np.intp)
            np.copyto(counts, count)  # refuses a fraction
        except (TypeError, ValueError, OverflowError):
            raise Refused(
                "Give amplitude and width as numbers in SI units, and count as an integer: "
                "one of each for all cells, or one for each cell."
            ) from None
        self._admit(chosen, amplitudes, widths, counts)
        return chosen, amplitudes, widths, counts

    def _admit(self, cells: Indices, amplitudes: Floats, widths: Floats, counts: Indices) -> None:
        if not (self.shortest_width <= widths.min() <= widths.max() < np.inf and counts.min() > 0):
            raise Refused(
                f"Pulses need a count of at least 1 and a width of at least "
                f"{self.shortest_width:g} s on this array."
            )
        guard, context = self._guard, self._guard.context()
        profile = guard.limiter.profile
        for amplitude in {float(amplitudes.min()), float(amplitudes.max())}:
            guard.limiter.admit(ArrayPulses(profile.pulse_terminal, amplitude, 0), guard.held)
        guard.check_budget(cells, counts)
        if isinstance(self._array, WiredArray):  # its pulser's guard counts each burst
            self._array.check_pulses(amplitudes, widths, counts)
        elif profile.pulse_budget or context.note_burst:
            context.count_pulses(cells, counts)


def _mean(each: Conductances) -> Conductances:
    return Conductances(each.conductance.mean(axis=0), np.bitwise_or.reduce(each.status))


def _largest_durations(vectors: Singles) -> Singles | None:
    """The largest value of each vector, or None if any is negative or not finite."""
    # As integers, only finite floats with no minus sign lie below infinity: one pass, not two.
    bits = vectors.view(np.uint32).max(axis=1, initial=0)
    if bits.max(initial=0) < np.float32(np.inf).view(np.uint32):
        largest: Singles = bits.view(np.float32)
        return largest
    return vectors.max(axis=1) if 0 <= vectors.min() <= vectors.max() < np.inf else None  # −0
