"""Makes a staircase move at a stated rate, by timing the bench's readings first."""

from dataclasses import replace

import numpy as np

from instruments.core.errors import Refused
from instruments.core.requests import Sweep
from instruments.core.roles import Floats, Smu
from instruments.core.units import format_quantity

_TIMING_POINTS = 6
_NEAR_ZERO = 1e-3  # volts


def step_time(sweep: Sweep, rate: float) -> float:
    return abs(sweep.stop - sweep.start) / (sweep.points - 1) / rate


def trial_rate(smu: Smu, sweep: Sweep) -> float:
    """The rate that the sweep will have, from a few readings at about 0 V.

    If the sweep changes sign so does the trial, as an instrument may pause there.
    """
    ends = np.array([sweep.start, sweep.stop])
    level = min(_NEAR_ZERO, *abs(ends)) if ends.prod() < 0 else 0.0
    steps = _timed_steps(smu, sweep, *(level * np.sign(ends)).tolist())
    seconds = steps.sum() + np.median(steps) * (sweep.points - _TIMING_POINTS)
    return abs(sweep.stop - sweep.start) / float(seconds)


def paced(smu: Smu, sweep: Sweep, rate: float, *, level: float, tolerance: float) -> Sweep:
    """The sweep with the delay that gives `rate`."""
    step = step_time(sweep, rate)
    reading = float(np.median(_timed_steps(smu, replace(sweep, delay=step), level, level))) - step
    if reading > step * (1 + tolerance):
        raise too_fast(reading, step, rate)
    return replace(sweep, delay=float(np.clip(step - reading, 0, step)))


def too_fast(reading: float, step: float, rate: float) -> Refused:
    return Refused(
        f"A reading takes {format_quantity(reading, 's', 3)} on this bench, which allows at most "
        f"{rate * step / reading:.3g} V/s. Lower rate or integration, or take fewer, larger steps."
    )


def _timed_steps(smu: Smu, sweep: Sweep, start: float, stop: float) -> Floats:
    trial = replace(sweep, start=start, stop=stop, points=_TIMING_POINTS, double=False)
    return np.diff(np.concatenate([block.time for block in smu.sweep(trial)]))
