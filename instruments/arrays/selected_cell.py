"""The selected cell of an array, as if it were alone under the probes.

These roles stand between the guards and the drivers. The guards check what the selected cell is
given, and no other cell ever has more across it.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TypeVar

import numpy as np

from instruments.arrays.disturb import LONGEST_DC
from instruments.arrays.half_select import HalfSelect
from instruments.arrays.lines import ArrayLines, Selection, cell_read, confirm_held
from instruments.core.clock import Clock
from instruments.core.errors import Refused
from instruments.core.requests import (
    Bias,
    PulseRequest,
    PulseTrain,
    Sampling,
    SmuRequest,
    Spot,
    Sweep,
    Waveform,
)
from instruments.core.roles import LIMITING, Flags, Floats, Pulser, Readings, Smu, Status

Measurement = TypeVar("Measurement", Spot, Sweep, Sampling)

_ON_THE_BUS = 0.1  # seconds, about, for which commands keep a level on beyond its reading


class CellSmu:
    """The row is driven. The current is taken and limited at the column, where none sneaks in."""

    def __init__(self, smu: Smu, lines: ArrayLines, clock: Clock) -> None:
        self._smu = smu
        self._lines = lines
        self._clock = clock
        self._row, self._column = lines.profile.drive, lines.profile.reference

    def check(self, request: SmuRequest) -> None:
        stress = request.stress()[0]
        if request.terminal not in (self._row, self._lines.profile.gate) and (
            stress.low or stress.high
        ):
            raise Refused(f"In an array, '{request.terminal}' follows '{self._row}'. Bias that.")
        if self._needs_half_select(request):
            for voltage in (stress.low, stress.high):
                self._lines.disturb.check_half_select(voltage)
        elif request.terminal == self._row and self._lines.profile.has_selector:
            self._lines.check_row(stress)
        elif request.terminal == self._row:
            self._lines.disturb.check_whole_row(stress)
            if not isinstance(request, Bias):
                self._lines.disturb.check_duration(stress, _duration(request))
        self._smu.check(request)

    def bias(self, *biases: Bias) -> None:
        for bias in biases:
            on_row = bias.terminal == self._row
            if bias.voltage:
                self._lines.connect(bias.compliance if on_row else None)
            if bias.terminal == self._column:
                self._lines.rest({self._column: bias.compliance})
            elif on_row:
                with self._shutting_others(bias.voltage):
                    self._smu.bias(self._for_row(bias))
                    self._lines.row_level = bias.voltage
            else:
                self._smu.bias(bias)

    def spot(self, request: Spot) -> Readings:
        self._mind_dc(request)
        if self._needs_half_select(request):
            return self._half_selecting(request)
        (reading,) = self._measuring(request, lambda prepared: iter([self._smu.spot(prepared)]))
        return reading

    def sweep(self, request: Sweep) -> Iterator[Readings]:
        if self._needs_half_select(request):
            return self._point_by_point(request)
        self._mind_dc(request)
        return self._measuring(request, self._smu.sweep)

    def sample(self, request: Sampling) -> Iterator[Readings]:
        self._mind_dc(request)
        return self._measuring(request, self._smu.sample)

    def mind_neighbours(self, dose: float, *, on_all: bool = False) -> None:
        """Read the unselected cells on which this dose would be one too many."""
        lines = self._lines
        if dose and lines.selection and not lines.wiring.gates:
            rows, column = lines.selection
            lines.neighbours.admit(rows[0], column, dose, self._read_other, on_all=on_all)

    def _measuring(
        self, request: Measurement, measure: Callable[[Measurement], Iterator[Readings]]
    ) -> Iterator[Readings]:
        prepared, on_row = self._prepare(request), request.terminal == self._row
        with self._shutting_others(request.stress()[0].low if on_row else 0.0):
            yield from (self._of_cell(block, request) for block in measure(prepared))
            self._lines.row_level *= not on_row

    @contextmanager
    def _shutting_others(self, lowest: float) -> Iterator[None]:
        """Unselected gates go down before the row does, and come up after it."""
        self._lines.shut_other_gates(min(lowest, self._lines.row_level))
        yield
        self._lines.shut_other_gates(self._lines.row_level)

    def _mind_dc(self, request: Spot | Sweep | Sampling) -> None:
        seconds = _duration(request) + _ON_THE_BUS
        self.mind_neighbours(self._lines.disturb.dc_dose(request.stress()[0], seconds))

    def _read_other(self, cell: int) -> float:
        lines, request = self._lines, cell_read(self._lines.profile)
        self._clock.check_stop()
        self._smu.bias(Bias(self._row, 0.0, request.compliance))  # before the relays move
        row, column = divmod(cell, len(lines.wiring.columns))
        chosen, lines.selection = lines.selection, Selection((row,), column)
        try:
            current = self.spot(request).current[self._row][0]
        finally:
            lines.selection = chosen
        return float(
            request.compliance / abs(request.voltage)
            if np.isnan(current)
            else current / request.voltage
        )

    def _needs_half_select(self, request: SmuRequest) -> bool:
        can_step = isinstance(request, Spot) or (isinstance(request, Sweep) and not request.pulse)
        lines = self._lines
        spared = lines.disturb.spares_the_row(request.stress()[0])
        return can_step and not lines.wiring.gates and not spared

    def _for_row(self, bias: Bias) -> Bias:
        """The row's source feeds all its cells."""
        feeds = 1 if self._lines.profile.has_selector else len(self._lines.wiring.columns)
        wanted = bias.compliance * feeds
        return replace(bias, compliance=min(wanted, self._lines.most_current))

    def _prepare(self, request: Measurement) -> Measurement:
        if request.terminal == self._row:
            self._lines.connect(request.compliance)
            row = self._for_row(Bias(self._row, 0.0, request.compliance))
            request = replace(request, compliance=row.compliance)
        else:
            self._lines.connect()
        if request.terminal == self._column:
            self._lines.borrowed()
            return request
        return replace(request, also=tuple(dict.fromkeys((*request.also, self._column))))

    def _of_cell(self, block: Readings, request: Spot | Sweep | Sampling) -> Readings:
        others = (current for name, current in block.current.items() if name != self._row)
        currents = {**block.current, self._row: -np.sum(list(others), axis=0)}
        status = _as_own(block.status) if request.terminal == self._row else block.status
        asked = {name: currents[name] for name in (request.terminal, *request.also)}
        voltage = block.voltage
        if request.terminal == self._row and (series := self._lines.disturb.series_resistance):
            # The row's other cells take their share of the voltage in the resistor.
            voltage = voltage - series * (block.current[self._row] - currents[self._row])
        return Readings(block.time, voltage, asked, status)

    def _point_by_point(self, sweep: Sweep) -> Iterator[Readings]:
        """An analyser sweeps one source, and half-selecting moves two."""
        levels = np.linspace(sweep.start, sweep.stop, sweep.points).round(6).tolist()
        for end in sorted({levels[0], levels[-1]} if len(levels) > 1 else ()):
            # What the neighbours would defeat is refused before the cell has been stressed.
            spot = Spot(sweep.terminal, end, sweep.compliance, acquisition=sweep.acquisition)
            if self._needs_half_select(spot):
                self._half_selecting(spot, survey_only=True)
        for point, level in enumerate(levels + levels[::-1] * sweep.double):
            self._clock.check_stop()
            delay = sweep.delay + sweep.hold * (point == 0)
            reading = self.spot(
                Spot(sweep.terminal, level, sweep.compliance, delay, sweep.also, sweep.acquisition)
            )
            yield reading
            if sweep.stop_on_compliance and reading.status[0] & LIMITING:
                return

    def _half_selecting(self, request: Spot, *, survey_only: bool = False) -> Readings:
        """A cell that reaches its compliance at the half-select voltage is given no more."""
        point = HalfSelect(self._smu, self._lines, request)
        plain = self._smu.spot(self._prepare(point.plain_read()))
        reading = replace(self._of_cell(plain, request), voltage=np.array([request.voltage]))
        if not reading.status[0] & Status.COMPLIANCE.value:
            neighbours = point.survey(plain)
            reading = reading if survey_only else point.read(neighbours)
        return reading


class CellPulser:
    """Lines with a pulse channel are pulsed together. The others hold a DC bias meanwhile."""

    def __init__(self, pulser: Pulser, smu: Smu, cell: CellSmu, lines: ArrayLines) -> None:
        self._pulser = pulser
        self._cell = cell
        self._smu = smu
        self._lines = lines
        self._row, self._column = lines.profile.drive, lines.profile.reference
        shares = lines.shares(centred=bool(lines.terminals[self._column].pulser))
        self._held = {
            name: share
            for name, share in shares.items()
            if not lines.terminals[name].pulser and name != self._row
        }
        self.shares = {name: share for name, share in shares.items() if name not in self._held}

    @property
    def shortest_width(self) -> float:
        return self._pulser.shortest_width

    def check(self, request: PulseRequest) -> None:
        self._pulser.check(self._on_lines(request)[0])

    def fire(self, request: PulseRequest) -> None:
        pulses, biases, dose = self._on_lines(request)
        lines, most = self._lines, self._lines.most_current
        self._cell.mind_neighbours(dose, on_all=lines.wiring.scheme == "V/3")
        lines.connect()
        if biases:
            self._smu.bias(*(Bias(name, level, most) for name, level in biases.items()))
            confirm_held(self._smu.spot(Spot(self._row, 0.0, most, also=tuple(biases))), most)
        on_row = (each.low for each in request.stress() if each.terminal == self._row)
        lines.shut_other_gates(min(on_row, default=lines.row_level))
        self._pulser.fire(pulses)
        lines.shut_other_gates(lines.row_level)
        if not lines.wiring.gates:
            lines.borrowed()
        lines.rest(dict.fromkeys(reversed(biases), most))

    def dose(self, train: PulseTrain) -> float:
        """What other cells get of a train that is played with no line held at a DC bias."""
        _, biases, dose = self._on_lines(train)
        if any(biases.values()):
            raise Refused(f"Fast reads need a pulse channel on '{next(iter(biases))}' too.")
        return dose

    def _on_lines(self, request: PulseRequest) -> tuple[PulseRequest, dict[str, float], float]:
        """What the generator plays, the biases that go with it, and the other cells' dose."""
        lines = self._lines
        named = (self._row, lines.profile.gate or self._column)
        for stress in request.stress():
            if stress.terminal not in named:
                raise Refused(f"In an array, only '{named[0]}' and '{named[1]}' take pulses.")
            if lines.wiring.gates and stress.terminal == self._row:
                lines.check_row(stress)
        if lines.wiring.gates:
            return request, {}, 0.0
        waveform = _as_waveform(request) if isinstance(request, PulseTrain) else request
        zeros = (0.0,) * len(waveform.times)
        row, column = (np.array(waveform.levels.get(name, zeros)) for name in named)
        across = row - column
        low, high = float(across.min()), float(across.max())
        if self._held and low and high:
            raise Refused(
                f"Pulses of both signs need a pulse channel on '{next(iter(self._held))}' too. "
                "Add one in the bench file."
            )
        time_on = waveform.repeats * _time_on(waveform.times, across)
        peaks = [
            lines.disturb.check_pulse(voltage, time_on, self._held | self.shares, self.shares)
            for voltage in {low, high} - {0.0}
        ]
        dose = lines.disturb.dose(max(peaks, default=0.0), time_on)
        levels = {name: tuple((share * across).tolist()) for name, share in self.shares.items()}
        biases = {name: share * (low or high) for name, share in self._held.items()}
        if any(biases.values()):
            dose += (waveform.repeats * waveform.times[-1] + _ON_THE_BUS) / LONGEST_DC
        return replace(waveform, levels=levels), biases, dose


def _as_own(status: Flags) -> Flags:
    """The column's compliance is the cell's, and the row's is that of other cells."""
    limiting = status & LIMITING
    swapped: Flags = status ^ limiting | (limiting >> 1 | limiting << 1) & LIMITING
    return swapped


def _duration(request: Spot | Sweep | Sampling) -> float:
    if isinstance(request, Sampling):
        return request.hold + request.count * request.interval
    reading = request.delay + request.acquisition.integration
    return reading if isinstance(request, Spot) else request.hold + request.readings * reading


def _time_on(times: tuple[float, ...], levels: Floats) -> float:
    """For how long the level is away from 0 V. An edge counts half."""
    on = (levels != 0).astype(float)
    return float(np.diff(times) @ (on[:-1] + on[1:]) / 2)


def _as_waveform(train: PulseTrain) -> Waveform:
    edge, width = train.edge, train.width
    if not 0 < edge < width < (period := train.period or 2 * width + edge) - edge:
        raise Refused("A pulse must be wider than its edge, and end before its period does.")
    levels = (0.0, train.amplitude, train.amplitude, 0.0, 0.0)
    return Waveform((0.0, edge, width, width + edge, period), {train.terminal: levels}, train.count)
