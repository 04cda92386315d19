"""Where an open file is now, and where to save one that has been deleted."""

import os
import re
import sys
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from functools import cache
from pathlib import Path

from labctl.storage.file_names import stem_of

RESCUE_FOLDER = "labctl-rescued"

# A desktop's wastebasket, and the names that NFS and FUSE give to a deleted file that is open.
_DISCARDED = re.compile(r"/(\.Trash(es|-\d+)?|Trash/files)/|/\.(nfs|fuse_hidden)[0-9a-f]+$")


def leads_to(path: Path, identity: os.stat_result) -> bool:
    try:
        return os.path.samestat(path.stat(), identity)
    except OSError:
        return False


def present_place(descriptor: int, last: Path) -> Path | None:
    """The path of an open file that was at `last`, or None if it has been deleted."""
    if sys.platform == "win32":
        return last  # Windows lets nobody move or delete an open file, or a folder above it
    identity = os.fstat(descriptor)
    if leads_to(last, identity):
        return last
    if sys.platform == "darwin":
        import fcntl

        name = os.fsdecode(fcntl.fcntl(descriptor, fcntl.F_GETPATH, bytes(1024)).rstrip(b"\0"))
    else:
        name = str(Path(f"/proc/self/fd/{descriptor}").readlink())
    if _DISCARDED.search(name) and not _DISCARDED.search(str(last)):
        return None
    # Some network drives give a file another number from time to time.
    is_there = leads_to(Path(name), identity) or (identity.st_nlink and os.path.lexists(name))
    return Path(name) if is_there else None


def rescue_folders(lost: Path) -> Iterator[Path]:
    """Places for the files of the folder `lost`, the best first."""
    with suppress(RuntimeError):  # a service may have no home
        yield Path.home() / RESCUE_FOLDER / _rescue_name(lost)
    yield Path(tempfile.gettempdir()) / f"{RESCUE_FOLDER}-{_rescue_name(lost)}"


@cache
def _rescue_name(lost: Path) -> str:
    """The same each time, so that a plan and its run stay together."""
    return stem_of([f"{datetime.now():%Y%m%d-%H%M%S}", lost.name], 48)
