"""Remembers what each run file held, so that it is opened again only once it has changed.

The index is a cache in the user's own cache folder, and never beside the data, which may be
read-only or shared. Whatever goes wrong with it costs time and nothing else.
"""

import os
import re
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from platformdirs import user_cache_path

from instruments.core.errors import Refused
from labctl.catalogue.listed_runs import Description, ListedRun
from labctl.storage.file_names import RUN_SUFFIXES

_NAME = "runs-1.sqlite"  # count it up whenever `describe` changes
_TABLE = "runs (path BLOB PRIMARY KEY, stamp TEXT, facts, settings, results, units)"
_SETTLED = 2.5  # seconds. Some disks keep times to 2 s, and hide a second change within them.
_SAVED_AT_ONCE = 500


class Unreadable(NamedTuple):
    file: str
    reason: str


def index_path() -> Path:
    return Path(os.environ.get("LABCTL_CACHE") or user_cache_path("labctl", False), _NAME)


def listed_file(path: Path) -> ListedRun:
    """One run, read afresh."""
    from labctl.catalogue.describing import describe_file  # slow to import

    return ListedRun(str(path), describe_file(path))


def runs_under(folder: Path) -> Iterator[ListedRun | Unreadable]:
    """The runs in a folder and its subfolders, in the order of their names, with 2 before 10."""
    root = os.path.join(folder.resolve(), "")  # noqa: PTH118 - with a separator at its end
    shown = "" if folder == Path() else os.path.join(folder, "")  # noqa: PTH118
    known, new = _recall(root), list[tuple[object, ...]]()
    try:
        for name, stat in sorted(_files_under(root), key=lambda each: _in_order(each[0])):
            key = os.fsencode(root + name)
            stamp = f"{stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}" if stat else ""
            row = known.pop(key, None)
            if row and row[0] == stamp:
                yield ListedRun(shown + name, Description(*row[1:]))
                continue
            from labctl.catalogue.describing import describe_file

            is_settled = stat and abs(time.time() - stat.st_mtime) > _SETTLED
            try:
                description = describe_file(Path(shown + name))
            except Refused as refusal:
                yield Unreadable(shown + name, str(refusal))
                continue
            run = ListedRun(shown + name, description)
            # A run whose writer dies changes its status, and not its file.
            if is_settled and run.status != "running":
                new.append((key, stamp, *description))
            if len(new) == _SAVED_AT_ONCE:
                _remember(new, [])
                new = []
            yield run
    except BaseException:
        known = {}  # the search was cut short, so the files that are left may still exist
        raise
    finally:
        if new or known:
            _remember(new, list(known))


def _files_under(root: str, below: str = "") -> Iterator[tuple[str, os.stat_result | None]]:
    """Hidden files and folders are passed over, and links to folders are not followed."""
    with suppress(OSError), os.scandir(root + below) as entries:
        for entry in entries:
            if entry.name.startswith((".", "~$")):
                continue
            if entry.is_dir(follow_symlinks=False):
                yield from _files_under(root, below + entry.name + os.sep)
            elif entry.name.lower().endswith(RUN_SUFFIXES):
                stat = None
                with suppress(OSError):
                    stat = entry.stat()
                yield below + entry.name, stat


def _in_order(name: str) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name)


def _recall(root: str) -> dict[bytes, list[str]]:
    first = os.fsencode(root)
    query = "SELECT * FROM runs WHERE path >= ? AND path < ?"
    try:
        with closing(_connect()) as index:
            return {path: row for path, *row in index.execute(query, (first, first + b"\xff"))}
    except (OSError, sqlite3.Error) as error:
        _drop_if_damaged(error)
        return {}


def _remember(rows: list[tuple[object, ...]], gone: list[bytes]) -> None:
    try:
        with closing(_connect()) as index, index:
            index.executemany("REPLACE INTO runs VALUES (?, ?, ?, ?, ?, ?)", rows)
            index.executemany("DELETE FROM runs WHERE path = ?", zip(gone))
    except (OSError, sqlite3.Error) as error:
        _drop_if_damaged(error)


def _connect() -> sqlite3.Connection:
    index_path().parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    index = sqlite3.connect(index_path(), timeout=2)
    try:
        index.execute(f"CREATE TABLE IF NOT EXISTS {_TABLE}")
    except sqlite3.Error:
        index.close()
        raise
    return index


def _drop_if_damaged(error: Exception) -> None:
    if type(error) is sqlite3.DatabaseError:  # its subclasses tell of locks, rights and full disks
        with suppress(OSError):
            index_path().unlink()
