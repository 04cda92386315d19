"""The analysis that suits an imported run, which declares none."""

from contextlib import suppress

from instruments.core.errors import Refused
from labctl.analysis.core.registry import result_of
from labctl.analysis.core.results import Result
from labctl.analysis.core.stimulus import is_charging
from labctl.analysis.tables.columns import holds
from labctl.analysis.tables.plot_tables import plot_table
from labctl.storage.reader import Run

_BY_PLOTTED_TABLE = {
    "sweeps": ("switching",),
    "transfer curves": ("transfer",),
    "output curves": ("output",),
    "polarisation loops": ("pv-loop",),
    "impedances": ("equivalent-circuit",),
    "reads": ("nonlinearity",),
    "waveforms": ("polarisation", "pulse-energy"),
    "gate waveforms": ("epsc",),
}


def usual_analyses(imported: Run) -> tuple[str, ...]:
    """The likeliest first. They go by what the import made of the columns, as its plots do."""
    if holds(imported, "cycle", "polarisation") and not holds(imported, "voltage"):
        return ("fatigue",)
    if holds(imported, "amplitude", "width", "polarisation"):
        return ("kinetics",)
    if holds(imported, "bias", "capacitance"):
        return ("cv",)
    for plot in imported.plots:
        if names := _BY_PLOTTED_TABLE.get(plot.stream):
            return ("pv-loop",) if plot.stream == "sweeps" and _is_capacitor(imported) else names
    title = imported.plots[0].title.partition(",")[0] if imported.plots else ""
    named = {q for each in imported.streams.values() if each.source for q in each.source.quantities}
    if title == "Pulse response":
        return ("nonlinearity",)
    if title not in ("Conductance", "Resistance", "One state", "Both states"):
        return ()
    if "time" in named and ("cycle" not in named or "state" not in title):
        return ("retention", "endurance")
    return ("endurance",) * ("cycle" in named or "state" in title)


def _is_capacitor(imported: Run) -> bool:
    with suppress(Refused):
        table = plot_table(imported, "sweeps").unflagged()
        return is_charging(table["voltage"], table["current"])
    return False


def usual_result(imported: Run) -> tuple[str, Result]:
    """That of the first usual analysis that takes the run, with its name. Raises Refused."""
    refusals = []
    for name in usual_analyses(imported):
        try:
            return name, result_of(imported, name)
        except Refused as refusal:
            refusals.append(refusal)
    unclear = Refused("Its columns do not tell which analysis suits it. Use `labctl analyze`.")
    raise refusals[0] if refusals else unclear
