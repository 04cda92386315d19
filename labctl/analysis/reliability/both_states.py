"""The two states of each cycle, however an endurance test saved them."""

import math
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from instruments.core.errors import Refused
from instruments.core.roles import Floats
from labctl.analysis.core.record_groups import SideBySide
from labctl.analysis.core.series import check_forwards
from labctl.analysis.curves import scatter
from labctl.analysis.tables.columns import holds, measured_tables, table_with
from labctl.analysis.tables.quantities import QUANTITIES, state_named
from labctl.analysis.tables.table import Table
from labctl.storage.reader import Run, load

ROWS = "rows"  # the unit of a count that stands in for the cycle

_SIZES = ("conductance", "current")
_FEWEST = 5  # cycles in a part of the test
_CLEAR_WINDOW = 3.0  # standard deviations of the ratio
_LEAST_WINDOW = math.log(1.05)


def states_by_cycle(run: Run) -> Table:
    """`cycle`, `on` and `off`, with the reads of the runs that this one continues."""
    table, seen = _states(run), {run.path.resolve()}
    while run.parent and (path := Path(run.parent)) not in seen and path.is_file():
        run = load(path)
        seen.add(path)
        if any(stream.rows for stream in run.streams.values()):
            earlier = _states(run)
            kept = earlier["cycle"] < table["cycle"][0]  # later ones were done again
            joined = {name: np.concatenate([earlier[name][kept], table[name]]) for name in table}
            table = Table(**{name: (joined[name], units) for name, units in table.units.items()})
    return table


def window(on: Floats, off: Floats) -> float:
    """ln(on/off) in the best tenth of the test, or 0 if that does not stand clear of its noise."""
    known = (on > 0) & (off > 0) & np.isfinite(on + off)
    log = np.log(on[known] / off[known])
    if len(log) < _FEWEST:
        return 0.0
    best = max(np.array_split(log, min(10, len(log) // _FEWEST)), key=np.median)
    width = float(np.median(best))
    noise = max(scatter(best), scatter(log))
    return width if width > max(_CLEAR_WINDOW * noise, _LEAST_WINDOW) else 0.0


def take_turns(reads: Floats) -> bool:
    """Whether each read is clearly above or below both of its neighbours, for part of the test."""
    size = np.abs(reads)
    middle, before, after = size[1:-1:2], size[:-2:2], size[2::2]
    return bool(
        window(middle, np.maximum(before, after)) or window(np.minimum(before, after), middle)
    )


def _states(run: Run) -> Table:
    """Other programs may save currents, no cycle, and blank rows."""
    size = next((each for each in _SIZES if holds(run, f"on_{each}", f"off_{each}")), "")
    table = None if size or measured_tables(run) else _from_two_records(run) or _from_turns(run)
    table = table or _from_two_columns(run, size or _SIZES[0])
    if table.imported:
        table = table.where(~np.isnan(table["cycle"] + table["on"] + table["off"]))
    if not table.rows:
        raise Refused(f"No row of {run.path} has a cycle and both states. Check the columns.")
    return table


def _from_two_columns(run: Run, size: str) -> Table:
    on, off = f"on_{size}", f"off_{size}"
    sources = [each.source for each in run.streams.values() if each.source]
    if any(name.startswith("on_") for each in sources for name in each.beside):
        raise SideBySide(run)
    if measured_tables(run) or holds(run, "cycle", on, off):
        table = table_with(run, "cycle", on, off, optional=("failed",))
    else:
        table = table_with(run, on, off)
        table = table.having(cycle=(np.arange(1, table.rows + 1), ROWS))
    return table.having(on=(table[on], QUANTITIES[on]), off=(table[off], QUANTITIES[off]))


def _reads(run: Run, state: str = "") -> Table | None:
    """One column of reads as `level`, with the `cycle` if the file counts them."""
    for name in (f"{prefix}{size}" for size in _SIZES for prefix in ("", f"{state}_")):
        if name in QUANTITIES and holds(run, name):
            counted = ("cycle",) * holds(run, "cycle", name)
            table = table_with(run, *counted, name, optional=("curve",))
            return table.having(level=(table[name], QUANTITIES[name]))
    return None


def _from_two_records(run: Run) -> Table | None:
    """Each state has a file, a sheet or rows of its own, named after it."""
    found = {}
    for state in ("on", "off"):
        own = {name: each for name, each in run.streams.items() if state_named(name) == state}
        if not own or not (reads := _reads(replace(run, streams=own), state)):
            return None
        found[state] = reads.where(np.isfinite(reads["level"]))
    on, off = found.values()
    if not (on.rows and off.rows) or on.units["level"] != off.units["level"]:
        return None
    if "cycle" not in on or "cycle" not in off:
        on, off = (each.having(cycle=(np.arange(1, each.rows + 1), ROWS)) for each in (on, off))
    for each in (on, off):
        check_forwards(run, each["cycle"], "cycle")
    on = on.where((on["cycle"] >= off["cycle"][0]) & (on["cycle"] <= off["cycle"][-1]))
    nearest = np.interp(on["cycle"], off["cycle"], np.arange(off.rows)).round().astype(int)
    return _paired(on, off.where(nearest))


def _from_turns(run: Run) -> Table | None:
    """One column in which the read after a set and the read after a reset take turns."""
    if not (reads := _reads(run)):
        return None
    if np.ptp(reads["curve"]) and any(s.source and s.source.beside for s in run.streams.values()):
        raise SideBySide(run)
    with suppress(Refused):  # the points of a sweep are not reads
        if np.ptp(np.abs(table_with(run, "voltage")["voltage"])) and reads.units["level"] == "A":
            return None
    if not take_turns(reads["level"]):
        return None
    first, second = (reads.where(slice(n, reads.rows // 2 * 2, 2)) for n in (0, 1))
    sizes = np.abs(first["level"]), np.abs(second["level"])
    if window(*sizes) and window(*sizes[::-1]):
        raise Refused(
            f"The two states take turns in {run.path}, but swap places part of the way through, "
            "as they do where a read is missing. Mend the file, or give each state a column."
        )
    on, off = (first, second) if window(*sizes) else (second, first)
    if "cycle" not in reads or np.any(first["cycle"] != second["cycle"]):
        on = on.having(cycle=(np.arange(1, on.rows + 1), ROWS))
    return _paired(on, off)


def _paired(on: Table, off: Table) -> Table:
    unit, status = on.units["level"], on["status"] | off["status"]
    both = on.having(on=(on["level"], unit), off=(off["level"], unit), status=(status, ""))
    return both.only(("cycle", "on", "off", "status"))
