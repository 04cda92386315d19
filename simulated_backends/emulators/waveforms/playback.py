"""Pulse channels driving the circuit, with few solver calls however many samples are taken."""

import bisect
import copy
import itertools
from collections.abc import Generator, Iterable, Mapping
from typing import NamedTuple, Protocol

import numpy as np

from simulated_backends.circuit.charging import at_both_ends, conserving_current
from simulated_backends.circuit.repetition import (
    USUAL_PACE,
    Segment,
    Stretches,
    StretchPace,
    edge_weights,
)
from simulated_backends.circuit.sample import Circuit, PortState
from simulated_backends.emulators.own_ports import whole
from simulated_backends.emulators.waveforms.metering import Knots, WaveformMeter
from simulated_backends.emulators.waveforms.shapes import TICK, Cycle, MeasuringWindow, Shape

Playing = Generator[float, float, None]
"""Takes time. It yields the seconds it needs next, and is sent how many have passed."""

_MEASURED_PACE = StretchPace(one_by_one=128, share=1 / 16, growth=0)
_LONGEST_WHOLE_PERIOD = 10e-3  # a longer one is played piece by piece, so that an abort can cut it
_KNOTS_IN_A_RAMP = 16
_KNOTS_IN_A_MEAN = 8
_STRAIGHT = 0.03  # how far a current may leave its line, as a share of itself
_PATIENCE = 60  # solver calls after which that share has doubled
_MOST_CALLS = 400  # in one piece; after them no step is taken back


class Piece(NamedTuple):
    """A part of a period in which no channel turns a corner and no window opens or closes."""

    start: int
    stop: int
    ramps: dict[int, tuple[float, float]]  # of the channels whose relays are closed
    windows: dict[int, MeasuringWindow]
    weight: float = 1.0  # how finely the circuit is to follow it

    @property
    def duration(self) -> float:
        return (self.stop - self.start) * TICK

    def height_between(self, first: float, last: float) -> float:
        """The highest level between two shares of the piece, as a share of its own highest.

        The circuit sizes its steps by the level, so the foot of a ramp would get far finer ones.
        """
        ramps = self.ramps.values()
        peak = max((abs(level) for ramp in ramps for level in ramp), default=0.0)
        within = (abs(a + (b - a) * share) for a, b in ramps for share in (first, last))
        return max(within) / peak if peak else 1.0


class PulseOutputs(Protocol):
    """An instrument's pulse channels, and their way to the circuit."""

    circuit: Circuit

    def port(self, channel: int) -> str: ...

    def reaches(self, port: str) -> bool: ...

    def hold(self, channel: int, level: float | None) -> None:
        """Step a channel to a level, or open its relay."""


def _ramp(shape: Shape, start: int, stop: int) -> tuple[float, float] | None:
    """A channel that has ended keeps its last level."""
    n = bisect.bisect_right(shape.times, start) - 1
    if n == len(shape.closed):
        return (shape.levels[n], shape.levels[n]) if shape.closed[-1] else None
    (began, ends), (first, last) = shape.times[n : n + 2], shape.levels[n : n + 2]
    before, after = (first + (last - first) * ((t - began) / (ends - began)) for t in (start, stop))
    return (before, after) if shape.closed[n] else None


def _pieces(cycle: Cycle, measured: bool) -> list[Piece]:
    shapes = cycle.shapes
    windows = {c: shape.windows for c, shape in shapes.items() if measured}
    cuts = {time for shape in shapes.values() for time in shape.times}
    cuts |= {time for each in windows.values() for w in each for time in (w.start, w.stop)}
    pieces = []
    for start, stop in itertools.pairwise(sorted(cuts)):
        ramps = {c: ramp for c, shape in shapes.items() if (ramp := _ramp(shape, start, stop))}
        inside = {}
        for channel, each in windows.items():
            n = bisect.bisect_right(each, start, key=lambda window: window.stop)
            if n < len(each) and each[n].start <= start:
                inside[channel] = each[n]
        pieces.append(Piece(start, stop, ramps, inside))
    segments = [
        Segment(each.duration, {str(c): b for c, (a, b) in each.ramps.items() if a != b})
        for each in pieces
    ]
    return [
        each if each.windows else each._replace(weight=weight)
        for each, weight in zip(pieces, edge_weights(segments), strict=True)
    ]


def _knots(times: list[float], states: list[PortState]) -> Knots:
    conduction = [each.current - each.charging for each in states]
    current = conserving_current(times, conduction, [each.charging for each in states[1:]])
    voltage = at_both_ends([each.voltage for each in states])
    return Knots(np.array(at_both_ends(times)), np.array(voltage), np.array(current))


class Playback:
    """Long loops go by in stretches, of which only the last period is measured."""

    def __init__(self, outputs: PulseOutputs, digitisers: Mapping[int, WaveformMeter]) -> None:
        self._outputs, self._digitisers = outputs, digitisers
        self._elapsed = 0
        self._last = [PortState(0.0, 0.0, False)] * len(digitisers)

    def play(self, cycles: Iterable[Cycle]) -> Playing:
        for cycle in cycles:
            yield from self._loop(cycle)

    def _loop(self, cycle: Cycle) -> Playing:
        pieces, period = _pieces(cycle, measured=True), cycle.period
        measured = any(piece.windows for piece in pieces)
        works_relays = any(piece.ramps.keys() != pieces[0].ramps.keys() for piece in pieces)
        # A stretch cannot work the relays, and each such reading must show its own cycle.
        one_by_one = works_relays or any(
            window.spot and not shape.averaged
            for shape in cycle.shapes.values()
            for window in shape.windows
        )
        whole = not (self._digitisers or works_relays) and period * TICK <= _LONGEST_WHOLE_PERIOD
        stretches = Stretches(self._outputs.circuit, _MEASURED_PACE if measured else USUAL_PACE)
        unmeasured = _pieces(cycle, measured=False)
        done = 0
        while done < cycle.loops:
            self._hold(cycle, pieces[0])
            count = 1
            if not one_by_one and (most := stretches.longest(done + cycle.played_before)) > 1:
                passed = yield 0.0
                count = max(int(min(most, cycle.loops - done, passed / TICK / period)), 1)
            skipped = count - measured if count > 1 else int(whole)
            if skipped:
                if count == 1:
                    yield period * TICK
                segments = [Segment(each.duration, self._targets(each, 1.0)) for each in unmeasured]
                stretches.play(segments, skipped)
            if skipped < count:
                yield from self._period(cycle, pieces, count)
            done += count
            self._elapsed += count * period
        for digitiser in self._digitisers.values():
            digitiser.end_cycle(cycle.loops)
        for channel, shape in cycle.shapes.items():
            self._outputs.hold(channel, shape.levels[-1])

    def _period(self, cycle: Cycle, pieces: list[Piece], stands_for: int) -> Playing:
        origin = self._elapsed + (stands_for - 1) * cycle.period
        for channel, digitiser in self._digitisers.items():
            digitiser.begin_period(origin, stands_for, cycle.shapes[channel].averaged)
        for piece in pieces:
            self._hold(cycle, piece)
            yield piece.duration
            times, values = self._trace(piece)
            for n, (channel, digitiser) in enumerate(self._digitisers.items()):
                knots = _knots(times, [each[n] for each in values])
                digitiser.follow(piece.start, piece.stop, knots, piece.windows.get(channel))
        for digitiser in self._digitisers.values():
            digitiser.end_period(cycle.period)

    def _hold(self, cycle: Cycle, piece: Piece) -> None:
        for channel in cycle.shapes:
            self._outputs.hold(channel, piece.ramps[channel][0] if channel in piece.ramps else None)

    def _targets(self, piece: Piece, share: float) -> dict[str, float]:
        """Where the ramps that reach the circuit stand, some way through a piece."""
        return {
            port: first + (last - first) * share
            for channel, (first, last) in piece.ramps.items()
            if first != last and self._outputs.reaches(port := self._outputs.port(channel))
        }

    def _advance(self, piece: Piece, start: float, stop: float) -> list[PortState]:
        """What each digitiser then sees. One that is cut off sees its own level."""
        share, seen = stop / piece.duration, []
        weight = piece.weight * piece.height_between(start / piece.duration, share)
        states = self._outputs.circuit.run(stop - start, self._targets(piece, share), weight)
        for channel in self._digitisers:
            if (state := states.get(self._outputs.port(channel))) is None:
                first, last = piece.ramps.get(channel, (0.0, 0.0))
                state = PortState(first + (last - first) * share, 0.0, False)
            seen.append(state)
        return seen

    def _trace(self, piece: Piece) -> tuple[list[float], list[list[PortState]]]:
        """Play a piece. Gives the times of its knots, and what `_advance` gave at each."""
        length = piece.duration
        sloped = any(first != last for first, last in piece.ramps.values())
        finest = min(
            (
                length / _KNOTS_IN_A_MEAN if w.spot else self._digitisers[c].interval * TICK / 2
                for c, w in piece.windows.items()
            ),
            default=length,
        )
        times = [0.0, min(finest, length)]
        first = self._advance(piece, *times)
        values = [self._last if sloped else first, first]
        if times[-1] < length:
            longest = max(length / _KNOTS_IN_A_RAMP, finest) if sloped else length
            self._refine(piece, times, values, finest, longest)
        self._last = values[-1]
        return times, values

    def _refine(
        self,
        piece: Piece,
        times: list[float],
        values: list[list[PortState]],
        finest: float,
        longest: float,
    ) -> None:
        """Add knots to the end of the piece, taking back any step in which a current bends."""
        circuit, length = whole(self._outputs.circuit), piece.duration
        bounds = [each.discernible() for each in self._digitisers.values()]
        step, calls, slopes = longest, 0, [0.0] * len(bounds)
        while (now := times[-1]) < length:
            calls += 1
            until = length if now + step > length - finest / 4 else now + step
            saved, energy = copy.copy(circuit), circuit.cost.energy
            saved.drives = dict(circuit.drives)
            reached = self._advance(piece, now, until)
            share = _STRAIGHT * (1 + (calls / _PATIENCE) ** 2)
            bent, new_slopes = False, []
            for n, (least, most) in enumerate(bounds):
                before, after = (
                    min(max(at[n].current, -most), most) for at in (values[-1], reached)
                )
                off_line = abs(after - before - slopes[n] * (until - now))
                bent |= off_line > share * min(abs(before), abs(after)) + least
                new_slopes.append((after - before) / (until - now))
            if bent and step > finest and calls < _MOST_CALLS:
                vars(circuit).update(vars(saved))
                circuit.cost.energy = energy
                step = max((until - now) / 4, finest)
                continue
            times.append(until)
            values.append(reached)
            step, slopes = min(2 * step, longest), new_slopes
