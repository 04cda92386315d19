"""Parts the switched charge from leakage that flows only until the film has switched.

At one height the two cannot be told apart. But the switched charge is the same at every height,
and the leaked one grows with the time that switching takes.
"""

from typing import NamedTuple

import numpy as np

from instruments.core.roles import Floats
from labctl.analysis.pulses.waveforms import CapturedPulse

Pair = tuple[CapturedPulse, CapturedPulse]

_POWERS = np.linspace(1, 12, 111)  # of the voltage, with which the leakage may rise
_MOSTLY_SWITCHED = 0.9
_FEWEST_HEIGHTS = 3
_ALIKE = 0.03  # heights that differ less are one
_WORST_MISFIT = 10.0  # χ² for each pair


class SwitchedAlone(NamedTuple):
    charge: float
    error: float
    pairs: int


def highest_of(pairs: list[Pair]) -> list[Pair]:
    top = max(abs(first.amplitude) for first, _ in pairs)
    return [pair for pair in pairs if abs(pair[0].amplitude) > (1 - _ALIKE) * top]


def moved_beyond(first: CapturedPulse, second: CapturedPulse) -> Floats:
    """The charge that the first pulse has moved by each sample, less the second's."""
    extra = first.current - np.interp(first.time, second.time, second.current)
    return np.cumsum(extra * np.gradient(first.time))


def switched_alone(pairs: list[Pair]) -> SwitchedAlone | None:
    """None unless there are three heights, and a leakage of some power of the voltage fits them.

    The result is a mean over all powers, each weighted by how well it fits.
    """
    pairs = [(a, b) for a, b in pairs if np.isfinite(a.charge + b.charge)]
    heights = np.sort([abs(first.amplitude) for first, _ in pairs])
    if 1 + np.sum(np.diff(np.log(heights)) > _ALIKE) < _FEWEST_HEIGHTS:
        return None
    charges = np.array([np.sign(a.amplitude) * (a.charge - b.charge) for a, b in pairs])
    errors = np.array([np.hypot(a.charge_error, b.charge_error) for a, b in pairs])
    exposures = np.array([_exposure(*pair, heights[-1]) for pair in pairs]).T
    fits = []
    for exposure in exposures:
        columns = np.c_[np.ones(len(pairs)), exposure / exposure.max()] / errors[:, None]
        (charge, leaked), misfit, rank, _ = np.linalg.lstsq(columns, charges / errors)
        if rank == 2 and leaked > 0:
            fits.append((charge, np.linalg.inv(columns.T @ columns)[0, 0], misfit[0]))
    if not fits or (best := min(each[2] for each in fits)) > _WORST_MISFIT * len(pairs):
        return None
    found, variances, misfits = np.transpose(fits)
    excess = max(best / max(len(pairs) - _FEWEST_HEIGHTS, 1), 1.0)  # of scatter over noise
    weights = np.exp((best - misfits) / (2 * excess))
    mean = float(np.average(found, weights=weights))
    variance = np.average(excess * variances + (found - mean) ** 2, weights=weights)
    return SwitchedAlone(mean, float(np.sqrt(variance)), len(pairs))


def _exposure(first: CapturedPulse, second: CapturedPulse, top: float) -> Floats:
    """For each power: the unswitched share times that power of the voltage, summed over time."""
    share = moved_beyond(first, second) / (first.charge - second.charge)
    rows = slice(int(np.argmax(share >= _MOSTLY_SWITCHED)) + 1)  # later on, it is all noise
    waiting = (1 - share[rows]) * np.gradient(first.time)[rows]
    return np.asarray(np.abs(first.voltage[rows] / top) ** _POWERS[:, None] @ waiting)
