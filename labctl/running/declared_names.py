"""Looks up the analyses and tables that a run names, before it starts.

A plug-in may define them below the procedure that uses them, so the class cannot do it.
"""

from collections.abc import Mapping

from instruments.core.errors import Refused, unknown
from labctl.analysis.core.registry import all_analyses
from labctl.analysis.tables.plot_tables import table_names
from procedures.framework.declarations import check_plots
from procedures.framework.procedure import PROCEDURES, Procedure
from procedures.framework.streams import Plot


def check_declared_names(procedure: Procedure) -> None:
    if type(procedure) is PROCEDURES.built_in.get(procedure.name):
        return
    check_plot_sources(procedure.name, procedure.declare_plots(), procedure.declare_streams())
    for name in procedure.declare_analyses():
        if name not in all_analyses():
            raise unknown("analysis", name, all_analyses())


def check_plot_sources(
    name: str, plots: tuple[Plot, ...], streams: Mapping[str, Mapping[str, object]]
) -> None:
    check_plots(plots, streams)
    for plot in () if _is_built_in(name) else plots:
        if plot.stream not in streams and plot.stream not in table_names():
            refusal = unknown("stream", plot.stream, [*streams, *table_names()])
            raise Refused(f"The plot '{plot.title}' cannot be drawn. {refusal}")


def _is_built_in(name: str) -> bool:
    """Tests cover those, so they need not wait for every analysis to be imported."""
    return name in PROCEDURES.built_in and name not in PROCEDURES.plugged_in
