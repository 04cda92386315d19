"""Reads an imported record by quantity: in SI units, with its stepped curves rebuilt."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from instruments.errors import Refused
from instruments.roles import Floats, Status
from instruments.units import parse_quantity
from labctl.analysis.core.curves import varies
from labctl.analysis.core.pulse_columns import in_pulse_order, opposed_pair
from labctl.analysis.core.quantities import QUANTITIES, bare, scale_to, split_heading
from labctl.analysis.core.table import Columns
from labctl.storage.reader import Stream
from labctl.storage.sources import Source

_MOSTLY = 0.9
_STAND_INS = {"drain_voltage": "voltage", "drain_current": "current"}


def curve_names(names: list[str], curves: int) -> list[str]:
    """`DrainI` for all of `DrainI(1)`, `DrainI(2)`..."""
    return list(dict.fromkeys(re.sub(r"\(\d+\)$", "", name) if curves else name for name in names))


def resolve_choice(quantity: str, choice: str, names: list[str]) -> str | None:
    """A column by name or number, perhaps with its units in brackets, or a constant value."""
    label, units = split_heading(choice)
    for wanted, ending in ((choice, ""), (label, f" ({units})")):
        alike = [name for name in names if name.lower() == wanted.lower()]
        alike = alike or [name for name in names if bare(split_heading(name)[0]) == bare(wanted)]
        numbered = {str(number): name for number, name in enumerate(names, 1)}
        found = wanted if wanted in names else alike[0] if len(alike) == 1 else numbered.get(wanted)
        if found:
            return found + ending
    if QUANTITIES[quantity] and re.fullmatch(r"[-+.\d][-+.\deE]*\s*[^\W\d]+", choice):
        return f"{parse_quantity(choice, QUANTITIES[quantity])!r} {QUANTITIES[quantity]}"
    return None


class Record:
    def __init__(self, name: str, stream: Stream) -> None:
        self.name, self.stream = name, stream
        self.source = stream.source or Source()
        self.names = [*curve_names(list(stream), self.source.curves), *self.source.levels]

    def read(self, wanted: tuple[str, ...]) -> Columns:
        """Every quantity that the record holds or implies, with `status` and `curve`."""
        curves = list(self._curves())
        table = {name: np.concatenate([each[name] for each in curves]) for name in curves[0]}
        if {"voltage", "current"} <= table.keys() and _is_of_grounded_terminal(table):
            table["current"] = -table["current"]
        for name, stand_in in _STAND_INS.items():
            if name not in table and stand_in in table and "gate_voltage" in table:
                table[name] = table[stand_in]
        _add_conductances(table)
        if wanted == ("conductance",) and table.keys() == {"status", "curve"}:
            table |= opposed_pair([self.stream[name] for name in self.stream])
        if "conductance" in wanted and "conductance" not in table:
            table = in_pulse_order(table)
        for name in table.keys() & wanted:
            table["status"][~np.isfinite(table[name])] |= Status.OVERFLOW.value
        return table

    def _curves(self) -> Iterator[Columns]:
        rows = np.arange(self.stream.rows)
        for number in range(max(self.source.curves, 1)):
            curve = rows // self.source.points if self.source.points else np.full_like(rows, number)
            table = {
                quantity: self._values(quantity, column, number, curve)
                for quantity, column in self.source.quantities.items()
            }
            flags = self.stream.flags
            status = table.get("status", np.zeros_like(rows)).astype(np.uint8)
            if flags is not None:
                status |= flags[:, number]
            yield table | {"status": status, "curve": curve}

    def _values(self, quantity: str, column: str, number: int, curve: NDArray[Any]) -> Floats:
        base, units = QUANTITIES.get(quantity, ""), None
        if column not in self.names:
            if not column.endswith(")"):
                return np.full(len(curve), parse_quantity(column, base))
            column, _, units = column[:-1].rpartition(" (")
        if column in self.source.levels:
            return np.take(self.source.levels[column], curve, mode="clip")
        stored = column if column in self.stream else f"{column}({number + 1})"
        if stored not in self.stream:
            return np.full(len(curve), np.nan)
        values, units = self.stream[stored], units or self.stream.units[stored]
        if values.dtype.kind not in "fiub" or values.ndim > 1:
            raise Refused(f"The column '{stored}' does not hold numbers. Pass {quantity}=COLUMN.")
        if (scale := scale_to(base, units)) is None:
            raise Refused(
                f"The column '{stored}' is in {units}, but {quantity} is in {base}. Choose another "
                f'column, or state its units, as in {quantity}="{column} ({base})".'
            )
        return np.asarray(values * scale.factor + scale.offset, float)


def _is_of_grounded_terminal(table: Columns) -> bool:
    """Such a current runs against the voltage. A charging current does so only half the time."""
    with np.errstate(all="ignore"):
        power = table["voltage"] * table["current"]
        return bool(np.nansum(power) < -_MOSTLY * np.nansum(np.abs(power)))


def _add_conductances(table: Columns) -> None:
    with np.errstate(all="ignore"):
        for state in ("", "on_", "off_"):
            if f"{state}resistance" in table:
                table.setdefault(f"{state}conductance", 1 / table[f"{state}resistance"])
        if {"voltage", "current"} <= table.keys() and not varies(table["voltage"]):
            table.setdefault("conductance", table["current"] / table["voltage"])
