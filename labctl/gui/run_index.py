"""The runs in a folder, as one line each."""

import time
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from instruments.errors import Refused
from labctl.storage.layout import lock_path
from labctl.storage.reader import load
from labctl.wording import origin

_SETTLED_AFTER = 5.0  # seconds


class Entry(NamedTuple):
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


def entries(folder: Path) -> Iterator[Entry]:
    for path in sorted(folder.rglob("*.h5"), reverse=True):
        try:
            stamp, locked = path.stat().st_mtime, lock_path(path).exists()
            # Opening a file in the instant that its writer does would fail the run.
            if not (locked and time.time() - stamp < _SETTLED_AFTER):
                yield _entry(path.resolve(), stamp, locked)
        except (Refused, OSError):
            continue  # some other program's file, or one that has just been moved


@lru_cache(maxsize=50_000)
def _entry(path: Path, stamp: float, locked: bool) -> Entry:
    run = load(path, streams=False)
    started = run.start_time[:19].replace("T", " ")
    about = run.procedure, run.sample, run.device, run.status, origin(run.simulated)
    return Entry(started, *about, run.operator, path.name, run.notes, path)


def matches(entry: Entry, search: str) -> bool:
    """Every word must occur somewhere. A date matches from its start, as 2027-01 does."""
    text = " ".join(entry[:-1]).casefold()
    return all(word in text for word in search.casefold().split())
