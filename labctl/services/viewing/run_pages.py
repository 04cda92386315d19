"""One stored run: its plots, its results and the evidence for them."""

from pathlib import Path
from typing import NamedTuple

from labctl.analysis.figures import Span, evidence_of, imported_results, sketch_of, sketches_of
from labctl.analysis.key_results import key_results_in
from labctl.analysis.tables.derived_columns import viewed_table
from labctl.analysis.tables.plot_tables import plot_table
from labctl.analysis.wording import origin, result_rows
from labctl.plotting.axes import spoken
from labctl.plugins.procedures import all_procedures
from labctl.running.migration import current_parameters
from labctl.services.jobs import typed
from labctl.services.viewing.findings import Findings, ResultSection
from labctl.services.viewing.titled_panels import Titled
from labctl.storage.reader import Run, load
from procedures.framework.streams import Plot

_LOG_LINES = 20


class RunPage(NamedTuple):
    plots: list[Titled]
    findings: Findings
    plots_come_first: bool  # before the evidence, as a map or a training's curves do


class Evidence(NamedTuple):
    by_analysis: dict[str, list[Titled]]
    findings: Findings  # of an import, which stores none, and why a figure is missing


def page_of(path: Path) -> RunPage:
    run = load(path)
    plots = [Titled.of(each, run.simulated) for each in sketches_of(run)]
    come_first = any(each.kind == "map" or each.x == "epoch" for each in run.plots)
    return RunPage(plots, _findings(run), come_first)


def evidence_in(path: Path) -> Evidence:
    undrawn: list[str] = []
    run = load(path)
    figures = {name: Titled.panels_of(each) for name, each in evidence_of(run, undrawn)}
    sections = [ResultSection("Not drawn", [("", reason) for reason in undrawn], True)]
    for name, result in imported_results(run, []).items():
        sections.append(ResultSection(f"All results of {name}", result_rows(result)))
        return Evidence(figures, Findings(f"Analysis: {name}", key_results_in(result), sections))
    return Evidence(figures, Findings("", (), sections))


def plots_so_far(path: Path, plots: tuple[Plot, ...]) -> list[Titled]:
    run = load(path)
    return [Titled.of(each, run.simulated) for each in sketches_of(run, plots)]


def zoomed_plot(path: Path, plot: Plot, span: Span) -> Titled:
    run = load(path)
    table = (plot_table if plot in run.plots else viewed_table)(run, plot.stream)
    return Titled.of(sketch_of(table, plot, span), run.simulated)


def _findings(run: Run) -> Findings:
    kind = all_procedures().get(run.procedure)
    settings = result_rows(run.parameters)
    if kind:
        texts = typed(kind, current_parameters(run))
        settings = [(spoken(name), text) for name, text in texts.items()]
    labels = {name: text for name, text in run.labels.texts().items() if name != "notes"}
    about = {"status": run.status, "data": origin(run.simulated)} | labels
    about |= {"started": run.start_time[:19].replace("T", " "), "bench": run.bench}
    log = [("", line.partition(" ")[2]) for line in run.log.splitlines()[-_LOG_LINES:]]
    key_results, is_whole = key_results_in(run.summary), run.status == "finished"
    sections = [
        ResultSection("Notes", [("", line) for line in run.notes.splitlines()], True),
        ResultSection("All results", result_rows(run.summary), not key_results),
        ResultSection("Settings", settings),
        ResultSection("Run", [*about.items(), ("file", str(run.path)), *result_rows(run.cost)]),
        ResultSection("Log" if is_whole else "Log of the stop", log, not is_whole),
    ]
    place = f"{run.sample} {run.device}".strip()
    title = kind.presented().title if kind else run.procedure
    heading = ", ".join(filter(None, (title, place, run.status * (not is_whole))))
    return Findings(heading, key_results, sections)
