"""An analysis that the user chooses, with their options."""

import inspect
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from labctl.analysis.core.registry import all_analyses, result_of
from labctl.analysis.key_results import key_results_in
from labctl.analysis.wording import result_rows
from labctl.services.process import Call, explain
from labctl.services.viewing.findings import Findings, ResultSection
from labctl.services.viewing.options import Parameters, options_of, texts
from labctl.services.viewing.titled_panels import Titled
from labctl.storage.reader import load
from procedures.framework.parameters import OptionalQuantity

_MOST_RUNS = 40
_OF_EVERY_ANALYSIS = texts(
    {
        "time_span": "Only these times, such as 1s..5s",
        "cycle_span": "Only these cycles as the file numbers them, which is mostly from 0: 0..9",
        "voltage_span": "Only these voltages, such as 0V..0.5V",
        "record": "Of an import, only these records: names, patterns such as Set*, or numbers",
    },
    "all",
) | texts({"voltage": "The column that holds it", "current": "The column that holds it"}, "by name")


class Analysis(NamedTuple):
    description: str
    own: Parameters
    further: Parameters


class Analysed(NamedTuple):
    findings: Findings
    plots: list[Titled]


def analyses() -> dict[str, Analysis]:
    further = _OF_EVERY_ANALYSIS | {"series_resistor": OptionalQuantity("To take off", "ohm")}
    found = {}
    for name, function in sorted(all_analyses().items()):
        own, summary = options_of(function), (inspect.getdoc(function) or "").partition("\n\n")[0]
        others = {key: each for key, each in further.items() if key not in own}
        found[name] = Analysis(" ".join(summary.split()), own, others)
    return found


def analyse_runs(
    paths: list[Path], name: str, options: Mapping[str, object], call: Call
) -> Analysed:
    """A run that gives no result does not keep the others from theirs."""
    if len(paths) == 1:
        return _analysed(paths[0], name, options)
    sections = []
    for path in (each for each in paths[:_MOST_RUNS] if not call.stop.is_set()):
        found = _analysed(path, name, options, with_figure=False).findings
        rows = [(each.name, f"{each.text} {each.error}".strip()) for each in found.key_results]
        sections.append(ResultSection(path.stem, rows or found.sections[0].rows, True))
    part = f", of the first {_MOST_RUNS} runs" * (len(paths) > _MOST_RUNS)
    return Analysed(Findings(f"Analysis: {name}{part}", (), sections), [])


def _analysed(
    path: Path, name: str, options: Mapping[str, object], with_figure: bool = True
) -> Analysed:
    heading = f"Analysis: {name}"
    try:
        result = result_of(load(path), name, **options)
    except Exception as error:  # it may be a user's own
        return Analysed(
            Findings(heading, (), [ResultSection("No result", [("", explain(error))], True)]), []
        )
    sections, plots = [ResultSection(f"All results of {name}", result_rows(result))], []
    try:
        if with_figure and result.figure:
            plots = Titled.panels_of(result.figure)
    except Exception as error:
        sections.append(ResultSection("No figure", [("", explain(error))], True))
    return Analysed(Findings(heading, key_results_in(result), sections), plots)
