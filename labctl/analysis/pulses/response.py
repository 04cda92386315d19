"""The range that pulses cover, and the amplitudes at which they switch."""

import numpy as np

from instruments.errors import Refused
from labctl.analysis.core.columns import columns, unflagged
from labctl.analysis.core.curves import varies
from labctl.analysis.core.registry import Result, register_analysis
from labctl.analysis.pulses.trains import DIRECTIONS, Train, pulse_reads, pulse_trains
from labctl.storage.reader import Run


@register_analysis("pulse-response")
def pulse_response(run: Run) -> Result:
    """The lowest and highest unflagged conductance, and their ratio."""
    table = pulse_reads(run)
    conductance = unflagged(table)["conductance"]
    result: Result = {"reads_flagged": len(table["status"]) - len(conductance)}
    if len(conductance):
        lowest, highest = conductance.min(), conductance.max()
        result |= {
            "lowest_conductance_S": lowest,
            "highest_conductance_S": highest,
            "conductance_ratio": highest / lowest if lowest > 0 else None,
        }
    return result


def halfway_amplitude(train: Train) -> tuple[float, float]:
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
    amplitude = columns(run, "conductance", "amplitude")["amplitude"]
    trains = pulse_trains(run)
    if trains and not any(varies(amplitude[sign * amplitude > 0]) for sign in (1, -1)):
        raise Refused(f"The pulses in {run.path} do not grow. Measure a series with pulse-iv.")
    result: Result = {
        "pulse_switching_method": "amplitude at half of the change in read conductance"
    }
    for direction, name in zip(DIRECTIONS, ("set", "reset"), strict=True):
        if direction not in trains:
            result[f"{name}_pulses"] = "did not switch"
            continue
        amplitudes, steps = np.array([halfway_amplitude(each) for each in trains[direction]]).T
        variance = amplitudes.var() / max(len(amplitudes) - 1, 1)
        result[f"{name}_amplitude_V"] = amplitudes.mean()
        result[f"{name}_amplitude_error_V"] = np.sqrt(steps.mean() ** 2 + variance)
    return result
