"""From pulse settings to the cycles that are played, refusing what the card cannot do."""

import bisect
import itertools
import math
from collections.abc import Sequence

from simulated_backends.emulators.k4200.errors import NO_SAMPLE_RATE, UNKNOWN_SEQUENCE, require
from simulated_backends.emulators.k4200.pmu.outputs import SOURCE_RESISTANCE
from simulated_backends.emulators.k4200.settings import (
    AVERAGED_SPOT_MEAN,
    FIXED,
    SPOT_MEAN,
    UNMEASURED,
    WAVEFORM,
    Levels,
    PmuSettings,
    PulseChannel,
    Timing,
)
from simulated_backends.emulators.waveforms.shapes import (
    FASTEST_SAMPLING,
    TICK,
    Cycle,
    MeasuringWindow,
    Shape,
    ticks,
)

MOST_POINTS = 65536
MOST_SEGMENTS = 2048
# By source range: the shortest period, width, and edge, delay or segment.
_SHORTEST = {10.0: (60e-9, 40e-9, 20e-9), 40.0: (500e-9, 250e-9, 50e-9)}
_SEGMENT_GRID = 10e-9
_SLOWEST_RAMP = 362.0  # V/s, known for the 10 V range only
_RELAY_TIME = 25e-6
_SLOWEST_SAMPLING = ticks(1e-3)
_CONVERTER_SAMPLES = 10**6
_SPOT_SAMPLES = 4096
_MOST_UNROLLED = 20_000  # the emulator's own limit, for channels whose loops do not line up


def open_circuit(level: float, load: float, source_range: float) -> float:
    """The level behind the 50 Ω that would put `level` on the declared load."""
    level *= (load + SOURCE_RESISTANCE) / load
    require(abs(level) <= source_range * 1.0001)
    return level


def corners(period: float, timing: Timing, source_range: float) -> list[int]:
    """The width is taken at half height."""
    require(max(map(abs, (period, *timing))) <= 1)
    least_period, least_width, least_edge = map(ticks, _SHORTEST[source_range])
    length, width, rise, fall, delay = map(ticks, (period, *timing))
    require(length >= least_period and width >= least_width and (not delay or delay >= least_edge))
    require(all(least_edge <= edge <= ticks(33e-3) for edge in (rise, fall)))
    edges = (rise + fall) // 2
    require(width > edges and rise <= width and length - delay - width - edges > ticks(40e-9))
    end = delay + width + edges
    return [0, delay, delay + rise, end - fall, end, length]


def pulse(times: list[int], levels: Levels, load: float, source_range: float) -> Shape:
    require(abs(levels[1] - levels[0]) <= source_range * (1 + 1e-9))
    base, top = (open_circuit(level, load, source_range) for level in levels)
    return Shape(times, [base, base, top, top, base, base], [True] * 5)


def _windows(times: list[int], channel: PulseChannel, mode: int) -> list[MeasuringWindow]:
    if mode == UNMEASURED:
        return []
    _, rises, top, falls, base, period = times
    if mode in (SPOT_MEAN, AVERAGED_SPOT_MEAN):
        windows = []
        for first, last in (
            {"H": (top, falls), "L": (base, period)}[n] for n in channel.spot_levels
        ):
            start, stop = (first + int(share * (last - first)) for share in channel.spot_window)
            windows.append(MeasuringWindow(min(start, stop - 1), stop, spot=True))
        return windows
    before, after = (ticks(share * channel.timing.width) for share in channel.waveform_margins)
    return [MeasuringWindow(max(rises - before, 0), min(base + after, period), spot=False)]


def standard(settings: PmuSettings, channels: dict[int, PulseChannel]) -> list[Cycle]:
    """A cycle for each point of the sweep, for each step."""
    shapes, mode = {}, settings.measure_mode
    for number, each in channels.items():
        times = corners(settings.period, each.timing, each.source_range)
        windows = _windows(times, each, mode)
        shapes[number] = [
            pulse(times, levels, each.load, each.source_range)._replace(
                windows=windows, averaged=mode > WAVEFORM
            )
            for levels in each.levels
        ]
    steps, points = (
        {len(each.levels) for each in channels.values() if each.stepped == outer} - {1} or {1}
        for outer in (True, False)
    )
    require(len(steps) == len(points) == 1 and max(steps) * max(points) <= MOST_POINTS)
    # Load-line compensation finds each level by trial, so the sample sees more pulses than asked.
    trials = 3 * any(each.compensated for each in channels.values())
    cycles = []
    for step, point in itertools.product(range(max(steps)), range(max(points))):
        now = {
            n: each[(step if channels[n].stepped else point) % len(each)]
            for n, each in shapes.items()
        }
        if trials:
            cycles.append(Cycle({n: each._replace(windows=()) for n, each in now.items()}, trials))
        cycles.append(Cycle(now, settings.burst))
    return cycles


def _sequence(arrays: dict[str, list[float]], channel: PulseChannel) -> Shape:
    count = len(arrays.get("TIME", ()))
    require(count >= 3 and {"STARTV", "STOPV"} <= arrays.keys())
    require(all(len(values) == count for values in arrays.values()))
    starts, stops, source_range = arrays["STARTV"], arrays["STOPV"], channel.source_range
    require(starts[1:] == stops[:-1])
    durations = [round(time / _SEGMENT_GRID) * ticks(_SEGMENT_GRID) for time in arrays["TIME"]]
    require(min(durations) >= ticks(_SHORTEST[source_range][2]))
    closed = [bool(state) for state in arrays.get("SSR", [1] * count)]
    kinds, opens, closes = (arrays.get(f"MEAS:{n}", [0] * count) for n in ("TYPE", "START", "STOP"))
    times, windows = [0, *itertools.accumulate(durations)], []
    for n, duration in enumerate(durations):
        slope = abs(stops[n] - starts[n]) / (duration * TICK)
        require(not 0 < slope < _SLOWEST_RAMP or source_range != 10)
        require(closed[n] == closed[max(n - 1, 0)] or duration >= ticks(_RELAY_TIME))
        if kinds[n]:
            start, stop = ticks(opens[n]), ticks(closes[n])
            require(start < stop <= duration)
            spot = kinds[n] in (SPOT_MEAN, AVERAGED_SPOT_MEAN)
            windows.append(MeasuringWindow(times[n] + start, times[n] + stop, spot))
    averaged = {kind > WAVEFORM for kind in kinds if kind}
    require(len(averaged) <= 1)
    levels = [open_circuit(level, channel.load, source_range) for level in (starts[0], *stops)]
    return Shape(times, levels, closed, windows, True in averaged)


def _play_list(channel: PulseChannel) -> list[tuple[Shape, int]]:
    defined = channel.sequences
    require(channel.ranging == FIXED)
    require(channel.play_list and max(defined, default=0) == len(defined), UNKNOWN_SEQUENCE)
    require(all(number in defined for number, _ in channel.play_list), UNKNOWN_SEQUENCE)
    require(sum(len(arrays.get("TIME", ())) for arrays in defined.values()) <= MOST_SEGMENTS)
    shapes = {number: _sequence(defined[number], channel) for number in dict(channel.play_list)}
    played = [(shapes[number], loops) for number, loops in channel.play_list]
    require(all(loops == 1 or shape.levels[0] == shape.levels[-1] for shape, loops in played))
    require(all(a.levels[-1] == b.levels[0] for (a, _), (b, _) in itertools.pairwise(played)))
    return played


def _unrolled(played: list[tuple[Shape, int]]) -> Shape:
    require(sum(len(shape.closed) * loops for shape, loops in played) <= _MOST_UNROLLED)
    require(not any(shape.averaged for shape, _ in played))
    times, levels = [0], [played[0][0].levels[0]]
    closed: list[bool] = []
    windows: list[MeasuringWindow] = []
    for shape in (shape for shape, loops in played for _ in range(loops)):
        origin = times[-1]
        times += [origin + time for time in shape.times[1:]]
        levels += shape.levels[1:]
        closed += shape.closed
        windows += [
            MeasuringWindow(origin + w.start, origin + w.stop, w.spot) for w in shape.windows
        ]
    return Shape(times, levels, closed, windows)


def segment_arb(channels: dict[int, PulseChannel]) -> list[Cycle]:
    lists = {number: _play_list(each) for number, each in channels.items()}
    rhythms = {tuple((s.times[-1], loops) for s, loops in each) for each in lists.values()}
    if len(rhythms) > 1:
        return [Cycle({number: _unrolled(each) for number, each in lists.items()}, 1)]
    return [
        Cycle({number: each[n][0] for number, each in lists.items()}, loops)
        for n, (_, loops) in enumerate(rhythms.pop())
    ]


def sample_interval(cycles: Sequence[Cycle], rate: float, one_record: bool, short: bool) -> int:
    """The interval nearest above the one asked for at which each channel's samples fit.

    A Segment Arb test is `one_record`, which has to fit the converter's memory. A `short`
    record holds no more points than spot means have samples.
    """
    counts: dict[int, dict[MeasuringWindow, int]] = {}
    for cycle in cycles:
        for channel, shape in cycle.shapes.items():
            count = counts.setdefault(channel, {})
            for window in shape.windows:
                count[window] = count.get(window, 0) + (1 if shape.averaged else cycle.loops)
    most_points = _SPOT_SAMPLES if short else MOST_POINTS

    def fits(interval: int) -> bool:
        for count in counts.values():
            points = sum(n * (1 if w.spot else w.samples(interval)) for w, n in count.items())
            samples = sum(n * w.samples(interval) for w, n in count.items())
            if points > most_points or (one_record and samples >= _CONVERTER_SAMPLES):
                return False
        return True

    asked = math.ceil(1 / (rate * TICK * FASTEST_SAMPLING) - 1e-6) * FASTEST_SAMPLING
    spots = [w.stop - w.start for count in counts.values() for w in count if w.spot]
    longest = min([_SLOWEST_SAMPLING, *spots])
    if one_record:  # version 1.13 thins the samples of spot means, while each still gets one
        for count in counts.values():
            total = sum(n * (w.stop - w.start) for w, n in count.items() if w.spot)
            thinned = min(total // _SPOT_SAMPLES, longest) // FASTEST_SAMPLING * FASTEST_SAMPLING
            asked = max(asked, thinned)
    intervals = range(asked, (longest if one_record else _SLOWEST_SAMPLING) + 1, FASTEST_SAMPLING)
    position = bisect.bisect_left(intervals, True, key=fits)
    require(position < len(intervals), NO_SAMPLE_RATE)
    return intervals[position]
