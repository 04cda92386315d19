"""Stores corrected labels in a run file, and keeps what they were.

HDF5 cannot change a file safely in place. So the change is made in a copy, which takes the
original's place in one step once it is on the disk and has been read back.
"""

import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

import h5py

from instruments.core.errors import Refused
from labctl.storage.drafts import FailsOnClosing, FileTaken, cause_of, draft_of
from labctl.storage.hdf5 import superblock
from labctl.storage.hdf5.create import LIBRARY_VERSIONS, label_attributes
from labctl.storage.hdf5.locks import WriterLock, has_writer
from labctl.storage.labels import Labels
from labctl.storage.layout import text_pieces, to_json
from labctl.storage.reader import Run, load, load_summary


def require_changeable(path: Path) -> None:
    if has_writer(path):
        raise _being_written(path)
    if not os.access(path, os.W_OK) or not os.access(path.resolve().parent, os.W_OK):
        raise Refused(f"{path} or its folder is read-only. Label a copy, or ask its owner.")


@contextmanager
def held_for_correction(path: Path) -> Iterator[Run]:
    """The run, while nobody else can write or correct it."""
    require_changeable(path)
    try:
        lock = WriterLock(path.resolve())
    except FileTaken:
        raise _being_written(path) from None
    except OSError as error:
        raise _unchanged(path, error) from None
    try:
        yield load(path)
    finally:
        lock.release()


def store_correction(
    run: Run, labels: Labels, results: Mapping[str, Any], withdrawn: frozenset[str] = frozenset()
) -> None:
    """`results` are added to the summary, and the keys in `withdrawn` are taken out of it."""
    path, earlier, later = run.path.resolve(), run.labels.texts(), labels.texts()
    changed = [name for name in earlier | later if earlier.get(name) != later.get(name)]
    correction = {
        "time": datetime.now().astimezone().isoformat(timespec="seconds"),
        "earlier": {name: earlier.get(name, "") for name in changed},
        "later": {name: later.get(name, "") for name in changed},
    }
    corrections = run.corrections + [correction] * bool(changed)
    attributes = label_attributes(labels) | {"corrections": to_json(corrections)}
    summary = {key: value for key, value in load_summary(path).items() if key not in withdrawn}
    lines = to_json(summary | dict(results)) + "\n" if results or withdrawn else ""
    try:
        with draft_of(path, replace=True) as draft:
            before = _stamp(path)
            draft.unlink(missing_ok=True)  # of a correction that was killed
            shutil.copy(path, draft)
            _change(draft, attributes, lines)
            load(draft)
            if _stamp(path) != before:  # by a writer whose lock does not reach this computer
                raise _being_written(path)
    except (OSError, RuntimeError) as error:  # h5py raises both
        raise _unchanged(path, error) from None


def _change(draft: Path, attributes: Mapping[str, str], summary_lines: str) -> None:
    with FailsOnClosing(draft, "r+") as raw:
        # A run that was killed is still marked as open, and may be longer than it says.
        if block := superblock.Superblock.parse(raw.read(superblock.SIZE)):
            raw.seek(0)
            raw.write(block._replace(flags=0, end=draft.stat().st_size).packed())
        with h5py.File(raw, "r+", libver=LIBRARY_VERSIONS) as file:
            # Reading first has HDF5 put the new texts beside the old, at the start of the file.
            # There they outlast damage to its end, and `labctl recover` finds them.
            stored = dict(file.attrs)
            for name, text in attributes.items():
                if stored.get(name) != text:
                    file.attrs.modify(name, text)
            if len(pieces := text_pieces(summary_lines)):
                summary = file["summary"]
                summary.resize((len(summary) + len(pieces),))
                summary[-len(pieces) :] = pieces
        os.fsync(raw.fileno())


def _stamp(path: Path) -> tuple[int, int]:
    stat = path.stat()
    return stat.st_size, stat.st_mtime_ns


def _being_written(path: Path) -> Refused:
    return Refused(f"{path} is still being written. Label it once its run has ended.")


def _unchanged(path: Path, error: Exception) -> Refused:
    return Refused(
        f"{path} could not be changed: {cause_of(error)}. It is as it was. Labelling needs room "
        "for a copy of the file, and no other program may have it open."
    )
