"""Which runs a report is about, and what it calls them."""

from collections.abc import Iterator, Sequence
from itertools import takewhile
from pathlib import Path

from instruments.core.errors import Refused
from labctl.importers.folders import files_under
from labctl.storage.file_names import RUN_SUFFIXES
from labctl.storage.reader import Run, load

Given = Sequence[Run | str | Path]
"""Runs, their files, or folders of them."""

LeftOut = list[tuple[str, str]]
"""Names, each with the reason."""


def select(given: Given) -> tuple[list[Run], LeftOut]:
    """Each file once. Rows stay on disk until `with_rows`, so that hundreds of runs fit in memory.

    A campaign's own file stands for its folder, and tells which runs never took place.
    """
    runs: dict[object, Run] = {}
    left_out: dict[str, str] = {}
    for each in [given] if isinstance(given, Run | str | Path) else given:
        if isinstance(each, Run) or not Path(each).is_dir():
            run = each if isinstance(each, Run) else load(each, streams=False)
            if run.procedure != "plan":
                # Runs in memory may be different choices of records from one file.
                runs.setdefault(id(run) if run is each else run.path.resolve(), run)
                continue
            each = run.path.parent
        runs |= {run.path.resolve(): run for run in _in_folder(Path(each), left_out)}
    if not runs:
        reason = next(iter(left_out.values()), "`labctl import` makes runs from other files.")
        raise Refused(f"There are no runs to report on. {reason}")
    return list(runs.values()), list(left_out.items())


def _in_folder(folder: Path, left_out: dict[str, str]) -> Iterator[Run]:
    runs: dict[str, Run] = {}
    tabled: dict[tuple[Path, str], str] = {}  # a campaign's file for each of its run numbers
    for path in files_under(folder, RUN_SUFFIXES):
        name = path.relative_to(folder)
        try:
            run = load(path, streams=False)
        except Refused as refusal:
            left_out[name.as_posix()] = str(refusal)
            continue
        if run.procedure == "plan":
            left_out.update(_not_run(run, name.parent))
            files = filter(None, (row.get("file") for row in run.summary.get("runs", ())))
            tabled |= {(path.parent, file.split("_")[0]): file for file in files}
        else:
            runs[name.as_posix()] = run
    for key, run in runs.items():
        final = tabled.get((run.path.parent, run.path.name.split("_")[0]), run.path.name)
        if final != run.path.name and run.simulated and run.status == "finished":
            left_out[key] = f"the campaign was cut off, and made this run again as {final}"
        else:
            yield run


def _not_run(campaign: Run, folder: Path) -> Iterator[tuple[str, str]]:
    for row in campaign.summary.get("runs", ()):
        if not row.get("file"):
            cell = f"cell {row['cell']}" if "cell" in row else ""
            words = ((folder / f"run {row['run']}").as_posix(), row["device"], cell)
            name = ", ".join(filter(None, (*words, row["procedure"])))
            yield name, f"{row['status']}: {row['reason']}"


def with_rows(run: Run) -> Run:
    return run if run.streams else load(run.path)


def named(runs: Sequence[Run]) -> list[tuple[str, Run]]:
    """A name is the file's, with as much of its folder as tells it from the others."""
    paths = [run.path.resolve().parts for run in runs]
    levels = zip(*(parts[:-1] for parts in paths), strict=False)
    common = len(list(takewhile(lambda folders: len(set(folders)) == 1, levels)))
    return [("/".join(parts[common:]), run) for parts, run in zip(paths, runs, strict=True)]
