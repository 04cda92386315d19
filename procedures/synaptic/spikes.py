"""The pulses in a record of gate voltage and drain current."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from instruments.core.roles import Flags, Floats, Indices

_PEAK_SHARE = 0.1  # of a pulse's samples, at its end
_EDGE = 0.1  # a sample further than this share of the amplitude from both levels is on an edge


class Spikes(NamedTuple):
    """Times are those of each pulse's first and last sample."""

    baseline: float  # the mean unflagged current before the first pulse, or NaN
    scatter: float  # the standard deviation of those samples
    start: Floats
    end: Floats
    peak: Floats  # the current at the pulse's end
    status: Flags  # of the samples that gave the peak

    @property
    def intervals(self) -> Floats:
        return self.start[1:] - self.end[:-1]


def count_pulses(gate: Floats, amplitude: float) -> Indices:
    """For each sample, how many pulses have begun."""
    return np.cumsum(np.diff(_on(gate, amplitude).astype(int), prepend=0) > 0)


def find_spikes(trace: Mapping[str, NDArray[Any]]) -> Spikes:
    """From `time`, `gate_voltage`, `current` and `status`.

    A column `pulse`, as from `count_pulses`, tells apart pulses with no sample between them.
    """
    time, gate, current, status = (trace[k] for k in ("time", "gate_voltage", "current", "status"))
    amplitude = np.nanmax(np.abs(gate))
    begun = trace["pulse"] if "pulse" in trace else count_pulses(gate, amplitude)
    on = np.flatnonzero(_on(gate, amplitude))
    pulses = np.split(on, np.flatnonzero(np.diff(begun[on])) + 1) if len(on) else []
    ends = [rows[-max(1, int(_PEAK_SHARE * len(rows))) :] for rows in pulses]
    quiet = current[(begun == 0) & (status == 0) & (np.abs(gate) <= _EDGE * amplitude)]
    return Spikes(
        float(quiet.mean()) if len(quiet) else np.nan,
        float(quiet.std(ddof=1)) if len(quiet) > 1 else np.nan,
        np.array([time[rows[0]] for rows in pulses]),
        np.array([time[rows[-1]] for rows in pulses]),
        np.array([current[rows].mean() for rows in ends]),
        np.array([np.bitwise_or.reduce(status[rows]) for rows in ends], np.uint8),
    )


def _on(gate: Floats, amplitude: float) -> NDArray[np.bool_]:
    on: NDArray[np.bool_] = np.abs(gate) > (1 - _EDGE) * abs(amplitude)
    return on
