"""The voltages of a run's requests, as lines to draw."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from instruments.core.requests import (
    Acquisition,
    ArrayPulses,
    Bias,
    ImpedanceSweep,
    PulseTrain,
    Request,
    Sampling,
    Spot,
    Sweep,
    Waveform,
)
from instruments.core.roles import Floats
from instruments.core.sequences import PulseStep, ReadStep, Sequence, SmuReads

WIDEST = 160  # steps of a pulse or a read; more would run together
_SWEEP_WIDTH = 24
_MOST_STAIRS = 200
_MOST_PULSES = 8  # of a burst
_MOST_REPEATS = 4

Line = tuple[Floats, Floats]  # times and voltages


class OutlinePart(NamedTuple):
    """One request, or one step of a sequence."""

    kind: str  # "pulses", "reads", "waves", or "sweeps" for all that a meter paces
    middle: float  # where it is drawn
    duration: float  # of one of its pulses, if it is a burst
    pulses: int = 1


class Outline(NamedTuple):
    """A read takes milliseconds and a pulse nanoseconds, so time is not to scale, and waits are
    left out. Equal steps are drawn equal, and a longer pulse wider."""

    lines: dict[str, Line]
    stretches: list[OutlinePart]
    goes_on: bool = False  # there is more than is drawn
    in_order: bool = True  # if not, these are the extremes that the procedure has declared


def outline(requests: Iterable[Request]) -> Outline:
    steps, goes_on = _first_steps(requests)
    if (period := _period(steps)) * _MOST_REPEATS < len(steps) and goes_on:
        steps = steps[: period * _MOST_REPEATS]
    widths = sorted({step.width for step, _ in steps if isinstance(step, PulseTrain | ArrayPulses)})
    parts: dict[str, list[Line]] = {}
    stretches, start = list[OutlinePart](), 0.0
    for request, held in steps:
        room, lines = width_of(request), _lines(request)
        length = max(times[-1] for times, _ in lines.values()) or 1.0
        kind = {Spot: "reads", Waveform: "waves"}.get(type(request), "sweeps")
        stretch = OutlinePart(kind, start + room / 2, length)
        if isinstance(request, PulseTrain | ArrayPulses):
            lines, length = {request.terminal: _burst(request, widths)}, room
            stretch = OutlinePart("pulses", stretch.middle, request.width, int(request.count))
        margin = 0.0 if stretch.kind == "pulses" else 0.2
        for terminal, volts in held.items():
            if terminal not in lines:
                parts.setdefault(terminal, []).append(_line([start, start + room], [volts] * 2))
        for terminal, (times, levels) in lines.items():
            placed = start + margin + (room - 2 * margin) * times / length
            parts.setdefault(terminal, []).append((placed, levels))
        stretches.append(stretch)
        start += room
    joined = {
        terminal: (np.concatenate([t for t, _ in lines]), np.concatenate([v for _, v in lines]))
        for terminal, lines in parts.items()
    }
    biased = {terminal: line for terminal, line in joined.items() if line[1].any()}
    return Outline(biased or joined, stretches, goes_on)


def width_of(request: Request) -> int:
    """The room that it gets, where a pulse or a read gets 1."""
    match request:
        case Bias():
            return 0
        case Sequence():
            return sum(width_of(step) for step, _ in _steps_of(request))
        case PulseTrain() | ArrayPulses():
            return min(int(request.count), _MOST_PULSES)
        case Waveform():
            return min(math.ceil(len(request.times) / 6) * _repeats(request), _SWEEP_WIDTH)
        case Spot() | Sweep(points=1):
            return 1
    return _SWEEP_WIDTH


def _first_steps(
    requests: Iterable[Request],
) -> tuple[list[tuple[Request, dict[str, float]]], bool]:
    """Each with the other terminals' voltages, and whether any are left out."""
    steps: list[tuple[Request, dict[str, float]]] = []
    held: dict[str, float] = {}
    width = 0
    for request in requests:
        if isinstance(request, Bias):
            held[request.terminal] = request.voltage
            continue
        for step, gates in _steps_of(request) if isinstance(request, Sequence) else [(request, {})]:
            if width >= WIDEST:
                return steps, True
            held = dict.fromkeys(gates, 0.0) | held  # where they return to
            steps.append((step, held | gates))
            width += width_of(step)
        if isinstance(request, Sequence | Waveform) and request.repeats > _MOST_REPEATS:
            return steps, True
    if held and not steps:
        terminal, volts = max(held.items(), key=lambda each: abs(each[1]))
        steps.append((Spot(terminal, volts, 0.0), held))
    return steps, False


def _period(steps: list[tuple[Request, dict[str, float]]]) -> int:
    """How many steps make one cycle. All of them, if they do not repeat."""
    count = len(steps)
    return next((n for n in range(1, count) if steps[n:] == steps[:-n]), count)


def _repeats(request: Sequence | Waveform) -> int:
    return min(int(request.repeats), _MOST_REPEATS)


def _steps_of(sequence: Sequence) -> Iterator[tuple[Request, dict[str, float]]]:
    """Each step stands as a request, with the terminals that it holds."""
    for step in sequence.steps[: 4 * WIDEST] * _repeats(sequence):
        if isinstance(step, PulseStep):
            timing = step.width, step.count, step.period
            yield PulseTrain(step.terminal, step.amplitude, *timing), dict(step.held)
        elif isinstance(step, ReadStep):
            reads, time = sequence.reads, step.duration
            if isinstance(reads, SmuReads):
                time = reads.delay + reads.integration
            read = Spot(step.terminal, step.voltage, 0.0, 0.0, (), Acquisition(integration=time))
            yield read, dict(step.held)


def _line(times: ArrayLike, volts: ArrayLike) -> Line:
    return np.asarray(times, float), np.asarray(volts, float)


def _stairs(levels: ArrayLike, lengths: ArrayLike) -> Line:
    """From 0 V through the levels, and back."""
    volts = np.asarray(levels, float)
    ends = np.cumsum(np.broadcast_to(np.asarray(lengths, float), volts.shape))
    return np.repeat(np.r_[0, ends], 2), np.r_[0, np.repeat(volts, 2), 0]


def _burst(request: PulseTrain | ArrayPulses, widths: list[float]) -> Line:
    """`widths` are those of all the pulses that are drawn, from the shortest up."""
    decades = np.log10([widths[0], widths[-1], request.width])
    share = np.interp(decades[2], decades[:2], (0.25, 0.75)) if len(widths) > 1 else 0.5
    count, gap = width_of(request), (1 - share) / 2
    return _stairs([0, request.amplitude, 0] * count, [gap, share, gap] * count)


def _lines(request: Request) -> dict[str, Line]:
    match request:
        case Waveform():
            count, period = _repeats(request), request.times[-1]
            times = np.add.outer(period * np.arange(count), request.times).ravel()
            return {name: _line(times, np.tile(v, count)) for name, v in request.levels.items()}
        case Sweep():
            line = _staircase(request)
        case Spot():
            line = _stairs([request.voltage], request.delay + request.acquisition.integration)
        case Sampling():
            line = _stairs([request.voltage], request.hold + request.interval * request.count)
        case ImpedanceSweep() if request.further_biases:
            line = _stairs(list(request.biases[:_MOST_STAIRS]), max(request.hold, 0.01))
        case ImpedanceSweep():
            turns = np.linspace(0, 3, 91)
            sine = request.bias + request.rms * 2**0.5 * np.sin(2 * np.pi * turns)
            line = _line(np.r_[0, turns, 3] / request.frequencies[0], np.r_[0, sine, 0])
        case _:
            return {s.terminal: _stairs([s.low, s.high], 0.5) for s in request.stress()}
    return {request.terminal: line}


def _staircase(sweep: Sweep) -> Line:
    levels = np.linspace(sweep.start, sweep.stop, min(sweep.points, _MOST_STAIRS))
    merged = sweep.points / len(levels)
    levels = np.r_[levels, levels[::-1]] if sweep.double else levels
    if (pulse := sweep.pulse) is None:
        return _stairs(levels, merged * (sweep.delay + sweep.acquisition.integration))
    with_base = np.column_stack([levels, np.full(len(levels), pulse.base)]).ravel()
    return _stairs(
        with_base, merged * np.tile([pulse.width, pulse.period - pulse.width], len(levels))
    )
