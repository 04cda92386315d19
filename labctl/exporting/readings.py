"""A run's readings as sheets: a stream as it is, or a pair of columns for each cycle."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from instruments.core.errors import Refused
from instruments.core.units import scale_to
from labctl.analysis.core.stimulus import sweep_table
from labctl.analysis.tables.columns import as_stored
from labctl.analysis.tables.dimensions import area_of, per_cm2
from labctl.analysis.tables.table import Table, groups
from labctl.analysis.wording import origin
from labctl.exporting.cycle_values import cycle_numbers
from labctl.importers.devices import each_device
from labctl.storage.reader import Run, Stream
from labctl.storage.sheets import Sheet, SheetColumn

DENSITY, DENSITY_UNIT = "current_density", "A/cm2"


def density_of(run: Run, stream: Stream, rows: slice) -> NDArray[Any] | None:
    """In A/cm², if the stream has one current and the area is known."""
    scale = scale_to("A", stream.units["current"]) if "current" in stream else None
    if not scale or DENSITY in stream or not (area := area_of(run)):
        return None
    current = stream.read("current", rows)
    is_single = current.ndim == 1 and current.dtype.kind == "f"
    return per_cm2(current * scale.factor, area) if is_single else None


def columns_of(run: Run, stream: Stream, rows: slice) -> list[SheetColumn]:
    columns = [SheetColumn(*each, origin(run.simulated)) for each in stream.flat(rows)]
    if (density := density_of(run, stream, rows)) is not None:
        columns.append(SheetColumn(DENSITY, DENSITY_UNIT, density, origin(run.simulated)))
    return columns


def sheets_of(run: Run, density: bool) -> Iterator[Sheet]:
    """With `density`, the pairs hold the current density in place of the current."""
    for own in (devices := each_device(run)):
        paired = set()
        for name, table, x, y in _cycled(own):
            paired.add(name)
            about = [own.device] * (len(devices) > 1) + [origin(run.simulated)]
            if density and y == "current":
                table, y = _with_density(own, table), DENSITY
            yield Sheet(name, list(_pairs(table, x, y, ", ".join(about))))
        for name, stream in own.streams.items():
            is_swept = stream.source and stream.source.quantities.keys() >= {"voltage", "current"}
            if name not in paired and not (paired and is_swept):
                yield Sheet(name, columns_of(own, stream, slice(None)))


def _cycled(run: Run) -> Iterator[tuple[str, Table, str, str]]:
    """What the run's own plots draw as one curve for each cycle, and an import's sweeps."""
    if run.procedure == "import":
        with suppress(Refused):
            sweeps = sweep_table(run)
            whole = sweeps.having(voltage=(sweeps.applied, "V"), cycle=(cycle_numbers(sweeps), ""))
            yield "sweeps", whole, "voltage", "current"
        return
    plots = (each for each in run.plots if each.split == "cycle" and each.stream in run.streams)
    for name, x, y in dict.fromkeys((each.stream, each.x, y) for each in plots for y in each.y):
        table = as_stored(run.streams[name])
        if table.rows and all(n in table and table[n].ndim == 1 for n in (x, y, "cycle")):
            yield name, table, x, y


def _with_density(run: Run, table: Table) -> Table:
    if not (area := area_of(run)) or not (scale := scale_to("A", table.units["current"])):
        raise Refused(
            f"{run.path} has no area, and so no current density. Give it one, as in `labctl label "
            'FILE.h5 area="25 um2"`.'
        )
    return table.having(**{DENSITY: (per_cm2(table["current"] * scale.factor, area), DENSITY_UNIT)})


def _pairs(table: Table, x: str, y: str, about: str) -> Iterator[SheetColumn]:
    flagged = table["status"] != 0 if "status" in table else np.zeros(table.rows, bool)
    for (cycle,), rows in groups(table["cycle"]):
        comment = f"cycle {cycle:.15g}, {about}"
        yield SheetColumn(x, table.units[x], table[x][rows], comment)
        yield SheetColumn(y, table.units[y], table[y][rows], comment, flagged[rows])
