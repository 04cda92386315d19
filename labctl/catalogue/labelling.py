"""Corrects the labels of stored runs, and with them the results that rest on those labels."""

import difflib
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from instruments.core.errors import Refused
from labctl.analysis.core.registry import analyse
from labctl.analysis.tables.columns import table_with
from labctl.catalogue.selecting import Runs, search
from labctl.plugins.procedures import find_procedure, replacing_plugin
from labctl.running.migration import current_parameters
from labctl.storage.corrections import held_for_correction, require_changeable, store_correction
from labctl.storage.csv_tables import correct_table
from labctl.storage.labels import MEASURED_LABELS, TEXT_LABELS, Labels, checked_labels
from labctl.storage.reader import Run, load, load_summary, with_stated_temperature

_CONDITIONS = {"temperature_degC", "final_temperature_degC", "plugin"}
_PER_DIMENSION = {"area": re.compile(r"[_c]m2$"), "thickness": re.compile(r"_per_c?m$")}
_MISSPELT = 0.83  # how alike two names are, from 0 to 1


class Relabelled(NamedTuple):
    """What `label` did to one run."""

    path: Path
    earlier: dict[str, str]  # the labels that changed
    later: dict[str, str]
    results: list[str]  # the keys of the summary that changed with them


def label(*runs: Runs, keep_results: bool = False, **labels: object) -> list[Relabelled]:
    """Correct the labels of stored runs, as in `label("runs", "device=A1", area="25 um2")`.

    Empty text removes a label. The file keeps the earlier values, and readings never change.
    Results that rest on the area, thickness or temperature are worked out again. Those of a
    session of your own cannot be, and `keep_results=True` says that none of them does.
    """
    return relabel(runs, labels, keep_results)


def relabel(runs: Runs, labels: Mapping[str, object], keep_results: bool) -> list[Relabelled]:
    """Every run is checked before the first is changed."""
    if not (changes := checked_labels(labels)):
        raise Refused("There is nothing to change. Give a label, as in sample=W3.")
    chosen = search([runs], default_folder=False).required("label")
    for name in changes.keys() - {field for run in chosen for field in run.fields}:
        _refuse_misspelt(name)
    paths = list(dict.fromkeys(run.path for run in chosen))
    for path in paths:
        require_changeable(path)
        if changes.keys() & MEASURED_LABELS:
            run = load(path)
            _analyses_of(run, keep_results)
            if changes.get("temperature"):
                _refuse_recorded_temperature(run)
    done = [_correct(path, changes, keep_results) for path in paths]
    for folder in {path.parent for path in paths}:
        _bring_campaigns_up_to_date(folder)
    return done


def as_corrected(row: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """A row of a campaign's table, with the labels and results that its run has now."""
    with suppress(Refused):
        if row.get("file") and (run := load(folder / row["file"], streams=False)).corrections:
            changed = {name for each in run.corrections for name in each["later"]}
            named = {name: getattr(run, name) for name in ("sample", "device") if name in changed}
            now = {key: value for key, value in named.items() if key in row}
            return {**row, **now, **({"summary": run.summary} if "summary" in row else {})}
    return dict(row)


def _correct(path: Path, changes: Mapping[str, str], keep_results: bool) -> Relabelled:
    with held_for_correction(path) as run:
        labels, old = run.labels.having(changes), run.labels.texts()
        later = {name: text for name, text in changes.items() if text != old.get(name, "")}
        results, withdrawn = dict[str, Any](), frozenset[str]()
        if later.keys() & MEASURED_LABELS and not (keep_results and not _is_known(run)):
            results, withdrawn = _results_with(run, labels, later)
        if later:
            store_correction(run, labels, results, withdrawn)
    earlier = {name: old.get(name, "") for name in later}
    return Relabelled(path, earlier, later, [*results, *sorted(withdrawn)])


def _results_with(
    run: Run, labels: Labels, changed: Iterable[str]
) -> tuple[dict[str, Any], frozenset[str]]:
    """Only what the new labels alter, so a result of an earlier release otherwise stays."""
    summary = with_stated_temperature(load_summary(run.path), labels.fields)
    relabelled = replace(run, fields=dict(labels.fields), summary=summary)
    names = _analyses_of(run, keep_results=False)
    before, after = _analysed(run, names), _analysed(relabelled, names)
    results = {key: value for key, value in after.items() if before.get(key, ...) != value}
    patterns = [_PER_DIMENSION[name] for name in changed if name in _PER_DIMENSION]
    stale = {key for key in summary if key in before or any(p.search(key) for p in patterns)}
    for key in _CONDITIONS:
        results.pop(key, None)
    return results, frozenset(stale - after.keys() - _CONDITIONS)


def _analysed(run: Run, names: Iterable[str]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name in names:
        with suppress(Exception):  # as when the run ended, one that fails gives no results
            found |= analyse(run, name)
    return found


def _is_known(run: Run) -> bool:
    """Whether the procedure that made the run is loaded."""
    with suppress(Refused):
        kind = find_procedure(run.procedure)
        is_as_then = bool(replacing_plugin(kind)) == ("plugin" in run.summary)
        return is_as_then and bool(kind(None, **current_parameters(run)))
    return False


def _analyses_of(run: Run, keep_results: bool) -> tuple[str, ...]:
    # A run that was killed has no cost, and was never analysed. Nor is an import.
    if not run.cost or (not run.summary.keys() - _CONDITIONS and not _is_known(run)):
        return ()
    if _is_known(run):
        return find_procedure(run.procedure)(None, **current_parameters(run)).declare_analyses()
    if keep_results:
        return ()
    raise Refused(
        f"The results in {run.path} may rest on that label, and the procedure {run.procedure} is "
        "not here to work them out again. Load it with --plugin. If none of them rests on the "
        "label, add --keep-results."
    )


def _refuse_recorded_temperature(run: Run) -> None:
    readings = np.empty(0)
    with suppress(Refused):
        readings = table_with(run, "temperature")["temperature"]
    if np.isfinite(readings).any():
        raise Refused(
            f"{run.path} has its temperature among its readings, and readings never change. Give "
            "temperature= to `labctl analyze` instead."
        )


def _refuse_misspelt(name: str) -> None:
    known = [*TEXT_LABELS, *MEASURED_LABELS, "position"]
    if name in known or re.fullmatch(rf"(?:{'|'.join(known)})[\d_]\w*", name):
        return
    near = [each for each in known if sorted(each) == sorted(name) or each[:4] == name == "temp"]
    for meant in near + difflib.get_close_matches(name, known, cutoff=_MISSPELT):
        raise Refused(f"Did you mean '{meant}'? For a label of your own, choose a name less alike.")


def _bring_campaigns_up_to_date(folder: Path) -> None:
    """One that is still going reads its runs' corrections when it ends."""
    for path in folder.glob("plan*.h5"):
        try:
            campaign = load(path, streams=False)
        except Refused:
            continue
        rows = campaign.summary.get("runs", []) if campaign.procedure == "plan" else []
        if (now := [as_corrected(row, folder) for row in rows]) != rows:
            # The table goes first, so that the same command finishes after a crash.
            changes = {
                new["file"]: (old, new) for old, new in zip(rows, now, strict=True) if old != new
            }
            correct_table(path.with_suffix(".csv"), "file", changes)
            with held_for_correction(path) as held:
                store_correction(held, held.labels, {"runs": now})
