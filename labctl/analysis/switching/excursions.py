"""Cuts a current-voltage record into cycles of excursions: away from 0 V and, perhaps, back."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from instruments.core.roles import Flags, Floats, Status
from labctl.analysis.core.curves import turning_points

_WIGGLE = 0.04  # a reversal below this share of the voltage span is noise
_FEWEST_POINTS = 3
_LIMITED = (Status.COMPLIANCE | Status.OTHER_COMPLIANCE).value


class Branch(NamedTuple):
    """Points in order from 0 V outwards. Both quantities count along the excursion's polarity."""

    voltage: Floats
    current: Floats
    limited: NDArray[np.bool_]

    def interpolate(self, values: NDArray[Any], voltage: Floats | float) -> Floats:
        """One of the columns at some voltages, and NaN beyond the branch's ends."""
        order = np.argsort(self.voltage, kind="stable")
        return np.asarray(np.interp(voltage, self.voltage[order], values[order], np.nan, np.nan))


class Excursion(NamedTuple):
    polarity: int
    out: Branch
    back: Branch | None


def split_cycles(
    voltage: Floats, current: Floats, status: Flags | None = None, cycle: NDArray[Any] | None = None
) -> list[list[Excursion]]:
    """Without `cycle`, each excursion of the same polarity as the first starts a cycle.

    The current may be a magnitude, or that of the grounded terminal. Points in compliance stay,
    marked, since they show when a cell switched. Other flagged points are left out.
    """
    status = np.zeros(len(voltage), np.uint8) if status is None else status
    kept = np.isfinite(voltage) & np.isfinite(current) & ((status | _LIMITED) == _LIMITED)
    if not kept.any():
        return []
    voltage, current, limited = voltage[kept], current[kept], status[kept] > 0
    if current.min() >= 0 or current.max() <= 0:
        current = np.copysign(current, voltage)
    elif voltage @ current < 0:
        current = -current
    if cycle is not None:
        starts = np.flatnonzero(cycle[kept][1:] != cycle[kept][:-1]) + 1
        parts = zip(*(np.split(each, starts) for each in (voltage, current, limited)), strict=True)
        return [found for part in parts if (found := list(_excursions(*part)))]
    cycles: list[list[Excursion]] = []
    for excursion in _excursions(voltage, current, limited):
        if not cycles or excursion.polarity == cycles[0][0].polarity:
            cycles.append([])
        cycles[-1].append(excursion)
    return cycles


def _excursions(
    voltage: Floats, current: Floats, limited: NDArray[np.bool_]
) -> Iterator[Excursion]:
    wiggle = _WIGGLE * float(np.ptp(voltage))

    def branch(inner: int, tip: int) -> Branch | None:
        rows = np.arange(inner, tip + (way := 1 if tip >= inner else -1), way)
        sign = np.sign(voltage[tip])
        if sign * voltage[inner] < 0:  # the leg comes through 0 V
            rows = rows[np.abs(voltage[rows]).argmin() :]
        if len(rows) < _FEWEST_POINTS or abs(voltage[tip]) - sign * voltage[rows[0]] <= wiggle:
            return None
        return Branch(sign * voltage[rows], sign * current[rows], limited[rows])

    turns = turning_points(voltage, wiggle)
    for (before, tip), after in zip(pairwise(turns), [*turns[2:], turns[-1]], strict=False):
        if abs(voltage[tip]) > wiggle and (out := branch(before, tip)):
            yield Excursion(int(np.sign(voltage[tip])), out, branch(after, tip))
