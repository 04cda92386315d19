"""Makes a staircase move at a stated rate, by timing the bench's readings first."""

from dataclasses import replace

import numpy as np

from instruments.errors import Refused
from instruments.requests import Sweep
from instruments.roles import Smu
from instruments.units import format_quantity

_TIMING_POINTS = 6


def step_time(sweep: Sweep, rate: float) -> float:
    return abs(sweep.stop - sweep.start) / (sweep.points - 1) / rate


def timed_step(smu: Smu, sweep: Sweep, level: float) -> float:
    """How long a point of the sweep takes, from a few readings at `level`."""
    trial = replace(sweep, start=level, stop=level, points=_TIMING_POINTS, double=False)
    return float(np.median(np.diff(np.concatenate([block.time for block in smu.sweep(trial)]))))


def paced(smu: Smu, sweep: Sweep, rate: float, *, level: float, tolerance: float) -> Sweep:
    """The sweep with the delay that gives `rate`."""
    step = step_time(sweep, rate)
    reading = timed_step(smu, replace(sweep, delay=step), level) - step
    if reading > step * (1 + tolerance):
        raise too_fast(reading, step, rate)
    return replace(sweep, delay=float(np.clip(step - reading, 0, step)))


def too_fast(reading: float, step: float, rate: float) -> Refused:
    return Refused(
        f"A reading takes {format_quantity(reading, 's', 3)} on this bench, which allows at most "
        f"{rate * step / reading:.3g} V/s. Lower rate or integration, or take fewer, larger steps."
    )
