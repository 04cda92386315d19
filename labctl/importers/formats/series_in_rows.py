"""Files in which each line is one series, such as a train of pulses, behind a label."""

import numpy as np

from labctl.importers.formats.cells import TableCells
from labctl.importers.formats.delimited import settings_in
from labctl.importers.formats.lines import NUMBER, TextLines
from labctl.importers.records import FileRecord, ImportOptions

_OPENING = 40  # lines
_FEWEST_VALUES = 12  # in a line
_MOST_LABELS = 4


def holds_series_in_rows(lines: TextLines) -> bool:
    """Two or more labels take turns, and the lines differ in length, as no table's rows do."""
    opening = lines[:_OPENING]
    rows = opening[np.flatnonzero(_is_series(opening))].rows()
    labels = [row[0] for row in rows]
    period = len(set(labels))
    takes_turns = (
        1 < period <= min(_MOST_LABELS, len(rows) // 2) and labels[period:] == labels[:-period]
    )
    return takes_turns and 2 * len(rows) > len(opening) and len(set(map(len, rows))) > 1


def read_series_in_rows(lines: TextLines, options: ImportOptions) -> list[FileRecord]:
    """One column for each label, and a `repeat` that counts the turns."""
    first = int(_is_series(lines).argmax())
    table = lines[first:]
    cells = TableCells(table, options.decimal)
    labels = cells.text(0)
    values = np.array([cells.values(n, True) for n in range(1, len(cells.columns))], float).T
    series = {label: values[labels == label] for label in dict.fromkeys(labels)}
    padded = np.full((len(series), max(map(len, series.values())), values.shape[1]), np.nan)
    for place, rows in enumerate(series.values()):
        padded[place, : len(rows)] = rows
    is_filled = np.isfinite(padded).any(axis=0)
    record = FileRecord(layout="series in rows")
    record.source.settings = settings_in(lines[:first].rows())
    record.add("repeat", np.nonzero(is_filled)[0].astype(float))
    for label, column in zip(series, padded, strict=True):
        record.add(label, column[is_filled])
    return [record]


def _is_series(lines: TextLines) -> np.ndarray:
    mark = r"\s+" if lines.delimiter == " " else f" *[{lines.delimiter}] *"
    return lines.matching(rf"^\pL[\w ]*(?:{mark}{NUMBER}){{{_FEWEST_VALUES}}}")
