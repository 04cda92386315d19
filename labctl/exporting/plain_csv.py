"""CSV files with one row of headings, which pandas and Excel open with no options."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from labctl.analysis.tables.quantities import heading_of
from labctl.exporting.readings import columns_of
from labctl.exporting.stream_files import stream_file, stretches_of
from labctl.storage.csv_tables import write_csv
from labctl.storage.file_names import unused
from labctl.storage.reader import Run, Stream
from labctl.storage.sheets import Sheet


def export_plain(run: Run, folder: Path) -> list[Path]:
    """A file for each stream. Its last column says whether the readings are simulated."""

    def write(path: Path, name: str) -> None:
        stream = run.streams[name]
        headings = [heading_of(each.name, each.unit) for each in columns_of(run, stream, slice(0))]
        write_csv(path, [[*headings, "simulated"]], _blocks(run, stream), blank_nan=True)

    return [stream_file(run, name, folder, write) for name in run.streams]


def write_ledger(sheet: Sheet, folder: Path) -> Path:
    rows = zip(*(map(_blank_if_nan, each.values) for each in sheet.columns), strict=True)
    path = unused(folder / f"{sheet.name}.csv")
    write_csv(path, [[each.name for each in sheet.columns], *rows])
    return path


def _blocks(run: Run, stream: Stream) -> Iterator[list[NDArray[Any]]]:
    for rows in stretches_of(stream):
        columns = [np.asarray(each.values) for each in columns_of(run, stream, rows)]
        yield [*columns, np.full(len(columns[0]), run.simulated)]


def _blank_if_nan(value: Any) -> Any:
    return None if isinstance(value, float) and math.isnan(value) else value
