"""MATLAB's .mat files, of any version."""

import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from instruments.core.errors import Refused
from labctl.analysis.tables.quantities import split_heading
from labctl.importers.names import meaning_of
from labctl.importers.records import FileRecord, number_in

MAT_SIGNATURE = b"MATLAB "

_MOST_COLUMNS, _MOST_PAGES = 2000, 500
_INTERVAL = re.compile(r"(?i)dt|delta_?t|time_?step|sample_?interval|t_?interval")

Place = tuple[str, ...]  # the structures and cell numbers that lead to a variable


def read_mat(path: Path) -> list[FileRecord]:
    """Arrays of one length in one structure make a record, as do `V{3}` and `I{3}`.

    So does each page of an array with three axes. Single values are settings, of the records
    beside and below them.
    """
    records: dict[tuple[Place, int], FileRecord] = {}
    settings: dict[Place, dict[str, str]] = {}
    arrays = []
    for place, name, value in _variables(_loaded(path), (), ""):
        if value.size == 1 or value.dtype.kind == "U":
            settings.setdefault(place, {})[name] = " ".join(map(str, value.ravel().tolist()))
        elif value.size and value.dtype.kind in "fiubc":
            arrays.append((place, name, value))
    lengths = {(place, len(value)) for place, _, value in arrays if value.ndim == 1}
    left_out = []
    for place, name, value in arrays:
        sides = sorted(value.shape, reverse=True)
        rows = next((side for side in sides if (place, side) in lengths), sides[0])
        if value.ndim > 2 or value.size > rows * _MOST_COLUMNS:
            left_out.append(name)
            continue
        record = FileRecord(" ".join(place) or "data", "MATLAB")
        record = records.setdefault((place, rows), record)
        for column in np.atleast_2d(value.T if len(value) == rows else value):
            _add(record, name, column, is_named=value.ndim == 1 or bool(meaning_of(name).quantity))
    if not records:
        raise Refused(
            "there is no vector or matrix of numbers. A MATLAB table or object cannot be read "
            "outside MATLAB: save it with writetable, or turn it into a struct."
        )
    for (place, _), record in records.items():
        for where, stated in settings.items():
            if where == place[: len(where)] or not any(key[0] == where for key in records):
                record.source.settings |= {".".join((*where, k)): v for k, v in stated.items()}
        _add_implied(record, settings.get((), {}) | settings.get(place, {}))
    if left_out:
        next(iter(records.values())).warnings.append(f"{', '.join(left_out)}: not a table.")
    return list(records.values())


def _loaded(path: Path) -> dict[str, Any]:
    from pymatreader import read_mat as variables_in

    try:
        with warnings.catch_warnings(action="ignore"):  # about objects, which are passed over
            return {name: each for name, each in variables_in(path).items() if name[:2] != "__"}
    except Exception as error:  # the library has no one kind of error for a bad file
        raise Refused(f"the MATLAB file is damaged ({error}). Save it again.") from None


def _variables(value: Any, place: Place, name: str) -> Iterator[tuple[Place, str, NDArray[Any]]]:
    if isinstance(value, dict):
        for key, each in value.items() if "_TypeSystem" not in value and "s0" not in value else ():
            yield from _variables(each, (*place, name) if name else place, key)
    elif isinstance(value, list) and not all(map(np.isscalar, value)):
        for number, each in enumerate(value, 1):
            yield from _variables(each, (*place, f"#{number}"), name)
    elif (array := np.squeeze(value)).ndim == 3 and array.shape[2] <= _MOST_PAGES:
        yield from _variables(list(np.moveaxis(array, 2, 0)), place, name)
    else:
        yield place, name, array


def _add(record: FileRecord, name: str, values: NDArray[Any], is_named: bool) -> None:
    if values.dtype.kind == "c":
        record.add(f"Re({name})", values.real.astype(float))
        record.add(f"Im({name})", values.imag.astype(float))
    else:
        heading = name if is_named else f"{name} column{len(record.columns) + 1}"
        record.add(heading, values.astype(float), split_heading(name)[1])


def _add_implied(record: FileRecord, stated: dict[str, str]) -> None:
    """A script often saves the interval and the bias as single numbers."""
    held = {meaning_of(name).quantity for name in record.columns}
    for name, text in stated.items():
        if not (number := number_in(text)):
            continue
        if _INTERVAL.fullmatch(name) and "time" not in held:
            record.add("time", number * np.arange(record.rows), "s")
        elif name.lower() in ("v", "voltage", "bias", "vbias", "vread") and "voltage" not in held:
            record.source.levels[name] = [number]
