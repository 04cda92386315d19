"""Keeps the B1500A's jump back to a staircase's start from undoing what the sweep did.

The instrument makes that jump by itself: after an abort, after a stop on compliance, and at the
end of a sweep unless it is told otherwise.
"""

from dataclasses import replace

import numpy as np

from instruments.core.requests import Sweep


def legs_of(sweep: Sweep) -> list[Sweep]:
    """The same levels in the same order, as staircases that each keep to one polarity."""
    if sweep.pulse or sweep.points == 1 or sweep.start * sweep.stop >= 0:
        return [sweep]  # a pulsed sweep goes back to its base
    levels = np.linspace(sweep.start, sweep.stop, sweep.points).round(9)
    before_zero = int(np.count_nonzero(levels[:-1] * sweep.start > 0)) or 1
    inward = replace(sweep, stop=float(levels[before_zero - 1]), points=before_zero, double=False)
    outward = replace(
        sweep, start=float(levels[before_zero]), points=sweep.points - before_zero, hold=0.0
    )
    back = replace(inward, start=inward.stop, stop=inward.start, hold=0.0)
    return [inward, outward, back] if sweep.double else [inward, outward]


def rests_at_stop(sweep: Sweep) -> bool:
    """A finished sweep holds its start or its stop value until it is sent to 0 V. It may go back
    to the start only if that is a step towards 0 V."""
    towards_zero = min(0.0, sweep.stop) <= sweep.start <= max(0.0, sweep.stop)
    return not (sweep.double or sweep.pulse or towards_zero)
