"""Exports any runs: as CSV files, as one workbook or as one MAT file."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

from instruments.core.errors import Refused, unknown
from labctl.analysis.wording import origin
from labctl.catalogue.listed_runs import ListedRun
from labctl.catalogue.selecting import Runs, RunSelection, search
from labctl.exporting.commented_csv import export_csv
from labctl.exporting.ledgers import Ledgers
from labctl.exporting.plain_csv import export_plain, write_ledger
from labctl.exporting.readings import DENSITY, DENSITY_UNIT, density_of, sheets_of
from labctl.exporting.stream_files import width_of
from labctl.storage.drafts import require_free_name
from labctl.storage.file_names import unused
from labctl.storage.layout import FLAGS
from labctl.storage.reader import Run
from labctl.storage.sheets import Sheet

FORMATS = ("csv", "xlsx", "mat")
_MOST_CELLS = 5_000_000  # of a workbook, which is built in memory
_MOST_NUMBERS = 250_000_000  # a variable of a MAT file holds 2 GB
_FEWER = "Choose fewer runs, leave out the readings with --no-readings, or use --to csv --plain."

_Loaded = Iterable[tuple[ListedRun, Run]]


class Exported(NamedTuple):
    """What `export` wrote. `left_out` names each run that it could not give, and why."""

    files: dict[Path, str]  # each with the origin of its data: SIMULATED, measured or both
    left_out: list[tuple[str, str]]


def export(
    *runs: Runs,
    to: str | None = None,
    out: str | Path | None = None,
    plain: bool = False,
    readings: bool = True,
    density: bool = False,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Exported:
    """Write runs for other programs. Give files, folders and conditions, as for `find`.

    `to` is "csv", "xlsx" or "mat", and by default follows the ending of `out`. With `plain`, CSV
    files have one row of headings, and come with a summary and each cycle's values. With
    `readings=False`, only those two are written. With `density`, a workbook's column pairs hold
    the current density. `progress` is called before each run. No file is ever overwritten.
    """
    ending = Path(out or "").suffix.lower().removeprefix(".")
    to = (to or (ending if ending in FORMATS else "csv")).lower()
    if to not in FORMATS:
        raise unknown("format", to, FORMATS)
    if plain and to != "csv":
        raise Refused("--plain is a layout of CSV files. Leave it out, or use --to csv.")
    if density and to != "xlsx":
        raise Refused(
            "--density is for a workbook. --plain and --to mat add the current density by "
            "themselves, wherever a run has an area."
        )
    chosen = search([runs], default_folder=False).required("export").in_time_order()
    left_out = list(chosen.left_out)
    loaded = _loaded(chosen, left_out, progress)
    if to == "csv" and readings and not plain:
        files = {
            path: _origin([run])
            for _, run in loaded
            for path in export_csv(run, out or run.path.parent)
        }
    elif to == "csv":
        files = _plain_files(loaded, Path(out) if out else unused(Path("export")), readings)
    else:
        path = _free_path(chosen, out, f".{to}")
        if to == "xlsx":
            _workbook(loaded, path, readings, density)
        else:
            _matlab_file(loaded, path, readings)
        files = {path: _origin(chosen)}
    return Exported(files, left_out)


def _loaded(
    chosen: RunSelection, left_out: list[tuple[str, str]], progress: Callable[[int, int], None]
) -> _Loaded:
    """One damaged run does not cost the export of a folder. One that was named is refused."""
    failures = 0
    for done, listed in enumerate(chosen):
        progress(done, len(chosen))
        try:
            yield listed, listed.load()
        except Refused as refusal:
            if (failures := failures + 1) == len(chosen) or len(chosen) == chosen.places:
                raise
            left_out.append((listed.file, str(refusal)))


def _origin(runs: Iterable[Run | ListedRun]) -> str:
    return " and ".join(sorted({origin(run.simulated) for run in runs}))


def _free_path(chosen: RunSelection, out: str | Path | None, ending: str) -> Path:
    """`out` is the file if it has the format's ending, and otherwise the folder for it."""
    alone = chosen[0].path.with_suffix(ending) if len(chosen) == 1 else Path(f"export{ending}")
    if not out:
        return unused(alone)
    if (path := Path(out)).suffix.lower() == ending:
        require_free_name(path)
        return path
    if path.suffix.lower() in (".csv", ".xlsx", ".xls", ".mat") and not path.is_dir():
        raise Refused(f"{path} would hold another format than its name says. End it in {ending}.")
    return unused(path / alone.name)


def _plain_files(loaded: _Loaded, folder: Path, readings: bool) -> dict[Path, str]:
    ledgers, files = Ledgers(), dict[Path, str]()
    for listed, run in loaded:
        paths = export_plain(run, folder) if readings else []
        ledgers.add(listed, run, [path.name for path in paths])
        files |= dict.fromkeys(paths, _origin([run]))
    for sheet in (ledgers.summary(), ledgers.cycles()):
        files[write_ledger(sheet, folder)] = _origin(ledgers.runs)
    return files


def _workbook(loaded: _Loaded, path: Path, readings: bool, density: bool) -> None:
    from labctl.storage.workbooks import sheet_name, write_workbook  # slow to import

    ledgers, sheets, cells = Ledgers(), list[Sheet](), 0
    too_large = Refused(f"A workbook takes up to {_MOST_CELLS:,} cells. {_FEWER}")
    for listed, run in loaded:
        if readings and _numbers_in(run) > 3 * _MOST_CELLS:  # before any is read from the disk
            raise too_large
        own = list(sheets_of(run, density)) if readings else []
        for place, sheet in enumerate(own):
            number = f"{ledgers.next_number}" + f".{place + 1}" * (len(own) > 1)
            sheets.append(sheet._replace(name=sheet_name(f"{number} {run.device} {sheet.name}")))
            cells += sum(len(column.values) + 3 for column in sheet.columns)
        if cells + ledgers.cycle_cells > _MOST_CELLS:
            raise too_large
        ledgers.add(listed, run, [sheet.name for sheet in sheets[len(sheets) - len(own) :]])
    if cells + ledgers.cycle_cells > _MOST_CELLS:
        raise too_large
    write_workbook(path, [ledgers.summary(), ledgers.cycles(), *sheets])


def _matlab_file(loaded: _Loaded, path: Path, readings: bool) -> None:
    from labctl.storage.matlab_files import write_matlab  # slow to import

    ledgers, runs, numbers = Ledgers(), [], 0
    for listed, run in loaded:
        if (numbers := numbers + readings * _numbers_in(run)) > _MOST_NUMBERS:
            raise Refused(f"A MAT file takes up to {_MOST_NUMBERS:,} numbers. {_FEWER}")
        ledgers.add(listed, run, [])
        about = {"labels": listed.labels, "settings": listed.settings, "results": run.summary}
        runs.append(listed.facts | about | (_streams_and_units(run) if readings else {}))
    tables = {
        sheet.name: {column.name: list(column.values) for column in sheet.columns}
        for sheet in (ledgers.summary(), ledgers.cycles())
    }
    write_matlab(path, tables | {"runs": runs})


def _streams_and_units(run: Run) -> dict[str, Any]:
    streams, units = {}, {}
    for name, stream in run.streams.items():
        streams[name], units[name] = dict(stream), dict(stream.units)
        if stream.flags is not None:
            streams[name][FLAGS], units[name][FLAGS] = stream.flags, ""
        if (density := density_of(run, stream, slice(None))) is not None:
            streams[name][DENSITY], units[name][DENSITY] = density, DENSITY_UNIT
    return {"streams": streams, "units": units}


def _numbers_in(run: Run) -> int:
    return sum(stream.rows * width_of(stream) for stream in run.streams.values())
