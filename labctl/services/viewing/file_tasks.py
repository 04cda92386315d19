"""The tasks that write files: figures, exports, reports, imports, labels and twins."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import labctl
from instruments.core.errors import LabctlError, Refused
from labctl.plotting import Figure, PrintStyle
from labctl.services.notes import add_note
from labctl.services.process import Call
from labctl.services.viewing.findings import by_reason
from labctl.services.viewing.options import Parameters, fields_of, texts
from labctl.storage.reader import load
from procedures.framework.parameters import Choice

_MOST_EXPLAINED = 3


class Written(NamedTuple):
    told: str
    problem: str = ""
    runs: Sequence[Path] = ()  # that are new, or have changed


def save_figure(figure: Figure, path: Path, style: PrintStyle) -> Written:
    return Written(f"Wrote {figure.save(path, style)}")


def export_runs(paths: list[Path], out: Path, to: str, options: Mapping[str, bool]) -> Written:
    files, left_out = labctl.export(paths, to=to, out=out, **options)  # type: ignore[arg-type]
    told = f"Wrote {len(files):,} files in {out}" if to == "csv" else f"Wrote {next(iter(files))}"
    return Written(
        told, _explained([f"Left out {name}: {why}" for name, why in by_reason(left_out)])
    )


def report_runs(paths: list[Path], out: Path) -> Written:
    return Written(f"Wrote {labctl.write_report(paths, out)}")


def import_options() -> Parameters:
    from labctl.importers.records import ImportOptions

    names = "voltage", "current", "time", "cycle", "conductance", "resistance", "temperature"
    columns = texts(dict.fromkeys(names, "The column that holds it"), "by name")
    labels = texts(dict.fromkeys(("sample", "device", "operator", "notes"), ""))
    return fields_of(ImportOptions) | labels | columns


def import_files(
    paths: list[Path], folder: Path, options: Mapping[str, str], call: Call
) -> Written:
    """A file that is refused does not keep the others out."""
    made, refusals = [], []
    for path in (each for each in paths if not call.window.gone.is_set()):
        try:
            made.append(labctl.import_file(path, folder, **options).path)
        except LabctlError as error:
            refusals.append(str(error))
    count = f"Imported {len(made):,} of {len(paths):,} files."
    return Written(count, f"{count} {_explained(refusals)}" * bool(refusals), made)


def shared_labels(paths: list[Path]) -> dict[str, str | None]:
    """Every label that one of the runs has, with None where they differ."""
    every = [load(path, streams=False).labels.texts() for path in paths]
    found = {name: {each.get(name, "") for each in every} for some in every for name in some}
    return {name: values.pop() if len(values) == 1 else None for name, values in found.items()}


def correct_labels(paths: list[Path], changes: Mapping[str, str], note: str, keep: bool) -> Written:
    from labctl.catalogue.labelling import relabel

    if not (changes or note):
        raise Refused("Nothing was changed. Type a new label, or a note.")
    results = sum(len(each.results) for each in relabel(paths, changes, keep)) if changes else 0
    for path in paths if note else ():
        add_note(path, note)
    runs = f"{len(paths):,} runs" if len(paths) > 1 else paths[0].name
    return Written(
        f"Labelled {runs}." + " Results were worked out again." * bool(results), "", paths
    )


def twin_options() -> Parameters:
    from labctl.benches.presets import preset_names
    from labctl.twins.options import FitOptions

    models = ["pulse-response", *preset_names()]
    start = Choice("pulse-response, or the simulated device to start from", models)
    return {"model": start} | fields_of(FitOptions)


def fit_twin(paths: list[Path], out: Path, options: Mapping[str, str]) -> tuple[Written, Path]:
    """Also returns the picture of the twin laid over the data."""
    from labctl.twins.fitting import fit

    others = {name: text for name, text in options.items() if name != "model"}
    if "model" not in options:
        raise Refused("Choose the model: the simulated device that is most like yours.")
    found = fit(options["model"], paths, out, **others)
    poor = ["The fit is poor. Try another model, or free other parameters."] * found["poor"]
    written = Written(f"Wrote {found['file']}", _explained([*poor, *found["doubts"]]))
    return written, Path(found["overlay"])


def _explained(reasons: list[str]) -> str:
    return " ".join(
        f"{each.rstrip('.')}." for each in list(dict.fromkeys(reasons))[:_MOST_EXPLAINED]
    )
