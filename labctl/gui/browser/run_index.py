"""The runs in a folder, as one line each."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from instruments.core.errors import Refused
from labctl.analysis.wording import origin
from labctl.storage.hdf5.locks import has_writer
from labctl.storage.reader import load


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


def runs_under(folder: Path) -> list[Path]:
    """The newest first, as their names begin with the time."""
    return sorted(folder.rglob("*.h5"), key=lambda path: path.name, reverse=True)


def entries(paths: Iterable[Path]) -> Iterator[RunEntry]:
    for path in paths:
        try:
            yield _entry(path.resolve(), path.stat().st_mtime, has_writer(path))
        except (Refused, OSError):
            continue  # some other program's file, or one that has just been moved


@lru_cache(maxsize=50_000)
def _entry(path: Path, stamp: float, is_live: bool) -> RunEntry:
    """The last two only tell the cache when to read the file again."""
    run = load(path, streams=False)
    started = run.start_time[:19].replace("T", " ")
    about = run.procedure, run.sample, run.device, run.status, origin(run.simulated)
    return RunEntry(started, *about, run.operator, path.name, run.notes, path)


def matches(entry: RunEntry, search: str) -> bool:
    """Every word must occur somewhere. A date matches from its start, as 2027-01 does."""
    text = " ".join(entry[:-1]).casefold()
    return all(word in text for word in search.casefold().split())
