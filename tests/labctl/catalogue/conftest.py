import os
from pathlib import Path

import numpy as np
import pytest

from labctl.storage.hdf5.create import Header
from labctl.storage.imported_runs import WholeStream, write_whole
from labctl.storage.labels import Labels


@pytest.fixture
def store():
    """Writes a finished run with a known summary. It is an hour old, so the index keeps it."""

    def write(path, summary=None, parameters=None, procedure="iv", **labels):
        header = Header(procedure, {}, True, parameters=parameters or {}, labels=Labels(**labels))
        stream = WholeStream("iv", {"current": np.arange(5.0)}, {"current": "A"})
        write_whole(path := Path(path), header, [stream], summary or {}, [])
        os.utime(path, (then := path.stat().st_mtime - 3600, then))
        return path

    return write
