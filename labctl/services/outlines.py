"""The voltages of a procedure's plan, as lines to draw."""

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
from instruments.core.sequences import PulseStep, Sequence, SmuReads, WaitStep

_MOST_STEPS = 200
_MOST_PULSES = 8

Line = tuple[Floats, Floats]  # times and voltages


class Outline(NamedTuple):
    """A read takes milliseconds and a pulse nanoseconds, so each request gets the same width:
    request n is drawn from n to n + 1, and `durations` gives its true length."""

    lines: dict[str, Line]
    durations: list[float]


def outline(plan: Iterable[Request]) -> Outline:
    parts: dict[str, list[Line]] = {}
    held: dict[str, float] = {}
    durations: list[float] = []
    for request, gates in _singly(plan):
        if isinstance(request, Bias):
            held[request.terminal] = request.voltage
            continue
        lines = _lines(request)
        length = max(times[-1] for times, _ in lines.values())
        lines = {name: _line([0, length], [v, v]) for name, v in (held | gates).items()} | lines
        for terminal, (times, volts) in lines.items():
            placed = len(durations) + 0.05 + 0.9 * times / (length or 1)
            parts.setdefault(terminal, []).append((placed, volts))
        durations.append(float(length))
    for terminal in held.keys() - parts.keys():
        parts[terminal] = [_line([0, 1], [held[terminal]] * 2)]
    joined = {
        terminal: (np.concatenate([t for t, _ in lines]), np.concatenate([v for _, v in lines]))
        for terminal, lines in parts.items()
    }
    return Outline(joined, durations)


def _singly(plan: Iterable[Request]) -> Iterator[tuple[Request, dict[str, float]]]:
    """Each different step of a sequence stands as a request, with the terminals that it holds."""
    for request in plan:
        if not isinstance(request, Sequence):
            yield request, {}
            continue
        for step in request.distinct:
            if isinstance(step, PulseStep):
                timing = step.width, step.count, step.period
                yield PulseTrain(step.terminal, step.amplitude, *timing), dict(step.held)
            elif not isinstance(step, WaitStep):
                reads, time = request.reads, step.duration
                if isinstance(reads, SmuReads):
                    time = reads.delay + reads.integration
                read = Spot(
                    step.terminal, step.voltage, 0.0, 0.0, (), Acquisition(integration=time)
                )
                yield read, dict(step.held)


def _line(times: ArrayLike, volts: ArrayLike) -> Line:
    return np.asarray(times, float), np.asarray(volts, float)


def _steps(levels: ArrayLike, lengths: ArrayLike) -> Line:
    """From 0 V through the levels, and back."""
    volts = np.asarray(levels, float)
    ends = np.cumsum(np.broadcast_to(np.asarray(lengths, float), volts.shape))
    return np.repeat(np.r_[0, ends], 2), np.r_[0, np.repeat(volts, 2), 0]


def _lines(request: Request) -> dict[str, Line]:
    match request:
        case Waveform():
            return {name: _line(request.times, volts) for name, volts in request.levels.items()}
        case Sweep():
            line = _staircase(request)
        case Spot():
            line = _steps([request.voltage], request.delay + request.acquisition.integration)
        case Sampling():
            line = _steps([request.voltage], request.hold + request.interval * request.count)
        case PulseTrain() | ArrayPulses():
            period = getattr(request, "period", None) or 2 * request.width
            count = min(request.count, _MOST_PULSES)
            line = _steps(
                [request.amplitude, 0] * count, [request.width, period - request.width] * count
            )
        case ImpedanceSweep() if request.further_biases:
            line = _steps(list(request.biases[:_MOST_STEPS]), max(request.hold, 0.01))
        case ImpedanceSweep():
            turns = np.linspace(0, 3, 91)
            sine = request.bias + request.rms * 2**0.5 * np.sin(2 * np.pi * turns)
            line = _line(np.r_[0, turns, 3] / request.frequencies[0], np.r_[0, sine, 0])
        case _:
            return {s.terminal: _steps([s.low, s.high], 0.5) for s in request.stress()}
    return {request.terminal: line}


def _staircase(sweep: Sweep) -> Line:
    levels = np.linspace(sweep.start, sweep.stop, min(sweep.points, _MOST_STEPS))
    merged = sweep.points / len(levels)
    levels = np.r_[levels, levels[::-1]] if sweep.double else levels
    if (pulse := sweep.pulse) is None:
        return _steps(levels, merged * (sweep.delay + sweep.acquisition.integration))
    with_base = np.column_stack([levels, np.full(len(levels), pulse.base)]).ravel()
    return _steps(
        with_base, merged * np.tile([pulse.width, pulse.period - pulse.width], len(levels))
    )
