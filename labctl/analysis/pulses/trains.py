"""Splits the reads of a pulse measurement into potentiation and depression."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from instruments.core.errors import Refused
from instruments.core.roles import Floats, Indices
from labctl.analysis.core.fitting import NoFit
from labctl.analysis.core.series import monotonic
from labctl.analysis.core.stimulus import PULSE_COLUMNS, goes_by_time
from labctl.analysis.curves import scatter, varies
from labctl.analysis.pulses.change_points import even_cuts, explained, find_cuts
from labctl.analysis.tables.columns import holds, measured_tables, table_with
from labctl.analysis.tables.table import Table
from labctl.plotting import Axis, Panel
from labctl.storage.reader import Run

DIRECTIONS = ("potentiation", "depression")
DID_NOT_SWITCH = "did not switch"

TrainLength = Annotated[int, Field(ge=4)]

_FEWEST_READS = 5
_SLOWER = 5.0  # the last third of the reads, against the first
_CLEAR_CHANGE = 6.0  # standard deviations of the scatter
_CLEAR_CURVE = 40.0  # in chi-squared
_ROUNDING = 1e-9  # of the reads
_WHOLE = 0.8  # of the usual length
_MOST_DRAWN = 40  # cuts


class TrainResponse(NamedTuple):
    """Unflagged reads under pulses of one sign, starting with the read before the first pulse."""

    pulse: Floats  # from 0
    amplitude: Floats
    conductance: Floats
    rows: Indices  # of `pulse_reads`

    @property
    def change(self) -> float:
        curve = monotonic(self.conductance)
        return float(curve[-1] - curve[0])


Trains = dict[str, list[TrainResponse]]


def pulse_reads(run: Run) -> Table:
    """One device's reads between pulses. Other programs may have left the pulses out."""
    optional = (*PULSE_COLUMNS, "time", "cell", "curve")
    if _has_only_currents(run):
        table = table_with(run, "current", optional=optional)
        table = table.having(conductance=(table["current"], "A"))
    else:
        table = table_with(run, "conductance", optional=optional)
    if table.imported and "amplitude" not in table and _bias_varies(run):
        raise Refused(
            f"The readings in {run.path} were taken at different voltages, so they are not all "
            "reads. Keep the reads, as in voltage_span=0.2V."
        )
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
    if table.imported and table.units["conductance"] and not np.any(table["conductance"] > 0):
        return table.having(conductance=(-table["conductance"], table.units["conductance"]))
    return table


def _bias_varies(run: Run) -> bool:
    if not holds(run, "conductance", "voltage"):
        return False
    return varies(np.abs(table_with(run, "conductance", "voltage").unflagged().applied))


def _has_only_currents(run: Run) -> bool:
    """With no read voltage, the currents stand in for the conductances."""
    if measured_tables(run) or holds(run, "conductance"):
        return False
    return holds(run, "current") and not holds(run, "voltage") and not holds(run, "gate_voltage")


def size_of(reads: Table) -> Axis:
    """What the column `conductance` of `pulse_reads` holds."""
    unit = reads.units["conductance"]
    return Axis("current" if unit == "A" else "conductance", unit)


def why_no_train(run: Run) -> str:
    """Where a file does not record its pulses, it cannot show that any failed."""
    reads = pulse_reads(run)
    is_recorded = "amplitude" in reads or np.ptp(reads.get("polarity", 0)) > 1
    return DID_NOT_SWITCH if is_recorded else "the reads have no such train"


def _slows_down(time: Floats) -> bool:
    """As the log-spaced reads of a retention test do."""
    if len(time) < _FEWEST_READS:
        return False
    early, _, late = map(np.median, np.array_split(np.diff(time), 3))
    return bool(late > _SLOWER * early > 0)


def pulse_trains(run: Run, length: int | None = None) -> Trains:
    """The trains of each polarity, by the way it moved the device. One that did not is left out.

    Where the pulses are not recorded, the trains have `length` reads or are found by a fit.
    """
    table = pulse_reads(run)
    rows = np.arange(table.rows)
    good = (table["status"] == 0) & np.isfinite(table["conductance"])
    pulse, amplitude = table.get("pulse", rows), table.get("amplitude", table.get("polarity"))
    # Columns side by side that share one column of amplitudes do not follow on from each other.
    afresh = np.flatnonzero(np.diff(table.get("curve", [0])) * ("amplitude" in table)) + 1
    if amplitude is None:
        amplitude, inferred = np.zeros(table.rows), not length
        parts = list(_unrecorded(table["conductance"], good, length))
        for part, sign in parts:
            amplitude[part] = sign
    elif length:
        raise Refused(f"{run.path} says where each train starts. Leave out train_length.")
    else:
        split = np.split(rows, np.union1d(np.flatnonzero(np.diff(np.sign(amplitude))) + 1, afresh))
        parts, inferred = [(part, np.sign(amplitude[part[0]])) for part in split], False
    by_sign: dict[float, list[TrainResponse]] = {}
    for part, sign in parts:
        start = part[0] if part[0] in afresh else max(part[0] - 1, 0)
        kept = np.flatnonzero(good[start : part[-1] + 1]) + start
        if sign and len(kept) >= _FEWEST_READS:
            # Some programs count each train's pulses afresh.
            steps = np.diff(pulse[start : part[-1] + 1].astype(float))
            counted = pulse if (steps >= 0).all() and steps.any() else rows
            count = (counted[kept] - counted[start]).astype(float)
            train = TrainResponse(count, amplitude[kept], table["conductance"][kept], kept)
            by_sign.setdefault(sign, []).append(train)
    if not by_sign:
        raise NoFit(
            f"No train in {run.path} has {_FEWEST_READS} unflagged reads, which it takes to tell "
            "a change from scatter. Use more pulses."
        )
    found: Trains = {}
    for trains in by_sign.values():
        moved = [each for each in trains if _has_moved(each, inferred)]
        if 2 * len(moved) < len(trains):  # a cell that is never switched back moves only once
            least = np.ptp(table["conductance"][good]) / 2
            moved = [each for each in moved if abs(each.change) > least and not inferred]
        if moved:
            rising = sum(train.change for train in moved) > 0
            found.setdefault(DIRECTIONS[0 if rising else 1], moved)
    return found


def whole_trains(trains: list[TrainResponse]) -> list[TrainResponse]:
    """Without those that were cut short, or that ran into the next."""
    usual = sorted(each.pulse[-1] for each in trains)[len(trains) // 2]
    return [each for each in trains if _WHOLE * usual <= each.pulse[-1] <= usual / _WHOLE]


def _unrecorded(
    conductance: Floats, good: NDArray[np.bool_], length: int | None
) -> Iterator[tuple[Indices, float]]:
    """The rows after each train's pulses, and +1 if they rise or −1 if they fall."""
    if (rows := np.flatnonzero(good)).size < _FEWEST_READS:
        return
    filled = np.interp(np.arange(len(good)), rows, conductance[rows])
    for before, last in pairwise(even_cuts(len(good), length) if length else find_cuts(filled)):
        curve = monotonic(filled[before : last + 1])
        yield np.arange(before + 1, last + 1), 1.0 if curve[-1] >= curve[0] else -1.0


def _has_moved(train: TrainResponse, inferred: bool) -> bool:
    """A stretch of noise from a low to a high changes too, but follows no curve."""
    reads = train.conductance
    if np.ptp(reads) <= _ROUNDING * np.abs(reads).max():
        return False
    if not inferred and abs(reads[-1] - reads[0]) > _CLEAR_CHANGE * scatter(reads):
        return bool(train.change)
    share = explained(reads)
    return share * (len(reads) - 3) > _CLEAR_CURVE * (1 - share) and (share > 0.5 or not inferred)


def trains_panel(run: Run, trains: Trains) -> Panel:
    """Every read, in the colour of its train, with the cuts between trains."""
    table = pulse_reads(run)
    panel = Panel(Axis("read"), size_of(table))
    rest, cuts = np.ones(table.rows, bool), set()
    for direction, each in trains.items():
        rows = np.concatenate([train.rows for train in each])
        panel.points(rows, table["conductance"][rows], direction, colour=colour_of(direction))
        rest[rows] = False
        cuts |= {int(end) for train in each for end in train.rows[[0, -1]]}
    for cut in sorted(cuts - {0, table.rows - 1})[:_MOST_DRAWN]:
        panel.vertical(cut)
    flagged = table["status"] > 0
    rest &= ~flagged
    panel.points(np.flatnonzero(rest), table["conductance"][rest], "in no train", "background")
    return panel.points(
        np.flatnonzero(flagged), table["conductance"][flagged], "flagged", "flagged"
    )


def colour_of(direction: str) -> int:
    return DIRECTIONS.index(direction)
