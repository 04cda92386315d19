"""How an imported run is best drawn."""

from collections.abc import Sequence

from labctl.analysis.core.curves import varies
from labctl.analysis.core.pulse_columns import opposed_pair
from labctl.importers.records import FileRecord
from procedures.framework.streams import Plot

_MOST_CURVES = 6


def plots_of(records: Sequence[FileRecord]) -> tuple[Plot, ...]:
    """Most are of tables that join the records, which `labctl.analysis.core.plot_tables` makes."""
    plots = [plot for record in records if record.rows for plot in _by_quantity(record)]
    plain = [
        plot
        for number, record in enumerate([each for each in records if each.rows][:_MOST_CURVES])
        for plot in _as_written(record)
        if number == 0 or plot.stream == record.name
    ]
    return tuple(dict.fromkeys(plots)) or tuple(plain[:_MOST_CURVES])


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
    has = record.source.quantities.keys()
    if has >= {"gate_voltage", "current"} and _is_swept(record, "gate_voltage"):
        return _linear_and_log("Transfer curve", "transfer curves", "gate_voltage", "drain_current")
    if has >= {"voltage", "current"} and _is_swept(record, "voltage"):
        if "gate_voltage" in has:
            axes = "drain_voltage", ("drain_current",)
            return [Plot("Output curves", "output curves", *axes, split="gate_voltage")]
        if not record.layout.endswith("scope"):
            return _linear_and_log("Current", "sweeps", "voltage", "current")
    is_pair = not has and opposed_pair(list(record.columns.values()))
    if is_pair or has & {"potentiation", "depression"} or has >= {"pulse", "conductance"}:
        return [Plot("Pulse response", "reads", "read", ("conductance",), "points")]
    if has >= {"time", "current"} and not record.layout.endswith("scope"):
        return [Plot("Current over time", "traces", "time", ("current",), split="cycle")]
    return []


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
