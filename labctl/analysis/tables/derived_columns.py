"""A run's tables as they are looked at: with resistance, conductance and current density."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from instruments.core.roles import LIMITING
from labctl.analysis.tables.dimensions import area_of, per_cm2
from labctl.analysis.tables.plot_tables import plot_table, table_names
from labctl.analysis.tables.table import Table
from labctl.storage.reader import Run

_LEAST_VOLTAGE = 1e-6
_PAIRS = ("voltage", "current"), ("drain_voltage", "drain_current")

Formula = Callable[[slice], NDArray[Any]]


@dataclass(frozen=True)
class _WorkedOut:
    formula: Formula
    rows: int

    def __getitem__(self, rows: slice, /) -> NDArray[Any]:
        with np.errstate(divide="ignore", invalid="ignore"):
            return self.formula(rows)

    def __len__(self) -> int:
        return self.rows


def viewable_tables(run: Run) -> list[str]:
    """Those of its plots first."""
    own = [name for name, stream in run.streams.items() if stream.rows]
    plotted = [each.stream for each in run.plots if each.stream in (*own, *table_names())]
    return list(dict.fromkeys([*plotted, *own])) if own else []


def viewed_table(run: Run, name: str) -> Table:
    """Its cycles count from 1, except in a fatigue test, where cycle 0 is the fresh device."""
    table = stored = plot_table(run, name)
    counts_from_zero = "cycle" in table and table.read("cycle", slice(1)).tolist() == [0]
    if counts_from_zero and not any(each.x == "cycle" for each in run.plots):
        from_one = _WorkedOut(lambda rows: stored.read("cycle", rows) + 1, table.rows)
        table = table.having(cycle=(from_one, table.units["cycle"]))
    return with_derived_columns(table, area_of(run))


def with_derived_columns(table: Table, area: float | None) -> Table:
    formulas = _formulas(table, area).items()
    return table.having(**{name: (_WorkedOut(f, table.rows), unit) for name, (f, unit) in formulas})


def _formulas(table: Table, area: float | None) -> dict[str, tuple[Formula, str]]:
    """In compliance the device has less than the voltage that was asked for, so R is not known."""
    pair = next((each for each in _PAIRS if tuple(map(table.units.get, each)) == ("V", "A")), None)

    def conductance(rows: slice) -> NDArray[Any]:
        if pair is None or table.units.get("conductance") == "S":
            found = table.read("conductance", rows)
        else:
            voltage, current = (table.read(name, rows) for name in pair)
            found = np.where(np.abs(voltage) > _LEAST_VOLTAGE, np.abs(current / voltage), np.nan)
        if "status" not in table or found.ndim > 1:
            return found
        return np.where(table.read("status", rows).astype(int) & LIMITING, np.nan, found)

    formulas: dict[str, tuple[Formula, str]] = {}
    if pair or table.units.get("conductance") == "S":
        formulas["resistance"] = lambda rows: 1 / conductance(rows), "ohm"
        formulas["conductance"] = conductance, "S"
    if area and table.units.get("current") == "A":
        formulas["current_density"] = (
            lambda rows: per_cm2(table.read("current", rows), area),
            "A/cm²",
        )
    return {name: each for name, each in formulas.items() if name not in table}
