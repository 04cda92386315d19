"""Makes the Table that an analysis asks for, whichever procedure or program made the run.

Beyond this module nothing asks what a column means or what unit it is in.
"""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from instruments.core.errors import Refused
from instruments.core.units import Scale, scale_to
from labctl.analysis.tables.imported_records import clock_fault, imported_columns
from labctl.analysis.tables.quantities import QUANTITIES
from labctl.analysis.tables.series_resistor import at_device
from labctl.analysis.tables.spans import within_spans
from labctl.analysis.tables.table import Sliceable, Table
from labctl.storage.reader import Run, Stream

_AS_STORED = Scale(1.0)


def table_with(run: Run, *names: str, optional: Iterable[str] = ()) -> Table:
    """Get the named quantities of a run as a `Table`, with `status` and any `optional` ones.

    They come from the first stream that has them all, or from an import's records, joined in
    time order. A series resistor has been taken off, and only the chosen spans are left. Flagged
    rows are still there. Raises Refused if the run lacks any of `names`.
    """
    wanted = (*names, *optional, "status")
    table = _whole_table(run, names)
    table = within_spans(run, at_device(run, table, wanted, names))
    has_clock = table.imported and "time" in table.keys() & wanted
    if has_clock and (fault := clock_fault(table.only(wanted))):
        if "time" in names:
            raise Refused(f"In {run.path}, {fault}")
        wanted = tuple(name for name in wanted if name != "time")
    return table.only((*wanted, "applied_voltage") if "voltage" in wanted else wanted)


def _whole_table(run: Run, names: tuple[str, ...]) -> Table:
    for stream in _measured(run):
        if all(name in stream for name in names):
            if stream.rows == 0:
                raise Refused(f"{run.path} holds no data.")
            return _in_si_units(stream)
    sources = [stream.source for stream in run.streams.values() if stream.source]
    if not sources:
        raise Refused(f"{run.path} has no stream with the columns {', '.join(names)}.")
    # A response that was saved with no names may have been rescaled, so it gets no unit.
    units = QUANTITIES if any(source.quantities for source in sources) else {}
    found = imported_columns(run, names)
    table = Table(**{name: (values, units.get(name, "")) for name, values in found.items()})
    table.imported = True
    return table


def holds(run: Run, *names: str) -> bool:
    """Whether `table_with` can give these quantities."""
    with suppress(Refused):
        return bool(table_with(run, *names))
    return False


def measured_tables(run: Run) -> list[Table]:
    """Each stream that labctl itself recorded, with all its columns."""
    tables = (at_device(run, _in_si_units(each), tuple(each)) for each in _measured(run))
    return [within_spans(run, each) if "current" in each else each for each in tables]


def as_stored(stream: Stream) -> Table:
    """A stream with its own names and units, as a plot shows it."""
    return Table(**{name: (_OnDisk(stream, name), units) for name, units in stream.units.items()})


@dataclass(frozen=True)
class _OnDisk:
    stream: Stream
    column: str
    scale: Scale = _AS_STORED

    def __getitem__(self, rows: slice, /) -> NDArray[Any]:
        values, (factor, offset) = self.stream.read(self.column, rows), self.scale
        return values if self.scale == _AS_STORED else values * factor + offset

    def __len__(self) -> int:
        return self.stream.rows


def _measured(run: Run) -> list[Stream]:
    return [stream for stream in run.streams.values() if stream.source is None]


def _in_si_units(stream: Stream) -> Table:
    """A user's procedure may record its current in mA."""
    no_flags = np.broadcast_to(np.uint8(0), stream.rows)
    columns: dict[str, tuple[Sliceable, str]] = {"status": (no_flags, "")}
    for name in stream:
        base, units = QUANTITIES.get(name), stream.units[name]
        scale = scale_to(base, units) if base else None
        columns[name] = (
            _OnDisk(stream, name, scale or _AS_STORED),
            base if base and scale else units,
        )
    return Table(**columns)
