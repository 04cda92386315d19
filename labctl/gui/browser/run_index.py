"""The runs in a folder, as one line each."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from labctl.analysis.wording import origin
from labctl.catalogue.index import Unreadable, read_afresh, runs_under
from labctl.catalogue.listed_runs import ListedRun


class RunEntry(NamedTuple):
    started: str
    procedure: str
    sample: str
    device: str
    status: str
    data: str
    operator: str
    file: str
    notes: str
    path: Path


def entries_under(folder: Path) -> Iterator[RunEntry]:
    """Other programs' files, and damaged ones, are passed over."""
    return (_entry(run) for run in runs_under(folder) if isinstance(run, ListedRun))


def entries_of(path: Path) -> list[RunEntry]:
    """None if the file has just been moved."""
    found = read_afresh(file := str(path.resolve()))
    return [] if isinstance(found, Unreadable) else [_entry(ListedRun(file, found))]


def _entry(run: ListedRun) -> RunEntry:
    started = run.start_time[:19].replace("T", " ")
    about = run.procedure, run.sample, run.device, run.status, origin(run.simulated)
    operator, notes = run.facts["operator"], run.facts["notes"]
    return RunEntry(started, *about, operator, run.path.name, notes, run.path)


def matches(entry: RunEntry, search: str) -> bool:
    """Every word must occur somewhere. A date matches from its start, as 2027-01 does."""
    text = " ".join(entry[:-1]).casefold()
    return all(word in text for word in search.casefold().split())
