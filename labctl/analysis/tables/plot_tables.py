"""Tables worked out from a run, such as a spectrum. A plot may name one in place of a stream."""

from collections.abc import Callable

import numpy as np

import labctl.analysis
from instruments.core.catalogue import Catalogue
from instruments.core.errors import unknown
from labctl.analysis.tables.choosing import choose
from labctl.analysis.tables.columns import as_stored, table_with
from labctl.analysis.tables.table import Table
from labctl.plugins.discovery import import_modules_of
from labctl.plugins.registering import Function, registering
from labctl.storage.reader import Run

Derivation = Callable[[Run], Table]

_DERIVATIONS = Catalogue[Derivation]()


def register_table(name: str) -> Callable[[Function], Function]:
    """Let plots name, as their stream, the Table that a function makes from a run."""
    return registering(_DERIVATIONS, name)


def table_names() -> list[str]:
    import_modules_of(labctl.analysis)
    return list(_DERIVATIONS)


def plot_table(run: Run, name: str) -> Table:
    """The stream or the worked-out table of that name. Raises Refused if the run has neither."""
    if name in run.streams:
        return as_stored(run.streams[name])
    if name not in table_names():
        raise unknown("stream", name, [*run.streams, *_DERIVATIONS])
    return _DERIVATIONS[name](run)


def _curves(run: Run, *names: str) -> Table:
    """All of an import's records, each curve with its number."""
    found = table_with(choose(run, "*"), *names, optional=("cycle", "curve"))
    cycle = found["cycle"] if "cycle" in found else found["curve"] + 1
    shown = {name: (found[name], found.units[name]) for name in (*names, "status")}
    return Table(**shown, cycle=(cycle, ""))


@register_table("sweeps")
def sweeps(run: Run) -> Table:
    return _curves(run, "voltage", "current")


@register_table("transfer curves")
def transfer_curves(run: Run) -> Table:
    return _curves(run, "gate_voltage", "drain_current")


@register_table("output curves")
def output_curves(run: Run) -> Table:
    return _curves(run, "drain_voltage", "gate_voltage", "drain_current")


@register_table("traces")
def traces(run: Run) -> Table:
    return _curves(run, "current", "time")


@register_table("reads")
def reads(run: Run) -> Table:
    found = _curves(run, "conductance")
    return Table(
        read=(np.arange(found.rows), ""),
        conductance=(found["conductance"], found.units["conductance"]),
        status=(found["status"], ""),
    )


@register_table("first record")
def first_record(run: Run) -> Table:
    stream = next(each for each in run.streams.values() if each.rows)
    shown = {name: (stream[name], stream.units[name]) for name in stream if name != "status"}
    return Table(**shown | {"row number": (np.arange(stream.rows) + 1, "")})
