"""Remembers what each run file held, so that it is opened again only once it has changed.

The index is a cache in the user's own cache folder, and never beside the data, which may be
read-only or shared. Whatever goes wrong with it costs time and nothing else.
"""

import os
import signal
import sqlite3
import time
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from platformdirs import user_cache_path

from instruments.core.errors import Refused
from labctl.catalogue.listed_runs import Description, ListedRun
from labctl.storage.file_names import RUN_SUFFIXES, in_number_order

_NAME = "runs-1.sqlite"  # count it up whenever `describe` changes
_TABLE = "runs (path BLOB PRIMARY KEY, stamp TEXT, facts, settings, results, units)"
_SETTLED = 2.5  # seconds. Some disks keep times to 2 s, and hide a second change within them.
_SAVED_AT_ONCE = 500
_WORTH_A_PROCESS = 1000  # files, which take about twice as long to read as it takes to start


class Unreadable(NamedTuple):
    file: str
    reason: str


def index_path() -> Path:
    return Path(os.environ.get("LABCTL_CACHE") or user_cache_path("labctl", False), _NAME)


def read_afresh(file: str) -> Description | Unreadable:
    from labctl.catalogue.describing import describe_file  # slow to import

    if os.path.isdir(file):  # noqa: PTH112 - unlike Path's, it raises nothing
        return Unreadable(file, f"The folder {file} cannot be read.")
    try:
        return describe_file(Path(file))
    except Refused as refusal:
        return Unreadable(file, str(refusal))


def runs_under(folder: Path, processes: int = 1) -> Generator[ListedRun | Unreadable, None, None]:
    """The runs in a folder and its subfolders, in the order of their names, with 2 before 10."""
    root = os.path.join(folder.resolve(), "")  # noqa: PTH118 - with a separator at its end
    shown = "" if folder == Path() else os.path.join(folder, "")  # noqa: PTH118
    stamps, known = dict(_files_under(root, time.time())), _recall(root)
    names = sorted(stamps, key=in_number_order)
    current = {name: row[1:] for name, row in known.items() if row[0] == stamps.get(name)}
    gone, new = [os.fsencode(root + name) for name in known.keys() - stamps.keys()], []
    with _reading([shown + name for name in names if name not in current], processes) as read:
        try:
            for name in names:
                found = Description(*current[name]) if name in current else next(read)
                if isinstance(found, Unreadable):
                    yield found
                    continue
                run = ListedRun(shown + name, found)
                # A run whose writer dies changes its status, and not its file.
                if name not in current and stamps[name] and run.status != "running":
                    new.append((os.fsencode(root + name), stamps[name], *found))
                if len(new) == _SAVED_AT_ONCE:
                    _remember(new, [])
                    new.clear()
                yield run
        finally:
            if new or gone:
                _remember(new, gone)


@contextmanager
def _reading(files: list[str], processes: int) -> Iterator[Iterator[Description | Unreadable]]:
    if (processes := min(processes, len(files) // _WORTH_A_PROCESS)) < 2:
        yield map(read_afresh, files)
        return
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing import get_context

    ctrl_c = signal.SIGINT, signal.SIG_IGN  # is for this process, which then ends the others
    pool = ProcessPoolExecutor(processes, get_context("spawn"), signal.signal, ctrl_c)
    try:
        yield pool.map(read_afresh, files, chunksize=50)
    finally:
        pool.shutdown(cancel_futures=True)


def _files_under(root: str, now: float, below: str = "") -> Iterator[tuple[str, str]]:
    """Each name, with a stamp that changes when the file does. It is empty if that is not sure.

    Hidden files and folders are passed over, and links to folders are not followed.
    """
    try:
        entries = list(os.scandir(root + below))
    except OSError:
        entries = []
        yield below.removesuffix(os.sep), ""  # reading it as a run tells the user that it failed
    for entry in entries:
        if entry.name.startswith((".", "~$")):
            continue
        if entry.is_dir(follow_symlinks=False):
            yield from _files_under(root, now, below + entry.name + os.sep)
        elif entry.name.lower().endswith(RUN_SUFFIXES):
            yield below + entry.name, _stamp(entry, now)


def _stamp(entry: os.DirEntry[str], now: float) -> str:
    try:
        stat = entry.stat()
    except OSError:
        return ""
    is_settled = abs(now - stat.st_mtime) > _SETTLED
    return f"{stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}" if is_settled else ""


def _recall(root: str) -> dict[str, list[str]]:
    first = os.fsencode(root)
    query = "SELECT * FROM runs WHERE path >= ? AND path < ?"
    try:
        with closing(_connect()) as index:
            rows = index.execute(query, (first, first + b"\xff"))
            return {os.fsdecode(path[len(first) :]): row for path, *row in rows}
    except (OSError, sqlite3.Error) as error:
        _drop_if_damaged(error)
        return {}


def _remember(rows: Iterable[tuple[object, ...]], gone: list[bytes]) -> None:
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
