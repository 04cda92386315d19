from dataclasses import fields
from pathlib import Path

import numpy as np
import pytest

from labctl.analysis.tables.table import Table
from labctl.storage.reader import Run


@pytest.fixture
def run_of():
    """`run_of(voltage=..., current=...)` gives a run that holds data from a formula."""

    def with_columns(**columns):
        table = Table(**{name: (np.asarray(values), "") for name, values in columns.items()})
        table.source = None  # so that it stands in for a stream that labctl recorded
        blank = {each.name: "" for each in fields(Run)} | {"path": Path("made-up.h5")}
        tables = {"streams": {"data": table}, "profile": {}, "summary": {}, "parameters": {}}
        return Run(**blank | tables | {"fields": {}})

    return with_columns
