"""Draws the steps of a sequence as the corners of a waveform."""

from collections.abc import Collection, Iterable, Mapping
from itertools import takewhile
from typing import NamedTuple

from instruments.core.errors import Refused
from instruments.core.patterns import FastMeter, PatternLoop
from instruments.core.requests import Waveform
from instruments.core.sequences import PulseStep, ReadStep, Step, WaitStep
from instruments.core.units import format_quantity

_TICKS = 1e8  # in a second: pulse units time their corners on a 10 ns grid
_HELD_EDGE, _HELD_LEAD = 20, 50  # ticks in which a held terminal rises, and then settles
_READ_EDGE = 0.01  # of the read
_LONGEST_READ_EDGE = 100  # ticks; a slower ramp to a small voltage is below a PMU's least slope
_LEAST_WINDOW = 0.1  # of the read


class Slope(NamedTuple):
    """A straight line to these levels, with the other terminals at 0 V."""

    ticks: int
    levels: Mapping[str, float]
    window: int = 0  # the ticks at its end in which the current is read


class StepShapes:
    def __init__(self, shortest: float, meters: Collection[FastMeter] = ()) -> None:
        """`shortest` is the source's briefest segment."""
        self._shortest = _ticks(shortest)
        self._settling = max((meter.settling for meter in meters), default=0.0)
        self._rest = _ticks(max((meter.rest for meter in meters), default=0.0))

    def lines(self, step: Step) -> list[Slope]:
        """One pulse of a step that has several."""
        if isinstance(step, WaitStep):
            return self._resting(_ticks(step.duration))
        held = dict(step.held)
        own, gap = self._pulse(step) if isinstance(step, PulseStep) else (self._read(step), [])
        if not held:
            return own + gap
        edge, lead = (max(ticks, self._shortest) for ticks in (_HELD_EDGE, _HELD_LEAD))
        inside = [line._replace(levels={**held, **line.levels}) for line in own]
        return [
            Slope(edge, held),
            Slope(lead, held),
            *inside,
            Slope(lead, held),
            Slope(edge, {}),
            *gap,
        ]

    def unrolled(self, steps: Iterable[Step]) -> list[Slope]:
        lines: list[Slope] = []
        for step in steps:
            rests = self._rest if isinstance(step, ReadStep) else 0
            at_zero = [line.ticks for line in takewhile(lambda x: not x.levels, reversed(lines))]
            lines += self._resting(rests - sum(at_zero[:-1]))  # the earliest is a falling edge
            lines += self.lines(step) * pulses_in(step) + self._resting(rests)
        return lines

    def _resting(self, ticks: int) -> list[Slope]:
        return [Slope(max(ticks, self._shortest), {})] if ticks > 0 else []

    def _pulse(self, step: PulseStep) -> tuple[list[Slope], list[Slope]]:
        width, edge = _ticks(step.width), max(_ticks(step.edge), self._shortest)
        gap = _ticks(step.period) - width - edge if step.period else width
        if width - edge < self._shortest:
            least = format_quantity((edge + self._shortest) / _TICKS, "s")
            raise Refused(f"The edge leaves a pulse no flat top. Make it at least {least} wide.")
        if gap < self._shortest:
            least = format_quantity((width + edge + self._shortest) / _TICKS, "s")
            raise Refused(f"A pulse must end before the next starts. Its period needs {least}.")
        top = {step.terminal: step.amplitude}
        return [Slope(edge, top), Slope(width - edge, top), Slope(edge, {})], [Slope(gap, {})]

    def _read(self, step: ReadStep) -> list[Slope]:
        """The window is the second half, or what is left once the meter has settled."""
        length = _ticks(step.duration)
        edge = max(min(round(_READ_EDGE * length), _LONGEST_READ_EDGE), self._shortest)
        window = min(length // 2, length - edge - _ticks(self._settling))
        if window < max(_LEAST_WINDOW * length, self._shortest):
            raise Refused(
                f"A read of {format_quantity(step.duration, 's')} is over before the current range "
                f"has settled, which takes {format_quantity(self._settling, 's')}. Raise "
                "device.read.time in the bench file."
            )
        top = {step.terminal: step.voltage}
        return [Slope(edge, top), Slope(length - edge, top, window), Slope(edge, {})]


def pulses_in(step: Step) -> int:
    """How many times the step's lines are played."""
    return step.count if isinstance(step, PulseStep) else 1


def seconds(lines: Iterable[Slope]) -> float:
    return sum(line.ticks for line in lines) / _TICKS


def as_loop(lines: Iterable[Slope], repeats: int, terminals: Iterable[str]) -> PatternLoop:
    """Neighbouring rests at 0 V become one segment."""
    corners: list[tuple[int, Mapping[str, float]]] = [(0, {})]
    windows, resting = [], False
    for line in lines:
        end, rests = corners[-1][0] + line.ticks, not (line.levels or corners[-1][1])
        if rests and resting:
            corners.pop()
        corners.append((end, line.levels))
        resting = rests
        if line.window:
            windows.append(((end - line.window) / _TICKS, end / _TICKS))
    levels = {name: tuple(float(at.get(name, 0.0)) for _, at in corners) for name in terminals}
    times = tuple(tick / _TICKS for tick, _ in corners)
    return PatternLoop(Waveform(times, levels, repeats), tuple(windows))


def _ticks(seconds: float) -> int:
    return round(seconds * _TICKS)
