"""Splits a trace from elsewhere into the stretches that were held at one voltage."""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from instruments.core.errors import Refused
from instruments.core.roles import Floats, Indices
from labctl.analysis.curves import scatter
from labctl.analysis.tables.table import Table

_LEAST_STEP, _LEAST_SHARE = 2e-3, 0.005  # volts, and of the voltage
_CLEAR = 8.0  # standard deviations
_WANDER, _MOST_ASTRAY = 0.02, 0.01  # of the voltage, and of the samples
_FEWEST_SAMPLES = 64
_MOSTLY = 0.8  # of the samples must be held
_MOST_STEPS = 200


class BiasStep(NamedTuple):
    voltage: float
    records: list[range]


def bias_steps(table: Table, some: slice) -> list[BiasStep]:
    """In the order of the trace. `some` rows tell if the whole of the voltage must be read."""
    if "voltage" not in table:
        return [BiasStep(math.nan, [range(table.rows)])]
    sampled = table.read("voltage", some)
    if _is_held(sampled) and not _edges(sampled).size:
        return [BiasStep(float(np.nanmedian(sampled)), [range(table.rows)])]
    voltage = table["voltage"]
    steps: list[BiasStep] = []
    for start, end in _stretches(voltage):
        if end - start >= min(_FEWEST_SAMPLES, table.rows) and _is_held(voltage[start:end]):
            level = float(np.nanmedian(voltage[start:end]))
            if not steps or abs(level - steps[-1].voltage) > _least_step(level):
                if start:
                    start += _settling(table.read("current", slice(start, end)))
                steps.append(BiasStep(level, []))
            steps[-1].records.append(range(start, end))  # one that only a glitch broke goes on
    held = sum(len(record) for step in steps for record in step.records)
    if held < _MOSTLY * table.rows or len(steps) > _MOST_STEPS:
        raise Refused(
            "The voltage keeps changing along this trace. Noise needs a steady bias, or up to "
            f"{_MOST_STEPS} steps of at least {_FEWEST_SAMPLES} samples."
        )
    return steps


def _stretches(voltage: Floats) -> Iterator[tuple[int, int]]:
    """Between jumps, and between ramps that are too slow to show from one sample to the next."""
    size = _FEWEST_SAMPLES
    for start, end in pairwise([0, *_edges(voltage).tolist(), len(voltage)]):
        piece = voltage[start:end]
        if len(piece) < 4 * size or _is_held(piece):
            yield start, end
            continue
        levels = np.median(piece[: len(piece) // size * size].reshape(-1, size), axis=1)
        moves = np.abs(np.diff(levels)) > _LEAST_STEP / 2 + _noise(piece)
        is_still = np.convolve(moves, [1, 1]) == 0
        ends = start + size * np.flatnonzero(np.diff(is_still, prepend=False, append=False))
        yield from zip(ends[::2].tolist(), ends[1::2].tolist(), strict=True)


def _least_step(voltage: Floats | float) -> Floats:
    return np.asarray(_LEAST_STEP + _LEAST_SHARE * np.abs(voltage))


def _noise(voltage: Floats) -> float:
    voltage = voltage[np.isfinite(voltage)]
    return scatter(voltage) if len(voltage) >= _FEWEST_SAMPLES else 0.0


def _edges(voltage: Floats) -> Indices:
    jumps = np.abs(np.diff(voltage)) > _least_step(voltage[1:]) + _CLEAR * _noise(voltage)
    return np.flatnonzero(jumps) + 1


def _is_held(voltage: Floats) -> bool:
    middle = np.nanmedian(voltage)
    allowed = (
        _WANDER * abs(middle) + _LEAST_STEP + min(_CLEAR / 2 * _noise(voltage), abs(middle) / 2)
    )
    return bool(np.mean(np.abs(voltage - middle) > allowed) <= _MOST_ASTRAY)


def _settling(current: Floats) -> int:
    """How many samples pass before the current first comes among its later values."""
    low, high = np.nanquantile(current[len(current) // 4 :], [0.05, 0.95])
    return min(int(np.argmax((current >= low) & (current <= high))), len(current) // 4)
