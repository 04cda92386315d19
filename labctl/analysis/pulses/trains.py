"""Splits the reads of a pulse measurement into potentiation and depression."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from instruments.core.errors import Refused
from instruments.core.roles import Floats
from labctl.analysis.core.columns import table_with
from labctl.analysis.core.curves import CLEAR_TREND, scatter, trend, turning_points
from labctl.analysis.core.fitting import NoFit
from labctl.analysis.core.stimulus import PULSE_COLUMNS, goes_by_time
from labctl.analysis.core.table import Table
from labctl.storage.reader import Run

DIRECTIONS = ("potentiation", "depression")
DID_NOT_SWITCH = "did not switch"

_FEWEST_READS = 5
_SLOWER = 5.0  # the last third of the reads, against the first
_TURN = 0.6  # of the range: a smaller reversal is scatter
_CLEAR_CHANGE = 5.0  # standard deviations of the scatter


class TrainResponse(NamedTuple):
    """Unflagged reads under pulses of one sign, starting with the read before the first pulse."""

    pulse: Floats  # from 0
    amplitude: Floats
    conductance: Floats

    @property
    def change(self) -> float:
        return float(self.conductance[-1] - self.conductance[0])


def _directions(conductance: Floats, good: NDArray[np.bool_]) -> Floats:
    """Where the pulses are not recorded: +1 up to each high point, and −1 down to each low one."""
    rows, reads = np.flatnonzero(good), conductance[good]
    if len(reads) < _FEWEST_READS:
        return np.zeros(len(good))
    turns = turning_points(reads, _TURN * float(np.ptp(reads)))
    if len(turns) < 2:
        return np.ones(len(good))
    stretch = np.searchsorted(rows[turns[1:-1]], np.arange(len(good)))
    return np.asarray(np.sign(np.diff(reads[turns]))[stretch])


def pulse_reads(run: Run) -> Table:
    """One device's reads between pulses. Other programs may have left the pulses out."""
    table = table_with(run, "conductance", optional=(*PULSE_COLUMNS, "time", "cell"))
    if np.ptp(table.get("cell", 0)):
        raise Refused(
            f"{run.path} holds reads of many cells, and this analysis needs one device's response "
            "to pulses. Measure that with pulse, or analyse the array with array-defects."
        )
    if goes_by_time(table) and (not table.imported or _slows_down(table["time"])):
        raise Refused(
            f"The reads in {run.path} go by time, with no column `pulse` or `amplitude`, so "
            "they are no response to a train of pulses. Measure one with pulse."
        )
    return table


def _slows_down(time: Floats) -> bool:
    """As the log-spaced reads of a retention test do."""
    if len(time) < _FEWEST_READS:
        return False
    early, _, late = map(np.median, np.array_split(np.diff(time), 3))
    return bool(late > _SLOWER * early > 0)


def pulse_trains(run: Run) -> dict[str, list[TrainResponse]]:
    """The trains of each polarity, by the way it moved the device. One that did not is left out."""
    table = pulse_reads(run)
    rows = np.arange(table.rows)
    good = (table["status"] == 0) & np.isfinite(table["conductance"])
    pulse, amplitude = table.get("pulse", rows), table.get("amplitude", table.get("polarity"))
    inferred = amplitude is None
    if amplitude is None:
        amplitude = _directions(table["conductance"], good)
    by_sign: dict[float, list[TrainResponse]] = {}
    for part in np.split(rows, np.flatnonzero(np.diff(np.sign(amplitude))) + 1):
        start = max(part[0] - 1, 0)
        kept = np.flatnonzero(good[start : part[-1] + 1]) + start
        if (sign := np.sign(amplitude[part[0]])) and len(kept) >= _FEWEST_READS:
            # Some programs count each train's pulses afresh.
            counted = pulse if (np.diff(pulse[start : part[-1] + 1]) >= 0).all() else rows
            count = (counted[kept] - counted[start]).astype(float)
            train = TrainResponse(count, amplitude[kept], table["conductance"][kept])
            by_sign.setdefault(sign, []).append(train)
    if not by_sign:
        raise NoFit(
            f"No train in {run.path} has {_FEWEST_READS} unflagged reads, which it takes to tell "
            "a change from scatter. Use more pulses."
        )
    found: dict[str, list[TrainResponse]] = {}
    for trains in by_sign.values():
        moved = [t for t in trains if abs(t.change) > _CLEAR_CHANGE * scatter(t.conductance)]
        if inferred:  # a stretch of noise from a low to a high changes too, but not steadily
            moved = [t for t in moved if abs(trend(t.conductance)) > CLEAR_TREND]
        if 2 * len(moved) >= len(trains):
            rising = sum(train.change for train in moved) > 0
            found.setdefault(DIRECTIONS[0 if rising else 1], moved)
    return found
