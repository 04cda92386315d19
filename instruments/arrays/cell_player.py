"""Fast sequences on the selected cell of an array.

A pulse channel has resistance, so it does not hold its line as an SMU does: the row's other cells
pull the row down, and the column's take a share of the cell's current. Where transistors shut
those cells off, the row's current is the cell's. Elsewhere each read has three windows, at 0 V,
with the row driven and with the column driven, and the two lines' equations are solved.
"""

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from instruments.arrays.lines import ArrayLines
from instruments.arrays.selected_cell import CellPulser, CellSmu
from instruments.core.checks import channel_of
from instruments.core.errors import Refused
from instruments.core.patterns import Capacity, FastMeter, PatternReads
from instruments.core.requests import PulseTrain
from instruments.core.roles import Readings, Sequencer
from instruments.core.sequences import FastReads, PulseStep, ReadStep, Sequence, Step, WaitStep
from instruments.core.wiring import OTHER_GATES
from instruments.sequencing.fast import FastPlayer, Load, flagged, lone_range
from instruments.sequencing.shapes import Slope, StepShapes

_WINDOWS = 3
_DOSE_IN_A_LOAD = 0.1  # of what the disturb limit allows, so that neighbours are read in time


class CellShapes(StepShapes):
    """Draws each step on all the lines."""

    def __init__(
        self,
        shortest: float,
        meters: Collection[FastMeter],
        lines: ArrayLines,
        pulser: CellPulser,
    ) -> None:
        super().__init__(shortest, meters)
        self._lines = lines
        self._pulser = pulser

    def lines(self, step: Step) -> list[Slope]:
        lines, profile = self._lines, self._lines.profile
        if isinstance(step, PulseStep | ReadStep) and OTHER_GATES in lines.terminals:
            lowest = min(step.stress()[0].low if step.terminal == profile.drive else 0.0, 0.0)
            step = replace(step, held={**dict(step.held), OTHER_GATES: lowest})
        if isinstance(step, ReadStep) and not profile.has_selector:
            # All the column's cells together then draw no more than one does in the read.
            probe = -step.voltage / len(lines.wiring.rows)
            on_column = replace(step, terminal=profile.reference, voltage=probe)
            reads = replace(step, voltage=0.0), step, on_column
            return [slope for read in reads for slope in StepShapes.lines(self, read)]
        drawn = super().lines(step)
        if not isinstance(step, PulseStep) or lines.wiring.gates:
            return drawn
        sign = 1 if step.terminal == profile.drive else -1
        shares = {name: sign * step.amplitude * each for name, each in self._pulser.shares.items()}
        return [slope._replace(levels=shares) if slope.levels else slope for slope in drawn]


class CellPlayer(FastPlayer):
    def __init__(
        self, sequencer: Sequencer, cell: CellSmu, pulser: CellPulser, lines: ArrayLines
    ) -> None:
        super().__init__(sequencer, lines.terminals, lines.profile)
        self._cell = cell
        self._pulser = pulser
        self._lines = lines
        self._row, self._column = lines.profile.drive, lines.profile.reference

    def noise(self, sequence: Sequence) -> float:
        return super().noise(sequence) * (1 if self._profile.has_selector else 2**0.5)

    def check(self, sequence: Sequence) -> None:
        for step in sequence.distinct:
            if isinstance(step, ReadStep):
                if step.terminal != self._row:
                    raise Refused(f"In an array, only '{self._row}' is read.")
                self._lines.check_row(step.stress()[0])
            held = {} if isinstance(step, WaitStep) else dict(step.held)
            if other := held.keys() - {self._profile.gate}:
                raise Refused(f"In an array, a step can hold the gate, and not '{min(other)}'.")
        self._dose_between_reads(sequence)
        super().check(sequence)

    def prepare(self, load: Load) -> None:
        dose = sum(self._dose(phrase.steps) * repeats for phrase, repeats in load.piece.phrases)
        self._cell.mind_neighbours(dose, on_all=self._lines.wiring.scheme == "V/3")
        self._lines.connect(pulsed=True)

    def _dose(self, steps: Collection[Step]) -> float:
        return sum(
            self._pulser.dose(
                PulseTrain(s.terminal, s.amplitude, s.width, s.count, s.period, s.edge)
            )
            for s in steps
            if isinstance(s, PulseStep)
        )

    def _dose_between_reads(self, sequence: Sequence) -> float:
        """The most, where no neighbour can be looked at. Each pulse is checked on the way."""
        doses = {step: self._dose([step]) for step in sequence.distinct}
        most = total = 0.0
        for step in tuple(sequence.steps) * min(sequence.repeats, 2):
            total = 0.0 if isinstance(step, ReadStep) else total + doses[step]
            if total > 1 and total > doses[step]:
                raise Refused("These pulses would disturb other cells before any could be read.")
            most = max(most, total)
        return most

    def _capacity(self, sequence: Sequence, peaks: Mapping[str, float]) -> Capacity:
        capacity = super()._capacity(sequence, peaks)
        if self._profile.has_selector:
            return capacity
        reads = capacity.reads // _WINDOWS
        if dose := self._dose_between_reads(sequence):
            reads = min(reads, max(int(_DOSE_IN_A_LOAD / dose), 1))
        return capacity._replace(reads=reads)

    def _shapes(self, shortest: float, meters: Collection[FastMeter]) -> StepShapes:
        return CellShapes(shortest, meters, self._lines, self._pulser)

    def _peaks(self, sequence: Sequence) -> dict[str, float]:
        """Every line with a pulse channel takes part. A gate does only if the steps name it."""
        peaks = super()._peaks(sequence)
        channel_of(self._terminals, self._column, "pulser")
        if OTHER_GATES in self._terminals:
            channel_of(self._terminals, OTHER_GATES, "pulser")
        highest = max(peaks.get(name, 0.0) for name in (self._row, self._column))
        others = [name for name in self._lines.pulsed if name != self._profile.gate]
        return peaks | dict.fromkeys(others, highest)

    def _meters(self, sequence: Sequence, peaks: Mapping[str, float]) -> dict[str, FastMeter]:
        reads = sequence.reads
        if sequence.read_terminal is None or not isinstance(reads, FastReads):
            return {}
        one = lone_range(reads)
        wanted = {self._column: one, self._row: one * len(self._lines.wiring.columns)}
        if self._profile.has_selector:
            wanted = {self._row: one}
        return self._covering(wanted, peaks, reads.current_range)

    def _readings(self, load: Load, reads: PatternReads) -> Readings:
        row, column = self._row, self._column
        times, given = reads.start + load.pattern.read_times(), np.array(load.piece.read_voltages)
        if self._profile.has_selector:
            back = self._sequencer.meter(column, load.meters[row].full_scale, 0.0).resistance
            drop = (load.meters[row].resistance + back) * np.nan_to_num(reads.current[row])
            return flagged(times, given - drop, row, reads.current[row])
        # Taking off the window at 0 V also removes the offsets of sources and meters.
        (in_row, row_probed), (in_column, column_probed) = (
            (each[:, 1:] - each[:, :1]).T
            for each in (reads.current[name].reshape(-1, _WINDOWS) for name in (row, column))
        )
        series = self._lines.disturb.series_resistance
        to_row, to_column = load.meters[row].resistance + series, load.meters[column].resistance
        on_row, on_column = given - to_row * in_row, -to_column * in_column
        row_in_probe = -to_row * row_probed
        column_in_probe = -given / len(self._lines.wiring.rows) - to_column * column_probed
        # In both reads the column's current is: its conductance × its voltage − cell × the row's.
        cell = (column_probed * on_column - in_column * column_in_probe) / (
            on_row * column_in_probe - row_in_probe * on_column
        )
        current = cell * (on_row - on_column)
        voltage = np.where(np.isnan(current), given, on_row - on_column + series * current)
        return flagged(times[1::_WINDOWS], voltage, row, current)
