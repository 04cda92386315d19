"""Gives each stream a file of its own, in either layout of CSV."""

import math
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from labctl.analysis.wording import origin
from labctl.storage.drafts import drafted
from labctl.storage.file_names import unused
from labctl.storage.reader import Run, Stream

_CELLS_AT_ONCE = 2_000_000
_MOST_COLUMNS = 1_000_000
_LONGEST_STEM = 120  # bytes


def stream_file(
    run: Run, name: str, folder: Path, write_table: Callable[[Path, str], None]
) -> Path:
    """`write_table` gets a free path and the stream's name, unless it is too wide for a table."""
    stream = run.streams[name]
    stem = re.sub(r"[^\w-]+", "_", f"{run.path.stem}-{name}").lstrip("-")
    stem = stem.encode()[:_LONGEST_STEM].decode(errors="ignore")
    if width_of(stream) <= _MOST_COLUMNS:
        write_table(path := unused(folder / f"{stem}.csv"), name)
        return path
    arrays: dict[str, Any] = {"# origin": origin(run.simulated), **stream}
    with drafted(path := unused(folder / f"{stem}.npz")) as draft, draft.open("wb") as file:
        np.savez(file, **arrays)
    return path


def width_of(stream: Stream) -> int:
    """Its columns, once those that hold arrays are spread out."""
    return sum(math.prod(stream.read(column, slice(0)).shape[1:]) for column in stream)


def stretches_of(stream: Stream) -> Iterator[slice]:
    """Its rows, as many at a time as are easily held in memory."""
    step = max(_CELLS_AT_ONCE // max(width_of(stream), 1), 1)
    return (slice(first, first + step) for first in range(0, stream.rows, step))
