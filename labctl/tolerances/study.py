"""`labctl sensitivity`: from a preset to a figure and a table of "yours" against "needed"."""

import math
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas
from threadpoolctl import threadpool_limits

from instruments.core.errors import InstrumentError, Refused, unknown
from instruments.core.roles import Floats
from instruments.core.settings import validate
from instruments.core.units import value_text
from labctl.benches.bench_file import read_bench
from labctl.storage.file_names import unused
from labctl.tolerances.evidence import conclusion, standard_error, study_figure, table_row
from labctl.tolerances.imperfections import imperfections_of
from labctl.tolerances.options import StudyOptions
from labctl.tolerances.search import Search, Tolerance
from labctl.tolerances.trials import Trials
from labctl.tolerances.variant import Variant

USUAL_BENCH = "sim:array:fe-diode"

_USUAL_LOSS = 0.02  # of accuracy against software, if none is chosen
_FIGURES = ".png", ".svg", ".pdf"


def sensitivity(
    bench: str | Path = USUAL_BENCH, *, out: str | Path | None = None, **options: object
) -> dict[str, Any]:
    """Rank what a simulated device's imperfections cost a network, and find the level of each that
    keeps an accuracy. The figure is written to `out`, by default `sensitivity.png`, and the
    table beside it as CSV.

    The options and the result are those of `labctl sensitivity --json`.
    """
    return run_study(bench, checked_options(options), out, lambda doing: None)


def checked_options(options: Mapping[str, object]) -> StudyOptions:
    for name in options.keys() - StudyOptions.model_fields.keys():
        raise unknown("sensitivity option", name, StudyOptions.model_fields)
    given = {name: str(each) if isinstance(each, Path) else each for name, each in options.items()}
    return validate(StudyOptions, given, "the options of sensitivity")


def run_study(
    bench: str | Path, chosen: StudyOptions, out: str | Path | None, progress: Callable[[str], None]
) -> dict[str, Any]:
    """`progress` is told what is being tried."""
    figure, device = (
        _new_figure(out),
        Variant.of(read_bench(bench), chosen.after, chosen.temperature),
    )
    trials = Trials(chosen, device)

    def accuracy(variant: Variant, seed: int) -> float:
        try:
            return trials.accuracy(variant, seed)
        except InstrumentError:
            if variant is device:
                raise
            return trials.chance  # a device so poor that it fails its calibration

    def accuracies(variant: Variant, doing: str) -> Floats:
        progress(doing)
        return np.array([accuracy(variant, seed) for seed in chosen.each_seed])

    with threadpool_limits(1, "blas"):  # so that a seed repeats exactly
        software = np.array(trials.software())
        search = Search(device, imperfections_of(device, chosen.trains), accuracies)
        yours, perfect = search.scores({}, "your device"), search.without_any()
        target = chosen.accuracy or round(float(software.mean()) - _USUAL_LOSS, 3)
        findings, factors = search.findings(target)
        improved = None
        if factors:  # with new seeds, as the search has favoured levels that were lucky
            progress("the improved device")
            spec = search.variant(factors)
            improved = np.array([accuracy(spec, chosen.seeds + n) for n in chosen.each_seed])
    task = _task_text(chosen, trials.network)
    title = f"{device.spec.layout.profile.name}: what it takes to keep {100 * target:g} % accuracy"
    entries, table = list(map(_entry, findings)), unused(figure.with_suffix(".csv"))
    try:
        study_figure(title, findings).save(figure)
        pandas.DataFrame(entries).assign(task=task, simulated=True).to_csv(
            table, index=False, encoding="utf-8-sig"
        )
    except OSError as error:
        raise Refused(f"{figure} cannot be written: {error.strerror}.") from None
    scores = {"software": software, "your": yours, "perfect": perfect, "improved": improved}
    return {
        "bench": str(bench),
        "simulated": True,
        "figure": str(figure),
        "table_file": str(table),
        "task": task,
        "conclusion": conclusion(findings, yours, improved, target),
        "seeds": chosen.seeds,
        "wanted_accuracy": target,
        **{key: v for name, each in scores.items() for key, v in _mean(name, each).items()},
        "within_reach": factors is not None,
        "simulated_ageing": device.model.ageing_note(),
        "imperfections": entries,
        "table": list(map(table_row, findings)),
    }


def _new_figure(out: str | Path | None) -> Path:
    """Before the minutes of work that a bad name would waste."""
    path = Path(out).expanduser() if out else unused(Path("sensitivity.png"))
    if path.suffix.lower() not in _FIGURES:
        raise Refused(f"The figure's name must end in {', '.join(_FIGURES)}, and {path} does not.")
    if os.path.lexists(path):
        raise Refused(f"{path} already exists. Choose another name.")
    if not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
        raise Refused(f"{path} cannot be written. Choose a folder that exists and is writable.")
    return path


def _task_text(options: StudyOptions, network: str) -> str:
    how = (
        f"trained in the cells by {options.rule}" if options.trains else "programmed into the cells"
    )
    heat = "" if options.temperature is None else f" at {options.temperature:g} °C"
    wait = value_text(options.after, "s")
    return f"A {network} network on {options.dataset}, {how}, and tested after {wait}{heat}"


def _mean(name: str, scores: Floats | None) -> dict[str, float | None]:
    """With its standard error."""
    if scores is None:
        return {f"{name}_accuracy": None}
    return {
        f"{name}_accuracy": float(scores.mean()),
        f"{name}_accuracy_error": standard_error(scores),
    }


def _entry(finding: Tolerance) -> dict[str, Any]:
    each = finding.imperfection
    levels = {"yours": finding.yours, "needed": finding.needed, "failing": finding.failing}
    return {
        "name": each.name,
        "cost_points": 100 * finding.cost.gain,
        "cost_margin_points": 100 * float(finding.cost.margin),
        "within_spread": not finding.cost.is_clear,
        **{key: None if math.isnan(level) else each.shown(level) for key, level in levels.items()},
        "unit": each.unit,
        "level": each.meaning,
        "verdict": str(finding.need),
    }
