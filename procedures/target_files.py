"""Reads a matrix of targets as people save them."""

import csv
import zipfile
from pathlib import Path

import numpy as np

from instruments.errors import Refused
from instruments.roles import Floats
from instruments.units import parse_quantity


def read_targets(path: Path, unit: str, shape: tuple[int, int]) -> Floats:
    """A value for each cell of an array, with NaN where the file gives none.

    A matrix goes in the array's first rows and columns. A list, or a single row or column that is
    too long for that, runs from cell 0.
    """
    try:
        values = (
            _from_numpy(path) if path.suffix.lower() in (".npy", ".npz") else _from_text(path, unit)
        )
    except OSError as error:
        raise Refused(f"{path} cannot be read: {error.strerror}.") from None
    except csv.Error as error:
        raise Refused(f"{path} cannot be read: {error}. Look for a stray quotation mark.") from None
    if values.ndim not in (1, 2) or np.isnan(values).all():
        raise Refused(f"{path} holds no matrix or list of targets. Save one, with a row a line.")
    placed = np.full(shape, np.nan)
    if values.ndim == 2 and np.less_equal(values.shape, shape).all():
        placed[: len(values), : values.shape[1]] = values
    elif max(values.shape) == values.size <= placed.size:
        placed.flat[: values.size] = values.ravel()
    else:
        raise Refused(
            f"{path} holds {' × '.join(map(str, values.shape))} targets, and the array has "
            f"{shape[0]} × {shape[1]} cells. Transpose the targets, or cut them down."
        )
    return placed.ravel()


def _from_numpy(path: Path) -> Floats:
    try:
        with path.open("rb") as file:
            loaded = np.load(file, allow_pickle=False)
            arrays = {"targets": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    except (ValueError, EOFError, zipfile.BadZipFile):
        raise Refused(f"{path} is not a NumPy file of numbers. Save it with numpy.save.") from None
    if len(arrays) != 1 and "targets" not in arrays:
        raise Refused(
            f"{path} holds the arrays {', '.join(arrays) or '(none)'}. Name one of them 'targets'."
        )
    values = arrays.get("targets", next(iter(arrays.values())))
    if values.dtype.kind not in "biuf":
        raise Refused(f"{path} holds values of type {values.dtype}. Save real numbers.")
    return values.astype(float)


def _from_text(path: Path, unit: str) -> Floats:
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except UnicodeDecodeError:
        raise Refused(f"{path} is not UTF-8 text. Save it as CSV UTF-8, NPY or NPZ.") from None
    lines = [line for line in lines if line.strip() and not line.startswith("#")]
    separator = next((mark for mark in ";\t," if any(mark in line for line in lines)), None)
    rows = list(csv.reader(lines, delimiter=separator) if separator else map(str.split, lines))
    if rows and len(rows[0]) > 2 and rows[0] == ["", *map(str, range(len(rows[0]) - 1))]:
        raise Refused(f"{path} has row and column numbers. Save it without a header or an index.")
    values = np.full((len(rows), len(rows[0]) if rows else 0), np.nan)
    for number, row in enumerate(rows, 1):
        if len(row) != values.shape[1]:
            raise Refused(
                f"In {path}, row {number} has {len(row)} values and the first has "
                f"{values.shape[1]}. Give every row as many; an empty one skips its cell."
            )
        for column, text in enumerate(row):
            try:
                if text.strip().lower() not in ("", "nan"):
                    values[number - 1, column] = parse_quantity(text, unit)
            except Refused as error:
                raise Refused(f"In {path}, row {number}, column {column + 1}: {error}") from None
    return values
