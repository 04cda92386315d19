"""Writes a MAT file that MATLAB, Octave and SciPy load with no options."""

import itertools
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.io import savemat

from labctl.storage.drafts import drafted

_LONGEST_NAME = 58  # MATLAB allows 63, and a number may be added


def write_matlab(path: Path, variables: Mapping[str, Any]) -> None:
    """A dict becomes a struct, and a list of dicts with the same keys an array of structs."""
    converted = _struct(variables)
    with drafted(path) as draft:
        savemat(draft, converted, appendmat=False, long_field_names=True, oned_as="column")


def field_names(names: Iterable[str]) -> list[str]:
    """Each valid in MATLAB, and no two alike."""
    taken: dict[str, None] = {}
    for name in names:
        word = re.sub(r"\W+", "_", name, flags=re.ASCII).strip("_")
        word = (word if word[:1].isalpha() else f"x{word}")[:_LONGEST_NAME]
        choices = itertools.chain([word], (f"{word}_{n}" for n in itertools.count(2)))
        taken[next(each for each in choices if each not in taken)] = None
    return list(taken)


def _struct(values: Mapping[str, Any]) -> dict[str, Any]:
    return dict(zip(field_names(values), map(_value, values.values()), strict=True))


def _value(value: Any) -> Any:
    """Every number becomes a double, since MATLAB rounds all arithmetic on an integer."""
    if isinstance(value, Mapping):
        return _struct(value) if value else np.empty((0, 0))
    if isinstance(value, np.ndarray):
        if value.dtype.kind in "OSU":
            return _cells(value.ravel().tolist()).reshape(value.shape)
        return value.astype(float, copy=False) if value.dtype.kind in "iuf" else value
    if isinstance(value, list | tuple):
        return _list(value)
    if value is None or type(value) is int:
        return math.nan if value is None else float(value)
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return value.encode(errors="replace").decode() if isinstance(value, str) else value


def _list(values: Sequence[Any]) -> NDArray[Any]:
    kinds = set(map(type, values))
    if kinds <= {int, float, type(None)} or kinds == {bool}:
        return np.array(values, bool if kinds == {bool} else float)
    if kinds == {dict} and values[0] and all(list(each) == list(values[0]) for each in values):
        rows = [tuple(map(_value, each.values())) for each in values]
        return np.array(rows, [(name, object) for name in field_names(values[0])])
    return _cells(["" if each is None and str in kinds else each for each in values])


def _cells(values: Sequence[Any]) -> NDArray[Any]:
    return np.fromiter(map(_value, values), object, len(values))
