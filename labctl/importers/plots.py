"""How an imported run is best drawn."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from instruments.core.units import scale_to
from labctl.analysis.core.stimulus import holds_levels, is_swept
from labctl.analysis.curves import varies
from labctl.analysis.tables.pulse_columns import opposed_pair
from labctl.importers.records import FileRecord
from procedures.framework.streams import Plot

_MOST_CURVES = 6
_FASTEST_READ = 1e-4  # seconds
_DENSE = 1000  # rows
_JUDGED = 100_000  # rows


def plots_of(records: Sequence[FileRecord]) -> tuple[Plot, ...]:
    """Most are of tables that join the records, which `labctl.analysis.tables` makes."""
    filled = [each for each in records if each.rows]
    plots = [
        plot for record in filled for plot in _by_quantity(record) if _is_of(plot, record, filled)
    ]
    plain = [
        plot
        for record in filled[:_MOST_CURVES]
        for plot in _as_written(record)
        if _is_of(plot, record, filled)
    ]
    return tuple(list(dict.fromkeys(plots)) or plain)[:_MOST_CURVES]


def _is_of(plot: Plot, record: FileRecord, records: list[FileRecord]) -> bool:
    return plot.stream != "first record" or record is records[0]


def axes_of(record: FileRecord) -> tuple[str, ...]:
    quantities, numbers = record.source.quantities, list(record.numbers())
    x = quantities.get("voltage" if _is_swept(record, "voltage") else "time")
    named = tuple(name for name in (x, quantities.get("current")) if name in numbers)
    return named if len(named) == 2 else tuple(numbers[:2]) if len(numbers) > 1 else ()


def _is_swept(record: FileRecord, quantity: str) -> bool:
    name, numbers = record.source.quantities.get(quantity, ""), record.numbers()
    values = numbers.get(name, numbers.get(f"{name}(1)"))
    return values is not None and varies(values[: record.source.points or None])


def _by_quantity(record: FileRecord) -> list[Plot]:
    has = set(record.source.quantities)
    has |= {name.removeprefix("drain_") for name in has if "gate_voltage" in has}
    if has >= {"amplitude", "width", "polarisation"}:
        kinetics = _own_columns(record, "Polarisation", ("width",), ("polarisation",))
        return [each._replace(log_x=True) for each in kinetics]
    if "capacitance" in has and has & {"bias", "voltage"}:
        return _own_columns(record, "Capacitance", ("bias", "voltage"), ("capacitance",))
    if has >= {"polarisation"} and has & {"voltage", "field"} and not _is_waveform(record):
        x = "voltage" if "voltage" in has else "field"
        return [Plot("Polarisation", "polarisation loops", x, ("polarisation",), split="curve")]
    is_impedance = has & {"reactance", "negative_reactance"} or has >= {"impedance", "phase"}
    if "frequency" in has and is_impedance:
        both = "resistance", "reactance"
        return [Plot("Impedance", "impedances", "frequency", both, log_x=True, log_y=True)]
    for kind in ("resistance", "conductance", "current"):
        states = f"on_{kind}", f"off_{kind}"
        if has >= set(states) and not (has >= {"current"} and _is_swept(record, "voltage")):
            return _own_columns(record, "Both states", ("cycle", "time"), states, log_y=True)
        if has & set(states) and has <= {"cycle", "time", *states}:
            state = tuple(has & set(states))
            return _own_columns(record, "One state", ("cycle", "time"), state, log_y=True)
    if record.layout.endswith("scope") and not record.source.shunt:
        return []
    if _is_waveform(record):
        titles = {"gate_voltage": "Gate voltage", "voltage": "Voltage", "current": "Current"}
        table = "gate waveforms" if "gate_voltage" in has else "waveforms"
        return [
            Plot(f"{title} over time", table, "time", (y,), split="curve")
            for y, title in titles.items()
            if y in has
        ]
    if has >= {"gate_voltage", "current"} and _is_swept(record, "gate_voltage"):
        return _linear_and_log("Transfer curve", "transfer curves", "gate_voltage", "drain_current")
    is_driven = _is_swept(record, "voltage") or _is_swept(record, "drain_voltage")
    if has >= {"voltage", "current"} and is_driven:
        if "gate_voltage" in has:
            axes = "drain_voltage", ("drain_current",)
            return [Plot("Output curves", "output curves", *axes, split="gate_voltage")]
        return _linear_and_log("Current", "sweeps", "voltage", "current")
    is_pair = not has and opposed_pair(list(record.columns.values()))
    is_read = has & {"conductance", "resistance"}
    if is_pair or has & {"potentiation", "depression"} or (is_read and has & {"pulse"}):
        return [Plot("Pulse response", "reads", "read", ("conductance",), "points")]
    if has >= {"pulse", "current"} and "time" not in has:
        return _own_columns(record, "Pulse response", ("pulse",), ("current",))
    plots = []
    for name in sorted(is_read):
        axes_tried = ("time", "cycle", "amplitude", "voltage", "temperature", "frequency")
        plots += _own_columns(record, name.capitalize(), axes_tried, (name,))
    if has >= {"time", "current"}:
        plots.append(Plot("Current over time", "traces", "time", ("current",), split="cycle"))
    return plots


def _is_waveform(record: FileRecord) -> bool:
    """Pulses that were sampled in time, as opposed to a sweep."""
    source = record.source
    driven = [name for name in ("gate_voltage", "voltage") if _is_swept(record, name)]
    if not driven or not source.quantities.keys() >= {"time", "current"}:
        return False
    first = source.quantities[driven[0]]
    if first not in record.columns:
        return False
    voltage = np.concatenate(
        [record.columns[each] for each in source.beside.get(driven[0], [first])]
    )
    clocks = [record.columns[each] for each in source.beside.get("time", ())]
    is_in_pieces = len(clocks) > 1 and clocks[1][0] > clocks[0][-1]
    if is_in_pieces or holds_levels(voltage := voltage[:_JUDGED]):
        return True
    return _is_fast(record) and not is_swept(voltage)


def _is_fast(record: FileRecord) -> bool:
    """Sampled faster than a source meter reads."""
    time = record.source.quantities["time"]
    scale = scale_to("s", record.units.get(time, "?"))
    steps = np.diff(record.columns[time][:_JUDGED]) if scale else np.empty(0)
    return bool(scale and len(steps) and np.median(steps) * scale.factor < _FASTEST_READ)


def _own_columns(
    record: FileRecord, title: str, x: tuple[str, ...], y: tuple[str, ...], log_y: bool = False
) -> list[Plot]:
    """The columns of the quantities `y`, against the first of `x` that the record has."""
    named, beside, numbers = record.source.quantities, record.source.beside, record.numbers()
    axis = next((named[each] for each in x if named.get(each) in numbers), "row number")
    shown = [
        beside.get(each, [named[each]])[: 1 if beside.keys() & x else _MOST_CURVES] for each in y
    ]
    columns = tuple(name for each in shown for name in each if name in numbers)
    table = "first record" if axis == "row number" or "status" in record.columns else record.name
    title += "" if record.name == "data" or table != record.name else f", {record.name}"
    kind: Literal["line", "points"] = "points" if log_y or record.rows < _DENSE else "line"
    return [Plot(title, table, axis, columns, kind, log_y=log_y)] if columns else []


def _linear_and_log(title: str, table: str, x: str, y: str) -> list[Plot]:
    plot = Plot(title, table, x, (y,), split="cycle")
    return [plot, plot._replace(title=f"{title} magnitude", log_y=True)]


def _as_written(record: FileRecord) -> list[Plot]:
    """The other columns against time, or else the first column: one plot for each unit."""
    names = [name for name in record.numbers() if name != "status"]
    time = record.source.quantities.get("time", "")
    x = "row number" if len(names) < 2 else time if time in names else names[0]
    # A plot would take another program's `status` column for labctl's flags.
    table = "first record" if len(names) < 2 or "status" in record.columns else record.name
    by_units: dict[str, list[str]] = {}
    for name in names:
        if name != x:
            by_units.setdefault(record.units[name], []).append(name)
    shown = (tuple(each[:_MOST_CURVES]) for each in by_units.values())
    return [Plot(", ".join(y), table, x, y) for y in shown]
