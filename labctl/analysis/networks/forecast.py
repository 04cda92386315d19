"""A stretch of a reservoir's forecast that is short enough to read."""

from labctl.analysis.tables.columns import table_with
from labctl.analysis.tables.plot_tables import register_table
from labctl.analysis.tables.table import Table
from labctl.storage.reader import Run

_STEPS = 60


@register_table("forecast-start")
def forecast_start(run: Run) -> Table:
    forecast = table_with(run, "step", "target", "predicted")
    return Table(
        **{name: (forecast[name][:_STEPS], "") for name in ("step", "target", "predicted")}
    )
