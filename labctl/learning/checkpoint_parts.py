"""A checkpoint is one flat table of arrays. Each part of a training has its own prefix in it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

State = dict[str, NDArray[Any]]


def as_part(part: str, state: Mapping[str, ArrayLike]) -> State:
    """The same entries, with the name of the part before each key."""
    return {f"{part}.{name}": np.asarray(value) for name, value in state.items()}


def part_of(state: Mapping[str, NDArray[Any]], part: str) -> State:
    """The entries that `as_part` put in a checkpoint, under their own keys again."""
    prefix = f"{part}."
    return {k.removeprefix(prefix): v for k, v in state.items() if k.startswith(prefix)}
