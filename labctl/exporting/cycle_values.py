"""What each cycle of a run gave: its switching voltages, and both resistances."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from instruments.core.errors import Refused
from labctl.analysis.core.results import Value
from labctl.analysis.core.stimulus import sweep_table
from labctl.analysis.switching.cycles import CYCLE_UNITS, SweptCycle, cycles_of
from labctl.analysis.switching.excursions import cycles_in
from labctl.analysis.tables.columns import table_with
from labctl.analysis.tables.spans import counted_cycles
from labctl.analysis.tables.table import Columns, Table
from labctl.importers.devices import each_device
from labctl.storage.reader import Run

_SWEPT = ("iv", "forming", "import")


def cycle_values(run: Run) -> Iterator[tuple[str, Columns]]:
    """Each device's name and columns, under keys that end in their units. NaN is no value."""
    for own in each_device(run):
        for values_of in (_of_endurance, _of_sweeps):
            with suppress(Refused):
                yield own.device, values_of(own)
                break


def cycle_numbers(sweeps: Table) -> NDArray[Any]:
    """For each row: the cycle that was recorded, or else the one that the voltage shows."""
    return sweeps["cycle"] if "cycle" in sweeps else counted_cycles(sweeps.applied)


def _of_sweeps(run: Run) -> Columns:
    if run.procedure not in _SWEPT or not (cycles := cycles_of(run)):
        raise Refused("It has no sweeps.")
    found: Columns = {"cycle": _numbers_of(cycles, sweep_table(run))}
    found["switching_mode"] = np.array([str(each.mode) for each in cycles], object)
    for name, unit in (CYCLE_UNITS | {"read_voltage": "V", "read_current": "A"}).items():
        values = np.array([getattr(each, name) for each in cycles], float)
        if np.isfinite(values).any():
            found[Value(name, None, unit).key] = values
    return found


def _numbers_of(cycles: list[SweptCycle], sweeps: Table) -> NDArray[Any]:
    """The recorded cycle in which each begins. A unipolar cell takes two to set and reset."""
    recorded, parts = cycle_numbers(sweeps), cycles_in(sweeps)
    numbers = recorded[np.r_[True, recorded[1:] != recorded[:-1]]]
    if len(numbers) != len(parts):  # one has no readings that can be used
        alone = [(n, cycles_in(sweeps.where(recorded == n))) for n in np.unique(recorded)]
        numbers = np.array([number for number, own in alone for _ in own])
    if len(numbers) != len(parts):
        return np.full(len(cycles), np.nan)
    first_sweeps = np.cumsum([0, *(len(each.sweeps) for each in cycles[:-1])])
    return np.asarray(np.repeat(numbers, list(map(len, parts)))[first_sweeps])


def _of_endurance(run: Run) -> Columns:
    reads = table_with(run, "cycle", "on_conductance", "off_conductance")
    on, off = (
        1 / np.where((reads["status"] == 0) & (reads[name] > 0), reads[name], np.nan)
        for name in ("on_conductance", "off_conductance")
    )
    resistances = {"on_resistance_ohm": on, "off_resistance_ohm": off, "on_off_ratio": off / on}
    return {"cycle": reads["cycle"], **resistances}
