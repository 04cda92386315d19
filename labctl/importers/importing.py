"""Makes one run from the records of one file, or of several."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from instruments.core.errors import Refused, unknown
from instruments.core.settings import validate
from labctl.analysis.tables.dimensions import DIMENSIONS, dimension_in
from labctl.analysis.tables.quantities import QUANTITIES
from labctl.importers.folders import files_under
from labctl.importers.interpreting import interpret
from labctl.importers.plots import axes_of, plots_of
from labctl.importers.reading import read_records
from labctl.importers.rearranging import rearranged
from labctl.importers.record_names import state_of
from labctl.importers.records import FileRecord, ImportOptions, unique_name
from labctl.storage import file_names
from labctl.storage.drafts import require_free_name
from labctl.storage.file_names import RUN_SUFFIXES, unused
from labctl.storage.hdf5.create import Header
from labctl.storage.imported_runs import WholeStream, write_whole
from labctl.storage.labels import TEXT_LABELS
from labctl.storage.reader import Run, load
from labctl.storage.sources import columns_by_quantity

SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".xls", ".xlsx", ".json", ".lvm", ".tdms", ".mat")


def import_file(path: str | Path, out: str | Path | None = None, **options: object) -> Run:
    """Turn another program's file into a run, with one stream for each of its records.

    `out` is a new .h5 file or a folder, by default `runs`. Options name columns, as in
    `current="I2"`, or give `compliance`, `delimiter`, `decimal`, `encoding`, `sort_by`,
    `each_row`, `sample`, `device`, `operator` or `notes`. A folder's files become one run.
    """
    path = Path(path)
    files = files_in(path) if path.is_dir() else [path]
    settings, _ = parse_options(options)
    target = target_for(path, out)
    return load(store({file: read_records(file, settings) for file in files}, target, options))


def parse_options(options: Mapping[str, object]) -> tuple[ImportOptions, dict[str, str]]:
    for name in options.keys() - QUANTITIES.keys() - ImportOptions.model_fields.keys():
        raise unknown("import option", name, [*ImportOptions.model_fields, *QUANTITIES])
    choices = {name: str(value) for name, value in options.items() if name in QUANTITIES}
    rest = {name: value for name, value in options.items() if name not in choices}
    return validate(ImportOptions, rest, "the options of the import"), choices


def files_in(folder: Path) -> list[Path]:
    if not (files := files_under(folder, SUFFIXES)):
        raise Refused(f"{folder} holds no file that ends in {', '.join(SUFFIXES)}.")
    return files


def names_a_run(out: str | Path | None) -> bool:
    return out is not None and Path(out).suffix.lower() in RUN_SUFFIXES


def target_for(path: Path, out: str | Path | None) -> Path:
    if out is not None and names_a_run(out):
        require_free_name(Path(out))
        return Path(out)
    return unused(Path(out or file_names.RUNS_FOLDER) / f"{path.absolute().stem}.h5")


def store(
    files: Mapping[Path, list[FileRecord]], target: Path, options: Mapping[str, object]
) -> Path:
    settings, choices = parse_options(options)
    files = {path: rearranged(records, settings) for path, records in files.items()}
    names = [record.name for records in files.values() for record in records]
    records = _named(files)
    # The streams of one of labctl's own runs come back as they were.
    is_own = all(each.origin.is_measured_here for each in records) and not choices
    is_own = (
        is_own and len(set(names)) == len(names) and not (settings.compliance or settings.shunt)
    )
    if not is_own:
        interpret(records, settings, choices)
    first = records[0].origin
    devices = {each.source.device or each.origin.labels.device for each in records} - {""}
    labels = first.labels.having({"device": devices.pop() if len(devices) == 1 else ""})
    if not is_own and (state := state_of(records)):  # so that no report pools it with the other
        labels = labels.having({"state": state})
    stated = {name: dimension_in([r.source for r in records], name) for name in DIMENSIONS}
    numbers = {name: value for name, value in stated.items() if value}
    numbers |= settings.model_dump(include={"series_resistor", *DIMENSIONS}, exclude_none=True)
    given = {key: getattr(settings, key) for key in TEXT_LABELS if getattr(settings, key)}
    given |= {key: "" for key in DIMENSIONS if key in options}  # which a label would override
    header = Header(
        procedure="import",
        streams={},
        simulated=any(each.is_simulated for each in records),
        parameters={**first.parameters, "files": list(map(str, files)), **options, **numbers},
        plots=tuple(p for r in records for p in r.origin.plots) if is_own else plots_of(records),
        labels=labels.having(given),
        bench=", ".join(dict.fromkeys(each.layout for each in records)),
        profile=first.profile,
    )
    streams = [
        WholeStream(r.name, r.columns, r.units, None if is_own else r.source, r.flags, axes_of(r))
        for r in records
    ]
    warnings = [f"{each.name}: {text}" for each in records for text in each.warnings]
    write_whole(target, header, streams, _summary(records), warnings)
    return target


def _named(files: Mapping[Path, list[FileRecord]]) -> list[FileRecord]:
    """In the order of the files, each with a name of its own and its place in time."""
    named: dict[str, FileRecord] = {}
    oldest_first = []
    for path, records in files.items():
        oldest_first += sorted(records, key=lambda each: each.source.order)
        for record in records:
            is_whole_file = len(files) > 1 and len(records) == 1 and not record.origin.is_intact
            record.name = unique_name(path.stem if is_whole_file else record.name, named)
            record.source.file = record.source.file or path.name
            named[record.name] = record
    if all(each.origin.is_intact for each in oldest_first):
        oldest_first.sort(key=lambda each: each.source.order)
    if all(each.source.time for each in oldest_first if each.rows):
        oldest_first.sort(key=lambda each: each.source.time)
    for order, record in enumerate(oldest_first):
        record.source.order = order
    return list(named.values())


def _summary(records: Sequence[FileRecord]) -> dict[str, object]:
    rows = sum(each.rows for each in records)
    summary: dict[str, object] = {"records": len(records), "rows": rows}
    if len(measured := {each.origin.celsius for each in records}) == 1 and None not in measured:
        summary["temperature_degC"] = measured.pop()
    if not rows:
        return summary | {"data": "no data"}
    if flagged := [each.flags for each in records if each.flags is not None]:
        summary["readings_flagged"] = sum(map(np.count_nonzero, flagged))
    return summary | {"columns": columns_by_quantity(each.source for each in records)}
