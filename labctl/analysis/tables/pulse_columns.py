"""Pulse responses that other programs saved as a column for each way, or pulse by pulse."""

from itertools import zip_longest
from typing import Any

import numpy as np
from numpy.typing import NDArray

from instruments.core.roles import Floats
from labctl.analysis.curves import CLEAR_TREND, trend

_AT_REST, _SAME_LEVEL = 0.005, 0.02  # of the largest voltage, and of the read voltage
_MOSTLY = 0.7
_LEAST_PULSE = 1.5  # read voltages
_FEWEST_READS, _MOST_ROWS_A_READ = 5, 6


def opposed_pair(columns: list[NDArray[Any]]) -> dict[str, Floats]:
    """Two unnamed columns are such a pair if one rises, the other falls, and neither is a ramp."""
    if len(columns) != 2 or any(each.dtype != float or each.ndim > 1 for each in columns):
        return {}
    falling, rising = sorted(columns, key=trend)
    if trend(rising) < CLEAR_TREND or trend(falling) > -CLEAR_TREND:
        return {}
    if any(np.allclose(np.diff(each), each[1] - each[0], rtol=0.05, atol=0) for each in columns):
        return {}
    return {"potentiation": rising, "depression": falling}


def without_pulse_rows(table: dict[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
    """Where rows of pulses and of reads take turns: the reads, each with the pulse before it."""
    has_reads = table.keys() & {"conductance", "current"}
    if "voltage" not in table or "amplitude" in table or not has_reads:
        return table
    voltage = np.nan_to_num(table["voltage"])
    size = np.abs(voltage)
    level = size[size > _AT_REST * size.max()].min(initial=np.inf)
    is_read, is_pulse = np.abs(size / level - 1) < _SAME_LEVEL, size > _LEAST_PULSE * level
    reads = np.flatnonzero(is_read)
    if len(reads) < max(_FEWEST_READS, len(size) / _MOST_ROWS_A_READ):
        return table
    before = np.split(voltage * is_pulse, reads + 1)[:-1]
    amplitude = np.array([each[np.abs(each).argmax()] for each in before])
    if np.mean(amplitude != 0) < _MOSTLY:  # in a coarse sweep, only every second one follows a peak
        return table
    kept = {name: each[reads] for name, each in table.items()} | {"amplitude": amplitude}
    if "conductance" not in kept:
        kept["conductance"] = kept["current"] / kept["voltage"]
    return kept


def in_pulse_order(table: dict[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
    """One `conductance` column, with the `polarity` of the pulse before each read.

    A repeat starts with each cycle or curve, or where the pulse count falls. Its first read is the
    one before any pulse.
    """
    if not table.keys() & {"potentiation", "depression"}:
        return table
    pulse = table.get("pulse", np.arange(len(table["status"])))
    is_last = np.diff(table.get("cycle", 0 * pulse)) > 0
    is_last &= not is_last.all()  # a cycle that counts the reads
    is_last |= (np.diff(pulse) < 0) | (np.diff(table["curve"]) != 0)
    repeats = np.split(np.arange(len(pulse)), np.flatnonzero(is_last) + 1)
    up, down = (
        [table[name][rows] for rows in repeats] if name in table else []
        for name in ("potentiation", "depression")
    )
    if up and down and _is_backwards(up, down):
        down = [each[::-1] for each in down]
    trains = []
    for cycle, (rows, *pair) in enumerate(zip_longest(repeats, up, down)):
        for sign, reads in zip((1, -1), pair, strict=True):
            if reads is not None and (kept := np.flatnonzero(np.isfinite(reads))).size:
                polarity = np.where(kept == kept[0], 0, sign)
                trains.append((reads[kept], pulse[rows][kept], polarity, np.full_like(kept, cycle)))
    if not trains:
        return table
    names = ("conductance", "pulse", "polarity", "cycle")
    joined = dict(zip(names, map(np.concatenate, zip(*trains, strict=True)), strict=True))
    return joined | {"status": np.zeros(len(joined["cycle"]), np.uint8), "curve": joined["cycle"]}


def _is_backwards(up: list[Floats], down: list[Floats]) -> bool:
    """Depression starts where potentiation ended. Some programs save it last read first."""
    ended, first, last = np.array([(u[-1], d[0], d[-1]) for u, d in zip(up, down, strict=True)]).T
    rises = np.median([trend(each) for each in down]) > CLEAR_TREND
    return bool(rises and np.abs(last - ended).sum() < np.abs(first - ended).sum())
