"""Reads an import by quantity: in SI units, with curves rebuilt and records joined in order."""

import re
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from instruments.core.errors import Refused
from instruments.core.roles import Floats, Status
from instruments.core.units import parse_quantity, scale_to
from labctl.analysis.curves import varies
from labctl.analysis.tables.dimensions import area_of
from labctl.analysis.tables.implied import add_implied
from labctl.analysis.tables.pulse_columns import in_pulse_order, opposed_pair, without_pulse_rows
from labctl.analysis.tables.quantities import QUANTITIES, is_beyond_amperes
from labctl.analysis.tables.table import Columns, Table
from labctl.storage.reader import Run, Stream
from labctl.storage.sources import Source

_MOST_LISTED = 20
_ONE_SIDED = 0.1  # of the highest voltage
_CALENDAR = 3e8  # seconds: no measurement starts ten years after its own zero


class SeveralClocks(Refused):
    """Records that cannot be joined into one trace in time."""

    def __init__(self, run: Run, records: list[str]) -> None:
        super().__init__(
            f"{run.path} holds several records, each with its own clock: {_listed(records)}. "
            "Pass record=NAME."
        )
        self.records = records


def curve_names(names: list[str], curves: int) -> list[str]:
    """`DrainI` for all of `DrainI(1)`, `DrainI(2)`..."""
    return list(dict.fromkeys(re.sub(r"\(\d+\)$", "", name) if curves else name for name in names))


def column_names(stored: Iterable[str], source: Source) -> list[str]:
    """All that a quantity can be read from: columns, and voltages that were set but not saved."""
    return [*curve_names(list(stored), source.curves), *source.levels]


def imported_columns(run: Run, names: tuple[str, ...]) -> Columns:
    """Every quantity of the records that hold these, with `status` and `curve`. Raises Refused."""
    tables = list(_records_with(run, *names).values())
    table = _joined(_with_halves_paired(tables) if names[0] == "voltage" else tables, names)
    if "time" in table:
        table["time"] = _elapsed(table["time"])
    return table


def readings_of(run: Run, quantity: str) -> Floats:
    """One quantity from every record that has it, whatever its device or its clock."""
    records = (_StoredRecord(name, stream) for name, stream in run.streams.items())
    tables = [each.read(()) for each in records if quantity in each.source.quantities]
    return np.concatenate([table[quantity] for table in tables] or [np.empty(0)])


class _StoredRecord:
    def __init__(self, name: str, stream: Stream) -> None:
        self.name, self.stream = name, stream
        self.source = stream.source or Source()
        self.names = column_names(stream, self.source)

    def read(self, wanted: tuple[str, ...], area: float | None = None) -> Columns:
        """Every quantity that the record holds or implies, with `status` and `curve`."""
        curves = list(self._curves())
        table = {name: np.concatenate([each[name] for each in curves]) for name in curves[0]}
        add_implied(table, area)
        if self._beside() and _are_cycles(curves):
            table.setdefault("cycle", table["curve"])
        elif self._beside() and "time" in table and not (np.diff(table["time"]) < 0).any():
            table["curve"][:] = 0  # pieces of one waveform, such as the pulses of PUND
        if wanted == ("conductance",) and table.keys() == {"status", "curve"}:
            table |= opposed_pair([self.stream[name] for name in self.stream])
        if "conductance" in wanted:
            table = without_pulse_rows(table)
        if "conductance" in wanted and "conductance" not in table:
            table = in_pulse_order(table)
        for name in table.keys() & wanted:
            table["status"][~np.isfinite(table[name])] |= Status.OVERFLOW.value
        return table

    def _curves(self) -> Iterator[Columns]:
        rows, beside = np.arange(self.stream.rows), self._beside()
        for number in range(self.source.width if beside else max(self.source.curves, 1)):
            curve = rows // self.source.points if self.source.points else np.full_like(rows, number)
            columns = self.source.quantities | {q: each[number] for q, each in beside.items()}
            table: Columns = {q: self._values(q, c, number, curve) for q, c in columns.items()}
            flags = self.stream.flags
            status = table.get("status", np.zeros_like(rows)).astype(np.uint8)
            if flags is not None:
                status |= flags[:, min(number, flags.shape[1] - 1)]
            table |= {"status": status, "curve": curve}
            if beside:  # the columns of one curve may end before those of another
                filled = np.flatnonzero(np.any([np.isfinite(table[q]) for q in beside], axis=0))
                table = {name: each[: filled.max(initial=-1) + 1] for name, each in table.items()}
            yield _in_time_order(table) if "time" in table else table

    def _beside(self) -> dict[str, list[str]]:
        """The columns of each curve. A second time or voltage alone does not make a curve."""
        beside = self.source.beside
        if beside.keys() <= {"time", "voltage"}:
            return {}
        if len(set(map(len, beside.values()))) > 1:
            counts = ", ".join(f"{len(each)} for {name}" for name, each in beside.items())
            raise Refused(
                f"The columns side by side do not pair up: {counts}. Name as many of each."
            )
        return beside

    def _values(self, quantity: str, column: str, number: int, curve: NDArray[Any]) -> Floats:
        base, units = QUANTITIES.get(quantity, ""), None
        shunt = self.source.shunt if quantity == "current" else 0.0
        base = "V" if shunt else base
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
                + (" If it is across a resistor, pass shunt=OHMS." if base == "A" else "")
            )
        if base == "A" and not units and is_beyond_amperes(values):
            raise Refused(
                f"The column '{stored}' has no units, and is too large to be in amperes. State "
                f'them, as in {quantity}="{column} (uA)".'
            )
        return np.asarray((values * scale.factor + scale.offset) / (shunt or 1.0), float)


def _are_cycles(curves: list[Columns]) -> bool:
    """Whether each is a whole loop. Otherwise a set and its reset may stand side by side."""
    return all(np.any(each.get("voltage", 0.0)) and not _polarity(each) for each in curves)


def _in_time_order(table: Columns) -> Columns:
    """Some programs list the newest reading first."""
    steps = np.diff(table["time"])
    if len(steps) > 1 and (steps < 0).all():
        return {name: each[::-1] for name, each in table.items()}
    return table


def _elapsed(time: Floats) -> Floats:
    """A calendar clock, in seconds or in ms, µs or ns, is counted from its first reading."""
    first = np.fmin.reduce(time, initial=np.inf)
    if not _CALENDAR <= first < np.inf:
        return time
    return np.asarray((time - first) / 1000 ** np.floor(np.log10(first / _CALENDAR) / 3))


def clock_fault(table: Table) -> str:
    """Why the times cannot be used, if they go back other than where a labelled curve starts."""
    known = np.flatnonzero(np.isfinite(table["time"]))
    time = table["time"][known]
    back = np.diff(time) < 0
    for label in table.keys() & {"cycle", "curve", "pulse", "record"}:
        back &= np.diff(table[label][known]) == 0
    if not back.any():
        return ""
    row = int(back.argmax())
    return (
        f"the time runs backwards at reading {known[row + 1] + 1}, from {time[row]:g} s to "
        f"{time[row + 1]:g} s. Pass time=COLUMN if another column is the clock, or choose one "
        "curve with record=NAME or cycle_span=NUMBER. If the rows are only out of order, import "
        "the file again with sort_by=COLUMN."
    )


def _records_with(run: Run, *names: str) -> dict[str, Columns]:
    """The imported records that hold these quantities, oldest first, and each sweep once."""
    records = [_StoredRecord(name, each) for name, each in run.streams.items() if each.source]
    records = sorted((r for r in records if r.stream.rows), key=lambda each: each.source.order)
    if not records:
        raise Refused(f"{run.path} holds no data.")
    if any(each.source.quantities.keys() >= set(names) for each in records) and "voltage" in names:
        # Another sheet's faults must not stand in the way of the sweeps.
        records = [each for each in records if "voltage" in each.source.quantities]
    area = area_of(run)
    tables = {each.name: each.read(names, area) for each in records}
    found = [each for each in records if tables[each.name].keys() >= set(names)]
    if not found:
        nearest = max(records, key=lambda each: len(tables[each.name].keys() & names))
        raise _missing(run, nearest, [name for name in names if name not in tables[nearest.name]])
    held = {each.name for each in found}
    found = [each for each in found if each.source.repeats not in held]
    if names[0].endswith("voltage"):  # reads between sweeps are not part of them
        found = [each for each in found if _is_swept(tables[each.name], names[0])] or found
    if len({each.source.device for each in found} - {""}) > 1:
        devices = _listed(sorted({each.source.device for each in found} - {""}))
        raise Refused(
            f"{run.path} holds several devices: {devices}. Pass record=DEVICE, or record=* for all."
        )
    if names[0] == "time" and "voltage" not in names and len(found) > 1:
        raise SeveralClocks(run, [each.name for each in found])
    return {each.name: tables[each.name] for each in found}


def _is_swept(table: Columns, name: str) -> bool:
    return varies(table[name][table["curve"] == table["curve"][0]])


def _with_halves_paired(tables: list[Columns]) -> list[Columns]:
    """One record may hold the sets side by side, and the next their resets, in the same order."""
    paired: list[Columns] = []
    for table in tables:
        first = paired[-1] if paired else table
        is_as_wide = 0 < first["curve"].max(initial=0) == table["curve"].max(initial=0)
        if is_as_wide and _polarity(first) * _polarity(table) < 0:
            both = {name: np.r_[first[name], table[name]] for name in first.keys() & table.keys()}
            order = np.argsort(both["curve"], kind="stable")
            paired[-1] = {name: each[order] for name, each in both.items()}
        else:
            paired.append(table)
    return paired


def _polarity(table: Columns) -> int:
    """0 for sweeps that go both ways."""
    voltage = np.nan_to_num(table.get("voltage", 0.0))
    far = _ONE_SIDED * np.abs(voltage).max(initial=0)
    return int((voltage > far).any()) - int((voltage < -far).any())


def _joined(tables: list[Columns], names: tuple[str, ...]) -> Columns:
    """`curve` counts the records and their curves, and stands in for a missing `cycle`."""
    for name in ("curve", "cycle"):
        if all(name in table for table in tables):
            for before, table in pairwise(tables):
                ended, began = np.fmax.reduce(before[name]), np.fmin.reduce(table[name])
                table[name] = table[name] + max(ended + 1 - began, 0)
    shared = [name for name in tables[0] if all(name in table for table in tables)]
    joined = {name: np.concatenate([table[name] for table in tables]) for name in shared}
    # A voltage sweep shows its own cycles, and its set and reset may be in separate records.
    if joined["curve"][-1] > 0 and (names[0] != "voltage" or "time" in names):
        joined.setdefault("cycle", joined["curve"])
    return joined


def _missing(run: Run, record: _StoredRecord, missing: list[str]) -> Refused:
    if not set(missing) <= QUANTITIES.keys():
        return Refused(f"{run.path} has no record with the columns {', '.join(missing)}.")
    if "current" in missing and "current_density" in record.source.quantities:
        return Refused(
            f"{run.path} has a current density, and no area. Import it again with one, as in "
            "area=400um2."
        )
    remedy = " ".join(f"{name}=COLUMN" for name in missing)
    if "current" in missing and list(record.stream.units.values()).count("V") > 1:
        remedy += ", with shunt=OHMS if a channel is the voltage across a resistor"
    if "conductance" in missing:
        remedy += " (or potentiation=COLUMN depression=COLUMN, or current=COLUMN voltage=0.2V)"
    if "on_conductance" in missing and "on_current" in record.source.quantities:
        return Refused(
            f"{run.path} has the currents of both states, and not the voltage that they were read "
            "at. Pass it, as in voltage=0.2V."
        )
    if "on_conductance" in missing:
        remedy += " (or on_resistance=COLUMN off_resistance=COLUMN)"
    return Refused(
        f"It is not clear which column of {run.path} is the {', or the '.join(missing)}. "
        f"Pass {remedy}. Its columns are: {_listed(record.names)}."
    )


def _listed(names: list[str]) -> str:
    return ", ".join(names[:_MOST_LISTED]) + (", …" if len(names) > _MOST_LISTED else "")
