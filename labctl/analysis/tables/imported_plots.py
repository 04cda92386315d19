"""Tables that join an import's records, for the plots of waveforms, loops and impedances."""

from labctl.analysis.tables.choosing import choose
from labctl.analysis.tables.columns import table_with
from labctl.analysis.tables.plot_tables import register_table
from labctl.analysis.tables.table import Table
from labctl.storage.reader import Run


def _joined(run: Run, *names: str) -> Table:
    table = table_with(choose(run, "*"), *names, optional=("voltage", "field", "curve"))
    return table.having(curve=(table["curve"] + 1, ""))


@register_table("waveforms")
def waveforms(run: Run) -> Table:
    return _joined(run, "current", "time", "voltage")


@register_table("gate waveforms")
def gate_waveforms(run: Run) -> Table:
    return _joined(run, "current", "time", "gate_voltage")


@register_table("polarisation loops")
def polarisation_loops(run: Run) -> Table:
    return _joined(run, "polarisation")


@register_table("impedances")
def impedances(run: Run) -> Table:
    return _joined(run, "frequency", "resistance", "reactance")
