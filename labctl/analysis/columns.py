"""How an analysis finds its data, whichever procedure or program made the run."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from instruments.errors import Refused
from labctl.storage.reader import Run, Stream

Columns = dict[str, NDArray[Any]]


def find_stream(run: Run, *names: str) -> Stream:
    """The first stream that has these columns."""
    for stream in run.streams.values():
        if all(name in stream for name in names):
            if stream.rows == 0:
                raise Refused(f"{run.path} holds no data.")
            return stream
    raise Refused(f"{run.path} has no stream with the columns {', '.join(names)}.")


def columns(run: Run, *names: str, optional: tuple[str, ...] = ()) -> Columns:
    """The named columns and `status`, with flagged rows still in them."""
    stream = find_stream(run, *names)
    found = {name: stream[name] for name in (*names, *optional, "status") if name in stream}
    return {"status": np.zeros(stream.rows, np.uint8)} | found


def unflagged(table: Columns) -> Columns:
    good = table["status"] == 0
    return {name: values[good] for name, values in table.items()}
