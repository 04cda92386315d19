"""Side files that let a run go on after it was cut off."""

import os
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from instruments.errors import Refused
from labctl.storage.drafts import removed_afterwards

State = dict[str, NDArray[Any]]


def checkpoint_path(run: Path) -> Path:
    return run.with_name(run.name + ".checkpoint.npz")


def save_checkpoint(run: Path, parts: Mapping[str, Mapping[str, ArrayLike]]) -> None:
    """Replaces the last checkpoint in one step, so a kill leaves the old one or the new."""
    arrays: dict[str, Any] = {
        f"{part}/{name}": value for part, state in parts.items() for name, value in state.items()
    }
    with removed_afterwards(run.with_name(f".{run.name}.checkpoint.new")) as draft:
        with draft.open("wb") as file:
            np.savez(file, allow_pickle=False, **arrays)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(checkpoint_path(run))


def load_checkpoint(run: Path) -> dict[str, State]:
    parts: dict[str, State] = {"bench": {}, "procedure": {}}
    try:
        with np.load(checkpoint_path(run)) as arrays:
            for key, value in arrays.items():
                part, _, name = key.partition("/")
                parts.setdefault(part, {})[name] = value
    except FileNotFoundError:
        raise Refused(
            f"There is no {checkpoint_path(run)}, so this run cannot be resumed. Start it again."
        ) from None
    except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
        raise Refused(f"{checkpoint_path(run)} is damaged: {error}") from None
    return parts
