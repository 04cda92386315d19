"""Judges sweeps with only a few points a branch, by how well their cycles repeat.

So few points cannot tell noise from the bend of the curve.
"""

import math
import warnings

import numpy as np

from instruments.core.roles import Floats
from labctl.analysis.switching.branches import Branch, ReadingNoise
from labctl.analysis.switching.transitions import JudgedExcursion, Transition

_FEWEST_CYCLES = 5
_COMPARED_AT = np.linspace(0.25, 0.85, 5)  # of the highest voltage
_CLEAR = 4.5  # standard errors
_TYPICAL_STEP = 0.954  # the median difference of two readings, in standard deviations


def judged_together(parts: list[list[JudgedExcursion]]) -> list[list[JudgedExcursion]]:
    """A change that the coarse sweeps of one polarity share counts in each that shows it."""
    anew: dict[int, JudgedExcursion] = {}
    for polarity in (1, -1):
        alike = [
            each
            for part in parts
            for each in part
            if each.polarity == polarity and each.excursion.back and each.excursion.out.is_coarse
        ]
        if len(alike) >= _FEWEST_CYCLES:
            with warnings.catch_warnings(action="ignore"):  # a voltage that no sweep covers is NaN
                anew |= zip(map(id, alike), _rejudged(alike), strict=True)
    return [[anew.get(id(each), each) for each in part] for part in parts]


def _rejudged(sweeps: list[JudgedExcursion]) -> list[JudgedExcursion]:
    voltage = _COMPARED_AT * np.median([each.excursion.out.voltage.max() for each in sweeps])
    logs = np.array([[_log_current(b, voltage) for b in s.excursion.branches] for s in sweeps])
    gains = logs[:, 1] - logs[:, 0]
    gain, error = np.nanmedian(gains, axis=0), _deviation(gains) / math.sqrt(len(sweeps))
    is_clear = (np.abs(gain) > _CLEAR * error) & (2 * np.isfinite(gains).sum(axis=0) > len(sweeps))
    if not is_clear.any():
        return sweeps
    best = int(np.where(is_clear, np.abs(gain), 0).argmax())
    noise = ReadingNoise(float(np.nanmin(_deviation(np.exp(logs)))), 0.0)
    found = []
    for sweep, own in zip(sweeps, gains[:, best].tolist(), strict=True):
        transition = sweep.transition
        if not transition and own * gain[best] > 0:
            transition = Transition("set" if own > 0 else "reset", math.exp(abs(own)))
        found.append(JudgedExcursion(sweep.excursion, noise, transition))
    return found


def _log_current(branch: Branch, voltage: Floats) -> Floats:
    """The logarithm of the conductance bends least between points."""
    known = Branch._make(each[(branch.voltage > 0) & (branch.current > 0)] for each in branch)
    if not len(known.voltage):
        return np.full(len(voltage), np.nan)
    return known.interpolate(np.log(known.current / known.voltage), voltage) + np.log(voltage)


def _deviation(by_cycle: Floats) -> Floats:
    return np.asarray(np.nanmedian(np.abs(np.diff(by_cycle, axis=0)), axis=0) / _TYPICAL_STEP)
