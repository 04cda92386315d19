"""Sorts rows into groups once, where a mask for each group would read every row each time."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from instruments.roles import Indices


def groups(*keys: NDArray[Any]) -> Iterator[tuple[tuple[Any, ...], Indices]]:
    """Each combination of values in these columns, in rising order, and the rows that have it."""
    order = np.lexsort(keys[::-1])
    changes = np.any([key[order[1:]] != key[order[:-1]] for key in keys], axis=0)
    for rows in np.split(order, np.flatnonzero(changes) + 1) if len(order) else ():
        yield tuple(key[rows[0]].item() for key in keys), rows
