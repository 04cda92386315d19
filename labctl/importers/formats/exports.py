"""labctl's own CSV, whose opening lines say what its columns are."""

import json
import math
import re
from typing import Annotated, Any

import numpy as np
from pydantic import AfterValidator, BaseModel, Field, NonNegativeInt

from instruments.core.errors import Refused
from instruments.core.settings import Settings, validate
from labctl.analysis.tables.quantities import QUANTITIES, heading_of
from labctl.analysis.wording import origin
from labctl.importers.formats.cells import TableCells
from labctl.importers.formats.delimited import Row, record_of
from labctl.importers.formats.lines import TextLines
from labctl.importers.records import FileRecord, ImportOptions, Origin, number_in
from labctl.storage.formulas import as_written
from labctl.storage.labels import TEXT_LABELS, Labels
from labctl.storage.layout import EXPORT_MARK, FLAGS
from labctl.storage.sources import Source
from procedures.framework.streams import Plot

_OPENING = 400  # lines

Kind = Annotated[str, Field(pattern="^(O|b1|[iu][1248]|f[248])$")]


class _ReadNumbers(BaseModel, strict=True):
    voltage: float | None = None


class _ProfileNumbers(BaseModel, strict=True):
    """The parts of a device profile that analyses calculate with."""

    read: _ReadNumbers = Field(default_factory=_ReadNumbers)
    conductance: list[float] = Field([1.0, 1.0], min_length=2, max_length=2)
    disturb_limit: float = 0.0
    area: float | None = None


def _checked_profile(profile: dict[str, Any]) -> dict[str, Any]:
    _ProfileNumbers.model_validate(profile)
    return profile


class _Tables(Settings):
    columns: dict[str, tuple[str, Kind, tuple[NonNegativeInt, ...]]] = Field(default_factory=dict)
    parameters: dict[str, Any] = Field(default_factory=dict)
    profile: Annotated[dict[str, Any], AfterValidator(_checked_profile)] = Field(
        default_factory=dict
    )
    fields: dict[str, str] = Field(default_factory=dict)
    plots: tuple[Plot, ...] = ()
    source: Source | None = None


def is_export(lines: TextLines) -> bool:
    return bool(lines[:1].matching(f'^"?{EXPORT_MARK}').any())


def holds_simulated_export(lines: TextLines) -> bool:
    """One that was pasted below a title, say, is no longer an export, and is still simulated.

    So is a sheet of readings from a workbook, whose third row of headings says so.
    """
    is_marked = lines[:_OPENING].matching(f"(?i){EXPORT_MARK}\\W+{origin(True)}").any()
    return bool(is_marked or lines[2:3].matching(origin(True)).any())


def read_export(lines: TextLines, options: ImportOptions) -> list[FileRecord]:
    start = int(np.append(lines.matching('^"?# '), False).argmin())
    top = [[as_written(cell) for cell in row] + ["", ""] for row in lines[: start + 1].rows()]
    headings = top.pop()[:-2] if start < len(lines) else []
    about = {row[0][2:]: row[1] for row in top}
    try:
        written = {key: json.loads(about[key]) for key in _Tables.model_fields if key in about}
    except (ValueError, RecursionError):
        raise Refused("the lines that start with # are damaged. Export the run again.") from None
    tables = validate(_Tables, written, "the lines that start with #")
    cells = TableCells(
        lines[start + 1 :], options.decimal or ("." if lines.delimiter == "," else ",")
    )
    is_intact = _is_as_described(headings, tables)
    record = _as_described(cells, headings, tables) if is_intact else record_of(cells, headings, [])
    record.name, record.layout = _unescaped(about.get("stream", "data")), "labctl export"
    record.source = (tables.source if is_intact else None) or Source()
    record.source.settings = {
        _unescaped(r[1]): _unescaped(r[2]) for r in top if r[0] == "# setting"
    }
    record.origin = Origin(
        simulated=origin(True) in top[0][1].upper(),
        labels=Labels(**{key: _unescaped(about.get(key, "")) for key in TEXT_LABELS}).having(
            tables.fields
        ),
        parameters=tables.parameters,
        profile=tables.profile,
        plots=tuple(
            plot
            for plot in tables.plots
            if plot.y and {plot.x, *plot.y, plot.split or plot.x} <= record.columns.keys()
        ),
        celsius=number_in(about.get("temperature_degC")),
        is_intact=is_intact,
        is_measured_here=is_intact and not tables.source,
    )
    return [record]


def _is_as_described(headings: Row, tables: _Tables) -> bool:
    """A file whose columns were changed after the export is read like any other table."""
    texts = {name for name, (_, kind, _) in tables.columns.items() if kind == "O"}
    if texts & {*QUANTITIES, "status"} and not tables.source:
        return False
    own = [each for each in headings if not each.startswith(FLAGS)]
    if sum(math.prod(shape) for _, _, shape in tables.columns.values()) != len(own) or not own:
        return False
    return own == [
        heading_of(name + "".join(f"[{i}]" for i in index), units).strip()
        for name, (units, _, shape) in tables.columns.items()
        for index in np.ndindex(shape)
    ]


def _as_described(cells: TableCells, headings: Row, tables: _Tables) -> FileRecord:
    cells.check_widths(len(headings))
    record, first = FileRecord(), 0
    for name, (units, kind, shape) in tables.columns.items():
        parts = [_column(cells, first + n, kind) for n in range(math.prod(shape))]
        record.add(name, np.array(parts, kind).T.reshape(len(cells.lines), *shape), units)
        first += len(parts)
    if first < len(headings) and tables.source:
        if len(headings) - first != tables.source.width:
            raise Refused(f"a {FLAGS} column is missing. Export the run again.")
        record.flags = np.array([_column(cells, n, "u1") for n in range(first, len(headings))]).T
    return record


def _column(cells: TableCells, column: int, kind: str) -> np.ndarray:
    if kind == "O":
        return np.array([as_written(each) for each in cells.text(column)], object)
    return cells.values(column, True) if kind[0] == "f" else cells.whole_numbers(column, kind)


def _unescaped(text: str) -> str:
    return re.sub(r"\\([\\nr])", lambda match: {"n": "\n", "r": "\r"}.get(match[1], "\\"), text)
