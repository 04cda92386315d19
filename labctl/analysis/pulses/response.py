"""The range that pulses cover, and the amplitudes at which they switch."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial

import numpy as np

from instruments.core.errors import Refused
from instruments.core.roles import Floats
from labctl.analysis.core.fitting import NoFit, fit_line
from labctl.analysis.core.registry import register_analysis
from labctl.analysis.core.results import (
    Method,
    Missing,
    Result,
    Value,
)
from labctl.analysis.core.series import monotonic
from labctl.analysis.curves import scatter, varies
from labctl.analysis.pulses.trains import (
    DID_NOT_SWITCH,
    DIRECTIONS,
    TrainLength,
    TrainResponse,
    Trains,
    pulse_reads,
    pulse_trains,
    size_of,
    trains_panel,
    whole_trains,
)
from labctl.analysis.tables.columns import table_with
from labctl.plotting import Axis, Figure, Panel
from labctl.storage.reader import Run

_CLEAR = 3.0  # standard deviations
_LAST_SHARE = 0.2  # of a train, which gives the level at its end


@register_analysis("pulse-response")
def pulse_response(run: Run, train_length: TrainLength | None = None) -> Result:
    """The lowest and highest unflagged conductance, and the levels at which the trains end.

    The extremes are single reads, so noise widens their ratio. `end_ratio` is free of that.
    `train_length` is as in nonlinearity.
    """
    table = pulse_reads(run)
    conductance = table.unflagged()["conductance"]
    reads, size = len(conductance), size_of(table)
    name, unit = size.quantity, size.unit or "S"
    trains: Trains = {}
    with suppress(NoFit):
        trains = pulse_trains(run, train_length)
    result = Result(Value("reads", reads), Value("reads_flagged", table.rows - reads))
    result.figure = partial(_response_figure, run, trains, result, unit)
    if reads:
        lowest, highest = conductance.min(), conductance.max()
        is_clear = lowest > 0 and not _is_lost_in_noise(conductance)
        result.add(
            Value(f"lowest_{name}", lowest, unit, count=reads),
            Value(f"highest_{name}", highest, unit, count=reads),
            Value(f"{name}_ratio", highest / lowest if is_clear else None, count=reads),
        )
        if not is_clear:
            result.add(Missing("ratio", "the lowest reads do not stand clear of 0"))
    return result.add(*_ends(trains, unit))


def _is_lost_in_noise(conductance: Floats) -> bool:
    low = conductance[conductance <= np.quantile(conductance, 0.25)]
    return len(low) > 10 and bool(np.median(low) < _CLEAR * scatter(low))


def _ends(trains: Trains, unit: str) -> Iterator[Value]:
    ends = {}
    for direction, found in trains.items():
        levels, errors = np.array([_end_of(each) for each in whole_trains(found)]).T
        between = levels.var(ddof=1) if len(levels) > 1 else 0.0
        error = np.sqrt(max(between, np.mean(errors**2)) / len(levels))
        ends[direction] = Value(f"{direction}_end", levels.mean(), unit, error, len(levels))
        yield from (Value(f"{direction}_trains", len(found)), ends[direction])
    if len(ends) == 2:
        high, low = (ends[each] for each in DIRECTIONS)
        if high.number > low.number > _CLEAR * low.error:
            ratio = high.number / low.number
            error = np.hypot(high.error, ratio * low.error) / low.number
            yield Value("end_ratio", ratio, "", error, sum(map(len, trains.values())))


def _end_of(train: TrainResponse) -> tuple[float, float]:
    """From a line through the last reads."""
    last = train.conductance[-max(3, int(_LAST_SHARE * len(train.pulse))) :]
    line = fit_line(np.arange(1 - len(last), 1), last)
    return line.intercept, line.intercept_error


def _response_figure(run: Run, trains: Trains, result: Result, unit: str) -> Figure:
    panel = trains_panel(run, trains)
    for direction in trains:
        panel.horizontal(result.number(f"{direction}_end_{unit}"), f"end of {direction}")
    return Figure("Pulse response", panel)


def halfway_amplitude(train: TrainResponse) -> tuple[float, float]:
    """The amplitude at which the monotonic fit passes halfway, and half the step there."""
    curve = monotonic(train.conductance)
    progress = (curve - curve[0]) / (curve[-1] - curve[0])
    after = int(np.argmax(progress >= 0.5))
    # The first read follows a pulse of the other polarity, or none.
    low, high = train.amplitude[after - 1] if after > 1 else 0.0, train.amplitude[after]
    amplitude = np.interp(0.5, progress[after - 1 : after + 1], (low, high))
    # An amplitude may be given several times over.
    earlier = train.amplitude[1:after][train.amplitude[1:after] != high]
    return float(amplitude), float(abs(high - (earlier[-1] if earlier.size else 0.0)) / 2)


@register_analysis("pulse-switching")
def pulse_switching(run: Run) -> Result:
    """The pulse amplitudes that take a device halfway, in a series of growing pulses.

    The error is half an amplitude step, together with the standard error over the cycles.
    """
    amplitude = table_with(run, "conductance", "amplitude")["amplitude"]
    trains = pulse_trains(run)
    if trains and not any(varies(amplitude[sign * amplitude > 0]) for sign in (1, -1)):
        raise Refused(f"The pulses in {run.path} do not grow. Measure a series with pulse-iv.")
    method = "amplitude at half of the change in read conductance"
    result = Result(Method("pulse_switching_method", method))
    for direction, name in zip(DIRECTIONS, ("set", "reset"), strict=True):
        if direction not in trains:
            result.add(Missing(f"{name}_pulses", DID_NOT_SWITCH))
            continue
        amplitudes, steps = np.array([halfway_amplitude(each) for each in trains[direction]]).T
        variance = amplitudes.var() / max(len(amplitudes) - 1, 1)
        error = np.sqrt(steps.mean() ** 2 + variance)
        result.add(
            Value(f"{name}_amplitude", amplitudes.mean(), "V", error, len(amplitudes)),
            Value(f"{name}_series", len(amplitudes)),
        )
    result.figure = partial(_switching_figure, run, result)
    return result


def _switching_figure(run: Run, result: Result) -> Figure:
    reads = pulse_reads(run).unflagged()
    panel = Panel(Axis("amplitude", "V"), Axis("conductance", "S"))
    panel.line(reads["amplitude"], reads["conductance"], role="background")
    panel.points(reads["amplitude"], reads["conductance"], "reads")
    for name in ("set", "reset"):
        if f"{name}_amplitude_V" in result:
            panel.vertical(result.number(f"{name}_amplitude_V"), name)
    return Figure("Pulse switching", panel)
