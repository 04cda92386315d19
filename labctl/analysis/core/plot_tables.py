"""The tables that an imported run's plots show: its records joined, by quantity."""

from collections.abc import Callable

import numpy as np

from instruments.errors import unknown
from labctl.analysis.core.columns import choose, find_stream
from labctl.analysis.core.registry import load_analyses
from labctl.analysis.core.table import Table
from labctl.storage.reader import Run, Stream

Derivation = Callable[[Run], Table]

_DERIVATIONS: dict[str, Derivation] = {}


def register_table(name: str) -> Callable[[Derivation], Derivation]:
    def register(function: Derivation) -> Derivation:
        _DERIVATIONS[name] = function
        return function

    return register


def plot_table(run: Run, name: str) -> Stream | Table:
    """Raises Refused if the run does not hold what the table needs."""
    if name in run.streams:
        return run.streams[name]
    load_analyses()
    if name not in _DERIVATIONS:
        raise unknown("stream", name, [*run.streams, *_DERIVATIONS])
    return _DERIVATIONS[name](run)


def _curves(run: Run, *names: str) -> Table:
    found = find_stream(choose(run, "*"), *names)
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
    """A response that was saved with no names may have been rescaled, so it gets no units."""
    found = _curves(run, "conductance")
    is_named = any(each.source and each.source.quantities for each in run.streams.values())
    return Table(
        read=(np.arange(found.rows), ""),
        conductance=(found["conductance"], "S" if is_named else ""),
        status=(found["status"], ""),
    )


@register_table("first record")
def first_record(run: Run) -> Table:
    stream = next(each for each in run.streams.values() if each.rows)
    shown = {name: (stream[name], stream.units[name]) for name in stream if name != "status"}
    return Table(**shown | {"row number": (np.arange(stream.rows) + 1, "")})
