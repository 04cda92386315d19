"""The range that pulses cover, and the amplitudes at which they switch."""

import numpy as np

from instruments.core.errors import Refused
from labctl.analysis.core.columns import table_with
from labctl.analysis.core.curves import varies
from labctl.analysis.core.registry import register_analysis
from labctl.analysis.core.results import (
    Method,
    Missing,
    Result,
    Value,
)
from labctl.analysis.pulses.trains import (
    DID_NOT_SWITCH,
    DIRECTIONS,
    TrainResponse,
    pulse_reads,
    pulse_trains,
)
from labctl.storage.reader import Run


@register_analysis("pulse-response")
def pulse_response(run: Run) -> Result:
    """The lowest and highest unflagged conductance, and their ratio."""
    table = pulse_reads(run)
    conductance = table.unflagged()["conductance"]
    reads = len(conductance)
    result = Result(Value("reads_flagged", table.rows - reads))
    if reads:
        lowest, highest = conductance.min(), conductance.max()
        result.add(
            Value("lowest_conductance", lowest, "S", count=reads),
            Value("highest_conductance", highest, "S", count=reads),
            Value("conductance_ratio", highest / lowest if lowest > 0 else None, count=reads),
        )
    return result


def halfway_amplitude(train: TrainResponse) -> tuple[float, float]:
    """The amplitude at which the conductance first passes halfway, and half the step there."""
    progress = (train.conductance - train.conductance[0]) / train.change
    after = int(np.argmax(progress >= 0.5))
    # The first read follows a pulse of the other polarity, or none.
    low, high = train.amplitude[after - 1] if after > 1 else 0.0, train.amplitude[after]
    amplitude = np.interp(0.5, progress[after - 1 : after + 1], (low, high))
    return float(amplitude), float(abs(high - low) / 2)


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
        result.add(Value(f"{name}_amplitude", amplitudes.mean(), "V", error, len(amplitudes)))
    return result
