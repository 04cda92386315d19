"""Cells reached through the SMUs and the pulse generator: those behind a matrix, or just one."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from instruments.arrays.lines import ArrayLines, Selection
from instruments.core.clock import Clock
from instruments.core.errors import InstrumentError
from instruments.core.profile import Profile
from instruments.core.roles import (
    Conductances,
    ConverterRanges,
    Cost,
    Floats,
    Indices,
    Products,
    Pulser,
    Readings,
    Singles,
    Tile,
)
from instruments.core.sequences import FastReads, PulseStep, ReadStep, Sequence, Step, WaitStep
from instruments.core.wiring import ArrayWiring
from instruments.sequencing.read_ranges import fast_reads, smu_reads

_INPUT_TICKS = 255
_LONGEST_USUAL_WAIT = 0.04  # seconds, about what a change from pulser to SMU takes
_READS_KEEP = 600.0  # seconds for which a product may use a cell's last read


class Drift(NamedTuple):
    """A cell that changed between two reads though it was not pulsed."""

    cell: int
    before: float
    after: float


class CellSources(NamedTuple):
    """The guarded roles, which act on the cell that is being selected."""

    play: Callable[[Sequence], Iterator[Readings]]
    check: Callable[[Sequence], None]
    read_mode: Callable[[Sequence], str]  # of the run; its first sequence may decide it
    shortest_pulse: Callable[[Sequence], float]  # beside these fast reads
    pulser: Callable[[], Pulser]  # refuses if there is none
    selecting: Callable[[Selection], AbstractContextManager[None]]
    lines: ArrayLines | None  # None for one cell under the probes


class WiredArray:
    def __init__(
        self, sources: CellSources, wiring: ArrayWiring, profile: Profile, clock: Clock, cost: Cost
    ) -> None:
        self.shape = len(wiring.rows), len(wiring.columns)
        self.size = len(wiring.rows) * len(wiring.columns)
        self.drifted: list[Drift] = []
        self._sources = sources
        self._wiring = wiring
        self._profile = profile
        self._clock = clock
        self._cost = cost
        self._last_read = np.full(self.size, np.nan)  # NaN: flagged, or pulsed since
        self._read_at = np.zeros(self.size)
        self._felt = np.zeros(self.shape)  # pulses on a cell's lines since its last read
        self._bursts = 0
        self._at = 0  # the cell that the relays were last set for

    @property
    def shortest_width(self) -> float:
        return self._sources.pulser().shortest_width

    @property
    def shortest_verified_width(self) -> float:
        read = self._sequence((), 1)
        slowed = self._sources.shortest_pulse(read) if isinstance(read.reads, FastReads) else 0.0
        return max(self.shortest_width, slowed)

    def sums_physically(self, tile: Tile) -> bool:
        row_length = self.shape[1]
        lines_up = 2 * tile.columns == row_length and tile.first % row_length == 0
        return self._wiring.physical_sums and lines_up

    def restart(self) -> None:
        """Between runs anything may have happened to the sample."""
        self._last_read[:], self._bursts = np.nan, 0
        self.drifted = []
        if lines := self._sources.lines:
            lines.neighbours.restart()

    @contextmanager
    def planning_at(self, celsius: float | None) -> Iterator[None]:
        """Judge requests as if the sample had this temperature already."""
        if celsius is None or self._sources.lines is None:
            yield
            return
        disturb = self._sources.lines.disturb
        present, disturb.celsius = disturb.celsius, lambda: celsius
        try:
            yield
        finally:
            disturb.celsius = present

    def selecting(self, cell: int) -> AbstractContextManager[None]:
        """Whatever is then done to the cell, its last read no longer counts."""
        self._at, self._last_read[cell] = cell, np.nan
        row, column = divmod(cell, self.shape[1])
        return self._sources.selecting(Selection((row,), column))

    def read(self, cells: Indices) -> Conductances:
        return Conductances(*(each[0] for each in self.read_repeatedly(cells, 1)))

    def read_repeatedly(self, cells: Indices, reads: int) -> Conductances:
        """As reads × cells."""
        result = _blank(reads, len(cells))
        for n in self._tour(cells):
            result.conductance[:, n], result.status[:, n] = self._read(int(cells[n]), reads)
        return result

    def check_pulses(self, amplitude: Floats, width: Floats, count: Indices) -> None:
        """Refuse the whole call before its first pulse."""
        for burst in dict.fromkeys(map(self._burst, amplitude, width, count)):
            self._sources.check(self._sequence((burst,), 0))

    def pulse(self, cells: Indices, amplitude: Floats, width: Floats, count: Indices) -> None:
        for n in self._tour(cells):
            burst = self._burst(amplitude[n], width[n], count[n])
            with self.selecting(int(cells[n])):
                list(self._sources.play(self._sequence((burst,), 0)))
            self._note_burst(int(cells[n]), burst)

    def pulse_and_read(
        self,
        cells: Indices,
        amplitude: Floats,
        width: Floats,
        count: Indices,
        settle: float | None,
        reads: int,
    ) -> Conductances:
        """As reads × cells. Each cell is finished before the relays move on."""
        if settle is None:
            settle = min(self._profile.settling_time, _LONGEST_USUAL_WAIT)
        result = _blank(reads, len(cells))
        for n in self._tour(cells):
            cell, burst = int(cells[n]), self._burst(amplitude[n], width[n], count[n])
            found = self._read(cell, reads, (burst, WaitStep(settle)))
            result.conductance[:, n], result.status[:, n] = found
            self._note_burst(cell, burst)
        return result

    def multiply(
        self, tile: Tile, inputs: Singles, ranges: ConverterRanges, backward: bool
    ) -> Products:
        """The SMU has ranges of its own, so no sum is clipped."""
        longest, unclipped = ranges.inputs[:, None], np.empty(0, np.intp)
        inputs = np.minimum(inputs, longest)
        if self.sums_physically(tile) and not backward:
            return Products(self._summed(tile, inputs, longest), unclipped)
        cells = np.arange(tile.first, tile.end)
        old = self._read_at[cells] < self._clock.now() - _READS_KEEP
        self.read(cells[old | np.isnan(self._last_read[cells])])
        pairs = _unflagged(self._last_read[cells])
        weights = (pairs[::2] - pairs[1::2]).reshape(tile.rows, tile.columns).astype(np.float32)
        return Products(inputs @ (weights.T if backward else weights), unclipped)

    def _summed(self, tile: Tile, inputs: Singles, longest: Singles) -> Singles:
        """An input is how long its row is on. Each group of rows that are on together is read
        once at each column, and counts for as long as it lasts."""
        ticks = np.rint(inputs / longest * _INPUT_TICKS)
        lasting: dict[tuple[int, ...], Floats] = {}
        for vector, durations in enumerate(ticks):
            ends = np.unique(durations[durations > 0])
            for end, length in zip(ends, np.diff(ends, prepend=0), strict=True):
                rows = tile.first // self.shape[1] + np.flatnonzero(durations >= end)
                lasting.setdefault(tuple(rows.tolist()), np.zeros(len(ticks)))[vector] = length
        sums, columns = np.zeros((len(ticks), self.shape[1])), list(range(self.shape[1]))
        for group, lengths in sorted(lasting.items(), key=lambda item: item[0]):
            for column in columns:
                with self._sources.selecting(Selection(group, column)):
                    (conductance,), (status,) = self._sense(self._by_smu(1, len(group)))
                sums[:, column] += lengths * _unflagged(np.where(status, np.nan, conductance))
            columns.reverse()
        return np.asarray((sums[:, ::2] - sums[:, 1::2]) * longest / _INPUT_TICKS, np.float32)

    def _tour(self, cells: Indices) -> Iterator[int]:
        """Positions in `cells`, in an order that changes one line at a time wherever it can."""
        rows, columns = np.divmod(cells, self.shape[1])
        left = np.arange(len(cells))
        while len(left):
            row, column = divmod(self._at, self.shape[1])
            nearest = np.argmin(2 * (rows[left] != row) + (columns[left] != column))
            yield int(left[nearest])
            left = np.delete(left, nearest)

    def _burst(self, amplitude: float, width: float, count: int) -> PulseStep:
        profile = self._profile
        held = profile.held_for(profile.way_of(amplitude))
        timing = float(amplitude), float(width), int(count)
        return PulseStep(profile.pulse_terminal, *timing, held=held)

    def _read_step(self) -> ReadStep:
        profile = self._profile
        volts = profile.need("read.voltage")
        return ReadStep(profile.drive, volts, profile.read.time, profile.held_for("read"))

    def _sequence(self, before: tuple[Step, ...], reads: int) -> Sequence:
        """Its reads are those of the whole run, which the profile's own pulses decide."""
        profile = self._profile
        if profile.read.voltage is None and not reads:
            return Sequence(before)
        own = [way for way in (profile.set, profile.reset) if way.amplitude and way.width]
        bursts = [self._burst(way.amplitude or 0.0, way.width or 0.0, 1) for way in own]
        usual = Sequence((*bursts, self._read_step()))
        sequence = Sequence(before + usual.steps[-1:] * reads)
        if self._sources.read_mode(usual) != "fast":
            return replace(sequence, reads=smu_reads(profile) if reads else None)
        # The finest range will do, as a cell that overflows it is read again.
        return replace(sequence, reads=FastReads(fast_reads(profile, usual).current_range))

    def _note_burst(self, cell: int, burst: PulseStep) -> None:
        row, column = divmod(cell, self.shape[1])
        self._felt[row] += burst.count
        self._felt[:, column] += burst.count
        self._felt[row, column] = 0
        self._bursts += 1
        if self._bursts % self._wiring.recheck_every == 0 and not self._wiring.gates:
            self._recheck()

    def _recheck(self) -> None:
        """Read again the cell that has felt the most pulses meant for others."""
        felt = self._felt.ravel() * ~np.isnan(self._last_read)
        if not felt.any():
            return
        cell = int(felt.argmax())
        before = float(self._last_read[cell])
        (after,), (status,) = self._read(cell)
        low, high = self._profile.conductance or (0.0, abs(before))
        if status or abs(after - before) > self._wiring.drift_tolerance * (high - low):
            self.drifted.append(Drift(cell, before, float(after)))
            self._cost.drifted_cells += 1

    def _read(self, cell: int, reads: int = 1, before: tuple[Step, ...] = ()) -> Conductances:
        with self.selecting(cell):
            sequence = self._sequence(before, reads)
            found = self._sense(sequence)
            if found.status.any() and isinstance(sequence.reads, FastReads):
                found = self._sense(self._by_smu(reads))
        conductance = float(found.conductance[-1])
        if lines := self._sources.lines:
            lines.disturb.note_read(cell, conductance)
            lines.neighbours.note_read(cell, conductance)
        self._last_read[cell] = np.nan if found.status[-1] else conductance
        self._read_at[cell], self._felt.flat[cell] = self._clock.now(), 0
        return found

    def _by_smu(self, reads: int, cells: int = 1) -> Sequence:
        profile, each = self._profile, smu_reads(self._profile)
        if cells > 1:
            most = profile.limits[profile.drive].current
            each = replace(each, compliance=min(cells * each.compliance, most))
        return Sequence((self._read_step(),), reads, each)

    def _sense(self, sequence: Sequence) -> Conductances:
        blocks = [
            (block.current[self._profile.drive] / block.voltage, block.status)
            for block in self._sources.play(sequence)
        ]
        return Conductances(*map(np.concatenate, zip(*blocks, strict=True)))


def _blank(reads: int, cells: int) -> Conductances:
    return Conductances(np.empty((reads, cells)), np.empty((reads, cells), np.uint8))


def _unflagged(conductance: Floats) -> Floats:
    if np.isnan(conductance).any():
        raise InstrumentError(
            "A read for this product was in compliance or out of range. Find shorted cells with "
            "array-map, or raise device.read.compliance in the bench file."
        )
    return conductance
