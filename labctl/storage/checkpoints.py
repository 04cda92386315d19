"""Side files that let a run go on after it was cut off."""

import io
import os
import reprlib
import shutil
import sys
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, NoReturn

import numpy as np
from numpy.typing import ArrayLike, NDArray

from instruments.core.errors import Refused
from labctl.storage.drafts import draft_of

State = dict[str, NDArray[Any]]

_CHECKSUM = "checksum"  # of all other entries; labctl 0.2.0 wrote none


class _Entries(dict[str, Any]):
    """Part of a loaded checkpoint. To ask for what it lacks is to find it damaged."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def __missing__(self, name: str) -> NoReturn:
        raise damaged_checkpoint(self._path, f"it has no '{name}'")


def checkpoint_path(run: Path) -> Path:
    return run.with_name(run.name + ".checkpoint.npz")


def damaged_checkpoint(path: Path, cause: object) -> Refused:
    return Refused(
        f"{path} is damaged: {str(cause).rstrip('.')}. Copy it again from the original, or start "
        "a new run. The rows in the run file are not affected."
    )


def save_checkpoint(run: Path, parts: Mapping[str, Mapping[str, ArrayLike]]) -> None:
    """Replaces the last checkpoint in one step, so a kill leaves the old one or the new."""
    arrays: dict[str, Any] = {
        f"{part}/{name}": _as_array(name, value)
        for part, state in parts.items()
        for name, value in state.items()
    }
    arrays[_CHECKSUM] = _checksum(arrays)
    with _replacing(run) as file:
        np.savez(file, allow_pickle=False, **arrays)


def _as_array(name: str, value: ArrayLike) -> NDArray[Any]:
    with suppress(ValueError):  # a list of lists of different lengths
        if not (array := np.asarray(value)).dtype.hasobject:
            return array
    raise Refused(
        f"A checkpoint holds numbers, text and arrays, so it cannot keep '{name}', which is "
        f"{reprlib.repr(value)}. Write it as text with json.dumps, or give each part its own name."
    )


def load_checkpoint(run: Path) -> dict[str, State]:
    path = checkpoint_path(run)
    try:
        arrays = _read_arrays(path)
        arrays.pop("allow_pickle", None)  # NumPy before 2.2 stores that option as an array
        if _CHECKSUM in arrays and arrays.pop(_CHECKSUM).item() != _checksum(arrays):
            raise ValueError("its contents have changed since it was saved")
        if not arrays or not all("/" in key for key in arrays):
            raise ValueError("it does not hold the state of a run")
    except FileNotFoundError:
        raise Refused(
            f"There is no {path}, so this run cannot be resumed. Start it again."
        ) from None
    except Exception as error:  # zipfile and NumPy answer a changed bit with a dozen kinds
        raise damaged_checkpoint(path, error) from None
    parts = _Entries(path)
    parts.update(bench=_Entries(path), procedure=_Entries(path))
    for key, value in arrays.items():
        part, _, name = key.partition("/")
        parts.setdefault(part, _Entries(path))[name] = value
    return parts


class LastCheckpoint:
    """Holds a run's checkpoint open, so that it can go with the run even after a deletion."""

    def __init__(self) -> None:
        self._file: BinaryIO | None = None

    def hold(self, run: Path) -> None:
        if sys.platform != "win32":  # where a run cannot move, and an open file cannot be replaced
            latest = checkpoint_path(run).open("rb")
            self.close()
            self._file = latest

    def follow(self, old: Path, new: Path) -> None:
        if checkpoint_path(old).exists() and not old.exists():
            shutil.move(checkpoint_path(old), checkpoint_path(new))
        elif self._file and not checkpoint_path(new).exists():
            self._file.seek(0)
            with _replacing(new) as copy:
                shutil.copyfileobj(self._file, copy)

    def close(self) -> None:
        if self._file:
            self._file.close()
        self._file = None


@contextmanager
def _replacing(run: Path) -> Iterator[BinaryIO]:
    with draft_of(checkpoint_path(run), replace=True) as draft, draft.open("wb") as file:
        yield file
        file.flush()
        os.fsync(file.fileno())


def _read_arrays(path: Path) -> State:
    arrays = {}
    with zipfile.ZipFile(path) as archive:
        for entry in archive.infolist():
            if entry.comment:  # a changed length, which hides the entries after it
                raise ValueError("its list of contents is garbled")
            # Read to its end before it is believed, since only then is the zip's checksum tested.
            data = io.BytesIO(archive.read(entry))
            arrays[entry.filename.removesuffix(".npy")] = np.lib.format.read_array(data)
    return arrays


def _checksum(arrays: State) -> int:
    total = 0
    for name, array in sorted(arrays.items()):
        total = zlib.crc32(f"{name} {array.dtype.str} {array.shape}".encode(), total)
        total = zlib.crc32(array.tobytes(), total)
    return total
