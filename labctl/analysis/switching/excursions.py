"""Cuts a current-voltage record into cycles of excursions: away from 0 V and, perhaps, back."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from instruments.core.roles import LIMITING, Flags, Floats
from labctl.analysis.curves import scatter, turning_points
from labctl.analysis.switching.branches import Branch, median
from labctl.analysis.switching.forced_current import forces_current
from labctl.analysis.tables.table import Table

_WIGGLE = 0.04  # a reversal below this share of the voltage span is noise
_FEWEST_POINTS = 3
_SNAP = 2.0  # the least factor by which the current rises, and the voltage outruns the sweep


class Excursion(NamedTuple):
    polarity: int
    out: Branch
    back: Branch | None

    @property
    def branches(self) -> list[Branch]:
        return [self.out, self.back] if self.back else [self.out]


def split_cycles(
    voltage: Floats,
    current: Floats,
    status: Flags | None = None,
    cycle: NDArray[Any] | None = None,
    applied: Floats | None = None,
) -> list[list[Excursion]]:
    """Without `cycle`, each excursion of the same polarity as the first starts a cycle.

    The current may be a magnitude, or that of the grounded terminal. Points in compliance stay,
    marked, since they show when a cell switched. Other flagged points are left out. `applied`
    is the source's voltage, where that is known and differs from the cell's.
    """
    status = np.zeros(len(voltage), np.uint8) if status is None else status
    kept = np.isfinite(voltage) & np.isfinite(current) & ((status | LIMITING) == LIMITING)
    if not kept.any():
        return []
    source = (voltage if applied is None else applied)[kept]
    signed = signed_current(source, current[kept])
    if forces_current(source, signed):
        source = signed
    columns = voltage[kept], signed, status[kept] > 0, source
    if cycle is not None:
        starts = np.flatnonzero(cycle[kept][1:] != cycle[kept][:-1]) + 1
        parts = zip(*(np.split(each, starts) for each in columns), strict=True)
        return [found for part in parts if (found := list(_excursions(*part)))]
    cycles: list[list[Excursion]] = []
    for excursion in _excursions(*columns):
        if not cycles or excursion.polarity == cycles[0][0].polarity:
            cycles.append([])
        cycles[-1].append(excursion)
    return cycles


def cycles_in(table: Table) -> list[list[Excursion]]:
    columns = table["voltage"], table["current"], table["status"]
    return split_cycles(*columns, table.get("cycle"), table.applied)


def signed_current(voltage: Floats, current: Floats) -> Floats:
    """The current with the voltage's sign, less the meter's offset where that is plain."""
    offset = _steady_offset(voltage, current)
    if current.min() >= 0 or current.max() <= 0:
        # In a magnitude, an offset that opposes the current shows as a dip beside 0 V.
        size, offset = np.abs(current), abs(offset)
        near = np.unique(np.abs(voltage[size < 1.7 * offset]))
        is_added = len(near) > 3 and size.min() > 0.7 * offset
        return np.asarray((size - offset * is_added) * np.where(voltage < 0, -1, 1))
    corrected = current - offset
    driven = np.abs(voltage) > _WIGGLE * np.ptp(voltage)
    up, down = (corrected[driven & (sign * voltage > 0)].sum() for sign in (1, -1))
    if up * down > 0:  # a magnitude that noise or an offset takes below zero
        return np.asarray(current * np.sign(up) * np.where(voltage < 0, -1, 1))
    return corrected if up > down else -corrected


def _steady_offset(voltage: Floats, current: Floats) -> float:
    """The current at 0 V, if it is the same at every passage, whatever the cell's state."""
    step = np.diff(voltage)
    near = np.abs(step) < _WIGGLE * np.ptp(voltage)
    rows = np.flatnonzero((voltage[:-1] * voltage[1:] < 0) & near)
    crossing = current[rows] - voltage[rows] * (current[rows + 1] - current[rows]) / step[rows]
    at_zero = np.r_[current[voltage == 0], crossing]
    if len(at_zero) < 2:
        return 0.0
    low, middle, high = np.quantile(at_zero, [0.1, 0.5, 0.9])
    small = current[np.abs(voltage) < 3 * _WIGGLE * np.ptp(voltage)]
    is_clear = len(at_zero) > 5 or len(small) < _FEWEST_POINTS or abs(middle) > 3 * scatter(small)
    return float(middle) if is_clear and high - low < abs(middle) / 2 else 0.0


def _excursions(
    voltage: Floats, current: Floats, limited: NDArray[np.bool_], source: Floats
) -> Iterator[Excursion]:
    wiggle = _WIGGLE * float(np.ptp(voltage))

    def branch(inner: int, tip: int) -> Branch | None:
        rows = np.arange(inner, tip + (way := 1 if tip >= inner else -1), way)
        sign = np.sign(voltage[tip])
        if sign * voltage[inner] < 0:  # the leg comes through 0 V
            first = np.flatnonzero(sign * voltage[rows] <= 0)[-1]
            rows = rows[first + np.abs(voltage[rows[first : first + 2]]).argmin() :]
        # Of several readings at rest, the first may be of the sweep before, in another state.
        moved = np.abs(voltage[rows] - voltage[rows[0]]) > wiggle / 100
        rows = rows[max(moved.argmax() - 1, 0) :]
        along = sign * voltage[rows]
        if len(rows) < _FEWEST_POINTS or along.max() - along[0] <= wiggle:
            return None
        return Branch(along, sign * current[rows], limited[rows]).with_plateau_marked()

    turns = list(_turns_of_the_source(source, np.abs(current)))
    for (before, tip), after in zip(pairwise(turns), [*turns[2:], turns[-1]], strict=False):
        if voltage[tip] and (out := branch(before, tip)):
            back = branch(after, tip)
            if len(turns) == 3 and tip == after and abs(voltage[0] - voltage[tip]) < wiggle:
                back = branch(before, 0)  # one loop from tip to tip starts with this way back
            yield Excursion(int(np.sign(voltage[tip])), out, back)


def _turns_of_the_source(voltage: Floats, size: Floats) -> Iterator[int]:
    """Behind a resistor or in compliance, a cell's voltage falls as it sets. That is no turn.

    After such a snap-back, the source turns where the current is largest.
    """
    wiggle = _WIGGLE * float(np.ptp(voltage))
    turns, resume = turning_points(voltage, wiggle), 0
    yield turns[0]
    for before, turn, after in zip(turns, turns[1:], [*turns[2:], turns[-1]], strict=False):
        if turn < resume:
            continue
        sign = np.sign(voltage[turn])
        leg = sign * voltage[turn : after + 1]
        top = int(np.where(leg > 0, size[turn : after + 1], 0).argmax())
        pace = abs(voltage[turn] - voltage[before]) / (turn - before)
        had = median(size[max(turn - 2, 0) : turn + 1])
        risen = int(np.argmax(size[turn : turn + top + 1] > (had + size[turn + top]) / 2))
        is_snap = (
            size[turn + top] > _SNAP * had
            and leg[0] - leg[: top + 1].min() > wiggle
            and leg[0] - leg[risen] > _SNAP * pace * risen > 0
        )
        if not is_snap:
            yield turn
            continue
        resume = _end_of_excursion(voltage, size, turn + top, wiggle)
        yield turn + int(size[turn:resume].argmax())


def _end_of_excursion(voltage: Floats, size: Floats, on: int, wiggle: float) -> int:
    sign, half = np.sign(voltage[on]), size[on] / 2
    ended = (
        row
        for row in range(on + 1, len(voltage))
        if sign * voltage[row] <= wiggle and (size[row] < half or sign * voltage[row] <= 0)
    )
    return next(ended, len(voltage))
